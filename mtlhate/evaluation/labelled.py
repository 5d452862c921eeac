"""Labelled posts that a model has not seen."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data import labels, registry, splits
from mtlhate.data.cleaning import Cleaner
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.declared import Files
from mtlhate.data.joint_splits import assign_in_order
from mtlhate.errors import ConfigError, DataError
from mtlhate.model.folder import Model
from mtlhate.tables.posts import open_posts


def held_out_posts(module: DatasetModule, model: Model, own_split: bool) -> pd.DataFrame:
    """The test split as training made it, or `load_unseen`; either without the posts that the model saw."""
    if own_split:
        family = [
            module if name == module.name else registry.create(name, settings, module.data_dir)
            for name, settings in family_of(module.name, model).items()
        ]
        for member in family:
            member.load()
            member.sift(model.tokenizer.clean)
        assign_in_order(family, model.training["seed"])
    else:
        load_unseen(module, model.tokenizer.clean)
    flags = problematic_flags(module, _meanings(model))
    splits.drop(module.posts, module.posts["split"] != splits.TEST, "not in the test split")
    splits.drop(module.posts, module.posts["key"].isin(model.seen), "seen in training")
    posts = remaining(module)
    return posts.assign(problematic=np.array(flags)[posts["label"]])


def family_of(name: str, model: Model) -> dict[str, DatasetConfig]:
    """The model's datasets in the same hierarchy as this one, which were split together."""
    roots = {task.name: model.heads.lineage(task)[0] for task in model.heads.tasks}
    return {other: settings for other, settings in model.datasets.items() if roots[other] == roots.get(name)}


def load_unseen(module: DatasetModule, clean: Cleaner) -> None:
    """For a model that never trained on the dataset, every row is a test row, unless there is an official test."""
    module.test_only |= module.official_test
    module.load()
    if not module.official_test:
        module.posts["split"] = splits.TEST
    splits.drop(module.posts, module.posts["split"] != splits.TEST, "not in the test split")
    module.sift(clean)


def remaining(module: DatasetModule) -> pd.DataFrame:
    if not len(rows := module.rows(splits.TEST)):
        reasons = ", ".join(f"{count} {reason}" for reason, count in module.summary()["dropped"].items())
        raise DataError(f"No row of '{module.name}' is left to evaluate: {reasons}.")
    return module.posts.iloc[rows]


def labelled_file(given: DatasetConfig, problematic: Any, trained: Collection[DatasetConfig] = ()) -> DatasetModule:
    """`given` has the file's path, and what the user says of its columns and form."""
    table = open_posts(given.path, {"text": given.text, "label": given.label}, given.encoding, given.quoted, trained)
    settings = replace(given, text=table.names[0], label=table.names[1], problematic=labels.listed(problematic))
    return Files(given.path, settings, Path())


def labelled_dataset(
    given: DatasetConfig, problematic: Any, data_dir: str | Path | None, trained: Mapping[str, DatasetConfig]
) -> DatasetModule:
    """Like `labelled_file`, but the path may also be the name of a dataset."""
    if (name := given.path) not in trained and registry.is_file(name):
        return labelled_file(given, problematic, trained.values())
    if given != DatasetConfig(name):
        raise ConfigError(f"'{name}' is a dataset's name. The options for columns, encoding and quotes are for files.")
    settings = trained.get(name, DatasetConfig())
    problematic = labels.listed(problematic) or settings.problematic
    return registry.create(name, replace(settings, problematic=problematic), data_dir)


def problematic_flags(module: DatasetModule, known: Iterable[tuple[str, bool]]) -> list[bool]:
    """Which labels are problematic: as the dataset says, or where known labels and plain yes and no leave no doubt."""
    labels.require(module.settings.problematic or (), module.task.labels, module.name, "problematic")
    if module.problematic or module.parent:
        return module.task.flags
    meanings: dict[str, set[bool]] = {}
    for label, flag in [*labels.YES_OR_NO.items(), *known]:
        meanings.setdefault(labels.fold(label), set()).add(flag)
    found = [meanings.get(labels.fold(label), set()) for label in module.task.labels]
    if any(len(flags) != 1 for flags in found):
        raise DataError(
            f"Say which labels are problematic with --problematic. Found: {labels.listing(module.task.labels)}."
        )
    return [True in flags for flags in found]


def _meanings(model: Model) -> Iterator[tuple[str, bool]]:
    """The labels of the model's own datasets, as their files spell them."""
    for task in model.heads.roots:
        flags = dict(zip(map(labels.fold, task.labels), task.flags, strict=True))
        mapping = model.datasets[task.name].labels or {}
        flags |= {labels.fold(old): flags[labels.fold(new)] for old, new in mapping.items() if new is not None}
        yield from flags.items()
