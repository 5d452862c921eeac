"""One way to write a table: streamed, whole or not at all, and never over its own input."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from mtlhate.errors import OutputError
from mtlhate.files import atomic, require_writable
from mtlhate.tables.delimited import write_delimited
from mtlhate.tables.formats import KNOWN_SUFFIXES, format_of
from mtlhate.tables.parquet import write_parquet
from mtlhate.tables.records import write_json_array, write_json_lines
from mtlhate.tables.workbook import write_workbook

if TYPE_CHECKING:
    import pandas as pd

WRITERS: dict[str | None, Callable[[Path, Iterable[pa.Table]], None]] = {
    "csv": partial(write_delimited, delimiter=","),
    "tsv": partial(write_delimited, delimiter="\t"),
    "json": write_json_array,
    "jsonl": write_json_lines,
    "parquet": write_parquet,
    "xlsx": write_workbook,
}


def write_table(path: Path, chunks: Iterable[pa.Table], *, source: Path | None = None) -> None:
    """Write chunks that share their columns, in the format that the suffix names."""
    check_output(path, source)
    chunks = iter(chunks)
    first = next(chunks, pa.table({}))
    with atomic(path) as draft:
        WRITERS[format_of(path)](draft, chain([first], chunks))


def write_frame(path: Path, frame: "pd.DataFrame") -> None:
    write_table(path, [pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()])


def check_output(path: Path, source: Path | None = None) -> None:
    """Fail now if `write_table` could not write to `path` later. Creates nothing."""
    require_writable(path)
    try:
        if path.is_dir():
            raise OutputError(f"{path} is a folder. Name a file, such as {path / 'results.csv'}.")
        if format_of(path) is None:
            raise OutputError(f"Cannot tell which format to write {path} in. Its name must end in {KNOWN_SUFFIXES}.")
        if source is not None and path.exists() and source.exists() and path.samefile(source):
            raise OutputError(f"{path} is the input file. Choose another name for the output.")
        if path.exists() and not os.access(path, os.W_OK):
            raise OutputError(f"Cannot write {path}: it is read-only.")
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
