"""One way to read a table, whatever its format."""

import mmap
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import pyarrow as pa

from mtlhate.errors import DataError, OutputError
from mtlhate.files import as_path
from mtlhate.tables.cells import MIXED, has, texts, values
from mtlhate.tables.delimited import DelimitedSource
from mtlhate.tables.formats import KNOWN_SUFFIXES, format_of
from mtlhate.tables.header import Column, matches, resolve
from mtlhate.tables.parquet import ParquetSource
from mtlhate.tables.records import JsonSource
from mtlhate.tables.text import TextFile
from mtlhate.tables.workbook import WorkbookSource

if TYPE_CHECKING:
    import pandas as pd

CHUNK_ROWS = 10_000
SPOOL_BYTES = 32 << 20


class Source(Protocol):
    """What each format offers."""

    header: list[str]

    def chunks(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        """At least one chunk. With `only`, other columns may be left out and types may differ between chunks."""


class Table:
    """A file that has the wanted columns. `names` holds the file's own spelling of each."""

    def __init__(
        self, path: str | Path, columns: Sequence[Column], *, encoding: str = "utf-8", quoted: bool = True
    ) -> None:
        self.path = path = as_path(path)
        with _reading(path):
            self._source = _open(path, columns, encoding, quoted)
        self.header = self._source.header
        self.names = resolve(path, self.header, columns)

    def present(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """Those of these columns that the file has, unless they begin with lists or objects."""
        return {key: column for key, column in columns.items() if any(map(self._is_flat, matches(self.header, column)))}

    def batches(self, rows: int, *, wanted_only: bool = False) -> Iterator[pa.Table]:
        """Every column, `rows` rows at a time; one empty chunk when there are no rows.

        `wanted_only` is faster, and promises only that `texts` can read the wanted columns.
        """
        with _reading(self.path):
            yield from self._source.chunks(rows, list(dict.fromkeys(self.names)) if wanted_only else None)

    def read(self, columns: Mapping[str, Column]) -> "pd.DataFrame":
        """Any of the columns as strings, named by the mapping's keys. Those of a large file stay on disk."""
        import pandas as pd

        names = resolve(self.path, self.header, list(columns.values()))

        def chunks() -> Iterator[pa.Table]:
            with _reading(self.path):
                for chunk in self._source.chunks(CHUNK_ROWS, list(dict.fromkeys(names))):
                    try:
                        yield pa.table([_strings(chunk, name) for name in names], names=list(columns))
                    except DataError as error:
                        raise DataError(f"{self.path}: {error}") from None

        whole = _spooled(chunks()) if self.path.stat().st_size > SPOOL_BYTES else pa.concat_tables(chunks())
        return pd.DataFrame({key: pd.arrays.ArrowStringArray(whole[key]) for key in columns}, copy=False)

    def _is_flat(self, name: str) -> bool:
        with _reading(self.path):
            chunk = next(self._source.chunks(1, [name]))
        return self.header.count(name) > 1 or {list, dict}.isdisjoint(map(type, values(chunk[name], chunk.field(name))))


def read_columns(
    path: str | Path, columns: Mapping[str, Column] | Sequence[str], *, encoding: str = "utf-8", quoted: bool = True
) -> "pd.DataFrame":
    """The wanted columns as strings, named by the mapping's keys."""
    columns = columns if isinstance(columns, Mapping) else {name: name for name in columns}
    return Table(path, list(columns.values()), encoding=encoding, quoted=quoted).read(columns)


def _spooled(chunks: Iterator[pa.Table]) -> pa.Table:
    """Memory-mapped from a temporary file that has no name, and so goes with the process."""
    first = next(chunks)
    try:
        with tempfile.TemporaryFile() as file:
            with pa.ipc.new_stream(file, first.schema) as writer:
                for chunk in chain([first], chunks):
                    writer.write_table(chunk)
            file.flush()
            return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()
    except OSError as error:
        raise OutputError(
            f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with room."
        ) from error


def _strings(chunk: pa.Table, name: str) -> pa.ChunkedArray:
    field = chunk.field(name)
    if field.type in (pa.string(), pa.large_string()) and not has(field, MIXED):
        return chunk[name].fill_null("").cast(pa.large_string())
    return pa.chunked_array([texts(chunk, name)], pa.large_string())


def _open(path: Path, columns: Sequence[Column], encoding: str, quoted: bool) -> Source:
    if path.is_dir():
        raise DataError(f"{path} is a folder, not a file.")
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    if not path.is_file():
        raise DataError(f"{path} is a pipe or a device. Save the table as a file first.")
    if path.stat().st_size == 0:
        raise DataError(f"{path} is empty.")
    match format_of(path):
        case "csv" | "tsv":
            return DelimitedSource(TextFile(path, encoding), columns, quoted)
        case "json" | "jsonl" as name:
            return JsonSource(TextFile(path, encoding), columns, by_line=name == "jsonl")
        case "parquet":
            return ParquetSource(path)
        case "xlsx":
            return WorkbookSource(path, columns)
    raise DataError(f"Cannot tell the format of {path}. Its name must end in {KNOWN_SUFFIXES}.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
