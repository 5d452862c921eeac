"""One way to read a table, whatever its format."""

import mmap
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import constrained_batches, first

from mtlhate.console import log, stage
from mtlhate.errors import DataError, OutputError
from mtlhate.files import as_path
from mtlhate.tables.cells import json_texts, texts, values_at
from mtlhate.tables.delimited import DelimitedSource
from mtlhate.tables.header import MAX_COLUMNS, SHOWN_NAMES, Column, distinct, matches, resolve
from mtlhate.tables.parquet import ParquetSource
from mtlhate.tables.records import Record, RecordSource, open_json, records_of
from mtlhate.tables.storage import KNOWN_SUFFIXES, Paths, TableOptions, files_of, format_of
from mtlhate.tables.workbook import WorkbookSource

type Given = Paths | pd.DataFrame
# Each has a `header`, yields one or more `pieces`, and counts in `notes` what its latest pass skipped or repaired.
# Asked for `only` some columns, it may leave out the others, and their types may then differ from piece to piece.
Source = DelimitedSource | WorkbookSource | RecordSource | ParquetSource

READERS: dict[str | None, Any] = {"json": open_json, "jsonl": open_json, "xlsx": WorkbookSource}
PIECE_ROWS = 256
BATCH_BYTES = 8 << 20
SPOOL_BYTES = 32 << 20
NO_HEADER_HINT = " If its first row is not a header, pass `--no-header` (in a config, `header: false`)."


