"""Parquet, as one file or as many parts: columns keep their types."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from os.path import commonpath
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from more_itertools import peekable

from mtlhate.tables.cells import as_text, is_opaque, values
from mtlhate.tables.header import distinct
from mtlhate.tables.storage import reading_as


class ParquetSource:
    """Parquet files with the columns of them all. A folder such as `day=3` among the parts adds that column."""

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        self.path, self.notes, names = path, Counter[str](), [str(file.absolute()) for file in files]
        root = str(path.absolute()) if path.is_dir() else commonpath(names)
        with reading_as("a Parquet file", path):
            self.dataset = ds.dataset(names, partitioning="hive", partition_base_dir=root)
            schemas = [self.dataset.schema, *map(pq.read_schema, names)]
            self.empty = pa.unify_schemas(schemas, promote_options="permissive").empty_table()
            self.header = self.empty.column_names
            self.nested = [column.path for column in pq.read_metadata(names[0]).schema if "." in column.path]

    def pieces(self, rows: int, only: Sequence[str] | None) -> Iterator[pa.Table]:
        with reading_as("a Parquet file", self.path):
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
        yield self.empty


def write_parquet(path: Path, chunks: Iterable[pa.Table]) -> None:
    """Write one Parquet file, with a row group for each chunk. Its readers need distinct names."""
    tables = peekable(pa.table(list(map(_plain, chunk.columns)), distinct(chunk.column_names)) for chunk in chunks)
    with path.open("wb") as file, pq.ParquetWriter(file, tables.peek().schema) as writer:
        for table in tables:
            writer.write_table(table.cast(writer.schema))


def _plain(column: pa.ChunkedArray) -> Any:
    """Parquet needs one type a column."""
    if not is_opaque(column.type):
        return column
    kind, cells = column.type.type_name, values(column)
    return pa.array([as_text(cell) if kind == "string" and cell is not None else cell for cell in cells], kind)
