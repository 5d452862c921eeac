"""Labelled posts that a model has not seen."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data import labels, splits
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.tables import Table
from mtlhate.errors import DataError
from mtlhate.model.folder import Model
from mtlhate.scoring.bulk import TEXT_COLUMNS

YES_OR_NO = dict.fromkeys(["1", "true", "yes", "problematic"], True) | dict.fromkeys(
    ["0", "false", "no", "harmless"], False
)


def held_out_posts(module: DatasetModule, model: Model, own_split: bool) -> pd.DataFrame:
    """The test split as training made it, or all rows; in both cases without the posts that the model has seen."""
    module.load()
    labels.require(module.settings.problematic or (), module.task.labels, module.name, "problematic")
    flags = module.task.flags if module.problematic else _infer_flags(module, model)
    posts = module.posts
    if not own_split:
        posts["split"] = splits.TEST
    module.sift(model.tokenizer.clean)
    if own_split:
        splits.assign_splits(posts, model.training["seed"])
        splits.drop(posts, posts["split"] != splits.TEST, "not in the test split")
    splits.drop(posts, posts["key"].isin(model.seen), "seen in training")
    if not len(rows := module.rows(splits.TEST)):
        reasons = ", ".join(f"{count} {reason}" for reason, count in module.summary()["dropped"].items())
        raise DataError(f"No row of '{module.name}' is left to evaluate: {reasons}.")
    return posts.iloc[rows].assign(problematic=np.array(flags)[module.targets[rows]])


def with_columns(settings: DatasetConfig, model: Model) -> DatasetConfig:
    """Columns that are not named may have a usual name, or one from the model's own training files."""
    trained = model.training["datasets"].values()
    text = settings.text or tuple(dict.fromkeys([*TEXT_COLUMNS, *(other["text"] or "text" for other in trained)]))
    label = settings.label or tuple(dict.fromkeys(["label", *(other["label"] or "label" for other in trained)]))
    table = Table(Path(settings.path), [text, label], encoding=settings.encoding, quoted=settings.quoted)
    return replace(settings, text=table.names[0], label=table.names[1])


def _infer_flags(module: DatasetModule, model: Model) -> list[bool]:
    """Which labels are problematic, where the model's own datasets and plain yes and no leave no doubt."""
    meanings = {label: {flag} for label, flag in YES_OR_NO.items()}
    for task in model.heads.tasks:
        flags = dict(zip(map(labels.fold, task.labels), task.flags, strict=True))
        mapping = model.training["datasets"][task.name]["labels"] or {}
        flags |= {labels.fold(old): flags[labels.fold(new)] for old, new in mapping.items() if new is not None}
        for label, flag in flags.items():
            meanings.setdefault(label, set()).add(flag)
    found = [meanings.get(labels.fold(label), set()) for label in module.task.labels]
    if any(len(flags) != 1 for flags in found):
        raise DataError(
            f"Say which labels are problematic with --problematic. Found: {labels.listing(module.task.labels)}."
        )
    return [True in flags for flags in found]
