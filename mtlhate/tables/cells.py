"""Python values into Arrow columns and back, without losing one.

JSON and spreadsheets let a column mix types, and JSON tells a missing key from null. Field metadata records both,
so a chunk keeps them wherever Arrow takes it.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from types import NoneType
from typing import Any

import pyarrow as pa

from mtlhate.errors import DataError

MIXED = b"mtlhate.mixed"  # each cell is JSON text, or "@type value" for a time; names the type that holds them all
SPARSE = b"mtlhate.sparse"  # a null cell is a key that the record did not have
ABSENT = object()

TIME_TYPES = {date: "date32", datetime: "timestamp[us]", time: "time64[us]", timedelta: "duration[us]"}
ARROW_TYPES: dict[type, str] = {str: "string", bool: "bool", int: "int64", float: "double", **TIME_TYPES}
TIME_PARSERS = {"@date": date.fromisoformat, "@datetime": datetime.fromisoformat, "@time": time.fromisoformat}
EXACT_FLOAT_BITS = 53


def batched(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Yield lists of `size` items, or one empty list when there are none."""
    items = iter(items)
    yield list(islice(items, size))
    while batch := list(islice(items, size)):
        yield batch


def field_for(name: str, cells: Sequence[Any]) -> pa.Field:
    """Make a typed field where one type holds every cell exactly, and a mixed one otherwise."""
    kinds = set(map(type, cells))
    filled = kinds - {NoneType, type(ABSENT)} or {str}
    bits = max(cell.bit_length() for cell in cells if type(cell) is int) if int in kinds else 0
    common = ARROW_TYPES.get(next(iter(filled))) if len(filled) == 1 and bits < 64 else None
    if filled == {int, float} and bits <= EXACT_FLOAT_BITS:
        common = "double"
    metadata = {SPARSE: "true"} if type(ABSENT) in kinds else {}
    if common and len(filled) == 1 and not {NoneType, type(ABSENT)} <= kinds:
        return pa.field(name, common, metadata=metadata)
    return pa.field(name, pa.string(), metadata=metadata | {MIXED: common or "string"})


def samples(cells: Sequence[Any]) -> list[Any]:
    """Keep as few cells as lead to the same field: one of each type, and the longest integer."""
    integers = sorted((cell for cell in cells if type(cell) is int), key=abs)
    return list({type(cell): cell for cell in [*cells, *integers]}.values())


def to_array(cells: Sequence[Any], field: pa.Field) -> pa.Array:
    """Store cells in the way that their field describes."""
    if has(field, MIXED):
        return pa.array([None if cell is ABSENT else _encode(cell) for cell in cells], field.type)
    return pa.array([None if cell is ABSENT else cell for cell in cells], field.type)


def has(field: pa.Field, mark: bytes) -> bool:
    """Tell whether a field is MIXED, or whether it is SPARSE."""
    return mark in (field.metadata or {})


def values(column: pa.ChunkedArray, field: pa.Field) -> list[Any]:
    """Return a column as the Python values that the file held."""
    if has(field, MIXED):
        return [None if cell is None else _decode(cell) for cell in column.to_pylist()]
    if field.type == pa.float32():  # by way of its digits, or 0.1 becomes 0.10000000149
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()


def rows_of(chunks: Iterable[pa.Table]) -> Iterator[Sequence[Any]]:
    """Yield the header, and then each row's values."""
    for number, chunk in enumerate(chunks):
        if number == 0:
            yield chunk.column_names
        yield from zip(*map(values, chunk.columns, chunk.schema), strict=True)


def values_at(chunk: pa.Table, name: str) -> list[Any]:
    """Return the values of a column, or those at a dotted path inside one."""
    column, *keys = [name] if name in chunk.column_names else name.split(".")
    cells = values(chunk[column], chunk.field(column))
    for key in keys:
        cells = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
    return cells


def texts(chunk: pa.Table, name: str) -> list[str]:
    """Return a column as strings: a missing value is "", 1 and 1.0 are "1", and True is "true"."""
    cells = values_at(chunk, name)
    if not {list, dict}.isdisjoint(map(type, cells)):
        raise DataError(f"The column '{name}' holds lists or objects. Name a value in an object as '{name}.KEY'.")
    return list(map(as_text, cells))


def as_text(value: Any) -> str:
    """Write any value as a cell of a CSV file."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, bool | list | dict):
        return as_json(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_json(value: Any) -> str:
    """Write any value as JSON, in which NaN and infinity become null."""
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=as_text)
    except ValueError:
        return as_json(json.loads(json.dumps(value, default=as_text), parse_constant=lambda _: None))


def _encode(value: Any) -> str:
    if type(value) in TIME_TYPES:
        return f"@{type(value).__name__} {value.total_seconds() if type(value) is timedelta else value.isoformat()}"
    return as_json(value)


def _decode(cell: str) -> Any:
    kind, _, value = cell.partition(" ")
    if kind == "@timedelta":
        return timedelta(seconds=float(value))
    return TIME_PARSERS[kind](value) if kind in TIME_PARSERS else json.loads(cell)
