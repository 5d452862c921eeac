"""Files of posts: the usual names of their columns, and new columns beside theirs."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
from more_itertools import peekable, take

from mtlhate.config import DatasetConfig
from mtlhate.console import log
from mtlhate.data.cleaning import MAX_POST_CHARS
from mtlhate.errors import DataError
from mtlhate.tables import Table, TableOptions
from mtlhate.tables.cells import as_text, values_at
from mtlhate.tables.header import listed, matches
from mtlhate.tables.reading import Given

TEXT_COLUMNS = ("text", "tweet", "post", "comment", "comment_text", "body", "content", "message", "sentence")
AUTHOR_COLUMNS = ("author", "user", "username", "screen_name", "account")
USUAL = {"text": TEXT_COLUMNS, "label": ("label",)}
SAMPLE_ROWS = 1000


def table_options(settings: DatasetConfig) -> TableOptions:
    """Return what a dataset's settings say about the form of its files."""
    return TableOptions(settings.encoding, settings.quoted, settings.header, settings.sheet)


def open_posts(
    given: Given,
    named: Mapping[str, str | None],
    options: TableOptions | None = None,
    trained: Collection[DatasetConfig] = (),
) -> Table:
    """Open a table of posts. `named` has the user's name for the column `text`, and maybe for others.

    One that is None may have a usual name, or that of a file that the model was `trained` on; but not both.
    """
    own = {role: [name for settings in trained if isinstance(name := getattr(settings, role), str)] for role in named}
    table = Table(given, [name or (*USUAL[role], *own[role]) for role, name in named.items()], options)
    for role, chosen in zip(named, table.names, strict=True):
        rivals = {found for name in own[role] for found in matches(table.header, name)} - {chosen}
        if rivals and not named[role]:
            raise DataError(
                f"{table.path} has both '{chosen}' and '{min(rivals)}', which the model was trained on. "
                f"Name the one to use with --{role}-column."
            )
    _require_text(table, table.names[0])
    return table


def _require_text(table: Table, name: str) -> None:
    """Refuse a column of posts that has rows but no text, and warn of one that begins like a column of ids."""
    remedy = f"Name the posts' column with --text-column. The columns are: {listed(table.columns)}."
    cells = peekable(cell for piece in table.pieces([name]) for cell in values_at(piece, name))
    has_rows, plain = bool(cells), (as_text(cell).strip() for cell in cells if not isinstance(cell, list | dict))
    first_posts = "".join(take(SAMPLE_ROWS, filter(None, plain)))
    if has_rows and not first_posts:
        raise DataError(f"The column {name!r} of {table.path} has no text in any row. {remedy}")
    if has_rows and not any(character.isalpha() for character in first_posts):
        log.warning("The first posts in the column %r of %s have no letters. %s", name, table.path, remedy)


def cut_to_the_limit(posts: pd.Series) -> pd.Series:
    """Shorten the posts that are too long to score, and say how many, so that one of them does not stop a job."""
    if overlong := int((posts.str.len() > MAX_POST_CHARS).sum()):
        log.warning(f"Posts of which only the first {MAX_POST_CHARS:,} characters are scored: {overlong:,}.")
    return posts.str.slice(stop=MAX_POST_CHARS) if overlong else posts


def with_columns(chunk: pa.Table, columns: Mapping[str, np.ndarray | pd.Series], announce: bool) -> pa.Table:
    """Add our columns to a chunk. An input column with the name of one of ours is kept under another name."""
    names = chunk.column_names
    for place, name in enumerate(chunk.column_names):
        while names[place] in columns or (name in columns and names.count(names[place]) > 1):
            names[place] += "_input"
        if announce and name in columns:
            log.warning("The input's column '%s' is kept as '%s'.", name, names[place])
    added = [pa.array(new, _arrow_type(new), from_pandas=True) for new in columns.values()]
    return pa.table([*chunk.columns, *added], names=[*names, *columns])


def _arrow_type(column: np.ndarray | pd.Series) -> pa.DataType | None:
    """Python objects are text or spans. A part in which all are empty must still have the type of the others."""
    if column.dtype != object:
        return None
    return pa.list_(pa.list_(pa.int64())) if isinstance(next(iter(column), None), list) else pa.string()


def extended(table: Table, added: pd.DataFrame, keep: np.ndarray | None = None) -> Iterator[pa.Table]:
    """Yield the table's rows with these columns added, and only those that `keep` marks."""
    rows = slice(0, 0)
    for chunk in table.batches():
        rows = slice(rows.stop, rows.stop + len(chunk))
        chunk = with_columns(chunk, dict(added.iloc[rows].items()), announce=rows.start == 0)
        yield chunk if keep is None else chunk.filter(pa.array(keep[rows]))
