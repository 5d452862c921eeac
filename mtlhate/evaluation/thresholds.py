"""What each threshold on a score would do, on the labelled posts and at the prevalence that a user expects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.errors import DataError

THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
DRAWS = 20_000


@dataclass
class JudgedScore:
    """One of a model's scores beside the truth, for the posts whose labels tell.

    Args:
        truth: Whether each post should be flagged.
        scores: The score of each of those posts.
        threshold: The model's own threshold.
        against: Where the truth comes from: the score's `own labels`, or the `problematic labels`.
    """

    truth: pd.Series
    scores: pd.Series
    threshold: float
    against: str

    def weights_from(self, weights: pd.Series) -> pd.Series:
        """Return the `prevalence_weights` of these posts. One that is on neither side has none."""
        return weights.reindex(self.truth.index, fill_value=0.0)

    def table(self, weights: pd.Series | None) -> list[dict[str, Any]]:
        """Return a row for each of some round thresholds and the model's own. `weights` add the expected rates."""
        weights = None if weights is None else self.weights_from(weights)
        return [self._row(threshold, weights) for threshold in sorted({*THRESHOLDS, self.threshold})]

    def _row(self, threshold: float, weights: pd.Series | None) -> dict[str, Any]:
        flagged = self.scores >= threshold
        row = {
            "threshold": threshold,
            "own": threshold == self.threshold,
            "flagged": int(flagged.sum()),
            "precision": _share(self.truth, among=flagged),
            "recall": _share(flagged, among=self.truth),
            "false_positive_rate": _share(flagged, among=~self.truth),
        }
        if weights is not None:
            row["expected_precision"] = _share(self.truth, among=weights * flagged)
            row["expected_flag_rate"] = _share(flagged, among=weights)
        return row


def prevalence_weights(truth: pd.Series, prevalence: float) -> pd.Series:
    """Return a weight for each post, under which the problematic ones make up the share `prevalence`."""
    if truth.all() or not truth.any():
        raise DataError("--prevalence needs both harmless and problematic posts among the labelled ones.")
    return truth.map({True: prevalence / truth.sum(), False: (1 - prevalence) / (~truth).sum()})


def at_prevalence(confusion: list[list[int]], prevalence: float) -> dict[str, Any]:
    """Return the precision and the flag rate that follow by Bayes' rule from recall and the false-positive rate.

    The 95% interval draws both rates from their Jeffreys posteriors. So it is wide where false flags were few or none.
    """
    (passed, false_flags), (missed, caught) = confusion
    rightly, wrongly = prevalence * caught / (caught + missed), (1 - prevalence) * false_flags / (false_flags + passed)
    rng = np.random.default_rng(0)
    drawn_rightly = prevalence * rng.beta(caught + 0.5, missed + 0.5, DRAWS)
    drawn_wrongly = (1 - prevalence) * rng.beta(false_flags + 0.5, passed + 0.5, DRAWS)
    low, high = np.quantile(drawn_rightly / (drawn_rightly + drawn_wrongly), [0.025, 0.975]).tolist()
    return {
        "prevalence": prevalence,
        "precision": rightly / (rightly + wrongly) if caught or false_flags else None,
        "precision_interval": [low if caught else 0.0, high if false_flags else 1.0],
        "flag_rate": rightly + wrongly,
    }


def _share(flags: pd.Series, among: pd.Series) -> float | None:
    """The share of true flags among the posts that are marked, or weighted."""
    return float(np.average(flags, weights=among)) if among.any() else None
