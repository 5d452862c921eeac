"""Soft labels: a weight for each class, from annotators' votes or from a dataset's columns `p_<label>`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mtlhate.errors import DataError
from mtlhate.tasks import labels

PREFIX = "p_"


def columns_of(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table's soft labels, with each column named by its label."""
    return table.filter(regex=f"^{PREFIX}").rename(columns=lambda name: name.removeprefix(PREFIX))


def classes_of(weights: pd.DataFrame, renames: Mapping[str, str | None]) -> pd.Series:
    """Return the class that each column counts toward, or "" for one that is left out."""
    return labels.rename(pd.Series(list(weights), dtype=object), renames).fillna("")


def to_targets(
    weights: pd.DataFrame, renames: Mapping[str, str | None], classes: Sequence[str], dataset: str
) -> np.ndarray:
    """Return each row's probabilities of the classes, or NaN for a row without any weight."""
    places = np.array(labels.places(classes_of(weights, renames).tolist(), classes))
    if lacking := [label for place, label in enumerate(classes) if place not in places]:
        raise DataError(f"Dataset '{dataset}' has soft labels, but no column '{PREFIX}{lacking[0]}'.")
    membership = (places[:, None] == np.arange(len(classes))).astype(np.float32)
    merged = weights.to_numpy(np.float32) @ membership
    with np.errstate(invalid="ignore"):
        return merged / merged.sum(1, keepdims=True)
