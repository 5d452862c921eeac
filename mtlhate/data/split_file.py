"""The setting `split_file`: the numbers of the rows that validate and test, whatever the other settings are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.splits import TEST, TRAIN, VALIDATION
from mtlhate.errors import DataError
from mtlhate.files import read_json

HELD_OUT = {"validation": VALIDATION, "test": TEST}


def apply_split_file(datasets: Sequence[DatasetModule], path: Path) -> None:
    """Split the datasets that the file names. They have been read and deduplicated; the others stay as they are."""
    if not path.is_file():
        raise DataError(f"The split file {path} does not exist.")
    content, named = read_json(path), {dataset.name: dataset for dataset in datasets}
    if not isinstance(content, dict):
        raise DataError(f"The split file {path} must map the names of datasets to their held-out rows.")
    for name, sides in content.items():
        if name not in named:  # an experiment's runs share the file, but not all of its datasets
            log.warning("The split file %s names '%s', which is no dataset of this run.", path, name)
            continue
        posts = named[name].posts
        if not _is_valid(sides, len(posts)):
            raise DataError(
                f"In the split file {path}, '{name}' needs the lists 'validation' and 'test', of row numbers from 0 "
                f"to {len(posts) - 1}, with no number twice."
            )
        _assign(posts, sides)


def _is_valid(sides: Any, size: int) -> bool:
    if not isinstance(sides, dict) or sides.keys() != HELD_OUT.keys():
        return False
    if not all(isinstance(rows, list) and rows for rows in sides.values()):
        return False
    rows = [row for listed in sides.values() for row in listed]
    return all(type(row) is int and 0 <= row < size for row in rows) and len(set(rows)) == len(rows)


def _assign(posts: pd.DataFrame, sides: dict[str, list[int]]) -> None:
    """As any test split that is given, this one keeps the posts that are copies of each other."""
    split = np.full(len(posts), TRAIN, np.int8)
    for side, rows in sides.items():
        split[rows] = HELD_OUT[side]
    posts["split"] = split
    posts.loc[(split == TEST) & posts["dropped"].isin(["duplicate", "conflicting labels"]), "dropped"] = ""
