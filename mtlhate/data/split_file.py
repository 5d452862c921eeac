"""The setting `split_file`: the numbers of the rows that validate and test, whatever the other settings are."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.splits import TEST, TRAIN, VALIDATION
from mtlhate.errors import DataError
from mtlhate.files import as_path, read_json

HELD_OUT = {"validation": VALIDATION, "test": TEST}


class SplitFile:
    """A JSON file with the held-out rows of some datasets."""

    def __init__(self, path: str) -> None:
        self.path = as_path(path)
        if not self.path.is_file():
            raise DataError(f"The split file {path} does not exist.")
        self.held_out = read_json(self.path)
        if not isinstance(self.held_out, dict):
            raise DataError(f"The split file {path} must map the names of datasets to their held-out rows.")

    def warn_of_others(self, names: Collection[str]) -> None:
        """Point out datasets besides these. That is no error, since an experiment's runs share one file."""
        for name in [name for name in self.held_out if name not in names]:
            log.warning("The split file %s names '%s', which is no dataset of this run.", self.path, name)

    def apply(self, datasets: Sequence[DatasetModule]) -> None:
        """Split those of the datasets that the file names. They have been read and deduplicated."""
        for dataset in [dataset for dataset in datasets if dataset.name in self.held_out]:
            sides, size = self.held_out[dataset.name], len(dataset.posts)
            if not _is_valid(sides, size):
                raise DataError(
                    f"In the split file {self.path}, '{dataset.name}' needs the lists 'validation' and 'test', of row "
                    f"numbers from 0 to {size - 1}, with no number twice."
                )
            _assign(dataset.posts, sides)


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
