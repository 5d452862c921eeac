"""A saved model against labelled posts that it was not trained on."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data import labels
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.labels import Task
from mtlhate.errors import ConfigError, DataError
from mtlhate.evaluation.labelled import family_of, held_out_posts, labelled_dataset
from mtlhate.scoring.detector import Detector
from mtlhate.tasks.metrics import binary, classification, scrutiny, worst_errors


def evaluate(
    detector: Detector | str | Path,
    dataset: str | Path,
    *,
    data_dir: str | Path | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    problematic: Sequence[str] = (),
    encoding: str = "utf-8",
    quoted: bool = True,
    by: Sequence[str] = (),
    errors: int = 0,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Figures for a dataset's name or a labelled file.

    A dataset that the model was trained on is judged on its test split, and `macro_f1` is that of its own head. For
    anything else it is that of the verdict, over all rows or an official test set; a lower level of a hierarchy is
    judged by a head with its labels. Posts that training or validation used are left out.
    `by` names columns to break accuracy down by, and `errors` is how many of the worst errors to list.
    """
    detector, name = Detector.of(detector, "fp32"), str(dataset)
    if not trust_code and (classes := [own.module for own in family_of(name, detector.model).values() if own.module]):
        raise ConfigError(
            f"To read '{name}' would run {classes[0]}, code that the model folder names. "
            "If you trust the folder, pass --trust-code."
        )
    given = DatasetConfig(name, text=text_column, label=label_column, encoding=encoding, quoted=quoted)
    module = labelled_dataset(given, problematic, data_dir, detector.model.datasets)
    module.breakdown = labels.listed(by) or module.breakdown
    return evaluate_dataset(detector, module, errors)


def evaluate_dataset(detector: Detector, module: DatasetModule, errors: int = 0) -> dict[str, Any]:
    tasks = {task.name: task for task in detector.model.heads.tasks}
    posts = held_out_posts(module, detector.model, own_split=module.name in tasks)
    task = tasks.get(module.name) or (_head_for(module, tasks.values()) if module.parent else None)
    predicted = detector.predict(posts["text"], heads=True, paths=False)
    result: dict[str, Any] = {"verdict": None, "verdicts": {}, "worst_errors": []}
    if not module.parent:
        result = _verdict_figures(detector, module, posts, predicted, errors)
        figures, right = result["verdicts"][detector.verdict], predicted["problematic"] == posts["problematic"]
    if task:
        labels.require([module.task.labels[label] for label in set(posts["label"])], task.labels, task.name, "the data")
        own = np.array(labels.places(module.task.labels, task.labels))[posts["label"]]
        called = pd.Index(task.labels).get_indexer(predicted[f"{task.name}_label"])
        figures = classification(own, called, task.labels)
        right = pd.Series(own == called, posts.index) if module.parent else right
    return {
        "dataset": module.name,
        "judged": "head" if task else "verdict",
        "head": task.name if task else None,
        **figures,
        **result,
        "by": {column: _accuracy_by(right, values) for column, values in module.details.items()},
        "unreadable": int(predicted["unreadable"].sum()),
        "left_out": module.summary()["dropped"],
    }


def _head_for(module: DatasetModule, tasks: Iterable[Task]) -> Task:
    for task in tasks:
        if task.parent and labels.same(task.labels, module.task.labels):
            return task
    raise DataError(f"This model has no head for the labels of '{module.name}': {labels.listing(module.task.labels)}.")


def _verdict_figures(
    detector: Detector, module: DatasetModule, posts: pd.DataFrame, predicted: pd.DataFrame, errors: int
) -> dict[str, Any]:
    truth, scores = posts["problematic"].to_numpy(), predicted["problematic_score"].to_numpy()
    verdicts = {
        verdict: binary(truth, predicted[f"{verdict}_score"].to_numpy(), calibration.threshold)
        for verdict, calibration in detector.model.verdicts.items()
    }
    return {
        "verdict": {
            "name": detector.verdict,
            "threshold": detector.threshold,
            "accuracy": float((predicted["problematic"] == truth).mean()),
            **scrutiny(truth, scores),
            **verdicts[detector.verdict],
        },
        "verdicts": verdicts,
        "worst_errors": [
            {
                "text": posts["text"].iloc[post],
                "label": module.task.labels[posts["label"].iloc[post]],
                "score": scores[post],
            }
            for post in worst_errors(truth, scores, detector.threshold, errors)
        ],
    }


def _accuracy_by(right: pd.Series, values: pd.Series) -> dict[str, dict[str, float]]:
    groups = right.groupby(values[right.index].str.strip().replace("", "(none)"))
    return groups.agg(posts="size", accuracy="mean").sort_values("accuracy", kind="stable").to_dict("index")
