"""The threshold that reaches a wanted precision or recall, with a lower bound on it."""

import numpy as np
from scipy.special import betaincinv

RISK = 0.1


def cut_for(goal: str, least: float, values: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Return the cut whose precision or recall has a lower bound of `least`, and that gives the most of the other.

    Where there is none, the one that comes nearest. With it, its bound (Clopper and Pearson's, one-sided), or 0 if
    it misses `least` even on these posts.
    """
    cuts = np.unique(values)[:: 1 if goal == "precision" else -1]
    flagged, caught = (len(part) - np.searchsorted(np.sort(part), cuts) for part in (values, values[truth]))
    total = flagged if goal == "precision" else truth.sum()
    bounds = np.where(caught > 0, betaincinv(caught, total - caught + 1, RISK), 0)
    ranks = np.where(caught < least * total, bounds - 1, bounds)
    place = np.argmax(ranks >= min(least, ranks.max()))
    return float(cuts[place]), max(float(ranks[place]), 0.0)
