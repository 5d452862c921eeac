"""Python values into Arrow columns and back, without losing one.

JSON and spreadsheets let a column mix types, and JSON tells a missing key from null. Such a column has an opaque
Arrow type, which is named for the plain type that comes nearest, and in which null stands for a missing key. Where no
plain type holds its cells exactly, they are stored as bytes: JSON, or "@type value" for a time.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from mtlhate.errors import DataError

ABSENT = object()
VENDOR = "mtlhate"
TIME_TYPES = {date: "date32", datetime: "timestamp[us]", time: "time64[us]", timedelta: "duration[us]"}
ARROW_TYPES: dict[type, str] = {str: "string", bool: "bool", int: "int64", float: "double", **TIME_TYPES}
TIME_CODECS: dict[bytes, Any] = {f"@{kind.__name__}".encode(): TypeAdapter(kind) for kind in TIME_TYPES}
EXACT_FLOAT_BITS = 53
STRICT_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=lambda value: _as_plain(value))


def type_for(cells: Sequence[Any]) -> pa.DataType:
    """Return the type of a column that keeps each of these cells as it is."""
    kinds = set(map(type, cells))
    filled = kinds - {NoneType, type(ABSENT)} or {str}
    bits = max(cell.bit_length() for cell in cells if type(cell) is int) if int in kinds else 0
    plain = ARROW_TYPES.get(next(iter(filled))) if len(filled) == 1 and bits < 64 else None
    if plain and not {NoneType, type(ABSENT)} <= kinds:
        return pa.opaque(pa.type_for_alias(plain), plain, VENDOR) if type(ABSENT) in kinds else pa.type_for_alias(plain)
    are_floats = filled == {int, float} and bits <= EXACT_FLOAT_BITS
    return pa.opaque(pa.binary(), "double" if are_floats else plain or "string", VENDOR)


def to_array(cells: Sequence[Any], kind: pa.DataType | None = None) -> pa.Array:
    """Store cells in a column of their own type, or of one that was chosen for these and more."""
    if is_opaque(kind := kind or type_for(cells)):
        is_encoded = kind.storage_type == pa.binary()
        cells = [None if cell is ABSENT else _encode(cell) if is_encoded else cell for cell in cells]
    return pa.array(cells, kind)


def is_opaque(kind: pa.DataType) -> bool:
    """Tell whether a type is one of ours, which only `values` can read."""
    return getattr(kind, "vendor_name", None) == VENDOR


def values(column: pa.ChunkedArray, absent: Any = None) -> list[Any]:
    """Return a column as the Python values that the file held, with `absent` for a missing key."""
    if is_opaque(column.type):
        stored = column.cast(column.type.storage_type).to_pylist()
        return [absent if cell is None else _decode(cell) if type(cell) is bytes else cell for cell in stored]
    if column.type == pa.float32():  # by way of its digits, or 0.1 becomes 0.10000000149
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()


def rows_of(chunks: Iterable[pa.Table], absent: Any = None) -> Iterator[Sequence[Any]]:
    """Yield the header, and then each row's values."""
    for number, chunk in enumerate(chunks):
        if number == 0:
            yield chunk.column_names
        yield from zip(*(values(column, absent) for column in chunk.columns), strict=True)


def values_at(chunk: pa.Table, name: str) -> list[Any]:
    """Return the values of a column, or those at a dotted path inside one."""
    column, *keys = [name] if name in chunk.column_names else name.split(".")
    cells = values(chunk.column(chunk.column_names.index(column)))  # a name may occur twice
    for key in keys:
        cells = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
    return cells


def texts(chunk: pa.Table, name: str, origin: object = "the table") -> list[str]:
    """Return a column as strings: a missing value is "", 1 and 1.0 are "1", and True is "true"."""
    cells = values_at(chunk, name)
    if not {list, dict}.isdisjoint(map(type, cells)):
        raise DataError(f"In {origin}, the column '{name}' holds lists or objects. Name one value as '{name}.KEY'.")
    return list(map(as_text, cells))


def json_texts(chunk: pa.Table, name: str) -> list[str]:
    """Return a column as `texts` does, but with any list or object as JSON."""
    return list(map(as_text, values_at(chunk, name)))


def as_text(value: Any) -> str:
    """Write any value as a cell of a CSV file."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, bool | list | dict | np.ndarray):
        return as_json(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_json(value: Any) -> str:
    """Write any value as JSON, in which NaN and infinity become null."""
    try:
        return STRICT_JSON.encode(value)
    except ValueError:
        return as_json(json.loads(json.dumps(value, default=as_text), parse_constant=lambda _: None))


def _as_plain(value: Any) -> Any:
    """A data frame holds a list as an array, whose numbers are NumPy's."""
    return value.tolist() if isinstance(value, np.ndarray | np.integer) else as_text(value)


def _encode(value: Any) -> bytes:
    tag = f"@{type(value).__name__}".encode()
    return b"%b %b" % (tag, TIME_CODECS[tag].dump_json(value)) if tag in TIME_CODECS else as_json(value).encode()


def _decode(cell: bytes) -> Any:
    tag, _, value = cell.partition(b" ")
    return TIME_CODECS[tag].validate_json(value) if tag in TIME_CODECS else json.loads(cell)
