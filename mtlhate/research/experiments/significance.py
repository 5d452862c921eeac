"""Intervals and paired tests over seeds.

They rest on Student's t, since a test of signs or ranks cannot give a p under 0.25 with three seeds.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05
ROUNDING = 1e-12
P_COLUMNS = ("p", "corrected p")


def half_interval(values: pd.Series | pd.DataFrame) -> Any:
    """Return half the width of the mean's 95% interval, for a series or for each column. One value gives NaN."""
    return stats.t.ppf(1 - LEVEL / 2, values.count() - 1) * values.sem()


def paired_tests(differences: pd.DataFrame) -> pd.DataFrame:
    """Test whether each column's mean is zero. A row holds one seed's differences, with NaN where a run is missing.

    The columns are one family of comparisons. A difference that is the same for every seed says nothing of its spread,
    so it gets no interval, and no p unless it is zero.
    """
    mean, seeds = differences.mean(), differences.count()
    varies = differences.std() > ROUNDING
    reach = half_interval(differences).where(varies)
    t = mean.abs() / differences.sem().where(varies)
    p = pd.Series(2 * stats.t.sf(t, seeds - 1), differences.columns)
    p[(seeds > 1) & (differences.abs().max() <= ROUNDING)] = 1.0
    columns = {"difference": mean, "95% from": mean - reach, "95% to": mean + reach, "p": p}
    return pd.DataFrame(columns | {"corrected p": holm(p.to_numpy()), "seeds": seeds})


def holm(p_values: np.ndarray) -> np.ndarray:
    """Correct p-values for their number, by Holm's method. A missing one counts, and stays missing."""
    order = np.argsort(p_values)  # NaN comes last
    scaled = p_values[order] * np.arange(len(order), 0, -1)
    corrected = np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return corrected
