"""JSON and JSON Lines: one object a row."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from mtlhate.errors import DataError
from mtlhate.tables.cells import ABSENT, SPARSE, as_json, batched, field_for, has, kinds_of, to_array, values
from mtlhate.tables.header import Column, distinct, holds, refuse_too_wide
from mtlhate.tables.text import MAX_CHARS, TextFile, create_text

Record = dict[str, Any]

HEAD_RECORDS = 1000
MAX_DOCUMENT = 500_000_000  # characters of a file that is read whole
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
LONE_SURROGATE = "half of a character (a lone surrogate escape), as when an emoji is cut in two. Remove it."


class JsonSource:
    def __init__(self, file: TextFile, columns: Sequence[Column], by_line: bool) -> None:
        self.file = file
        self.document = None if by_line or self._is_by_line() else self._read_document(columns)
        self.header = _keys(islice(self._records(), HEAD_RECORDS))

    def chunks(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        whole = self._survey() if only is None else None
        for batch in batched(self._records(), rows):
            schema = whole or pa.schema(field_for(key, kinds_of(_cells(batch, key))) for key in only or ())
            yield pa.table([to_array(_cells(batch, field.name), field) for field in schema], schema=schema)

    def _survey(self) -> pa.Schema:
        """One schema for all chunks. It takes a pass of its own, because a key or a type may first appear late."""
        kinds: dict[str, set[type]] = {}
        for number, batch in enumerate(batched(self._records(), HEAD_RECORDS)):
            refuse_too_wide(self.file.path, len(keys := _keys([kinds, *batch])))
            for key in keys:
                kinds.setdefault(key, {type(ABSENT)} if number else set()).update(kinds_of(_cells(batch, key)))
        return pa.schema(field_for(key, found) for key, found in kinds.items())

    def _records(self) -> Iterator[Record]:
        if self.document is not None:
            yield from self.document
            return
        for number, line in enumerate(self.file.lines(), start=1):
            if line.strip():
                record = self._parse(line.rstrip(), number)
                if not isinstance(record, dict):
                    raise self.file.error(number, 'each line must be one JSON object, such as {"text": "..."}.')
                if SURROGATE_ESCAPE.search(line) and not _is_unicode(record):
                    raise self.file.error(number, f"the record holds {LONE_SURROGATE}")
                yield record

    def _is_by_line(self) -> bool:
        """Whether a whole object on the first line is followed by more."""
        lines = list(islice(filter(str.strip, self.file.lines(MAX_DOCUMENT)), 2))
        if len(lines) < 2 or len(lines[0]) > MAX_CHARS:
            return not lines
        try:
            return isinstance(self._parse(lines[0], 1), dict)
        except DataError:
            return False

    def _read_document(self, columns: Sequence[Column]) -> list[Record]:
        lines, size = [], 0
        for line in self.file.lines(MAX_DOCUMENT):
            if (size := size + len(line)) > MAX_DOCUMENT:
                raise DataError(f"{self.file.path} has over {MAX_DOCUMENT:,} characters. Save it as JSON Lines.")
            lines.append(line)
        text = "".join(lines)
        del lines
        records = _unwrap(self._parse(text, 1), columns)
        has_surrogates = SURROGATE_ESCAPE.search(text)
        for number, record in enumerate(records, start=1):
            if not isinstance(record, dict):
                raise DataError(f'{self.file.path}: item {number} must be a JSON object, such as {{"text": "..."}}.')
            if has_surrogates and not _is_unicode(record):
                raise DataError(f"{self.file.path}: item {number} holds {LONE_SURROGATE}")
        return records

    def _parse(self, text: str, first_line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})."
            raise self.file.error(first_line + error.lineno - 1, cause) from None
        except (ValueError, RecursionError):
            raise self.file.error(first_line, "the JSON is nested too deeply or holds an endless number.") from None


def _unwrap(document: Any, columns: Sequence[Column]) -> list[Any]:
    """The rows of an array, of an object around one array, or of an object keyed by id."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if holds([key for key, value in document.items() if not isinstance(value, list | dict)], columns):
        return [document]
    arrays = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(arrays) == 1:
        return arrays[0]
    if all(isinstance(value, dict) for value in document.values()):
        id_key = distinct([*_keys(document.values()), "id"])[-1]
        return [{id_key: key} | record for key, record in document.items()]
    return [document]


def _keys(records: Iterable[Record]) -> list[str]:
    keys: Record = {}
    for record in records:
        keys |= record
    return list(keys)


def _cells(records: list[Record], key: str) -> list[Any]:
    return [record.get(key, ABSENT) for record in records]


def _is_unicode(record: Record) -> bool:
    try:
        as_json(record).encode()
    except UnicodeEncodeError:
        return False
    return True


def write_json_lines(path: Path, chunks: Iterable[pa.Table]) -> None:
    with create_text(path) as file:
        file.writelines(f"{record}\n" for record in _serialised(chunks))


def write_json_array(path: Path, chunks: Iterable[pa.Table]) -> None:
    with create_text(path) as file:
        file.write("[")
        for number, record in enumerate(_serialised(chunks)):
            file.write(f",\n{record}" if number else f"\n{record}")
        file.write("\n]\n")


def _serialised(chunks: Iterable[pa.Table]) -> Iterator[str]:
    for chunk in chunks:
        records: list[Record] = [{} for _ in range(len(chunk))]
        for key, column, field in zip(distinct(chunk.column_names), chunk.columns, chunk.schema, strict=True):
            absent = column.is_null().to_pylist() if has(field, SPARSE) else [False] * len(chunk)
            for record, value, is_absent in zip(records, values(column, field), absent, strict=True):
                if not is_absent:
                    record[key] = value
        yield from map(as_json, records)
