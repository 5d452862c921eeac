"""Labelled posts that a model has not seen."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.console import log
from mtlhate.data import registry, splits
from mtlhate.data.cache import identities
from mtlhate.data.cleaning import CLEANINGS, Cleaner
from mtlhate.data.copies import is_among, link_cut_posts
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.posts import open_posts, table_options
from mtlhate.data.preparation import checksum, deduplicate, prepare, read_anew
from mtlhate.data.saved import split_seed
from mtlhate.data.split_file import SplitFile
from mtlhate.data.targets import describe_sides
from mtlhate.errors import ConfigError, DataError, UntrustedCodeError
from mtlhate.evaluation.categories import relabel
from mtlhate.evaluation.head_files import HeadFile
from mtlhate.evaluation.sides import LabelledFile, settle_problematic
from mtlhate.model.folder import Model
from mtlhate.tasks import labels
from mtlhate.tasks.single_label import SingleLabelTask


def held_out_posts(
    module: DatasetModule, model: Model | None, category: str | None = None, others: Sequence[Model] = ()
) -> pd.DataFrame:
    """Return the test split as training made it, or that of `load_unseen`, without the posts that the model saw.

    `model` is None for a classifier of which nothing is known. The column `problematic` is a nullable boolean: it is
    missing where a post's labels do not tell. A dataset's labels for `category` become its problematic ones.
    Posts that any of the `others` saw are left out too.
    """
    if model and module.name in model.datasets and not isinstance(module, LabelledFile | HeadFile):
        _load_as_trained(module, model)
    else:
        load_unseen(module, model.tokenizer.clean if model else Cleaner(CLEANINGS["light"]))
    settle_problematic(module, _meanings(model) if model else ())
    if category in module.category_rules:
        relabel(module, category)
    announce_sides(module)
    splits.drop(module.posts, module.posts["split"] != splits.TEST, "not in the test split")
    if isinstance(module, HeadFile) and module.task.averages_copies:
        splits.drop(module.posts, splits.kept(module.posts, "copy").duplicated(), "duplicate")
    if model:
        splits.drop(module.posts, is_among(module.posts, model.seen), "seen in training")
    for other in others:
        splits.drop(module.posts, _seen_by(other, module.posts["text"]), "seen in training")
    posts = remaining(module)
    return posts.assign(problematic=module.problematic_posts()[posts.index])


def announce_sides(module: DatasetModule) -> None:
    """Log each label's side and count, and point to blank cells where they may be the missing side."""
    sides = module.summary()["sides"]
    log.info("%s: %s", module.name, describe_sides(sides))
    absent = [side for side in ("harmless", "problematic") if side not in sides]
    if isinstance(module, LabelledFile) and absent and labels.BLANK in sides.get("left out", {}):
        log.warning("No label is %s. If a blank cell means that, pass --%s ''.", absent[0], absent[0])


def row_counts(module: DatasetModule) -> dict[str, Any]:
    """Return the part of a result that says which labels were on which side, and why rows were left out."""
    summary = module.summary()
    return {"sides": summary["sides"], "left_out": summary["dropped"]}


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
        raise DataError(f"No row of '{module.name}' is left to use: {reasons}. It needs other labelled posts.")
    return module.posts.iloc[rows]


def path_or_frame(given: str | Path | pd.DataFrame) -> str | pd.DataFrame:
    """Return a user's labelled posts in the form that `DatasetConfig.path` holds here."""
    return given if isinstance(given, pd.DataFrame) else str(given)


def names_a_file(given: DatasetConfig, trained: Collection[str]) -> bool:
    """Return whether `given.path` is a file or a DataFrame, and not the name of a dataset."""
    return isinstance(given.path, pd.DataFrame) or (given.path not in trained and registry.is_file(given.path))


def dataset_for(
    model: Model | None,
    given: DatasetConfig,
    problematic: Any,
    harmless: Any,
    data_dir: str | Path | None,
    trust_code: bool,
) -> DatasetModule:
    """Do what `labelled_dataset` does, where the name may be that of one of the model's own datasets."""
    family = family_of(str(given.path), model).values() if model else ()
    if not trust_code and (classes := [own.module for own in family if own.module]):
        raise UntrustedCodeError(classes[0], "the model folder")
    return labelled_dataset(given, problematic, harmless, data_dir, model.datasets if model else {})


def labelled_file(
    given: DatasetConfig, problematic: Any, harmless: Any, trained: Collection[DatasetConfig] = ()
) -> DatasetModule:
    """Create the dataset of a labelled file. `given.path` is the file or a DataFrame, and the rest says its form."""
    table = open_posts(given.path, {"text": given.text, "label": given.label}, table_options(given), trained)
    return LabelledFile(table, labels.listed(problematic), labels.listed(harmless))


def labelled_dataset(
    given: DatasetConfig,
    problematic: Any,
    harmless: Any,
    data_dir: str | Path | None,
    trained: Mapping[str, DatasetConfig],
) -> DatasetModule:
    """Do what `labelled_file` does, except that the path may also be the name of a dataset."""
    name = given.path
    if names_a_file(given, trained):
        return labelled_file(given, problematic, harmless, trained.values())
    if given != DatasetConfig(name) or labels.listed(harmless):
        raise ConfigError(
            f"'{name}' is a dataset's name. --harmless and the options for columns and formats are for files."
        )
    settings = trained.get(name, DatasetConfig())
    problematic = labels.listed(problematic) or settings.problematic
    return registry.create(name, replace(settings, problematic=problematic), data_dir)


def _seen_by(model: Model, texts: pd.Series) -> pd.Series:
    """Each model tells copies of a post by its own cleaning, so the posts are hashed anew."""
    hashes = identities(texts, model.tokenizer.clean)
    link_cut_posts([hashes])
    return is_among(hashes, model.seen)


def _load_as_trained(module: DatasetModule, model: Model) -> None:
    """A dataset's path is relative to the working folder, so the file there may be another one of that name."""
    family = [
        module if name == module.name else registry.create(name, settings, module.data_dir)
        for name, settings in family_of(module.name, model).items()
    ]
    split_path = model.training.get("split_file")
    try:
        split_file = SplitFile(split_path) if split_path else None
        with TemporaryDirectory() as cache_dir:
            prepare(family, model.tokenizer, Path(cache_dir), split_seed(model.training), split_file=split_file)
    except DataError as error:
        if not (module.settings.path or split_path):
            raise
        raise DataError(
            f"{error} To find the file of '{module.name}', give the model's run folder, or run this beside the file."
        ) from error
    for member in family:
        expected, path = model.training.get("checksums", {}).get(member.name), member.settings.path
        if expected == checksum(member):
            continue
        if expected is None:
            log.warning("This model cannot confirm that '%s' still has the rows that it was trained on.", member.name)
        elif path:
            raise DataError(
                f"{path} in {Path.cwd()} does not have the posts and labels that '{member.name}' was trained on, so "
                "its test split is unknown. Run this where you trained, or name the file instead of the dataset."
            )
        else:
            log.warning("This copy of '%s' differs from the one in training, and so may its test split.", member.name)


def _meanings(model: Model) -> Iterator[tuple[str, bool]]:
    """The classes of the model's own datasets, as their files spell them."""
    for task in [task for task in model.heads.judges if isinstance(task, SingleLabelTask)]:
        flags = dict(zip(map(labels.fold, task.labels), task.is_problematic, strict=True))
        renames = model.datasets[task.name].labels or {}
        flags |= {labels.fold(old): flags[labels.fold(new)] for old, new in renames.items() if new is not None}
        yield from flags.items()
