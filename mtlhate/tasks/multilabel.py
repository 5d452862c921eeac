"""The task of saying yes or no to each of several labels."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from mtlhate.errors import ConfigError, DataError
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.losses import FocalLoss, class_weights
from mtlhate.tasks.metrics import auroc, binary_metrics, mean_of_known
from mtlhate.tasks.thresholds import best_threshold
from mtlhate.tasks.windows import highest_over_windows

MIN_TUNING_POSTS = 5  # on each side of a label


@dataclass(kw_only=True)
class MultiLabelTask(Task):
    """Each post may have any number of the labels, and each label has a column.

    A cell holds yes or no, or the share of annotators who said yes. An empty cell is a missing label, which counts in
    neither the loss nor the metrics. A post is problematic if any of its `problematic` labels applies.

    Args:
        name: The name of the dataset. See `Task` for the other fields.
        labels: The names of the label columns.
        thresholds: For each label, the probability from which it applies. They are chosen on validation posts.

    Example:
        >>> task = MultiLabelTask(name="wiki", labels=["toxic", "threat"], problematic=["toxic"])
        >>> task.encode(pd.DataFrame({"toxic": ["yes"], "threat": [""]})).tolist()
        [[1.0, nan]]
    """

    main_metric = "auroc"
    averages_copies = True

    thresholds: dict[str, float] = field(default_factory=dict)

    def encode(self, cells: pd.DataFrame) -> np.ndarray:
        columns = [labels.probabilities(cells[name], f"Dataset '{self.name}', '{name}'") for name in cells]
        return np.stack(columns, axis=1)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Group each row by its rarest label, so that every split gets some posts of every label."""
        applies = targets >= 0.5
        rarest = np.where(applies, applies.sum(0), len(targets) + 1).argmin(1)
        return np.where(applies.any(1), rarest + 1, 0)

    def count_labels(self, targets: np.ndarray) -> dict[str, int]:
        return dict(zip(self.labels, (targets >= 0.5).sum(0).tolist(), strict=True))

    def check(self) -> None:
        """Any labels will do. That each has both sides is checked by `fit`."""

    def fit(self, targets: np.ndarray) -> None:
        for label, values in zip(self.labels, targets.T, strict=True):
            if not ((values > 0).any() and (values < 1).any()):
                raise DataError(
                    f"Dataset '{self.name}': the label '{label}' needs a yes and a no among the training posts. "
                    "An empty cell counts as unknown; if it means no, set labels: {'': 0}."
                )

    def default_loss(self) -> nn.Module:
        return nn.BCEWithLogitsLoss()

    def configure_loss(self, criterion: nn.Module) -> None:
        super().configure_loss(criterion)
        if isinstance(criterion, FocalLoss):
            criterion.multilabel = True

    def loss(self, criterion: nn.Module, logits: Tensor, targets: Tensor) -> Tensor:
        return super().loss(criterion, logits, targets) / len(self.labels)

    def spread(self, losses: Tensor, targets: Tensor) -> Tensor:
        raise ConfigError(
            f"The loss of '{self.name}' must give a value for each post and label, not one for each post."
        )

    def loss_weights(self, targets: np.ndarray, training_targets: np.ndarray, class_balance: float) -> np.ndarray:
        counts = np.stack([(training_targets < 0.5).sum(0), (training_targets >= 0.5).sum(0)], axis=1)
        of_no, of_yes = np.array([class_weights(sides, class_balance) for sides in counts], np.float32).T
        return np.where(targets >= 0.5, of_yes, of_no)

    def predict(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def pool(self, predictions: np.ndarray, window_counts: np.ndarray) -> np.ndarray:
        """A label applies to a post as much as it does to any of its windows."""
        return np.stack([highest_over_windows(values, window_counts) for values in predictions.T], axis=1)

    def calibrate(self, predictions: np.ndarray, targets: np.ndarray) -> None:
        self.thresholds = {}
        for label, scores, truth in self._known(predictions, targets):
            if min(truth.sum(), (~truth).sum()) >= MIN_TUNING_POSTS:
                self.thresholds[label] = best_threshold(scores, truth, default=0.5)

    def decode(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        applies = predictions >= [self._threshold(label) for label in self.labels]
        names = np.array([", ".join(compress(self.labels, row)) for row in applies.tolist()], object)
        names[np.isnan(predictions[:, 0])] = None
        return {"label": names} | {f"p_{label}": p for label, p in zip(self.labels, predictions.T, strict=True)}

    def metrics(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        """Measure each label, and take the means over the labels that apply to at least one post."""
        by_label = {}
        for label, scores, truth in self._known(predictions, targets):
            if len(truth):
                positive = binary_metrics(truth, scores, self._threshold(label))["classes"]["problematic"]
                by_label[label] = positive | {"auroc": auroc(truth, scores), "threshold": self._threshold(label)}
        return {
            "posts": len(targets),
            "macro_f1": mean_of_known(metrics["f1"] for metrics in by_label.values() if metrics["posts"]),
            "auroc": mean_of_known(metrics["auroc"] for metrics in by_label.values()),
            "labels": by_label,
        }

    def problematic_probability(self, probabilities: Tensor) -> Tensor:
        relevant = probabilities[:, np.flatnonzero(self.is_problematic).tolist()]
        highest = relevant.nan_to_num().amax(1)
        undecided = relevant.isnan().any(1) & (highest < 0.5)
        return torch.where(undecided, torch.nan, highest)

    def _threshold(self, label: str) -> float:
        return self.thresholds.get(label, 0.5)

    def _known(self, predictions: np.ndarray, targets: np.ndarray) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """For each label, its name, and the scores and the truth of the posts for which it is not missing."""
        known = ~np.isnan(targets)
        return [
            (label, predictions[known[:, column], column], targets[known[:, column], column] >= 0.5)
            for column, label in enumerate(self.labels)
        ]
