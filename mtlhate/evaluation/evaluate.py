"""A saved model against labelled posts that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.config.schema import default_data_dir
from mtlhate.data import labels, registry, splits
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.tables import Table
from mtlhate.errors import DataError
from mtlhate.evaluation.metrics import binary, classification
from mtlhate.model.folder import Model
from mtlhate.scoring.bulk import TEXT_COLUMNS
from mtlhate.scoring.detector import Detector

YES_OR_NO = dict.fromkeys(["1", "true", "yes", "problematic"], True) | dict.fromkeys(
    ["0", "false", "no", "harmless"], False
)


def evaluate(
    detector: Detector,
    dataset: str | Path,
    *,
    data_dir: str | Path | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    problematic: Sequence[str] = (),
    encoding: str = "utf-8",
    quoted: bool = True,
) -> dict[str, Any]:
    """Figures for a dataset's name or a labelled file.

    A dataset that the model was trained on is judged on its test split, and `macro_f1` is that of its own head. For
    anything else it is that of the verdict, over all rows. Posts that training or validation used are left out.
    """
    model, name = detector.model, str(dataset)
    trained = {key: DatasetConfig(**settings) for key, settings in model.training["datasets"].items()}
    task = next((task for task in model.heads.tasks if task.name == name), None)
    if task or name in registry.registered() or not (Path(name).suffix or Path(name).exists()):
        settings = trained.get(name, DatasetConfig())
    else:
        settings = DatasetConfig(name, text=text_column, label=label_column, encoding=encoding, quoted=quoted)
        settings = _with_columns(settings, list(trained.values()))
    settings = replace(settings, problematic=list(problematic) or settings.problematic)
    module = registry.create(name, settings, Path(data_dir or default_data_dir()))
    module.load()
    labels.require(problematic, module.task.labels, name, "--problematic")
    flags = module.task.flags if module.problematic else _infer_flags(module, model)
    posts = held_out_posts(module, model, own_split=task is not None)

    predicted = detector.predict(posts["text"], heads=task is not None)
    truth = np.array(flags)[posts["label"]]
    verdict = binary(truth, predicted["problematic_score"].to_numpy(), detector.threshold)
    figures = verdict
    if task:
        labels.require([module.task.labels[label] for label in set(posts["label"])], task.labels, name, "the data")
        place = {labels.fold(label): index for index, label in enumerate(task.labels)}
        own = np.array([place.get(labels.fold(label), -1) for label in module.task.labels])[posts["label"]]
        figures = classification(own, pd.Index(task.labels).get_indexer(predicted[f"{name}_label"]), task.labels)
    return {
        "dataset": name,
        "judged": "head" if task else "verdict",
        **figures,
        "verdict": {"name": detector.verdict, "threshold": detector.threshold, **verdict},
        "left_out": module.summary()["dropped"],
    }


def held_out_posts(module: DatasetModule, model: Model, own_split: bool) -> pd.DataFrame:
    """The test split as training made it, or all rows; in both cases without the posts that the model has seen."""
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
    return posts.iloc[rows]


def _with_columns(settings: DatasetConfig, trained: list[DatasetConfig]) -> DatasetConfig:
    """Columns that are not named may have a usual name, or one from the model's own training files."""
    text = settings.text or tuple(dict.fromkeys([*TEXT_COLUMNS, *(other.text for other in trained if other.text)]))
    label = settings.label or tuple(dict.fromkeys(["label", *(other.label for other in trained if other.label)]))
    table = Table(Path(settings.path), [text, label], encoding=settings.encoding, quoted=settings.quoted)
    return replace(settings, text=table.names[0], label=table.names[1])


def _infer_flags(module: DatasetModule, model: Model) -> list[bool]:
    """Which labels are problematic, where the model's own datasets, or else plain yes and no, leave no doubt."""
    meanings: dict[str, set[bool]] = {}
    for task in model.heads.tasks:
        flags = dict(zip(map(labels.fold, task.labels), task.flags, strict=True))
        mapping = model.training["datasets"][task.name]["labels"] or {}
        flags |= {labels.fold(old): flags[labels.fold(new)] for old, new in mapping.items() if new is not None}
        for label, flag in flags.items():
            meanings.setdefault(label, set()).add(flag)
    meanings = {label: {flag} for label, flag in YES_OR_NO.items()} | meanings
    found = [meanings.get(labels.fold(label), set()) for label in module.task.labels]
    if any(len(flags) != 1 for flags in found):
        raise DataError(
            f"Say which labels are problematic with --problematic. Found: {labels.listing(module.task.labels)}."
        )
    return [True in flags for flags in found]
