"""Tables whose rows are dicts, which may differ in their keys and types: above all JSON and JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import smart_open
from more_itertools import chunked, constrained_batches, intersperse, one

from mtlhate.errors import DataError
from mtlhate.tables.cells import ABSENT, as_json, rows_of, to_array, type_for
from mtlhate.tables.header import HEAD_ROWS, MAX_COLUMNS, Column, choose_sheet, distinct, holds
from mtlhate.tables.storage import TableOptions, format_of, read_lines

Record = dict[str, Any]

DECODER = json.JSONDecoder()
HEAD_RECORDS = 1000
MAX_DEPTH = 5
MAX_DOCUMENT = 500_000_000  # characters of a file that is read whole
PROBLEM = "input_problem"  # the column that marks a row that was damaged in the file
WHOLE = "top-level"  # the name of a document's outermost table
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class RecordSource:
    """A table that `records` yields from its start, counting what it skips or repairs in the counter that it gets."""

    def __init__(self, path: Path, records: Callable[[Counter[str]], Iterable[Record]]) -> None:
        head = list(islice(records(Counter()), HEAD_RECORDS))
        self.path, self.records, self.header = path, records, list(dict.fromkeys(chain(*head)))
        self.nested = [name for name in dict.fromkeys(chain(*map(_leaves, head))) if name not in self.header]

    def pieces(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        types, self.notes = dict.fromkeys(only) if only else self._types, Counter[str]()
        for batch in chunked(self.records(self.notes), rows):
            yield pa.table({key: to_array([row.get(key, ABSENT) for row in batch], types[key]) for key in types})

    @cached_property
    def _types(self) -> dict[str, Any]:
        """The same types serve all pieces. They take a pass of their own, as a key or a type may first appear late."""
        samples: dict[str, list[Any]] = {}  # of each key, one cell of each type and one integer of each length
        for number, batch in enumerate(chunked(self.records(Counter()), HEAD_RECORDS)):
            if len(keys := dict.fromkeys(chain(samples, *batch))) > MAX_COLUMNS:
                raise DataError(f"{self.path} has over {MAX_COLUMNS:,} columns, the limit for a table.")
            for key in keys:
                cells = samples.get(key, [ABSENT] if number else []) + [row.get(key, ABSENT) for row in batch]
                by_kind = {cell.bit_length() if type(cell) is int else type(cell): cell for cell in cells}
                samples[key] = list(by_kind.values())
        return {key: type_for(cells) for key, cells in samples.items()}


def open_json(path: Path, columns: Sequence[Column], options: TableOptions) -> RecordSource:
    """Stream JSON Lines or read one JSON document whole, under either suffix."""
    start = list(islice(filter(None, map(str.strip, read_lines(path, options.encoding, MAX_DOCUMENT))), 2))
    is_by_line = len(start) == 2 and start[0].startswith("{") and start[0].endswith("}") and start[1][0] not in ",}"
    if not start or is_by_line or (format_of(path) == "jsonl" and not start[0].startswith("[")):
        return RecordSource(path, partial(_json_lines, path, options))
    too_long = DataError(f"{path} has over {MAX_DOCUMENT:,} characters. Save it as JSON Lines.")
    lines = one(constrained_batches(read_lines(path, options.encoding, MAX_DOCUMENT), MAX_DOCUMENT), too_long=too_long)
    rows = document = _parse(path, "".join(lines), 1)
    if isinstance(document, dict):
        tables = dict(_tables(document, columns))
        is_envelope = _fits([document], columns)  # its own "message" may or may not be a post
        fitting = [name for name in tables if is_envelope or _fits(tables[name], columns)]
        rows = tables[choose_sheet(path, tables, fitting, options.sheet)]
    for number, record in enumerate(rows if isinstance(rows, list) else [rows], start=1):
        if not isinstance(record, dict):
            raise DataError(f'{path}: item {number} must be a JSON object, such as {{"text": "..."}}.')
    return RecordSource(path, lambda notes: (repaired(row, notes) for row in rows))


def write_json(path: Path, chunks: Iterable[pa.Table]) -> None:
    """Write an array of objects, or JSON Lines where the suffix says so."""
    lines = map(as_json, records_of(chunks))
    with smart_open.open(path.absolute(), "w", encoding="utf-8", newline="") as file:
        if format_of(path) == "jsonl":
            file.writelines(f"{line}\n" for line in lines)
        else:
            file.writelines(chain(["[\n"], intersperse(",\n", lines), ["\n]\n"]))


def records_of(chunks: Iterable[pa.Table]) -> Iterator[Record]:
    """Turn chunks back into dicts, each with the keys that it came with."""
    rows = rows_of(chunks, ABSENT)
    keys = distinct(next(rows))
    return ({key: cell for key, cell in zip(keys, row, strict=True) if cell is not ABSENT} for row in rows)


def _json_lines(path: Path, options: TableOptions, notes: Counter[str]) -> Iterator[Record]:
    filled = (entry for entry in enumerate(read_lines(path, options.encoding), start=1) if entry[1].strip())
    for row, (number, line) in enumerate(filled):
        try:
            if not isinstance(record := _parse(path, line.rstrip(), number), dict):
                raise DataError(f'{path}, line {number}: each line must be one JSON object, such as {{"text": "..."}}.')
        except DataError:
            if not options.keep_damaged or row == 0:  # a bad first line says that this is another format
                raise
            record = {PROBLEM: f"Line {number} is not a JSON object: {line.strip()}"}
        yield repaired(record, notes) if SURROGATE_ESCAPE.search(line) else record


def _parse(path: Path, text: str, first_line: int) -> Any:
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})."
        raise DataError(f"{path}, line {first_line + error.lineno - 1}: {cause}") from None
    except (ValueError, RecursionError):
        raise DataError(f"{path}, line {first_line}: the JSON is nested too deeply or has an endless number.") from None


def repaired(record: Record, notes: Counter[str]) -> Record:
    """Replace half a character, as left by cutting an emoji in two, which no output could hold."""
    text, halves = re.subn("[\ud800-\udfff]", "\ufffd", json.dumps(record, ensure_ascii=False))
    if not halves:
        return record
    notes["with half a character replaced"] += 1
    return json.loads(text) | {PROBLEM: "Half a character, such as a cut emoji, became U+FFFD."}


def _tables(outer: Record, columns: Sequence[Column], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yield what could be the table in an object, each under its dotted path."""
    rows = _as_rows(outer, columns)
    is_plain = len(rows) != 1 or {list, dict}.isdisjoint(map(type, rows[0].values()))
    if not (is_plain and _fits(rows, columns)) and prefix.count(".") < MAX_DEPTH:
        for key, value in outer.items():
            if isinstance(value, dict):
                yield from _tables(value, columns, f"{prefix}{key}.")
            elif isinstance(value, list) and value and isinstance(value[0], dict):
                yield prefix + key, value
    if not prefix or _fits(rows, columns):
        yield prefix.removesuffix(".") or WHOLE, rows


