"""Excel workbooks: cells keep their types, and text is never a formula."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from mtlhate.errors import DataError, OutputError
from mtlhate.tables.cells import as_text, field_for, kinds_of, to_array, values
from mtlhate.tables.header import HEAD_ROWS, Column, find_header, likely_header

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARS = 32_767
MAX_UNPACKED = 2_000_000_000
EXACT_BELOW = 10**15  # a spreadsheet keeps 15 digits
TIME_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


class WorkbookSource:
    def __init__(self, path: Path, columns: Sequence[Column]) -> None:
        sheets = _read_sheets(path)
        heads = {name: [list(map(as_text, row)) for row in rows[:HEAD_ROWS]] for name, rows in sheets.items() if rows}
        found = {name: start for name, head in heads.items() if (start := find_header(head, columns)) is not None}
        if len(found) > 1:
            names = ", ".join(map(repr, found))
            raise DataError(f"{path} has the wanted columns on several sheets: {names}. Keep one sheet a file.")
        if not heads:
            raise DataError(f"{path} is empty.")
        sheet = next(iter(found)) if found else max(heads, key=lambda name: len(sheets[name]))
        start = found[sheet] if found else likely_header(heads[sheet])
        fields, arrays = [], []
        for name, *cells in zip(*sheets[sheet][start:], strict=True):
            if name != "" or any(cell != "" for cell in cells):
                cells = _restored(cells)
                fields.append(field_for(as_text(name), kinds_of(cells)))
                arrays.append(to_array(cells, fields[-1]))
        self.table = pa.table(arrays, schema=pa.schema(fields))
        self.header: list[str] = self.table.column_names

    def chunks(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        for start in range(0, len(self.table) or 1, rows):
            yield self.table.slice(start, rows)


def _read_sheets(path: Path) -> dict[str, list[list[Any]]]:
    """Each sheet's rows that are not empty."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise DataError(f"{path} unpacks to over {MAX_UNPACKED:,} bytes. Save it as CSV.")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names
            }
    except (CalamineError, BadZipFile, NotImplementedError, UnicodeError) as error:
        if "Cell limit" in str(error):
            raise DataError(f"{path} spans over 100 million cells. Is there a stray one far from the table?") from error
        raise DataError(f"{path} is not an xlsx workbook, or is damaged or has a password.") from error
    return {name: [row for row in rows if row.count("") < len(row)] for name, rows in sheets.items()}


def _restored(cells: list[Any]) -> list[Any]:
    """Undo what the workbook blurs: an empty cell arrives as "", an integer as a float, a midnight as a date."""
    if all(cell.is_integer() and abs(cell) < EXACT_BELOW for cell in cells if type(cell) is float):
        cells = [int(cell) if type(cell) is float else cell for cell in cells]
    if datetime in kinds_of(cells):
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return [None if cell == "" else cell for cell in cells]


def write_workbook(path: Path, chunks: Iterable[pa.Table]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    try:
        with (
            TemporaryDirectory() as scratch,
            Workbook(path, {"constant_memory": True, "use_zip64": True, "tmpdir": scratch}) as book,
        ):
            sheet = book.add_worksheet()
            formats = {kind: book.add_format({"num_format": code}) for kind, code in TIME_FORMATS.items()}
            for row, cells in enumerate(_rows(chunks)):
                for column, cell in enumerate(cells):
                    _write_cell(sheet, row, column, cell, formats)
    except FileCreateError as error:
        raise error.args[0] from None


def check_sheet(chunk: pa.Table, rows: int) -> None:
    """Refuse a chunk, which ends at row `rows` of its table, that a sheet cannot hold."""
    if rows >= MAX_ROWS or chunk.num_columns > MAX_COLUMNS:
        raise _too_big(f"A sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns; this table has more")
    for place, (column, field) in enumerate(zip(chunk.columns, chunk.schema, strict=True), 1):
        for row, cell in enumerate(values(column, field), rows - len(chunk) + 2):
            if len(as_text(cell)) > MAX_CELL_CHARS:
                raise _too_big(f"A cell holds {MAX_CELL_CHARS:,} characters; row {row}, column {place} has more")


def _rows(chunks: Iterable[pa.Table]) -> Iterator[Sequence[Any]]:
    rows = 0
    for number, chunk in enumerate(chunks):
        check_sheet(chunk, rows := rows + len(chunk))
        if number == 0:
            yield chunk.column_names
        yield from zip(*map(values, chunk.columns, chunk.schema), strict=True)


def _write_cell(sheet: Any, row: int, column: int, cell: Any, formats: dict[type, Any]) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif (isinstance(cell, int) and abs(cell) < EXACT_BELOW) or (isinstance(cell, float) and math.isfinite(cell)):
        sheet.write_number(row, column, cell)
    elif isinstance(cell, date | time | timedelta) and _fits_calendar(cell):
        sheet.write_datetime(row, column, cell, next(formats[kind] for kind in formats if isinstance(cell, kind)))
    elif (text := as_text(cell)).startswith("<r>") and text.endswith("</r>"):  # write_string would take it as markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    elif text:
        sheet.write_string(row, column, text)


def _fits_calendar(moment: date | time | timedelta) -> bool:
    """A spreadsheet knows no time zones, and no year before 1900."""
    return getattr(moment, "tzinfo", None) is None and getattr(moment, "year", 1900) >= 1900


def _too_big(cause: str) -> OutputError:
    return OutputError(f"The table does not fit in xlsx. {cause}. Write .csv, .jsonl or .parquet instead.")
