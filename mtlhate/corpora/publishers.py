"""What the readers of the built-in corpora share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from mtlhate.data.downloads import Download
from mtlhate.tables import read_columns

GITHUB = "https://raw.githubusercontent.com"
HUGGING_FACE = "https://huggingface.co/datasets"


def published(address: str, checksums: Mapping[str, str]) -> tuple[Download, ...]:
    """Returns the downloads of the files that lie under one address, given each one's SHA-256."""
    return tuple(Download(file, f"{address}/{file}", f"sha256:{checksum}") for file, checksum in checksums.items())


def read_splits(folder: Path, splits: Mapping[str, str], columns: Mapping[str, str] | Sequence[str]) -> pd.DataFrame:
    """Reads files that each hold the given split, which goes into the column `publisher`."""
    parts = [read_columns(folder / file, columns).assign(publisher=split) for file, split in splits.items()]
    return pd.concat(parts, ignore_index=True)
