"""CSV and TSV: cells exactly as written, and rows that never merge or shift unnoticed."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from mtlhate.errors import DataError
from mtlhate.tables.cells import as_text, batched, values
from mtlhate.tables.header import HEAD_ROWS, Column, find_header, likely_header
from mtlhate.tables.text import MAX_CHARS, TextFile, create_text

if TYPE_CHECKING:
    import pandas as pd

DELIMITERS = ",\t;"
NO_DELIMITER = "\ud800"  # never in decoded text: a one-column file keeps the commas in its posts
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
PLAIN_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
UNFILLED = ["Approve", "Reject"]  # MTurk ends its header with these, and its rows without them
UNQUOTED_HINT = (
    "If quotes are ordinary characters in this file, set `quoted: false` in the dataset's YAML "
    "or pass `--no-quoted` on the command line."
)


class DelimitedSource:
    def __init__(self, file: TextFile, columns: Sequence[Column], quoted: bool) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARS))
        self.file = file
        self.quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        lines = list(islice(file.lines(), HEAD_ROWS))
        heads = {delimiter: self._head(lines, delimiter) for delimiter in DELIMITERS}
        found = {delimiter: find_header([row for _, row in head], columns) for delimiter, head in heads.items()}
        options = [(*heads[key][position], key) for key, position in found.items() if position is not None]
        if options:
            chosen = min(options, key=lambda option: (option[0], -len(option[1])))
        else:
            options = [(*head[likely_header([row for _, row in head])], key) for key, head in heads.items() if head]
            chosen = min(options, key=lambda option: (len(option[1]) < 2, option[0]), default=(0, [], ","))
        self.header_end, self.header, delimiter = chosen
        self.delimiter = delimiter if len(self.header) > 1 else NO_DELIMITER

    def chunks(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        positions = range(len(self.header)) if only is None else [self.header.index(name) for name in only]
        for batch in batched(self._rows(), rows):
            arrays = [pa.array([row[position] for row in batch], pa.string()) for position in positions]
            yield pa.table(arrays, names=[self.header[position] for position in positions])

    def _head(self, lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
        """The first rows that are not blank, each with the line it ends on."""
        reader = csv.reader(lines, delimiter=delimiter, quoting=self.quoting)  # type: ignore[arg-type]
        head: list[tuple[int, list[str]]] = []
        with suppress(csv.Error):  # reading the rows reports it
            head.extend((reader.line_num, row) for row in reader if "".join(row).strip())
        return head

    def _rows(self) -> Iterator[list[str]]:
        lines = islice(self.file.lines(), self.header_end, None)
        reader = csv.reader(lines, delimiter=self.delimiter, quoting=self.quoting, strict=True)  # type: ignore[arg-type]
        width = len(self.header)
        breaks_are_real = width == 1
        read = 0
        try:
            for row in reader:
                if reader.line_num > read + 1 and not breaks_are_real:
                    if self._looks_merged(row):
                        last = self.header_end + reader.line_num
                        cause = f"a quote opens here and closes on line {last}, but each of these lines is a whole row."
                        raise self._error(read, f"{cause} {UNQUOTED_HINT}")
                    # Commas abound in posts: once a file has quoted one line break properly, trust the rest.
                    breaks_are_real = self.delimiter != "\t"
                if len(row) < width and self.header[len(row) :] == UNFILLED:
                    row += [""] * len(UNFILLED)
                if len(row) == width:
                    if width == 1 or any(row):
                        yield row
                elif "".join(row).strip():
                    raise self._error(read, self._misfit(row, spans_lines=reader.line_num > read + 1))
                read = reader.line_num
        except csv.Error as error:
            raise self._error(read, f"{_explain(error)} {UNQUOTED_HINT}") from None

    def _looks_merged(self, row: list[str]) -> bool:
        """Whether a row over several lines is better explained as several rows between two stray quotes."""
        text = self.delimiter.join(row)
        lines = [line.split(self.delimiter) for line in re.split(r"[\r\n]+", text)]
        if any(len(line) != len(self.header) for line in lines):
            return False
        if self.delimiter == "\t":
            return True
        numbers_line_up = all(len({cell.isdigit() for cell in cells}) == 1 for cells in zip(*lines, strict=True))
        return numbers_line_up and f"{self.delimiter} " not in text

    def _misfit(self, row: list[str], spans_lines: bool) -> str:
        cause = f"the header has {len(self.header)} fields and this row has {len(row)}."
        if spans_lines:
            return f"{cause} A quote opens here and closes on a later line. {UNQUOTED_HINT}"
        return f"{cause} Each row needs every field, and a post that holds the separator or a line break needs quotes."

    def _error(self, lines_read: int, cause: str) -> DataError:
        return self.file.error(self.header_end + lines_read + 1, cause)


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a quote opens here and is still not closed after {MAX_CHARS:,} characters."
    if "end of data" in str(error):
        return "a quote opens here and is never closed."
    return "a quote opens here and does not close at the end of a field."


def write_delimited(path: Path, chunks: Iterable[pa.Table], delimiter: str) -> None:
    with create_text(path) as file:
        writer = csv.writer(file, delimiter=delimiter)
        for number, chunk in enumerate(chunks):
            if number == 0:
                writer.writerow(map(_inert, chunk.column_names))
            columns = [map(_inert, map(as_text, cells)) for cells in map(values, chunk.columns, chunk.schema)]
            writer.writerows(zip(*columns, strict=True))


def _inert(cell: str) -> str:
    """The cell in a form that a spreadsheet will not run as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) and not PLAIN_NUMBER.fullmatch(cell) else cell


def without_guard(cells: "pd.Series") -> "pd.Series":
    """Cells as they were before `_inert`."""
    return cells.str.replace(r"^'([=+\-@\t\r])", r"\1", regex=True)
