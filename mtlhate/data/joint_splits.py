"""What holds between datasets: their hierarchy, and splits that agree."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from mtlhate.data import splits
from mtlhate.data.copies import is_among, link_cut_posts
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError, DataError
from mtlhate.tasks import labels
from mtlhate.tasks.single_label import SingleLabelTask


def link_hierarchy(datasets: Sequence[DatasetModule]) -> None:
    """Settle which of its parent's labels each dataset refines: by default, the problematic ones."""
    tasks = {dataset.name: dataset.task for dataset in datasets}
    for task in [dataset.task for dataset in _parents_first(datasets) if dataset.parent]:
        if task.parent not in tasks:
            raise ConfigError(f"Dataset '{task.name}' refines '{task.parent}': add that one to 'datasets'.")
        parent = tasks[task.parent]
        if not isinstance(parent, SingleLabelTask):
            raise ConfigError(f"Dataset '{task.name}' refines '{parent.name}', so that must be a single-label task.")
        if not (wanted := task.parent_labels or parent.problematic):
            raise ConfigError(f"Dataset '{task.name}' needs 'parent_labels', some of: {labels.listing(parent.labels)}.")
        labels.require(wanted, parent.labels, parent.name, f"datasets.{task.name}.parent_labels")
        task.parent_labels = [parent.labels[place] for place in labels.places(wanted, parent.labels)]


def split_together(
    datasets: Sequence[DatasetModule],
    seed: int,
    excluded: Sequence[DatasetModule] = (),
    seen: np.ndarray | None = None,
) -> None:
    """Split each dataset so that no post lies on two sides anywhere, and refuse classes that are too rare for that.

    Posts of an `excluded` dataset are kept out of training and validation, and those with a key in `seen` out of test.
    """
    given = {dataset.name: set(dataset.posts["split"].unique()) - {splits.TRAIN} for dataset in datasets}
    _assign_in_order(datasets, seed)
    link_cut_posts([dataset.posts for dataset in [*datasets, *excluded]])  # only now, so that no split depends on it
    for posts in (dataset.posts for dataset in datasets):
        in_test = posts["split"] == splits.TEST
        for other in excluded:
            splits.drop(posts, posts["key"].isin(other.posts["key"]) & ~in_test, f"also in {other.name}")
        if seen is not None:
            splits.drop(posts, is_among(posts, seen) & in_test, "seen by the initial model")
    splits.drop_leaks({dataset.name: dataset.posts for dataset in datasets})
    for dataset in datasets:
        if not dataset.test_only:
            _require_every_side(dataset, given[dataset.name])


def _assign_in_order(datasets: Sequence[DatasetModule], seed: int) -> None:
    """Within a hierarchy, the first dataset to hold a post decides its side.

    Those with given splits or groups go first, and then the lowest levels, as their classes are the rarest.
    """
    families: dict[str | None, list[pd.DataFrame]] = {}
    for dataset in (ordered := _parents_first(datasets)):
        families[dataset.name] = families.get(dataset.parent, [])
    ordered.reverse()
    for dataset in sorted(ordered, key=lambda d: (d.posts["split"].max() == splits.UNSET, "group" not in d.posts)):
        splits.assign_splits(dataset.posts, seed, families[dataset.name])
        families[dataset.name].append(dataset.posts)


def _require_every_side(dataset: DatasetModule, given: set[int]) -> None:
    """Each split needs rows, and for a single-label task each class, unless the user made that split."""
    classes = range(len(dataset.task.labels)) if isinstance(dataset.task, SingleLabelTask) else range(0)
    for side, split in splits.SPLITS.items():
        present = set(dataset.posts["label"].iloc[dataset.rows(split)])
        absent = [label for label in classes if label not in present]
        if absent and not (present and split in given):
            subject = f"the class '{dataset.task.labels[absent[0]][:40]}' is too rare"
            remedy = " Under 'labels' you can merge it into another class, or map it to null."
            raise _too_few(dataset, dataset.posts[dataset.posts["label"] == absent[0]], subject, side, remedy)
        if not present:
            raise _too_few(dataset, dataset.posts, "it has too few posts", side, "")
        if classes and len(present) == 1 and split == splits.VALIDATION:
            raise DataError(f"Dataset '{dataset.name}': its validation split has one class, so it cannot rank models.")


def _too_few(dataset: DatasetModule, posts: pd.DataFrame, subject: str, side: str, remedy: str) -> DataError:
    reasons = posts.loc[posts["dropped"] != "", "dropped"].value_counts()
    dropped = "".join(f", {count} dropped as {reason}" for reason, count in reasons.items())
    units = "groups" if "group" in posts else "distinct posts"
    return DataError(
        f"Dataset '{dataset.name}': {subject} to split ({len(posts)} rows{dropped}): none is left for the {side} "
        f"split. It needs at least 3 {units}.{remedy}"
    )


def _parents_first(datasets: Sequence[DatasetModule]) -> list[DatasetModule]:
    named: dict[str | None, DatasetModule] = {dataset.name: dataset for dataset in datasets}
    try:
        order = TopologicalSorter({name: [dataset.parent] for name, dataset in named.items()}).static_order()
        return [named[name] for name in order if name in named]
    except CycleError as error:
        raise ConfigError(f"The datasets' parents go in a circle: {' > '.join(error.args[1])}.") from None
