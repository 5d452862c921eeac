"""Parquet: columns keep their types."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mtlhate.errors import DataError
from mtlhate.tables.cells import MIXED, as_text, has, values
from mtlhate.tables.header import distinct

BUFFER_BYTES = 1 << 20


class ParquetSource:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            self.schema = file.schema_arrow
        self.header: list[str] = self.schema.names

    def chunks(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        with self._open() as file:
            if not (unread := file.metadata.num_rows):
                yield self.schema.empty_table()
            pending: list[pa.RecordBatch] = []
            for batch in file.iter_batches(rows, columns=only, use_threads=False):
                batch.validate(full=True)
                pending.append(batch)
                unread -= len(batch)
                if sum(map(len, pending)) >= rows:  # a batch may stop short at the end of a row group
                    table = pa.Table.from_batches(pending).combine_chunks()
                    yield table.slice(0, rows)
                    pending = table.slice(rows).to_batches() if len(table) > rows else []
            if unread:
                raise pa.ArrowInvalid("the rows are not as many as the footer says")
            if any(map(len, pending)):
                yield pa.Table.from_batches(pending).combine_chunks()

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with self.path.open("rb") as raw:
            try:
                yield pq.ParquetFile(raw, buffer_size=BUFFER_BYTES, pre_buffer=False)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise DataError(f"{self.path} is not a Parquet file, or is damaged or cut short.") from error


def write_parquet(path: Path, chunks: Iterable[pa.Table]) -> None:
    tables = map(_storable, chunks)
    first = next(tables)
    with path.open("wb") as file, pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _storable(chunk: pa.Table) -> pa.Table:
    """Parquet needs one type a column, and its readers need distinct names."""
    for position, (name, field) in enumerate(zip(distinct(chunk.column_names), chunk.schema, strict=True)):
        column = chunk.column(position)
        if has(field, MIXED):
            column = pa.array([None if cell is None else as_text(cell) for cell in values(column, field)], pa.string())
            field = field.remove_metadata()
        chunk = chunk.set_column(position, field.with_name(name), column)
    return chunk
