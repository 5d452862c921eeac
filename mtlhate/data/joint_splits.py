"""What holds between datasets: their hierarchy, and splits that agree."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import pandas as pd

from mtlhate.data import labels, splits
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError, DataError


def link(modules: Sequence[DatasetModule]) -> None:
    """Settle which of its parent's labels each dataset refines: by default, the problematic ones."""
    tasks = {module.name: module.task for module in modules}
    for module in _parents_first(modules):
        if not module.parent:
            continue
        if module.parent not in tasks:
            raise ConfigError(f"Dataset '{module.name}' refines '{module.parent}': add that one to 'datasets'.")
        parent = tasks[module.parent]
        if not (wanted := module.task.parent_labels or parent.problematic):
            raise ConfigError(
                f"Dataset '{module.name}' needs 'parent_labels', some of: {labels.listing(parent.labels)}."
            )
        labels.require(wanted, parent.labels, parent.name, f"datasets.{module.name}.parent_labels")
        refined = [parent.labels[place] for place in labels.places(wanted, parent.labels)]
        module.task = replace(module.task, parent_labels=refined)


def assign_in_order(modules: Sequence[DatasetModule], seed: int) -> None:
    """Within a hierarchy, the first dataset to hold a post decides its side.

    Those with given splits or groups go first, and then the lowest levels, as their classes are the rarest.
    """
    families: dict[str | None, list[pd.DataFrame]] = {}
    for module in (ordered := _parents_first(modules)):
        families[module.name] = families.get(module.parent, [])
    ordered.reverse()
    for module in sorted(ordered, key=lambda m: (m.posts["split"].max() == splits.UNSET, "group" not in m.posts)):
        splits.assign_splits(module.posts, seed, families[module.name])
        families[module.name].append(module.posts)


def split_together(modules: Sequence[DatasetModule], seed: int, excluded: Sequence[DatasetModule] = ()) -> None:
    """Split each dataset, so that no post lies on two sides anywhere, and refuse classes too rare for that.

    Posts that occur in an `excluded` dataset are kept out of training and validation.
    """
    given = {module.name: set(module.posts["split"].unique()) - {splits.TRAIN} for module in modules}
    assign_in_order(modules, seed)
    for module in modules:
        for other in excluded:
            shared = module.posts["key"].isin(other.posts["key"]) & (module.posts["split"] != splits.TEST)
            splits.drop(module.posts, shared, f"also in {other.name}")
    splits.drop_leaks({module.name: module.posts for module in modules})
    for module in modules:
        for side, split in () if module.test_only else splits.SPLITS.items():
            present = set(module.targets[module.rows(split)])
            absent = [place for place in range(len(module.task.labels)) if place not in present]
            if absent and not (present and split in given[module.name]):
                raise _too_rare(module, absent[0], side)


def _too_rare(module: DatasetModule, label: int, side: str) -> DataError:
    reasons = module.posts.loc[module.targets == label, "dropped"]
    dropped = "".join(
        f", {count} dropped as {reason}" for reason, count in reasons[reasons != ""].value_counts().items()
    )
    return DataError(
        f"Dataset '{module.name}': the class '{module.task.labels[label][:40]}' is too rare to split "
        f"({len(reasons)} rows{dropped}): none is left for the {side} split. It needs at least 3 "
        f"{'groups' if 'group' in module.posts else 'distinct posts'}. Under 'labels' you can merge it into another "
        "class, or map it to null."
    )


def _parents_first(modules: Sequence[DatasetModule]) -> list[DatasetModule]:
    named: dict[str | None, DatasetModule] = {module.name: module for module in modules}
    try:
        order = TopologicalSorter({name: [module.parent] for name, module in named.items()}).static_order()
        return [named[name] for name in order if name in named]
    except CycleError as error:
        raise ConfigError(f"The datasets' parents go in a circle: {' > '.join(error.args[1])}.") from None
