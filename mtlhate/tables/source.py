"""What the reader of a format is told, and what it offers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa


@dataclass(frozen=True)
class TableOptions:
    """What a user can say about a file, where the file itself leaves doubt."""

    encoding: str = "utf-8"
    quoted: bool | None = None  # None reads quotes as CSV does, but refuses where they may have swallowed rows
    header: bool = True
    sheet: str | None = None  # a sheet of a workbook, or the key of a table inside a JSON object
    keep_damaged: bool = False  # whether a broken line of JSON Lines becomes a marked row, or is an error


class Source(Protocol):
    """The reader of one format."""

    header: list[str]
    nested: Sequence[str] = ()  # the dotted paths of values inside objects
    notes: Counter[str]  # what the latest pass skipped or repaired, and how often

    def chunks(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        """Yield at least one chunk. With `only`, other columns may be missing, and types may differ between chunks."""
