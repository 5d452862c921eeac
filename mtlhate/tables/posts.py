"""Files of posts: the usual names of their columns, and new columns beside theirs."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from mtlhate.config import DatasetConfig
from mtlhate.console import log
from mtlhate.errors import DataError
from mtlhate.tables.header import matches
from mtlhate.tables.reading import CHUNK_ROWS, Table

TEXT_COLUMNS = ("text", "tweet", "post", "comment", "comment_text", "body", "content", "message", "sentence")
AUTHOR_COLUMNS = ("author", "user", "username", "screen_name", "account")
USUAL = {"text": TEXT_COLUMNS, "label": ("label",)}


def open_posts(
    path: str | Path,
    named: Mapping[str, str | None],
    encoding: str = "utf-8",
    quoted: bool = True,
    trained: Collection[DatasetConfig] = (),
) -> Table:
    """`named` has the user's name for the column `text`, and maybe for `label`.

    One that is None may have a usual name, or that of a file that the model was `trained` on; but not both.
    """
    own = {role: [name for settings in trained if isinstance(name := getattr(settings, role), str)] for role in named}
    wanted = [name or (*USUAL[role], *own[role]) for role, name in named.items()]
    table = Table(path, wanted, encoding=encoding, quoted=quoted)
    for role, chosen in zip(named, table.names, strict=True):
        rivals = {found for name in own[role] for found in matches(table.header, name)} - {chosen}
        if rivals and not named[role]:
            raise DataError(
                f"{path} has both '{chosen}' and '{min(rivals)}', which the model was trained on. "
                f"Name the one to use with --{role}-column."
            )
    return table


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
