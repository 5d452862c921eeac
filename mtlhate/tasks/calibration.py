"""From log-odds to a probability, and the threshold on it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mtlhate.tasks.thresholds import best_threshold

MIN_TUNING_POSTS = 200  # on fewer, a tuned threshold is mostly noise


@dataclass
class Calibration:
    """The map from log-odds to a probability, and the probability from which a post is flagged."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.5

    def score(self, log_odds: Tensor) -> Tensor:
        """Return the calibrated probability."""
        return torch.sigmoid(self.slope * log_odds + self.intercept)

    @classmethod
    def fit(
        cls, log_odds: np.ndarray, truth: np.ndarray, datasets: np.ndarray, tune: bool, slack: float = 0.0
    ) -> "Calibration":
        """Fit by Platt scaling. The threshold is at log-odds of zero, or with `tune` where mean macro-F1 is best."""
        from sklearn.linear_model import LogisticRegression  # slow to import, and scoring does not need it

        if not len(truth):
            return cls()
        positives, negatives = truth.sum(), (~truth).sum()
        targets = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))  # never quite certain
        regression = LogisticRegression(alpha=1e-4, tol=1e-8).fit(
            np.tile(log_odds, 2)[:, None], np.repeat([1, 0], len(truth)), np.concatenate([targets, 1 - targets])
        )
        calibration = cls(float(regression.coef_[0, 0]), float(regression.intercept_[0]))
        if calibration.slope <= 0:  # no better than chance, so keep the ranking
            return cls()
        is_tuned = tune and len(truth) >= MIN_TUNING_POSTS
        cut = best_threshold(log_odds, truth, datasets, slack=slack) if is_tuned else 0.0
        calibration.threshold = float(calibration.score(torch.tensor(cut, dtype=torch.float64)))
        return calibration
