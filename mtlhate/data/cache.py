"""Posts cleaned, hashed and tokenised once, and memory-mapped from then on."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock

from mtlhate.console import progress
from mtlhate.data.cleaning import Cleaner, fingerprint
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import OutputError
from mtlhate.files import atomic

CHUNK = 8192
SCHEMA = pa.schema([("copy", pa.uint64()), ("key", pa.uint64()), ("ids", pa.list_(pa.int32()))])
EMPTY = 0  # the `copy` of a post that cleaning leaves empty


def hash64(text: str) -> int:
    """Return a 64-bit hash that is the same in every process and release."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def identify(texts: list[str], cleaned: list[str]) -> dict[str, np.ndarray]:
    """Hash posts twice. Those with one `copy` are the same to the model; those with one `key` are near-copies."""
    return {
        "copy": np.array([hash64(text) if text else EMPTY for text in cleaned], np.uint64),
        "key": np.array(
            [hash64(fingerprint(raw) or text) for raw, text in zip(texts, cleaned, strict=True)], np.uint64
        ),
    }


def identities(texts: pd.Series, clean: Cleaner) -> pd.DataFrame:
    """Return each post's `copy` and `key`, without tokenising it."""
    parts = [pd.DataFrame(identify(chunk, [clean(text) for text in chunk])) for chunk in _chunks(texts)]
    return pd.concat(parts, ignore_index=True)


class TokenCache:
    """The token ids and identities of a column of texts, filed under its content, the cleaning and the tokenizer."""

    def __init__(self, texts: pd.Series, tokenizer: Tokenizer, folder: Path, name: str) -> None:
        digest = hashlib.sha256(json.dumps([tokenizer.definition, tokenizer.clean.rules, fingerprint.rules]).encode())
        for chunk in _chunks(texts):
            digest.update(json.dumps(chunk).encode())
        path = folder / f"{digest.hexdigest()[:32]}.arrow"
        if not path.exists():
            try:
                with FileLock(path.with_suffix(".lock")):
                    if not path.exists():
                        _write(path, texts, tokenizer, name)
            except OSError as error:
                raise OutputError(f"Cannot write the token cache in {folder}: {error.strerror}.") from error
        self._table = datasets.Dataset.from_file(str(path)).data
        self._chunks = [(ids.values.to_numpy(), ids.offsets.to_numpy()) for ids in self._table.column("ids").chunks]
        self.lengths = np.concatenate([np.diff(offsets) for _, offsets in self._chunks])

    def identities(self) -> pd.DataFrame:
        """Return each post's `copy` and `key`. A post of which the tokenizer keeps nothing counts as empty."""
        found = pd.DataFrame({name: self._table.column(name).to_numpy() for name in ("copy", "key")})
        found.loc[self.lengths == 0, "copy"] = EMPTY
        return found

    def __getitem__(self, row: int) -> np.ndarray:
        chunk, place = divmod(row, CHUNK)
        ids, offsets = self._chunks[chunk]
        return ids[offsets[place] : offsets[place + 1]]


def _chunks(texts: pd.Series) -> Iterator[list[str]]:
    for start in range(0, len(texts), CHUNK):
        yield texts.iloc[start : start + CHUNK].tolist()


def _write(path: Path, texts: pd.Series, tokenizer: Tokenizer, name: str) -> None:
    with atomic(path) as draft, pa.ipc.new_stream(str(draft), SCHEMA) as writer, progress() as bars:
        bar = bars.add_task(f"Tokenising {name}", total=len(texts))
        for chunk in _chunks(texts):
            cleaned = [tokenizer.clean(text) for text in chunk]
            ids, offsets = tokenizer.encode(cleaned)
            columns = identify(chunk, cleaned) | {"ids": pa.ListArray.from_arrays(offsets, ids)}
            writer.write_batch(pa.record_batch(columns, SCHEMA))
            bars.advance(bar, len(chunk))
