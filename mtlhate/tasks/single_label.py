"""The task of choosing one class for each post."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from mtlhate.errors import DataError
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.losses import CrossEntropy, class_weights
from mtlhate.tasks.metrics import classification_metrics
from mtlhate.tasks.windows import worst_windows

TIE_BREAK = 1e-6


@dataclass(kw_only=True)
class SingleLabelTask(Task):
    """Each post has one of several classes. This is the default kind of task.

    Its targets are a probability for each class, so that annotators' votes and plain labels take the same path.

    Args:
        name: The name of the dataset. See `Task` for the other fields.
        labels: The classes.
        problematic: The classes that make a post problematic.

    Example:
        >>> task = SingleLabelTask(name="forum", labels=["hate", "none"], problematic=["hate"])
        >>> task.encode(pd.DataFrame({"label": ["none"]})).tolist()
        [[0.0, 1.0]]
    """

    main_metric = "macro_f1"

    def find_labels(self, cells: pd.DataFrame) -> list[str]:
        return sorted(cells.iloc[:, 0].unique(), key=labels.fold)

    def encode(self, cells: pd.DataFrame) -> np.ndarray:
        one_hot = np.eye(len(self.labels), dtype=np.float32)
        missing = np.full((1, len(self.labels)), np.nan, np.float32)
        return np.concatenate([one_hot, missing])[pd.Index(self.labels).get_indexer(cells.iloc[:, 0])]

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return each row's likeliest class. A tie goes to a problematic class."""
        return (targets + np.where(self.is_problematic, TIE_BREAK, 0).astype(np.float32)).argmax(1)

    def count_labels(self, targets: np.ndarray) -> dict[str, int]:
        return dict(zip(self.labels, self._class_counts(targets).tolist(), strict=True))

    def check(self) -> None:
        if len(self.labels) < 2:
            found = f"only one class, '{self.labels[0][:40]}'" if self.labels else "no labelled row"
            raise DataError(f"Dataset '{self.name}' has {found}; it needs two classes or more.")
        if all(self.is_problematic):
            raise DataError(f"Dataset '{self.name}' has no harmless class: all its labels are in 'problematic'.")

    def default_loss(self) -> nn.Module:
        return CrossEntropy()

    def spread(self, losses: Tensor, targets: Tensor) -> Tensor:
        return losses[:, None] * targets

    def loss_weights(self, targets: np.ndarray, training_targets: np.ndarray, class_balance: float) -> np.ndarray:
        weights = class_weights(self._class_counts(training_targets), class_balance)
        return np.broadcast_to(weights.astype(np.float32), targets.shape)

    def predict(self, logits: Tensor) -> Tensor:
        return logits.softmax(1)

    def pool(self, predictions: np.ndarray, window_counts: np.ndarray) -> np.ndarray:
        """Take each post's most problematic window, or for an auxiliary task the mean of its windows."""
        if not self.problematic:
            return super().pool(predictions, window_counts)
        return predictions[worst_windows(self.verdict_targets(predictions), window_counts)]

    def decode(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        names = np.array(self.labels, object)[predictions.argmax(1)]
        names[np.isnan(predictions[:, 0])] = None
        return {"label": names} | {f"p_{label}": p for label, p in zip(self.labels, predictions.T, strict=True)}

    def metrics(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        return classification_metrics(self.strata(targets), predictions.argmax(1), self.labels)

    def problematic_probability(self, probabilities: Tensor) -> Tensor:
        return (probabilities * probabilities.new_tensor(self.is_problematic)).sum(1)

    def vote(self, probabilities: Tensor) -> Tensor:
        return probabilities.new_tensor(self.is_problematic)[probabilities.argmax(1)]

    def _class_counts(self, targets: np.ndarray) -> np.ndarray:
        return np.bincount(self.strata(targets), minlength=len(self.labels))
