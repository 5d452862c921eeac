"""The task of predicting a number, such as a mean rating."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from mtlhate.errors import ConfigError, DataError
from mtlhate.tasks.base import Task
from mtlhate.tasks.losses import FocalLoss
from mtlhate.tasks.metrics import mean_of_known, pearson


@dataclass(kw_only=True)
class RegressionTask(Task):
    """Each post has a number in each label column. The task is always auxiliary.

    Several rows with the same post, such as one for each rater, become one row with their mean. The head learns
    standardised values, so that the scale of the ratings does not change their weight beside other tasks.

    Args:
        name: The name of the dataset. See `Task` for the other fields.
        labels: The names of the label columns.
        means: The mean of each column over the training posts.
        deviations: The standard deviation of each column over the training posts.

    Example:
        >>> RegressionTask(name="ratings", labels=["rudeness"]).encode(pd.DataFrame({"rudeness": ["2.5"]})).tolist()
        [[2.5]]
    """

    main_metric = "pearson"
    averages_copies = True

    means: list[float] = field(default_factory=lambda: [0.0])
    deviations: list[float] = field(default_factory=lambda: [1.0])

    def encode(self, cells: pd.DataFrame) -> np.ndarray:
        return self.numbers(cells)

    def fit(self, targets: np.ndarray) -> None:
        table = pd.DataFrame(targets.astype(float), columns=self.labels)
        if constant := [label for label in self.labels if table[label].nunique() < 2]:
            raise DataError(f"Dataset '{self.name}': '{constant[0]}' needs two different values in the training posts.")
        self.means, self.deviations = table.mean().tolist(), table.std().tolist()

    def default_loss(self) -> nn.Module:
        return nn.MSELoss()

    def configure_loss(self, criterion: nn.Module) -> None:
        super().configure_loss(criterion)
        if isinstance(criterion, FocalLoss):
            raise ConfigError(
                f"'{self.name}' is a regression, and the focal loss is for classes. Try torch.nn.HuberLoss."
            )

    def loss(self, criterion: nn.Module, logits: Tensor, targets: Tensor) -> Tensor:
        columns = zip(targets.unbind(1), self.means, self.deviations, strict=True)
        standardised = targets.clone()
        for column, (values, mean, deviation) in enumerate(columns):
            standardised[:, column] = (values - mean) / deviation
        return super().loss(criterion, logits, standardised) / len(self.labels)

    def predict(self, logits: Tensor) -> Tensor:
        return logits * logits.new_tensor(self.deviations) + logits.new_tensor(self.means)

    def metrics(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        known = ~np.isnan(targets)
        correlations = [pearson(p[k], t[k]) for p, t, k in zip(predictions.T, targets.T, known.T, strict=True)]
        errors = (predictions - targets)[known].astype(float)
        return {
            "posts": len(targets),
            "pearson": mean_of_known(correlations),
            "mae": float(np.abs(errors).mean()),
            "rmse": float(np.sqrt(np.square(errors).mean())),
        }