def _as_rows(outer: Record, columns: Sequence[Column]) -> list[Any]:
    """Read an object as rows keyed by id, as columns in the way that pandas writes them, or else as one row."""
    kinds = set(map(type, outer.values()))
    are_columns = kinds in ({dict}, {list}) and len(set(map(len, outer.values()))) == 1 and holds(list(outer), columns)
    if kinds == {dict} and (_fits(list(outer.values()), columns) or not are_columns):
        id_key = distinct([*set(chain(*outer.values())), "id"])[-1]
        return [{id_key: key} | record for key, record in outer.items()]
    return pd.DataFrame(outer, dtype=object).to_dict("records") if are_columns else [outer]


def _fits(rows: list[Any], columns: Sequence[Column]) -> bool:
    """Tell whether most of the first rows have a plain value in the first wanted column."""
    head = rows[:HEAD_ROWS]
    return len([row for row in head if holds(list(_leaves(row)), columns[:1])]) > len(head) / 2


def _leaves(value: Any, keys: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the dotted path of each plain value in an object."""
    if isinstance(value, dict) and len(keys) < MAX_DEPTH:
        yield from chain.from_iterable(_leaves(inner, (*keys, key)) for key, inner in value.items())
    elif not isinstance(value, list | dict):
        yield ".".join(keys)
