"""Excel workbooks: cells keep their types, and text is never a formula."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO
from zipfile import ZipFile

import pyarrow as pa

from mtlhate.errors import DataError, OutputError
from mtlhate.tables.cells import as_text, rows_of, to_array, values
from mtlhate.tables.header import BLANK_ROWS, HEAD_ROWS, TITLE_ROWS, Column, choose_sheet, find_header, holds, numbered
from mtlhate.tables.storage import TableOptions, reading_as

MAX_ROWS = 1_048_576
MAX_CELL_CHARS = 32_767
MAX_UNPACKED = 2_000_000_000
EXACT_BELOW = 10**15  # a spreadsheet keeps 15 digits
NO_FIT = "A sheet cannot hold that. Write .csv, .jsonl or .parquet instead."
TIME_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


class WorkbookSource:
    """One sheet of a workbook, which is read whole."""

    def __init__(self, path: Path, columns: Sequence[Column], options: TableOptions) -> None:
        with reading_as("an xlsx workbook without a password", path), path.open("rb") as file:
            read = _read_sheets(path, file)
        sheets = {name: rows for name in read if (rows := [row for row in read[name] if row.count("") < len(row)])}
        if not sheets:
            raise DataError(f"{path} is empty.")
        heads = {name: [list(map(as_text, row)) for row in rows[:HEAD_ROWS]] for name, rows in sheets.items()}
        starts = {name: find_header(head, columns) for name, head in heads.items()}
        fitting = [name for name in sheets if holds(heads[name][starts[name]], columns) or not options.header]
        sheet = choose_sheet(path, sheets, fitting, options.sheet)
        start = starts[sheet] if options.header else 0
        filled = [cells for cells in zip_longest(*sheets[sheet][start:], fillvalue="") if cells.count("") < len(cells)]
        self.header = [as_text(cells[0]) for cells in filled] if options.header else numbered(len(filled))
        arrays = [to_array(_restored(cells[1:] if options.header else cells)) for cells in filled]
        self.table = pa.table(arrays, names=self.header)
        self.notes = Counter({TITLE_ROWS: start, BLANK_ROWS: len(read[sheet]) - len(sheets[sheet])})

    def pieces(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        return (self.table.slice(start, rows) for start in range(0, len(self.table) or 1, rows))


def _read_sheets(path: Path, file: BinaryIO) -> dict[str, list[list[Any]]]:
    """Read each sheet's rows. Calamine is fast but cannot see formulas, so openpyxl adds them where there are any."""
    from python_calamine import CalamineError, CalamineWorkbook

    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise DataError(f"{path} unpacks to over {MAX_UNPACKED:,} bytes. Save it as CSV.")
        has_formulas = any(b"</f>" in archive.read(member) for member in archive.infolist())
        is_stale = has_formulas and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
        saved: Any = {name: sheet.to_python(False, preserve_errors=has_formulas) for name, sheet in sheets.items()}
    except CalamineError as error:
        too_wide = DataError(f"{path} spans over 100 million cells. Is there a stray one far from the table?")
        raise too_wide if "Cell limit" in str(error) else error from None
    if has_formulas:
        from openpyxl import load_workbook

        for sheet in load_workbook(file, read_only=True).worksheets:
            sheet.reset_dimensions()
            rows = zip_longest(saved[sheet.title], sheet.values, fillvalue=())
            saved[sheet.title] = [[_meant(*pair, is_stale) for pair in zip_longest(*row, fillvalue="")] for row in rows]
    return saved


def _meant(result: Any, typed: Any, is_stale: bool) -> Any:
    """A post such as "=) hi" is taken for a formula, which then has no result. Such a cell is read as it was typed."""
    from python_calamine import CellError

    is_error = isinstance(result, CellError)
    failed = result.value == "#NAME?" if is_error else is_stale and result in ("", 0)
    if failed and isinstance(typed, str) and typed.startswith("="):
        return typed
    return "" if is_error else result


def _restored(cells: Sequence[Any]) -> list[Any]:
    """Undo what the workbook blurs: an empty cell arrives as "", an integer as a float, a midnight as a date."""
    if all(cell.is_integer() and abs(cell) < EXACT_BELOW for cell in cells if type(cell) is float):
        cells = [int(cell) if type(cell) is float else cell for cell in cells]
    if datetime in map(type, cells):
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return [None if cell == "" else cell for cell in cells]


def write_workbook(path: Path, chunks: Iterable[pa.Table]) -> None:
    """Write one sheet, in constant memory."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    settings = {"constant_memory": True, "use_zip64": True}
    try:
        with TemporaryDirectory() as scratch, Workbook(path, settings | {"tmpdir": scratch}) as book:
            sheet = book.add_worksheet()
            formats = {kind: book.add_format({"num_format": code}) for kind, code in TIME_FORMATS.items()}
            for row, cells in enumerate(rows_of(fitting_a_sheet(chunks))):
                for column, cell in enumerate(cells):
                    _write_cell(sheet, row, column, cell, formats)
    except FileCreateError as error:
        raise error.args[0] from None


def fitting_a_sheet(chunks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Pass the chunks on, and refuse the first that a sheet cannot hold."""
    rows = 1
    for chunk in chunks:
        for place, column in enumerate(chunk.columns, start=1):
            for row, cell in enumerate(values(column), start=rows + 1):
                if len(as_text(cell)) > MAX_CELL_CHARS:
                    raise OutputError(f"Row {row}, column {place} has over {MAX_CELL_CHARS:,} characters. {NO_FIT}")
        if (rows := rows + len(chunk)) > MAX_ROWS:
            raise OutputError(f"The table has over {MAX_ROWS:,} rows. {NO_FIT}")
        yield chunk


def _write_cell(sheet: Any, row: int, column: int, cell: Any, formats: dict[type, Any]) -> None:
    is_number = (isinstance(cell, int) and abs(cell) < EXACT_BELOW) or (isinstance(cell, float) and math.isfinite(cell))
    fits_calendar = getattr(cell, "tzinfo", None) is None and getattr(cell, "year", 1900) >= 1900
    if is_number or (isinstance(cell, date | time | timedelta) and fits_calendar):
        sheet.write(row, column, cell, next((formats[kind] for kind in formats if isinstance(cell, kind)), None))
    elif (text := as_text(cell)).startswith("<r>") and text.endswith("</r>"):  # write_string would take it as markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    elif text:
        sheet.write_string(row, column, text)
