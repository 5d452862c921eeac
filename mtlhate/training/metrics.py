"""Losses and metrics, added up over steps and ranks."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from mtlhate.tasks.base import Task
from mtlhate.tasks.metrics import mean_of_known
from mtlhate.tasks.spans import SpanTask, f1_by_post


class TaskMetric(Metric):
    """Gathers one task's predictions and targets from all steps and ranks, and lets the task measure them."""

    predictions: list[Tensor]
    targets: list[Tensor]

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.add_state("predictions", [], dist_reduce_fx="cat")
        self.add_state("targets", [], dist_reduce_fx="cat")

    def update(self, predictions: np.ndarray, targets: np.ndarray) -> None:
        """Add some posts. Call it on every rank, with no posts where a rank has none."""
        self.predictions.append(torch.tensor(predictions, device=self.device))
        self.targets.append(torch.tensor(targets, device=self.device))

    def compute(self) -> dict[str, float]:
        """Return those of the task's metrics that are single numbers. There are none without posts."""
        predictions, targets = (dim_zero_cat(parts).cpu().numpy() for parts in (self.predictions, self.targets))
        metrics = self.task.metrics(predictions, targets) if len(targets) else {}
        return {name: float(value) for name, value in metrics.items() if isinstance(value, float | np.floating)}


class SpanMetric(Metric):
    """Gathers each post's F1 by character. The predictions themselves differ in length, so ranks cannot join them."""

    f1: list[Tensor]

    def __init__(self, task: SpanTask) -> None:
        super().__init__()
        self.task = task
        self.add_state("f1", [], dist_reduce_fx="cat")

    def update(self, predictions: np.ndarray, targets: np.ndarray) -> None:
        """Add some posts. Call it on every rank, with no posts where a rank has none."""
        self.f1.append(torch.tensor(f1_by_post(predictions, targets, self.task.threshold), device=self.device))

    def compute(self) -> dict[str, float]:
        """Return the mean, which does not depend on the order of the posts. There is none without posts."""
        f1 = dim_zero_cat(self.f1).tolist()
        return {"span_f1": fmean(f1)} if f1 else {}


def metric_for(task: Task) -> Metric:
    """Return the metric that measures a task during validation and testing."""
    return SpanMetric(task) if isinstance(task, SpanTask) else TaskMetric(task)


class LossMeter(Metric):
    """The mean loss of each task's posts since the last reset."""

    sums: Tensor

    def __init__(self, tasks: Sequence[Task]) -> None:
        super().__init__()
        self.names = [task.name for task in tasks]
        self.add_state("sums", torch.zeros(2, len(tasks)), dist_reduce_fx="sum")

    def update(self, losses: Tensor, posts: Tensor) -> None:
        """Add each task's sum of losses and its number of posts."""
        self.sums += torch.stack([losses, posts])

    def compute(self) -> dict[str, float]:
        """Return the mean loss of each task that has had posts."""
        totals = zip(self.names, *self.sums.tolist(), strict=True)
        return {name: loss / posts for name, loss, posts in totals if posts}


def summarise(tasks: Sequence[Task], metrics: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    """Return the means over these tasks: `macro_f1` of those that have one, and `score` of each one's main metric."""
    means = {
        "macro_f1": mean_of_known(metrics[task.name].get("macro_f1") for task in tasks),
        "score": mean_of_known(metrics[task.name].get(task.main_metric) for task in tasks) or 0.0,
    }
    return {name: mean for name, mean in means.items() if mean is not None}


def is_log_step(trainer: Any, steps_done: int) -> bool:
    """Return whether the Trainer writes to its loggers after this many steps."""
    return steps_done % max(trainer.log_every_n_steps, 1) == 0
