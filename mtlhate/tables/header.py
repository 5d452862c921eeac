"""Finding the wanted columns: which sheet holds them, which row is the header, and which of its names are meant."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Sized
from itertools import count
from pathlib import Path

from mtlhate.errors import DataError

Column = str | tuple[str, ...]  # a column's name, or the names that it usually has, the likeliest first
Row = Sequence[str]

BLANK_ROWS = "blank and skipped"
TITLE_ROWS = "above the header and skipped"
HEAD_ROWS = 50
MAX_COLUMNS = 5000
SHOWN_NAMES = 20
SHOWN_CHARS = 30


def resolve(path: Path, header: Row, column: Column, remedy: str = "") -> str:
    """Return the header's own name for a wanted column. `remedy` ends the error where there is none."""
    if not header:
        raise DataError(f"{path} is empty.")
    name, found = column if isinstance(column, str) else column[0], matches(header, column)
    if len(found) == 1:
        return found[0]
    problem = f"several columns that could be '{name}': {listed(found)}" if found else f"no column '{name}'"
    if len(set(map(_plain, found))) == 1:
        problem += ". Rename all but one"
    elif isinstance(column, tuple) and name in ("text", "label"):
        problem += f". Name the one to use with --{name}-column"
    raise DataError(f"{path} has {problem}. Its columns are: {listed(header)}.{'' if found else remedy}")


def matches(row: Row, column: Column) -> list[str]:
    """Find the first name, else the others, else any of them however its words are joined, as in "Comment Text"."""
    names = (column,) if isinstance(column, str) else column
    for wanted, is_joined in ((names[:1], False), (names, False), (names, True)):
        if found := [name for name in row if _plain(name, is_joined) in [_plain(one, is_joined) for one in wanted]]:
            return found
    return []


def holds(row: Row, columns: Sequence[Column]) -> bool:
    """Tell whether the row names every wanted column."""
    return len(row) <= MAX_COLUMNS and all(matches(row, column) for column in columns)


def find_header(rows: Sequence[Row], columns: Sequence[Column]) -> int:
    """Return the position of the first row that holds every wanted column, or else of the likeliest header."""
    for position, row in enumerate(rows):
        if holds(row, columns):
            # A lone word such as "post" below a row of the same shape is a value, not a column's name.
            is_guess = len(columns) == 1 and (len(row) > 1 or isinstance(columns[0], tuple))
            alike = (place for place, above in enumerate(rows[:position]) if len(row) == 1 or _fills(above, len(row)))
            return next(alike, position) if is_guess else position
    [(usual_width, _)] = Counter(map(len, rows)).most_common(1)
    return next((position for position, row in enumerate(rows) if _fills(row, usual_width)), 0)


def choose_sheet(path: Path, sheets: Mapping[str, Sized], fitting: Collection[str], named: str | None) -> str:
    """Return the sheet that the user named, else the one that has the wanted columns, else the longest."""
    if named is not None and not (fitting := matches(list(sheets), str(named))):
        raise DataError(f"{path} has no sheet '{named}'. Choose from: {listed(list(sheets))}.")
    if len(fitting) > 1:
        remedy = "Name one with `--sheet`, or `sheet:` in the YAML."
        raise DataError(f"{path} has the wanted columns in several places: {listed(list(fitting))}. {remedy}")
    return max(fitting or sheets, key=lambda name: len(sheets[name]))


def numbered(width: int) -> list[str]:
    """Name the columns of a file that has no header."""
    return ["text"] if width == 1 else [f"column_{number + 1}" for number in range(width)]


def distinct(names: Row) -> list[str]:
    """Number repeated names (`note`, `note_2`), for formats that look columns up by name."""
    taken, last, result = set(names), Counter[str](), []
    for name in names:
        numbers = count(last[name] + 1)
        last[name] = next(number for number in numbers if number == 1 or f"{name}_{number}" not in taken)
        result.append(name if last[name] == 1 else f"{name}_{last[name]}")
    return result


def listed(names: Row) -> str:
    """List names for a message. They are cut short, because in a file without a header they are posts."""
    shown = [repr(name if len(name) <= SHOWN_CHARS else f"{name[:SHOWN_CHARS]}…") for name in names[:SHOWN_NAMES]]
    return ", ".join(shown) + (f" and {len(names) - SHOWN_NAMES} more" if len(names) > SHOWN_NAMES else "")


def _fills(row: Row, width: int) -> bool:
    return len(row) == width and len([cell for cell in row if cell.strip()]) > width / 2


def _plain(name: str, is_joined: bool = False) -> str:
    return (re.sub(r"[\s_]", "", name) if is_joined else " ".join(name.split())).casefold()
