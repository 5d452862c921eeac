"""Items: the posts to label, each with the id that ties its votes to it."""

from pathlib import Path

import pandas as pd

from mtlhate.data.posts import AUTHOR_COLUMNS, open_posts
from mtlhate.errors import DataError
from mtlhate.tables import TableOptions
from mtlhate.tables.delimited import GUARDED
from mtlhate.tasks import labels


def read_items(
    path: Path, options: TableOptions, text_column: str | None = None, author_column: str | None = None
) -> pd.DataFrame:
    """Read `text` and `item`, with `author` and `selection_chance` if the file has them.

    In a file without the column `item`, a post's id is its row number.
    """
    table = open_posts(path, {"text": text_column}, options)
    columns = {"text": table.names[0]} | table.present(
        {"item": "item", "author": AUTHOR_COLUMNS, "selection_chance": "selection_chance"}
    )
    if author_column:
        columns["author"] = author_column
    posts = table.read(columns)
    posts["item"] = normalize_ids(posts["item"]) if "item" in posts else (posts.index + 1).astype(str)
    require_unique(posts["item"], path)
    return posts


def normalize_ids(cells: pd.Series) -> pd.Series:
    """Restore the ids of items or workers that a spreadsheet has changed, such as "7.0" for "7"."""
    ids = cells.str.replace(GUARDED, r"\1", regex=True).str.normalize("NFKC").str.strip()
    return ids.str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def require_unique(items: pd.Series, path: Path) -> None:
    """Refuse a file in which an item's id is empty or occurs twice."""
    invalid = items.duplicated() | (items == "")
    if invalid.any():
        row = int(invalid.argmax())
        item = items.iloc[row]
        cause = f"the item '{labels.listing([item])}' occurs twice" if item else "the item is empty"
        raise DataError(f"{path}, row {row + 1}: {cause}.")
