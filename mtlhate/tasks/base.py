"""The base class of every kind of task."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from mtlhate.config import components
from mtlhate.errors import ConfigError, DataError
from mtlhate.tasks import labels
from mtlhate.tasks.windows import mean_over_windows


@dataclass(kw_only=True)
class Task(ABC):
    """What one head predicts. A task owns its targets, head, loss, metrics, decoding and saved form.

    A subclass implements `encode`, `default_loss` and `metrics`, and names its `main_metric`. The other methods have
    defaults. It is a dataclass: its fields are what a model folder stores, so they must hold plain JSON values.

    Args:
        name: The name of the dataset.
        labels: The names of the head's outputs.
        problematic: The labels that make a post problematic. Without any, the task is auxiliary: it trains the shared
            encoder, but has no say in the verdict.
        parent: The task whose `parent_labels` this one refines, in a hierarchy of labels.
        parent_labels: The labels of the parent under which this task applies.
        head: The class of the head and its `init_args`, if it is not the default one.
        reads_context: Whether the dataset's posts are read with their context.

    Example:
        >>> class Counts(Task):
        ...     main_metric = "negative_error"
        ...     def encode(self, cells):
        ...         return self.numbers(cells)
        ...     def default_loss(self):
        ...         return torch.nn.PoissonNLLLoss()
        ...     def predict(self, logits):
        ...         return logits.exp()
        ...     def metrics(self, predictions, targets):
        ...         return {"negative_error": -float(abs(predictions - targets).mean())}
    """

    main_metric: ClassVar[str]  # the key of `metrics` that chooses the best weights; higher is better
    averages_copies: ClassVar[bool] = False  # whether the copies of a post merge into one row with their mean target

    name: str
    labels: list[str] = field(default_factory=list)
    problematic: list[str] = field(default_factory=list)
    parent: str | None = None
    parent_labels: list[str] = field(default_factory=list)
    head: components.Component | None = field(default=None, repr=False)
    reads_context: bool = field(default=False, repr=False)

    @property
    def key(self) -> str:
        """The name of this task's head among all heads. A `ModuleDict` refuses dots, and names such as "train"."""
        return "dataset:" + self.name.replace(".", ":")

    @property
    def is_problematic(self) -> list[bool]:
        """For each label, whether it is a problematic one."""
        return [label in self.problematic for label in self.labels]

    # Targets

    def find_labels(self, cells: pd.DataFrame) -> list[str]:
        """Name the head's outputs, given the label columns as text. By default each column is one output."""
        return list(cells.columns)

    @abstractmethod
    def encode(self, cells: pd.DataFrame) -> np.ndarray:
        """Turn the label columns, which hold text, into a row of targets for each post. NaN marks a missing target."""

    def numbers(self, cells: pd.DataFrame) -> np.ndarray:
        """Read cells as numbers, with NaN for an empty one. This is a helper for `encode`."""
        return np.stack([labels.numbers(cells[name], f"Dataset '{self.name}', '{name}'") for name in cells], axis=1)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Put each row in a numbered group. Splits and samples keep each group's share."""
        return np.zeros(len(targets), np.int64)

    def count_labels(self, targets: np.ndarray) -> dict[str, int]:
        """Count the rows that carry each label, for `datasets check`."""
        return dict(zip(self.labels, (~np.isnan(targets)).sum(0).tolist(), strict=False))

    def check(self) -> None:
        """Refuse labels that this task cannot be trained on."""
        if self.problematic:
            raise DataError(f"Dataset '{self.name}': a {type(self).__name__} cannot have 'problematic' labels.")

    def fit(self, targets: np.ndarray) -> None:  # noqa: B027
        """Learn what is needed from the training targets, before training."""

    # Head and loss

    def build_head(self, in_features: int, layers: int, width: int) -> nn.Module:
        """Build the module from the encoder's vector to the logits. `layers` and `width` are the model's settings."""
        if self.head:
            return components.build(self.head, nn.Module, f"the head of '{self.name}'", in_features, len(self.labels))
        return perceptron(in_features, len(self.labels), layers, width)

    @abstractmethod
    def default_loss(self) -> nn.Module:
        """Return the loss that is used where the dataset names none."""

    def configure_loss(self, criterion: nn.Module) -> None:
        """Set a loss up for this task. One from torch is told not to reduce over the posts."""
        if hasattr(criterion, "reduction"):
            criterion.reduction = "none"  # type: ignore[assignment]

    def loss(self, criterion: nn.Module, logits: Tensor, targets: Tensor) -> Tensor:
        """Return a loss for each target, so in the shape of `targets`. A missing target has a loss of zero."""
        losses = criterion(logits, targets.nan_to_num())
        if losses.shape == targets.shape[:1]:
            return self.spread(losses, targets)
        if losses.shape != targets.shape:
            raise ConfigError(
                f"The loss of '{self.name}' gave the shape {tuple(losses.shape)}. It must not reduce over the posts: "
                f"give one value for each post, or for each post and label, here {tuple(targets.shape)}."
            )
        return losses.masked_fill(targets.isnan(), 0)

    def spread(self, losses: Tensor, targets: Tensor) -> Tensor:
        """Share out each post's loss among its targets, where the criterion gives one value a post."""
        return losses[:, None].expand_as(targets) / targets.shape[1]

    def loss_weights(self, targets: np.ndarray, training_targets: np.ndarray, class_balance: float) -> np.ndarray:
        """Return a weight for each target. It may depend on that target and on the training set, but not on a batch."""
        return np.ones_like(targets)

    # Predictions

    def predict(self, logits: Tensor) -> Tensor:
        """Turn logits into predictions on the scale of the targets, such as probabilities."""
        return logits

    def pool(self, predictions: np.ndarray, window_counts: np.ndarray) -> np.ndarray:
        """Make one prediction for each post from those for its windows."""
        return mean_over_windows(predictions, window_counts)

    def calibrate(self, predictions: np.ndarray, targets: np.ndarray) -> None:  # noqa: B027
        """Learn what is needed from the validation posts, such as thresholds, after training."""

    def decode(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """Turn predictions into output columns, whose names get the dataset's as a prefix. NaN means no answer."""
        if len(self.labels) == 1:
            return {"value": predictions[:, 0]}
        return {f"value_{label}": values for label, values in zip(self.labels, predictions.T, strict=True)}

    @abstractmethod
    def metrics(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        """Measure predictions against their targets. The result must hold plain JSON values."""

    # The verdict, for tasks with problematic labels

    def problematic_probability(self, probabilities: Tensor) -> Tensor:
        """Return the probability that each post is problematic, from predictions or from targets."""
        raise NotImplementedError

    def vote(self, probabilities: Tensor) -> Tensor:
        """Return 1 for each post that this head calls problematic, and 0 for the others."""
        return (self.problematic_probability(probabilities) >= 0.5).to(probabilities.dtype)

    def verdict_targets(self, targets: np.ndarray) -> np.ndarray:
        """Return the probability that each labelled post is problematic, or NaN where its labels do not tell."""
        if not self.problematic:
            return np.full(len(targets), np.nan, np.float32)
        return self.problematic_probability(torch.tensor(targets)).numpy()

    # Saved form

    def to_dict(self) -> dict[str, Any]:
        """Return the form in which a model folder or a checkpoint stores this task."""
        return {"task": components.path_of(type(self)), **asdict(self)}

    @staticmethod
    def from_dict(saved: dict[str, Any]) -> "Task":
        """Rebuild a task from `to_dict`. This imports the task's class, so check `code_of` first for a stranger's."""
        return components.build(code_of(saved)[0], Task, f"the task of '{saved['name']}'")


def code_of(saved: dict[str, Any]) -> list[components.Component]:
    """Return the classes that a saved task names: its own, and its head's if it has one."""
    fields = dict(saved)
    own = {"class_path": fields.pop("task", "single_label"), "init_args": fields}  # formats 1 and 2 have no other kind
    return [own, saved["head"]] if saved.get("head") else [own]


def perceptron(in_features: int, out_features: int, layers: int, width: int) -> nn.Sequential:
    """Build `layers` linear layers with ReLU between them."""
    modules: list[nn.Module] = []
    for _ in range(layers - 1):
        modules += [nn.Linear(in_features, width), nn.ReLU()]
        in_features = width
    return nn.Sequential(*modules, nn.Linear(in_features, out_features))
