"""Labelled posts that a model has not seen."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data import registry, splits
from mtlhate.data.cache import identities
from mtlhate.data.cleaning import Cleaner
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.declared import Files
from mtlhate.data.preparation import deduplicate, prepare, read_anew
from mtlhate.errors import ConfigError, DataError
from mtlhate.model.folder import Model
from mtlhate.tables.posts import open_posts
from mtlhate.tasks import labels
from mtlhate.tasks.single_label import SingleLabelTask


def held_out_posts(module: DatasetModule, model: Model, own_split: bool) -> pd.DataFrame:
    """Return the test split as training made it, or that of `load_unseen`, without the posts that the model saw.

    The column `problematic` is a nullable boolean: it is missing where a post's labels do not tell.
    """
    if own_split:
        family = [
            module if name == module.name else registry.create(name, settings, module.data_dir)
            for name, settings in family_of(module.name, model).items()
        ]
        with TemporaryDirectory() as cache_dir:
            prepare(family, model.tokenizer, Path(cache_dir), model.split_seed(module.name))
    else:
        load_unseen(module, model.tokenizer.clean)
    settle_problematic(module, _meanings(model))
    splits.drop(module.posts, module.posts["split"] != splits.TEST, "not in the test split")
    splits.drop(module.posts, module.posts["key"].isin(model.seen), "seen in training")
    posts = remaining(module)
    return posts.assign(problematic=module.problematic_posts()[posts.index])


def family_of(name: str, model: Model) -> dict[str, DatasetConfig]:
    """Return the model's datasets in the same hierarchy as this one, which were split together."""
    roots = {task.name: model.heads.lineage(task)[0] for task in model.heads.tasks}
    return {other: settings for other, settings in model.datasets.items() if roots[other] == roots.get(name)}


def load_unseen(module: DatasetModule, clean: Cleaner) -> None:
    """Load a dataset for a model that never trained on it. Every row is a test row, unless it has an official test."""
    module.test_only |= module.official_test
    read_anew(module)
    if not module.official_test:
        module.posts["split"] = splits.TEST
    splits.drop(module.posts, module.posts["split"] != splits.TEST, "not in the test split")
    deduplicate(module, identities(module.posts["text"], clean))


def remaining(module: DatasetModule) -> pd.DataFrame:
    """Return the test rows that are still in use, and refuse a dataset that has none."""
    if not len(rows := module.rows(splits.TEST)):
        reasons = ", ".join(f"{count} {reason}" for reason, count in module.summary()["dropped"].items())
        raise DataError(f"No row of '{module.name}' is left to evaluate: {reasons}.")
    return module.posts.iloc[rows]


def labelled_file(given: DatasetConfig, problematic: Any, trained: Collection[DatasetConfig] = ()) -> DatasetModule:
    """Create the dataset of a labelled file. `given` has the file's path, and what the user says of its form."""
    table = open_posts(given.path, {"text": given.text, "label": given.label}, given.encoding, given.quoted, trained)
    settings = replace(given, text=table.names[0], label=table.names[1], problematic=labels.listed(problematic))
    return Files(given.path, settings, Path())


def labelled_dataset(
    given: DatasetConfig, problematic: Any, data_dir: str | Path | None, trained: Mapping[str, DatasetConfig]
) -> DatasetModule:
    """Do what `labelled_file` does, except that the path may also be the name of a dataset."""
    if (name := given.path) not in trained and registry.is_file(name):
        return labelled_file(given, problematic, trained.values())
    if given != DatasetConfig(name):
        raise ConfigError(f"'{name}' is a dataset's name. The options for columns, encoding and quotes are for files.")
    settings = trained.get(name, DatasetConfig())
    problematic = labels.listed(problematic) or settings.problematic
    return registry.create(name, replace(settings, problematic=problematic), data_dir)


def settle_problematic(module: DatasetModule, known: Iterable[tuple[str, bool]]) -> None:
    """Settle a dataset's problematic labels: as it says, or where known labels and plain yes and no leave no doubt."""
    task = module.task
    labels.require(module.settings.problematic or (), task.labels, module.name, "problematic")
    if module.problematic or module.is_auxiliary or not isinstance(task, SingleLabelTask):
        return
    meanings: dict[str, set[bool]] = {}
    for label, flag in [*labels.YES_OR_NO.items(), *known]:
        meanings.setdefault(labels.fold(label), set()).add(flag)
    found = {label: meanings.get(labels.fold(label), set()) for label in task.labels}
    if any(len(flags) != 1 for flags in found.values()):
        raise DataError(f"Say which labels are problematic with --problematic. Found: {labels.listing(task.labels)}.")
    task.problematic = [label for label, flags in found.items() if True in flags]


def _meanings(model: Model) -> Iterator[tuple[str, bool]]:
    """The classes of the model's own datasets, as their files spell them."""
    for task in [task for task in model.heads.judges if isinstance(task, SingleLabelTask)]:
        flags = dict(zip(map(labels.fold, task.labels), task.is_problematic, strict=True))
        renames = model.datasets[task.name].labels or {}
        flags |= {labels.fold(old): flags[labels.fold(new)] for old, new in renames.items() if new is not None}
        yield from flags.items()
