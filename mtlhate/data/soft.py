"""A dataset with `soft_labels` reads a column `p_<label>` for each label, and maybe a column `deviation`.

Rows where those are empty have a plain label.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mtlhate.data import labels
from mtlhate.errors import DataError

PREFIX = "p_"


def shares(means: pd.DataFrame, mapping: Mapping[str, str | None], classes: Sequence[str], name: str) -> np.ndarray:
    """For each row, the classes' shares, which add up to 1, or NaN."""
    written = pd.Series([str(column).removeprefix(PREFIX) for column in means], dtype=object)
    places = labels.places(labels.rename(written, mapping).fillna("").tolist(), classes)
    if lacking := [label for place, label in enumerate(classes) if place not in places]:
        raise DataError(f"Dataset '{name}' has soft labels, but no column '{PREFIX}{lacking[0]}'.")
    merged = means.to_numpy(np.float32) @ (np.c_[places] == np.arange(len(classes))).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return merged / merged.sum(1, keepdims=True)


def means_of(table: pd.DataFrame) -> pd.DataFrame:
    return table.filter(regex=f"^{PREFIX}")


def doubtful(table: pd.DataFrame, least_confidence: float, most_deviation: float | None, name: str) -> pd.Series:
    unsure = means_of(table).max(axis=1) < least_confidence
    if most_deviation is not None and "deviation" not in table:
        raise DataError(f"Dataset '{name}' has no column 'deviation' for 'most_deviation' to filter.")
    return unsure if most_deviation is None else unsure | (table["deviation"] > most_deviation)
