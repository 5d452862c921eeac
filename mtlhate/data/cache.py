"""Posts cleaned, hashed and tokenised once, and memory-mapped from then on."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock

from mtlhate.console import progress
from mtlhate.data.cleaning import Cleaner
from mtlhate.data.copies import EMPTY, IDENTITY, identify
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import OutputError
from mtlhate.files import atomic
from mtlhate.workers import Workers, usable_cores

CHUNK = 8192
POSTS_PER_WORKER, MOST_WORKERS = 2 * CHUNK, 16
SCHEMA = pa.schema([*((name, pa.uint64()) for name in IDENTITY), ("ids", pa.list_(pa.int32()))])


def identities(texts: pd.Series, clean: Cleaner) -> pd.DataFrame:
    """Return each post's `copy`, `key` and `opening`, without tokenising it."""
    parts = [pd.DataFrame(identify(chunk, [clean(text) for text in chunk], clean)) for chunk in _chunks(texts)]
    return pd.concat(parts, ignore_index=True)


class TokenCache:
    """The token ids and identities of a column of texts, filed under its content, the cleaning and the tokenizer."""

    def __init__(self, texts: pd.Series, tokenizer: Tokenizer, folder: Path, name: str) -> None:
        made_with = [tokenizer.definition, tokenizer.clean.rules, tokenizer.clean.key_version]
        digest = hashlib.sha256(json.dumps(made_with).encode())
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
        """Return each post's hashes. A post of which the tokenizer keeps nothing counts as empty."""
        found = pd.DataFrame({name: self._table.column(name).to_numpy() for name in IDENTITY})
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
    with (
        _tokenised(texts, tokenizer) as batches,
        atomic(path) as draft,
        pa.ipc.new_stream(str(draft), SCHEMA) as writer,
        progress() as bars,
    ):
        bar = bars.add_task(f"Tokenising {name}", total=len(texts))
        for batch in batches:
            writer.write_batch(batch)
            bars.advance(bar, len(batch))


@contextmanager
def _tokenised(texts: pd.Series, tokenizer: Tokenizer) -> Iterator[Iterator[pa.RecordBatch]]:
    """Give the chunks' batches in order. Cleaning is done in Python, so many posts are shared among processes."""
    to_batch = partial(_batch, tokenizer)
    workers = min(usable_cores(), MOST_WORKERS, len(texts) // POSTS_PER_WORKER)
    if workers < 2:
        yield map(to_batch, _chunks(texts))
        return
    with closing(Workers(to_batch, workers)) as pool:
        yield (batch for _, batch in pool.in_order(enumerate(_chunks(texts))))


def _batch(tokenizer: Tokenizer, chunk: list[str]) -> pa.RecordBatch:
    cleaned = [tokenizer.clean(text) for text in chunk]
    ids, offsets = tokenizer.encode(cleaned)
    columns = identify(chunk, cleaned, tokenizer.clean) | {"ids": pa.ListArray.from_arrays(offsets, ids)}
    return pa.record_batch(columns, SCHEMA)
