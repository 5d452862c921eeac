"""Files of posts: the usual names of their columns, and new columns beside theirs."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from mtlhate.console import log
from mtlhate.data.tables.reading import CHUNK_ROWS, Table

TEXT_COLUMNS = ("text", "tweet", "post", "comment", "comment_text", "body", "content", "message", "sentence")
AUTHOR_COLUMNS = ("author", "user", "username", "screen_name", "account")


def with_columns(chunk: pa.Table, columns: Mapping[str, np.ndarray], announce: bool) -> pa.Table:
    """An input column with the name of one of ours is kept under another name."""
    names = chunk.column_names
    for place, name in enumerate(names):
        if name in columns:
            while names[place] in columns or names.count(names[place]) > 1:
                names[place] += "_input"
            chunk = chunk.set_column(place, chunk.field(place).with_name(names[place]), chunk.column(place))
            if announce:
                log.warning("The input's column '%s' is kept as '%s'.", name, names[place])
    for name, values in columns.items():
        kind = pa.string() if values.dtype == object else None
        chunk = chunk.append_column(name, pa.array(values, kind, from_pandas=True))
    return chunk


def extended(table: Table, added: pd.DataFrame, keep: np.ndarray | None = None) -> Iterator[pa.Table]:
    """The table's chunks with these columns added, and only the rows that `keep` marks."""
    columns = {str(name): values.to_numpy() for name, values in added.items()}
    for number, chunk in enumerate(table.batches(CHUNK_ROWS)):
        rows = slice(number * CHUNK_ROWS, (number + 1) * CHUNK_ROWS)
        chunk = with_columns(chunk, {name: values[rows] for name, values in columns.items()}, announce=not number)
        yield chunk if keep is None else chunk.filter(pa.array(keep[rows]))
