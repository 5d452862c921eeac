"""Which rows are kept, and on which side of the split each lies.

A table of posts has the columns `text`, `label` (the number of its class, or of another task's stratum), `copy`, `key`
and `opening` (see `copies`), `split`, and `dropped`: the reason, or "" for a row in use. It may have `group`
and `context`.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mtlhate.errors import DataError

UNSET, TRAIN, VALIDATION, TEST = -1, 0, 1, 2
SPLITS = {"train": TRAIN, "validation": VALIDATION, "test": TEST}
ALIASES = SPLITS | {"training": TRAIN, "val": VALIDATION, "valid": VALIDATION, "dev": VALIDATION, "testing": TEST}


def parse_splits(names: pd.Series, dataset: str) -> pd.Series:
    """Read a column of split names as split numbers."""
    splits = names.str.strip().str.lower().map(ALIASES)
    if splits.isna().any():
        raise DataError(
            f"Dataset '{dataset}', row {splits.isna().argmax() + 1}: the split '{names[splits.isna()].iloc[0][:40]}' "
            "is none of train, validation (val, dev) and test."
        )
    return splits.astype(np.int8)


def drop(posts: pd.DataFrame, rows: pd.Series, reason: str) -> None:
    """Drop the marked rows, unless they have a reason already."""
    marked = rows.reindex(posts.index, fill_value=False) & (posts["dropped"] == "")
    if marked.any():
        posts.loc[marked, "dropped"] = reason


def kept(posts: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return these columns of the rows that are in use."""
    return posts.loc[posts["dropped"] == "", list(columns)]


def drop_duplicates(posts: pd.DataFrame) -> None:
    """Keep one copy of a post, with the label that most copies have. A given test split stays whole."""
    rows = kept(posts, "copy", "split", "label")
    rows = rows[(rows["split"] != TEST) & rows.duplicated(["copy", "split"], keep=False)]
    votes = rows.groupby(["copy", "split", "label"])["label"].transform("size")
    drop(posts, votes * 2 <= rows.groupby(["copy", "split"])["label"].transform("size"), "conflicting labels")
    drop(posts, rows.duplicated(), "duplicate")


def assign_splits(posts: pd.DataFrame, seed: int, relatives: Sequence[pd.DataFrame] = ()) -> None:
    """Take the validation and test splits that are not given out of the training rows, a tenth each, by class.

    Rows move in units: a group, else all near-copies of a post. Units are taken in the order of a seeded hash, so the
    split does not depend on the order of the file, and a post that two datasets share tends to land on the same side.
    A post that is also in one of the `relatives`, which are split already, takes its side from there.
    """
    posts.loc[posts["split"] == UNSET, "split"] = TRAIN
    rows = kept(posts, "label", "split", "group" if "group" in posts else "key").set_axis(
        ["label", "split", "unit"], axis=1
    )
    missing = [split for split in (TEST, VALIDATION) if not (rows["split"] == split).any()]
    rows = rows[rows["split"] == TRAIN]
    by_rarity = rows["label"].value_counts().sort_index().sort_values(kind="stable").index
    rows["stratum"] = by_rarity.get_indexer(rows["label"])
    units = rows.groupby("unit")["stratum"].agg(["min", "size"])  # a unit counts toward its rarest class
    units["order"] = _seeded_hash(units.index.to_numpy(), seed)
    units["split"] = TRAIN
    for _, stratum in units.groupby("min"):
        quota = stratum["size"].sum() / (8 + len(missing))
        queue = stratum.assign(large=stratum["size"] > max(quota, 1)).sort_values(["large", "order"])["size"]
        for split in missing:
            count = min(max(int((queue.cumsum() - queue / 2 < quota).sum()), 1), len(queue) - 1)
            units.loc[queue.index[:count], "split"] = split
            queue = queue.iloc[count:]
    posts.loc[rows.index, "split"] = rows["unit"].map(units["split"]).astype(np.int8)
    if relatives:
        known = pd.concat([kept(relative, "key", "split") for relative in relatives])
        sides = posts.loc[rows.index, "key"].map(known.groupby("key")["split"].max())
        sides = sides[sides.isin([TRAIN, *missing])]
        posts.loc[sides.index, "split"] = sides.astype(np.int8)
    if "group" in posts:
        drop_leaks({"": posts}, "group", "group is in a held-out split")


def sample_training(posts: pd.DataFrame, most: int, seed: int) -> None:
    """Keep a seeded sample of the training rows, with each class's share rounded up."""
    rows = kept(posts, "label", "split", "copy").query(f"split == {TRAIN}")
    classes = rows.assign(order=_seeded_hash(rows["copy"].to_numpy(), seed)).groupby("label")["order"]
    drop(posts, classes.rank() - 1 >= classes.transform("size") * most / len(rows), "past training.most_posts")


def _seeded_hash(keys: np.ndarray, seed: int) -> np.ndarray:
    return pd.util.hash_array(keys ^ pd.util.hash_array(np.array([seed], np.uint64)))


def drop_leaks(tables: Mapping[str, pd.DataFrame], column: str = "key", reason: str = "in a held-out split") -> None:
    """Where a post lies on two sides, in one dataset or in two, test keeps it before validation before training."""
    sides = [kept(posts, column, "split") for posts in tables.values()]
    latest = pd.concat([side[side["split"] > TRAIN] for side in sides]).groupby(column)["split"].max()
    for posts, side in zip(tables.values(), sides, strict=True):
        drop(posts, side[column].map(latest) > side["split"], reason)
