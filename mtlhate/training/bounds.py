"""Thresholds that keep a wanted precision or recall, and lower bounds that hold on new posts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from mtlhate.errors import DataError

RISK = 0.1  # how often a bound may fail
SLACK = 0.05  # how far a bound may fall short of the goal, where posts are few


@dataclass
class Goal:
    """The least `precision` or `recall` that a threshold should keep."""

    metric: str
    least: float

    def out_of_reach(self) -> DataError:
        """Return the error for posts that do not support this goal."""
        return DataError(
            f"No threshold can be trusted for a {self.metric} of {self.least} on these posts, of which half are held "
            "out for the bound. Label more posts, or ask for less."
        )

    def first_reaching(self, bounds: np.ndarray) -> int:
        """Return the index of the first bound that reaches the goal, or else of the highest, if that comes near."""
        if (highest := bounds.max(initial=0)) <= max(self.least - SLACK, 0):
            raise self.out_of_reach()
        return int(np.argmax(bounds >= min(self.least, highest)))


def lower_bound(hits: np.ndarray | int, total: np.ndarray | int) -> np.ndarray:
    """Return Clopper and Pearson's one-sided bound on a share."""
    return np.where(hits > 0, betaincinv(hits, total - hits + 1, RISK), 0)


def threshold_for_precision(goal: Goal, scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the lowest threshold whose precision on these posts is safely above the goal.

    It is the luckiest of many, so its bound must come from other posts.
    """
    thresholds = np.unique(scores)
    flagged, caught = (len(part) - np.searchsorted(np.sort(part), thresholds) for part in (scores, scores[truth]))
    bounds = np.where(caught / flagged >= goal.least, lower_bound(caught, flagged), 0)
    return float(thresholds[goal.first_reaching(bounds)])


def threshold_for_recall(goal: Goal, problematic_scores: np.ndarray) -> tuple[float, float]:
    """Return the highest threshold that keeps a recall, and its bound, given the scores of problematic posts.

    The threshold is the k-th highest score, and k depends only on the number of posts. So they can give the bound too.
    """
    bounds = lower_bound(np.arange(len(problematic_scores)) + 1, len(problematic_scores))
    place = goal.first_reaching(bounds)
    return float(np.sort(problematic_scores)[::-1][place]), float(bounds[place])
