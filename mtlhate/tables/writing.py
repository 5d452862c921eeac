"""One way to write a table: streamed, whole or not at all, and never over its own input."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from mtlhate.errors import OutputError
from mtlhate.files import as_path, atomic, require_writable
from mtlhate.tables.delimited import write_delimited
from mtlhate.tables.parquet import write_parquet
from mtlhate.tables.records import write_json
from mtlhate.tables.storage import KNOWN_SUFFIXES, Paths, files_of, format_of
from mtlhate.tables.workbook import write_workbook

WRITERS = {"json": write_json, "jsonl": write_json, "parquet": write_parquet, "xlsx": write_workbook}


def write_table(path: Path, chunks: Iterable[pa.Table], *, source: Paths | None = None) -> None:
    """Write one or more chunks that share their columns, in the format that the suffix names."""
    check_output(path, source)
    with atomic(path) as draft:
        WRITERS.get(format_of(path) or "", write_delimited)(draft, chunks)


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """Write a data frame without its index."""
    write_table(path, [pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()])


def check_output(path: Path, source: Paths | None = None) -> None:
    """Fail now if `write_table` could not write to `path` later. Creates nothing."""
    require_writable(path)
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Name a file, such as {path / 'results.csv'}.")
    if format_of(path) is None:
        raise OutputError(f"Cannot tell which format to write {path} in. Its name must end in {KNOWN_SUFFIXES}.")
    if path.exists() and any(file.exists() and file.samefile(path) for file in files_of(source or ())):
        raise OutputError(f"{path} is the input file. Choose another name for the output.")
    if isinstance(source, str | Path) and as_path(source).resolve() in path.resolve().parents:
        raise OutputError(f"{path} would become a part of the input {source}. Choose another folder for it.")
    if path.exists() and not os.access(path, os.W_OK):
        raise OutputError(f"Cannot write {path}: it is read-only.")
