"""From a dataset's label columns, as written, to its task's targets."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mtlhate.data import soft_labels
from mtlhate.errors import DataError
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.single_label import SingleLabelTask

Renames = Mapping[str, str | None]


@dataclass
class Labelled:
    """A dataset's targets, and what became of its labels as written."""

    targets: np.ndarray
    left_out: pd.Series  # marks the rows whose labels are all mapped to null
    counts: dict[str, int]  # of each label, for the user to check
    written: list[str]  # the labels that a mapping may name
    cells: pd.DataFrame  # as written, but for their spelling
    origins: dict[tuple[str, str], int]  # the rows with each label as written, and the task's label that it became


def read_labels(task: Task, cells: pd.DataFrame, renames: Renames, in_use: pd.Series) -> Labelled:
    """Encode label columns, and name the task's labels after the rows that are `in_use`."""
    single_label = isinstance(task, SingleLabelTask)
    if single_label and len(cells.columns) > 1:
        raise DataError(f"Dataset '{task.name}' has several label columns. Set task: multilabel, or name one.")
    if single_label:
        cells = cells.apply(labels.tidy, args=(task.name,))
    renamed = cells.apply(labels.rename, args=(renames,)) if renames else cells
    left_out = renamed.isna().all(axis=1)
    renamed = renamed.fillna("")
    if single_label:
        renamed = renamed.apply(labels.tidy, args=(task.name, task.problematic))
    task.labels = task.find_labels(renamed[in_use & (renamed != "").any(axis=1)])
    targets = _checked(task, task.encode(renamed), len(cells))
    written = pd.concat([cells[name] for name in cells]) if renames or single_label else pd.Series()
    if not single_label:
        counts = task.count_labels(targets)
        return Labelled(targets, left_out, counts, sorted(written.unique()), cells, _unchanged(counts))
    counts = written[written != ""].value_counts().sort_index().to_dict()
    origins = written.groupby([written, renamed.iloc[:, 0]]).size().to_dict()
    return Labelled(targets, left_out, counts or task.count_labels(targets), sorted(written.unique()), cells, origins)


def read_votes(task: Task, cells: pd.DataFrame, renames: Renames) -> Labelled:
    """Turn columns that count the annotators' votes for each class into soft labels."""
    if not isinstance(task, SingleLabelTask):
        raise DataError(f"Dataset '{task.name}': 'votes' is for a single-label task. Remove 'task' or 'votes'.")
    votes = pd.DataFrame(np.nan_to_num(task.numbers(cells)), columns=cells.columns)
    if negative := [name for name in votes if (votes[name] < 0).any()]:
        raise DataError(f"Dataset '{task.name}': '{negative[0]}' holds a negative number of votes.")
    classes = labels.tidy(soft_labels.classes_of(votes, renames), task.name, task.problematic)
    task.labels = task.find_labels(classes[classes != ""].to_frame())
    targets = soft_labels.to_targets(votes, renames, task.labels, task.name)
    left_out = (votes.sum(axis=1) > 0) & is_unlabelled(targets)
    counts = task.count_labels(targets[~is_unlabelled(targets)])
    return Labelled(targets, left_out, counts, list(cells), cells, _unchanged(counts))


def by_side(task: Task, origins: Mapping[tuple[str, str], int], is_auxiliary: bool) -> dict[str, dict[str, int]]:
    """Count the rows with each label as written, under the side that the label ended on."""
    sides: dict[str, dict[str, int]] = {"problematic": {}, "harmless": {}, "no side": {}, "left out": {}}
    for (written, label), count in origins.items():
        if label not in task.labels:
            side = "left out"
        elif label in task.problematic:
            side = "problematic"
        else:
            side = "no side" if is_auxiliary or not isinstance(task, SingleLabelTask) else "harmless"
        sides[side][written or labels.BLANK] = count
    return {side: counts for side, counts in sides.items() if counts}


def describe_sides(sides: Mapping[str, Mapping[str, int]]) -> str:
    """Put what `by_side` returns into one line for the log."""
    listings = {
        side: labels.listing([f"{_shortened(label)} ({count:,})" for label, count in counts.items()])
        for side, counts in sides.items()
    }
    return "; ".join(f"{side}: {listing}" for side, listing in listings.items())


def is_unlabelled(targets: np.ndarray) -> np.ndarray:
    """Mark the rows in which every target is missing."""
    return np.isnan(targets).all(1)


def _shortened(label: str) -> str:
    return label if len(label) <= 26 else f"{label[:23]}..."


def _unchanged(counts: Mapping[str, int]) -> dict[tuple[str, str], int]:
    return {(label, label): count for label, count in counts.items()}


def _checked(task: Task, targets: np.ndarray, rows: int) -> np.ndarray:
    targets = np.array(targets, np.float32)
    if targets.ndim != 2 or len(targets) != rows:
        raise DataError(
            f"Dataset '{task.name}': {type(task).__name__}.encode gave the shape {targets.shape}. "
            f"It must give a row of targets for each of the {rows:,} posts."
        )
    return targets
