"""CSV and TSV: cells as written, and rows that never merge or shift unnoticed."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import smart_open
from more_itertools import chunked, iter_suppress, peekable

from mtlhate.errors import DataError
from mtlhate.tables.cells import as_text, values
from mtlhate.tables.header import BLANK_ROWS, HEAD_ROWS, TITLE_ROWS, Column, find_header, holds, numbered
from mtlhate.tables.storage import MAX_CHARS, TableOptions, format_of, read_lines

Head = list[tuple[int, list[str]]]  # the first rows that are not blank, each with the line that it ends on

DELIMITERS = "\t;|,"  # the rarest in posts comes first
NO_DELIMITER = "\ud800"  # never in decoded text: a one-column file keeps the commas in its posts
FORMULA = re.compile(r"'*[=+\-@\t\r]")  # a cell that looks guarded is guarded again, so that reading undoes it exactly
GUARDED = f"^'({FORMULA.pattern})"
PLAIN_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
PLAIN_FLOATS = 1e9
LINE_END = b"\r\n"
UNFILLED = ["Approve", "Reject"]  # Mechanical Turk ends its header with these, and its rows without them
UNQUOTED_HINT = "If quotes are ordinary characters here, set `quoted: false` in the YAML or pass `--no-quoted`."
QUOTE_FAULTS = {"field limit": f"is not closed after {MAX_CHARS:,} characters", "end of data": "is never closed"}


class DelimitedSource:
    """A CSV or TSV file, whose separator is the one that gives the header."""

    def __init__(self, path: Path, columns: Sequence[Column], options: TableOptions) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARS))
        self.path, self.options, self.header = path, options, list[str]()
        is_plain_text = format_of(path) == "txt" and not options.header
        quoted = not is_plain_text if options.quoted is None else options.quoted
        self.quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        delimiters = "\t" if is_plain_text else DELIMITERS
        lines, self.header_end, self.titles = list(islice(read_lines(path, options.encoding), HEAD_ROWS)), 0, 0
        if declared := re.fullmatch(r"sep=([^\"\r\n])\s*", "".join(lines[:1])):  # Excel's own way to name it
            delimiters, lines[0], self.header_end = declared[1], "", 1
        heads = {delimiter: head for delimiter in delimiters if (head := self._head(lines, delimiter))}
        if not heads:
            raise DataError(f"{path} is empty.")
        delimiter = self._find_header(heads, columns) if options.header else self._number_columns(heads)
        self.delimiter = delimiter if len(self.header) > 1 else NO_DELIMITER
        cells = chain.from_iterable(row for _, row in heads[delimiter])
        self.is_guarded = not any(_guard(cell) != cell for cell in cells if not cell.startswith("'"))
        self.header = [re.sub(GUARDED, r"\1", name) for name in self.header] if self.is_guarded else self.header
        self.is_strict_csv = format_of(path) == "csv" and all(len(row) == 1 for _, row in heads.get(",", []))

    def pieces(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        positions = range(len(self.header)) if only is None else [self.header.index(name) for name in only]
        for batch in peekable(chunked(self._rows(), rows)) or [[]]:
            arrays = [pa.array([row[position] for row in batch], pa.string()) for position in positions]
            if self.is_guarded:
                arrays = list(map(_unguarded, arrays))
            yield pa.table(arrays, names=only or self.header)

    def _head(self, lines: list[str], delimiter: str) -> Head:
        reader = csv.reader(lines, delimiter=delimiter, quoting=self.quoting)  # reading the rows reports its errors
        return [(reader.line_num, row) for row in iter_suppress(reader, csv.Error) if "".join(row).strip()]

    def _find_header(self, heads: dict[str, Head], columns: Sequence[Column]) -> str:
        """Prefer a header with the wanted columns, else one with several; then the earliest; then the widest."""
        positions = {delimiter: find_header([row for _, row in head], columns) for delimiter, head in heads.items()}

        def rank(delimiter: str) -> tuple[bool, bool, int, int]:
            line, row = heads[delimiter][positions[delimiter]]
            return holds(row, columns), holds(row, columns) or len(row) > 1, -line, len(row)

        best = max(reversed(heads), key=rank)
        self.titles = positions[best]
        self.header_end, self.header = heads[best][self.titles]
        return best

    def _number_columns(self, heads: dict[str, Head]) -> str:
        """Without a header, the separator is one that each of the first ten rows has."""
        splitting = [delimiter for delimiter, head in heads.items() if all(len(row) > 1 for _, row in head[:10])]
        self.header = numbered(len(heads[splitting[0]][0][1]) if splitting else 1)
        return [*splitting, *heads][0]

    def _rows(self) -> Iterator[list[str]]:
        lines = islice(read_lines(self.path, self.options.encoding), self.header_end, None)
        reader = csv.reader(lines, delimiter=self.delimiter, quoting=self.quoting, strict=True)
        self.notes, self.breaks_are_real = Counter({TITLE_ROWS: self.titles}), False
        width, first = len(self.header), self.header_end + 1
        try:
            for row in reader:
                last = self.header_end + reader.line_num
                if last > first and not self.options.quoted:
                    self._check_quotes(row, first, last)
                if len(row) < width and self.header[len(row) :] == UNFILLED:
                    row += [""] * len(UNFILLED)
                if len(row) == width and (width == 1 or any(row)):
                    yield row
                elif "".join(row).strip():
                    hint = UNQUOTED_HINT if last > first else "A post that holds the separator needs quotes."
                    raise self._error(first, f"the header has {width} fields and this row has {len(row)}. {hint}")
                else:
                    self.notes[BLANK_ROWS] += 1
                first = last + 1
        except csv.Error as error:
            faults = (fault for sign, fault in QUOTE_FAULTS.items() if sign in str(error))
            fault = next(faults, "does not close at the end of a field")
            raise self._error(first, f"a quote opens here and {fault}. {UNQUOTED_HINT}") from None

    def _check_quotes(self, row: list[str], first: int, last: int) -> None:
        """Refuse a row over several lines that is better explained as several rows between two stray quotes."""
        text = self.delimiter.join(row)
        lines = [line.split(self.delimiter) for line in re.split(r"[\r\n]+", text)]
        if any(len(line) != len(self.header) for line in lines):
            self.breaks_are_real = True
            return
        if len(self.header) == 1:
            is_merged = not self.is_strict_csv
        else:  # Commas abound in posts, so a comma file needs more signs than a tab file.
            numbers_line_up = all(len({cell.isdigit() for cell in cells}) == 1 for cells in zip(*lines, strict=True))
            is_prose = f"{self.delimiter} " in text
            is_merged = self.delimiter == "\t" or (numbers_line_up and not is_prose and not self.breaks_are_real)
        if is_merged:
            cause = f"a quote opens here and closes on line {last}, but each of these lines could be a row."
            raise self._error(first, f"{cause} If they are one post, pass `--quoted`. {UNQUOTED_HINT}")
        self.notes["with quoted line breaks, which --no-quoted would read as several rows"] += 1

    def _error(self, line: int, cause: str) -> DataError:
        return DataError(f"{self.path}, line {line}: {cause}")


def write_delimited(path: Path, chunks: Iterable[pa.Table]) -> None:
    """Write CSV or TSV in which a spreadsheet runs no cell as a formula.

    The text is put together a column at a time. A row at a time, Python would be slower than a GPU that scores them.
    """
    delimiter = "," if format_of(path) == "csv" else "\t"
    with smart_open.open(path.absolute(), "wb") as file:
        for number, chunk in enumerate(chunks):
            if number == 0:
                names = _fields(pa.chunked_array([chunk.column_names]), delimiter)
                file.write(_lines(pa.array([delimiter.join(names.to_pylist())])))
            fields = [_fields(column, delimiter) for column in chunk.columns]
            file.write(_lines(pc.binary_join_element_wise(*fields, delimiter)))


def _lines(rows: pa.Array | pa.ChunkedArray) -> bytes:
    rows = pc.if_else(pc.equal(rows, ""), '""', rows)  # a blank line would be no row
    return LINE_END.join([*rows.cast(pa.binary()).to_numpy(zero_copy_only=False), b""])


def _fields(column: pa.ChunkedArray, delimiter: str) -> pa.ChunkedArray:
    """Return a column's cells as they stand in the file: as text, guarded, and in quotes where they need them."""
    if _is_written_plainly(column):
        return column.cast(pa.string()).fill_null("")
    if column.type not in (pa.string(), pa.large_string()):
        column = pa.chunked_array([list(map(as_text, values(column)))], pa.string())
    cells = column.cast(pa.string()).fill_null("")
    is_number = pc.match_substring_regex(cells, f"^{PLAIN_NUMBER.pattern}$")
    is_formula = pc.and_not(pc.match_substring_regex(cells, f"^{FORMULA.pattern}"), is_number)
    cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, f'[{delimiter}"\r\n]'), quoted, cells)


def _is_written_plainly(column: pa.ChunkedArray) -> bool:
    """Tell whether Arrow's own text will do. It spells NaN out, and gives a large whole number an exponent."""
    if column.type in (pa.float32(), pa.float64()):
        return bool(pc.all(pc.less(pc.abs(column), PLAIN_FLOATS)).as_py())
    return pa.types.is_boolean(column.type) or pa.types.is_integer(column.type)


def _guard(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) and not PLAIN_NUMBER.fullmatch(cell) else cell


def _unguarded(cells: pa.Array) -> pa.Array:
    """Most pieces have no guarded cell, and compiling the pattern for each would slow the reading."""
    return pc.replace_substring_regex(cells, GUARDED, r"\1") if pc.any(pc.starts_with(cells, "'")).as_py() else cells
