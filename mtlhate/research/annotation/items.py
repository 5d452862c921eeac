"""The files of posts and results that the annotation commands pass on to each other."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mtlhate.data import labels
from mtlhate.errors import DataError, OutputError
from mtlhate.files import as_path
from mtlhate.tables import check_output
from mtlhate.tables.delimited import without_guard
from mtlhate.tables.posts import AUTHOR_COLUMNS, open_posts


def read_items(
    path: Path,
    text_column: str | None = None,
    author_column: str | None = None,
    *,
    encoding: str = "utf-8",
    quoted: bool = True,
) -> pd.DataFrame:
    """`text` and `item`, by default the row's number, with `author` and `selection_chance` where there are any."""
    table = open_posts(path, {"text": text_column}, encoding, quoted)
    usual = table.present({"item": "item", "author": AUTHOR_COLUMNS, "selection_chance": "selection_chance"})
    posts = table.read({"text": table.names[0]} | usual | ({"author": author_column} if author_column else {}))
    posts = posts.apply(without_guard) if len(posts) else posts
    posts["item"] = identifiers(posts["item"]) if "item" in posts else (posts.index + 1).astype(str)
    require_unique(posts["item"], path)
    return posts


def identifiers(cells: pd.Series) -> pd.Series:
    """Of items and workers, as they were before a spreadsheet or our own CSV writer touched them."""
    return without_guard(cells).str.normalize("NFKC").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def require_unique(items: pd.Series, path: Path) -> None:
    if (bad := items.duplicated() | (items == "")).any():
        row = int(bad.argmax())
        cause = (
            f"the item '{labels.listing([items.iloc[row]])}' occurs twice" if items.iloc[row] else "the item is empty"
        )
        raise DataError(f"{path}, row {row + 1}: {cause}.")


def with_siblings(
    output: str | Path, default: str, endings: Sequence[str], inputs: Sequence[str | Path | None]
) -> list[Path]:
    """The output table, which in a folder gets the default name, and the files that are named after it."""
    output = as_path(output)
    first = output if output.suffix and not output.is_dir() else output / default
    check_output(first)
    paths = [first, *(first.with_name(Path(first.name.removesuffix(".gz")).stem + ending) for ending in endings)]
    sources = [source for source in map(as_path, filter(None, inputs)) if source.exists()]
    for path in paths:
        if path.exists() and any(map(path.samefile, sources)):
            raise OutputError(f"{path} is an input file. Choose another name for the output.")
    return paths
