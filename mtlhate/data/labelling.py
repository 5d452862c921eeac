"""How a dataset's settings and class attributes decide its task, targets and categories."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mtlhate.config import components
from mtlhate.data import soft_labels, splits
from mtlhate.data.category_labels import parse_rules, targeted_groups
from mtlhate.data.targets import is_unlabelled, read_labels, read_votes
from mtlhate.errors import DataError
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.single_label import SingleLabelTask
from mtlhate.tasks.spans import SpanTask

if TYPE_CHECKING:
    from mtlhate.data.dataset import DatasetModule


def load_labels(dataset: "DatasetModule", table: pd.DataFrame) -> None:
    """Give a dataset its task and targets, and drop the rows without a usable label."""
    task = dataset.task = _new_task(dataset)
    task.reads_context = bool(dataset.settings.context)
    renames = dataset.label_renames(table)
    cells = pd.DataFrame({name: dataset.cells_of(table, column) for name, column in dataset.target_columns().items()})
    has_votes = bool(dataset.settings.votes or (dataset.votes and not dataset.settings.label))
    in_use = dataset.posts["dropped"] == ""
    read = read_votes(task, cells, renames) if has_votes else read_labels(task, cells, renames, in_use)
    dataset.labelled, dataset.targets = read, read.targets
    if isinstance(task, SpanTask):
        task.require_inside(dataset.targets, dataset.posts["text"].str.len().to_numpy(int))
    dataset.has_plain_labels = type(task) is SingleLabelTask and not (has_votes or dataset.soft_labels)
    flagged = set(map(labels.fold, task.problematic))
    task.problematic = [label for label in task.labels if labels.fold(label) in flagged]

    unlabelled = is_unlabelled(dataset.targets)
    splits.drop(dataset.posts, read.left_out, "label left out")
    splits.drop(dataset.posts, pd.Series(unlabelled), "no label")
    dataset.posts["label"] = np.where(unlabelled, -1, task.strata(dataset.targets) if task.labels else -1)
    if dataset.soft_labels:
        weights = soft_labels.columns_of(table)
        dataset.soft_targets = soft_labels.to_targets(weights, renames, task.labels, dataset.name)
        dataset.targets = np.where(np.isnan(dataset.soft_targets), dataset.targets, dataset.soft_targets)
        _drop_uncertain(dataset, weights.max(axis=1), table)
    elif has_votes:
        _drop_uncertain(dataset, pd.Series(dataset.targets.max(1)), table)
    elif (dataset.settings.least_confidence, dataset.settings.most_deviation) != (None, None):
        raise DataError(f"Dataset '{dataset.name}' has no soft labels for 'least_confidence' or 'most_deviation'.")


def load_categories(dataset: "DatasetModule", table: pd.DataFrame) -> None:
    """Give a dataset its rules for the shared categories, and the groups that its posts attack."""
    declared = dataset.categories if dataset.settings.categories is None else dataset.settings.categories
    dataset.category_rules = parse_rules(declared, dataset.name)
    if (
        dataset.settings.categories is None and dataset.settings.labels
    ):  # the class's rules name the labels as they were
        dataset.category_rules = {}
    column = dataset.detail_column(dataset.settings.target) if dataset.settings.target else dataset.target_column
    dataset.targeted_groups = targeted_groups(dataset.cells_of(table, column), dataset.name) if column else {}


def _new_task(dataset: "DatasetModule") -> Task:
    settings = dataset.settings
    dataset.problematic = [] if dataset.is_auxiliary else labels.listed(settings.problematic or dataset.problematic)
    return components.build(
        components.as_component(settings.task or dataset.task_type, f"datasets.{dataset.name}.task"),
        Task,
        f"the task of '{dataset.name}'",
        name=dataset.name,
        problematic=dataset.problematic,
        parent=dataset.parent,
        parent_labels=labels.listed(settings.parent_labels or dataset.parent_labels),
        head=settings.head,
    )


def _drop_uncertain(dataset: "DatasetModule", confidence: pd.Series, table: pd.DataFrame) -> None:
    least, most = dataset.settings.least_confidence, dataset.settings.most_deviation
    splits.drop(dataset.posts, confidence < (dataset.least_confidence if least is None else least), "uncertain label")
    if most is not None:
        if "deviation" not in table:
            raise DataError(f"Dataset '{dataset.name}' has no column 'deviation' for 'most_deviation' to filter.")
        splits.drop(dataset.posts, table["deviation"] > most, "uncertain label")
