"""Soft labels. `read` gives a column `p_<label>` for each label, and may give a column `deviation`.

Rows where those are empty have a plain label.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mtlhate.data import labels
from mtlhate.errors import ConfigError

PREFIX = "p_"


def shares(table: pd.DataFrame, mapping: Mapping[str, str | None], classes: Sequence[str]) -> np.ndarray | None:
    """For each row, the classes' shares, which add up to 1, or NaN. None without soft labels."""
    if not (columns := _columns(table)):
        return None
    written = pd.Series([column.removeprefix(PREFIX) for column in columns])
    places = labels.places(labels.rename(written, mapping).fillna("").tolist(), classes)
    merged = table[columns].to_numpy(np.float32) @ (np.c_[places] == np.arange(len(classes))).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return merged / merged.sum(1, keepdims=True)


def doubtful(table: pd.DataFrame, least_confidence: float | None, most_deviation: float | None, name: str) -> pd.Series:
    if not (columns := _columns(table)) or (most_deviation is not None and "deviation" not in table):
        raise ConfigError(f"Dataset '{name}' has no soft labels for 'least_confidence' or 'most_deviation' to filter.")
    unsure = table[columns].max(axis=1) < (least_confidence or 0)
    return unsure if most_deviation is None else unsure | (table["deviation"] > most_deviation)


def _columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table.select_dtypes("floating") if str(name).startswith(PREFIX)]
