"""Parquet, as one file or as many parts: columns keep their types."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from os.path import commonpath
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from mtlhate.errors import DataError, first_line
from mtlhate.tables.cells import MIXED, as_text, has, values
from mtlhate.tables.header import distinct
from mtlhate.tables.source import Source


class ParquetSource(Source):
    """Parquet files with the columns of them all. A folder such as `day=3` among the parts adds that column."""

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        self.path, self.notes, names = path, Counter(), [str(file.absolute()) for file in files]
        root = str(path.absolute()) if path.is_dir() else commonpath(names)
        with self._reading():
            self.dataset = ds.dataset(names, partitioning="hive", partition_base_dir=root)
            schemas = [self.dataset.schema, *map(pq.read_schema, names)]
            self.empty = pa.unify_schemas(schemas, promote_options="permissive").empty_table()
            self.header = self.empty.column_names
            self.nested = [column.path for column in pq.read_metadata(names[0]).schema if "." in column.path]

    def chunks(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        yield self.empty
        with self._reading():
            for part in self.dataset.get_fragments():  # the dataset's own scanner reads ahead without a limit
                file, unread = pq.ParquetFile(part.path, buffer_size=2**20, pre_buffer=False), part.count_rows()
                keys = ds.get_partition_keys(part.partition_expression)
                for batch in file.iter_batches(rows, columns=only, use_threads=False):
                    batch.validate(full=True)
                    unread -= len(batch)
                    for name in keys.keys() - batch.column_names:
                        batch = batch.append_column(name, pa.array([keys[name]] * len(batch), self.empty[name].type))
                    yield pa.concat_tables([self.empty, pa.table(batch)], promote_options="permissive")
                if unread:
                    raise pa.ArrowInvalid("the rows are not as many as the footer says")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"{self.path} is not a Parquet file, or is damaged: {first_line(error)}") from error


def write_parquet(path: Path, chunks: Iterable[pa.Table]) -> None:
    """Write one Parquet file, with a row group for each chunk."""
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
            cells, field = values(column, field), pa.field(name, field.metadata[MIXED].decode())
            if field.type == pa.string():
                cells = [None if cell is None else as_text(cell) for cell in cells]
            column = pa.array(cells, field.type)
        chunk = chunk.set_column(position, field.with_name(name), column)
    return chunk