class Table:
    """A file, folder, glob or data frame that has the wanted columns. `names` holds its own spelling of each."""

    def __init__(self, given: Given, columns: Sequence[Column], options: TableOptions | None = None) -> None:
        self.options = options or TableOptions()
        if isinstance(given, pd.DataFrame):
            frame = given.set_axis(distinct(list(map(str, given.columns))), axis="columns")
            rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
            self.path, self.files = Path("the data frame"), list[Path]()
            self._source: Source = RecordSource(self.path, lambda notes: rows)
        else:
            self.path = as_path(given if isinstance(given, str | Path) else f"{given[0]} ... {given[-1]}")
            self.files = files_of(given)
            self._source = _open(self.path, self.files, columns, self.options)
        self.header = self._source.header
        if len(self.header) > MAX_COLUMNS:
            raise DataError(f"{self.path} has over {MAX_COLUMNS:,} columns, the limit for a table.")
        nested = self._source.nested if isinstance(self._source, RecordSource | ParquetSource) else None
        self.columns = [*self.header, *(nested or ())]
        remedy = NO_HEADER_HINT if self.options.header and nested is None else ""
        self._resolve = partial(resolve, self.path, self.columns, remedy=remedy)
        self.names = list(map(self._resolve, columns))

    def present(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """Keep those of these columns that the table has, unless they begin with lists or objects."""
        return {key: column for key, column in columns.items() if any(map(self._is_flat, matches(self.header, column)))}

    def pieces(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Yield pieces in which `texts` and `values_at` can read these columns. This is faster than `batches`."""
        outermost = [name if name in self.header else name.partition(".")[0] for name in names]
        return self._source.pieces(PIECE_ROWS, list(dict.fromkeys(outermost)))

    def batches(self, rows: int = 8192) -> Iterator[pa.Table]:
        """Yield every column, up to `rows` rows at a time and fewer if they are long. There is always one batch."""
        pieces = self._source.pieces(PIECE_ROWS, None)
        for group in constrained_batches(pieces, BATCH_BYTES, get_len=lambda piece: piece.nbytes, strict=False):
            table = pa.concat_tables(group).combine_chunks()
            yield from (table.slice(start, rows) for start in range(0, len(table) or 1, rows))

    def read(self, columns: Mapping[str, Column], lists: Collection[str] = ()) -> pd.DataFrame:
        """Read any of the columns as strings, named by the mapping's keys. Those of a large file stay on disk.

        The columns whose keys are in `lists` may hold lists, which become JSON.
        """
        names = dict(zip(columns, map(self._resolve, columns.values()), strict=True))
        schema = pa.schema((key, pa.large_string()) for key in names)
        pieces = self.pieces(list(names.values()))
        readers = [(json_texts if key in lists else self._strings, name) for key, name in names.items()]
        chunks = (pa.table([read(piece, name) for read, name in readers], schema=schema) for piece in pieces)
        is_large = sum(file.stat().st_size for file in self.files) > SPOOL_BYTES
        with stage(f"Reading {self.path}"):
            whole = _spooled(chunks, schema) if is_large else pa.concat_tables(chunks)
        empty = {names[key]: pc.sum(pc.match_substring_regex(whole[key], r"^\s*$")).as_py() for key in names}
        self.report(len(whole), names, Counter({f"empty in {name!r}": count or 0 for name, count in empty.items()}))
        return pd.DataFrame({key: pd.arrays.ArrowStringArray(whole[key]) for key in names}, copy=False)

    def report(self, rows: int, used: Mapping[str, str], notes: Counter[str]) -> None:
        """Tell the user which columns the latest pass used, and how many rows were empty, skipped or marked."""
        keys = [(re.sub("^(label|by) ", "", key), name) for key, name in used.items()]  # these keys end in the name
        roles = [repr(name) if matches([name], key) else f"{name!r} as {key}" for key, name in keys]
        remarks = [f"; {count:,} {remark}" for remark, count in (self._source.notes + notes).most_common(SHOWN_NAMES)]
        say = log.warning if remarks else log.info
        say("Read %s rows of %s, using %s%s.", f"{rows:,}", self.path, ", ".join(roles[:SHOWN_NAMES]), "".join(remarks))

    def _is_flat(self, name: str) -> bool:
        return not isinstance(first(values_at(next(self.pieces([name])), name), None), list | dict)

    def _strings(self, piece: pa.Table, name: str) -> Any:
        is_text = name in self.header and piece[name].type in (pa.string(), pa.large_string())
        return piece[name].fill_null("") if is_text else texts(piece, name, self.path)


def read_columns(path: Given, columns: Mapping[str, Column] | Sequence[str], **options: Any) -> pd.DataFrame:
    """Read the wanted columns of a table as strings.

    Args:
        path: A file, a folder of parts, a glob or a data frame.
        columns: The columns' names, or a mapping from the result's names to the file's.
        **options: `encoding`, `quoted`, `header` and `sheet`, as in a dataset's YAML.

    Example:
        >>> posts = read_columns("export.csv", {"text": "Comment", "label": "Verdict"}, encoding="cp1252")
    """
    columns = columns if isinstance(columns, Mapping) else {name: name for name in columns}
    return Table(path, list(columns.values()), TableOptions(**options)).read(columns)


def _open(path: Path, files: list[Path], columns: Sequence[Column], options: TableOptions) -> Source:
    for file in files:
        if not file.is_file():
            raise DataError(f"{file} {'is a pipe or a device, not a file' if file.exists() else 'does not exist'}.")
        if file.stat().st_size and not format_of(file):
            raise DataError(f"Cannot tell the format of {file}. Its name must end in {KNOWN_SUFFIXES}.")
    files = [file for file in files if file.stat().st_size]
    formats = set(map(format_of, files))
    if formats == {"parquet"}:
        return ParquetSource(path, files)
    if len(files) == 1:
        return READERS.get(formats.pop(), DelimitedSource)(files[0], columns, options)
    return RecordSource(path, partial(_parts, files, columns, options))


def _parts(files: list[Path], columns: Sequence[Column], options: TableOptions, notes: Counter) -> Iterator[Record]:
    """Yield the rows of several files, each of which must have the wanted columns under the same names."""
    names = None
    for file in files:
        part = Table(file, columns, options)
        if part.names != (names := names or part.names):
            raise DataError(f"{file} has the columns {part.names}, where {files[0]} has {names}. Rename them.")
        yield from records_of(part._source.pieces(PIECE_ROWS, None))
        notes.update(part._source.notes)


def _spooled(chunks: Iterator[pa.Table], schema: pa.Schema) -> pa.Table:
    """Map the chunks into memory from a temporary file that has no name, and so goes with the process."""
    try:
        with tempfile.TemporaryFile() as file:
            with pa.ipc.new_stream(file, schema) as writer:
                for chunk in chunks:
                    writer.write_table(chunk)
            file.flush()
            return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()
    except OSError as error:
        raise OutputError(f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a roomy folder.") from error
