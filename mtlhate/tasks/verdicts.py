"""The ways from the heads' logits to one verdict, and from there to a calibrated score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mtlhate.tasks.base import Task
from mtlhate.tasks.single_label import SingleLabelTask
from mtlhate.tasks.thresholds import best_threshold

Logits = dict[str, Tensor]  # by the key of the head

BINARY_HEADS = ("joint", "nch", "adapted")  # the verdicts that have a head of their own
JOINT = SingleLabelTask(name="joint", labels=["harmless", "problematic"], problematic=["problematic"])
MIN_TUNING_POSTS = 200  # on fewer, a tuned threshold is mostly noise


def log_odds(tasks: Sequence[Task], logits: Logits, verdict: str, shift: float = 0.0) -> Tensor:
    """Return a value that is above zero where the verdict is "problematic".

    `shift` is added to the logit of every problematic label.
    """
    if verdict in BINARY_HEADS:
        return logits[verdict][:, 1] - logits[verdict][:, 0] + shift
    votes, probabilities = [], []
    for task in [task for task in tasks if task.problematic]:
        own = logits[task.key]
        predictions = task.predict(own + shift * own.new_tensor(task.is_problematic))
        votes.append(task.vote(predictions))
        probabilities.append(task.problematic_probability(predictions))
    probability = torch.stack(probabilities).mean(0)
    if verdict == "mv":  # the mean probability is worth less than one vote, so it only breaks ties
        probability = (torch.stack(votes).sum(0) + probability) / (len(votes) + 1)
    return torch.logit(probability, eps=1e-6)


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
    def fit(cls, log_odds: np.ndarray, truth: np.ndarray, datasets: np.ndarray, tune: bool) -> "Calibration":
        """Fit by Platt scaling. The threshold is at log-odds of zero, or with `tune` where mean macro-F1 is best."""
        from sklearn.linear_model import LogisticRegression  # slow to import, and scoring does not need it

        if not len(truth):
            return cls()
        positives, negatives = truth.sum(), (~truth).sum()
        targets = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))  # never quite certain
        regression = LogisticRegression(C=1e4, tol=1e-8).fit(
            np.tile(log_odds, 2)[:, None], np.repeat([1, 0], len(truth)), np.concatenate([targets, 1 - targets])
        )
        calibration = cls(float(regression.coef_[0, 0]), float(regression.intercept_[0]))
        if calibration.slope <= 0:  # no better than chance, so keep the ranking
            return cls()
        cut = best_threshold(log_odds, truth, datasets) if tune and len(truth) >= MIN_TUNING_POSTS else 0.0
        calibration.threshold = float(calibration.score(torch.tensor(cut, dtype=torch.float64)))
        return calibration
