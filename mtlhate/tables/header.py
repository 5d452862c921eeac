"""Finding the wanted columns: which row is the header, and which of its names are meant."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from mtlhate.errors import DataError

Column = str | tuple[str, ...]
Row = Sequence[str]

HEAD_ROWS = 50
MAX_COLUMNS = 5000
SHOWN_NAMES = 20
SHOWN_CHARS = 30


def resolve(path: Path, header: Row, columns: Sequence[Column]) -> list[str]:
    """The header's own name for each wanted column."""
    if not header:
        raise DataError(f"{path} is empty.")
    refuse_too_wide(path, len(header))
    names = []
    for column in columns:
        found = matches(header, column)
        if not found:
            name = _alternatives(column)[0]
            remedy = (
                f". Name the one to use with --{name}-column"
                if isinstance(column, tuple) and name in ("text", "label")
                else ""
            )
            raise DataError(f"{path} has no column '{name}'{remedy}. Its columns are: {_listed(header)}.")
        if len(found) > 1:
            same = len({_plain(name) for name in found}) == 1
            raise DataError(
                f"{path} has several columns that could be '{_alternatives(column)[0]}': {_listed(found)}. "
                f"{'Rename all but one' if same else 'Name the one to use'}. Its columns are: {_listed(header)}."
            )
        names.append(found[0])
    return names


def refuse_too_wide(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"{path} has over {MAX_COLUMNS:,} columns, the limit for a table.")


def matches(row: Row, column: Column) -> list[str]:
    """The first name, else the others, else any of them however its words are joined: "Comment Text"."""
    names = _alternatives(column)
    for wanted, form in ((names[:1], _plain), (names, _plain), (names, _joined)):
        if found := [name for name in row if form(name) in map(form, wanted)]:
            return found
    return []


def holds(row: Row, columns: Sequence[Column]) -> bool:
    return len(row) <= MAX_COLUMNS and all(matches(row, column) for column in columns)


def find_header(rows: Sequence[Row], columns: Sequence[Column]) -> int | None:
    """The position of the first row that holds every wanted column."""
    for position, row in enumerate(rows):
        if holds(row, columns):
            # A lone word such as "post" below a row of the same shape is a value, not a column name.
            is_value = len(columns) == 1 < len(row) and any(_fills(above, len(row)) for above in rows[:position])
            return None if is_value else position
    return None


def likely_header(rows: Sequence[Row]) -> int:
    """The position of the row whose names to show when no row holds the wanted columns."""
    widths = Counter(len(row) for row in rows if row)
    usual = max(widths, key=widths.__getitem__, default=0)
    return next((position for position, row in enumerate(rows) if _fills(row, usual)), 0)


def _fills(row: Row, width: int) -> bool:
    return len(row) == width and sum(bool(cell.strip()) for cell in row) > width / 2


def _alternatives(column: Column) -> tuple[str, ...]:
    return (column,) if isinstance(column, str) else column


def _plain(name: str) -> str:
    return " ".join(name.split()).casefold()


def _joined(name: str) -> str:
    return _plain(name).replace(" ", "").replace("_", "")


def _listed(names: Row) -> str:
    """Cut short, because in a file without a header these are posts."""
    shown = [repr(name if len(name) <= SHOWN_CHARS else f"{name[:SHOWN_CHARS]}…") for name in names[:SHOWN_NAMES]]
    return ", ".join(shown) + (f" and {len(names) - SHOWN_NAMES} more" if len(names) > SHOWN_NAMES else "")


def distinct(names: Row) -> list[str]:
    """The names with repeats numbered (`note`, `note_2`), for formats that look columns up by name."""
    taken, last, result = set(names), Counter[str](), []
    for name in names:
        numbers = count(last[name] + 1)
        last[name] = next(number for number in numbers if number == 1 or f"{name}_{number}" not in taken)
        result.append(name if last[name] == 1 else f"{name}_{last[name]}")
    return result
