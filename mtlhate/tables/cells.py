"""Python values into Arrow columns and back, without losing one.

JSON and spreadsheets let a column mix types, and JSON tells a missing key from null. Field metadata records both,
so a chunk keeps them wherever Arrow takes it.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from types import NoneType
from typing import Any, TypeVar

import pyarrow as pa

from mtlhate.errors import DataError

T = TypeVar("T")

MIXED = b"mtlhate.mixed"  # each cell is JSON text, or "@type value" for a date or a time
SPARSE = b"mtlhate.sparse"  # a null cell is a key that the record did not have
ABSENT = object()

ARROW_TYPES = {
    str: pa.string(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
}
TIME_PARSERS: dict[str, Callable[[str], Any]] = {
    "@date": date.fromisoformat,
    "@datetime": datetime.fromisoformat,
    "@time": time.fromisoformat,
    "@timedelta": lambda seconds: timedelta(seconds=float(seconds)),
}


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` items; one empty list when there are none."""
    items = iter(items)
    yield list(islice(items, size))
    while batch := list(islice(items, size)):
        yield batch


def kinds_of(cells: Sequence[Any]) -> set[type]:
    """The types among the cells. An integer too large for Arrow counts as `complex`, which no Arrow type holds."""
    kinds = set(map(type, cells))
    if int in kinds and any(type(cell) is int and cell.bit_length() > 63 for cell in cells):
        kinds.add(complex)
    return kinds


def field_for(name: str, kinds: set[type]) -> pa.Field:
    """A typed field where one type holds every cell exactly, and a mixed one otherwise."""
    sparse = type(ABSENT) in kinds
    kind, *others = kinds - {type(ABSENT) if sparse else NoneType} or {str}
    metadata = {SPARSE: b"true"} if sparse else {}
    if others or kind not in ARROW_TYPES:
        return pa.field(name, pa.string(), metadata=metadata | {MIXED: b"true"})
    return pa.field(name, ARROW_TYPES[kind], metadata=metadata)


def to_array(cells: Sequence[Any], field: pa.Field) -> pa.Array:
    if has(field, MIXED):
        cells = [None if cell is ABSENT else _encode(cell) for cell in cells]
    elif has(field, SPARSE):
        cells = [None if cell is ABSENT else cell for cell in cells]
    return pa.array(cells, field.type)


def has(field: pa.Field, mark: bytes) -> bool:
    return mark in (field.metadata or {})


def values(column: pa.ChunkedArray, field: pa.Field) -> list[Any]:
    """A column as the Python values that the file held."""
    if has(field, MIXED):
        return [None if cell is None else _decode(cell) for cell in column.to_pylist()]
    if field.type == pa.float32():  # by way of its digits, or 0.1 becomes 0.10000000149
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()


def texts(chunk: pa.Table, name: str) -> list[str]:
    """A column as strings: a missing value is "", 1 and 1.0 are "1", True is "true"."""
    cells = values(chunk[name], chunk.field(name))
    if not {list, dict}.isdisjoint(map(type, cells)):
        raise DataError(f"The column '{name}' holds lists or objects, where text or a number is needed.")
    return list(map(as_text, cells))


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, bool | list | dict):
        return as_json(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def as_json(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except ValueError:  # JSON has no NaN or infinity: they become null
        return _ENCODER.encode(json.loads(json.dumps(value, default=as_text), parse_constant=lambda _: None))


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=as_text)


def _encode(value: Any) -> str:
    if isinstance(value, date | time):
        return f"@{type(value).__name__} {value.isoformat()}"
    if isinstance(value, timedelta):
        return f"@timedelta {value.total_seconds()}"
    return as_json(value)


def _decode(cell: str) -> Any:
    if cell.startswith("@"):
        kind, value = cell.split()
        return TIME_PARSERS[kind](value)
    return json.loads(cell)
