"""A saved model against labelled posts that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.config.schema import default_data_dir
from mtlhate.data import labels, registry
from mtlhate.data.dataset import DatasetModule
from mtlhate.evaluation.labelled import held_out_posts, with_columns
from mtlhate.evaluation.metrics import binary, classification, scrutiny, worst_errors
from mtlhate.scoring.detector import Detector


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
    by: Sequence[str] = (),
    errors: int = 0,
) -> dict[str, Any]:
    """Figures for a dataset's name or a labelled file.

    A dataset that the model was trained on is judged on its test split, and `macro_f1` is that of its own head. For
    anything else it is that of the verdict, over all rows. Posts that training or validation used are left out.
    `by` names columns to break accuracy down by, and `errors` is how many of the worst errors to list.
    """
    model, name = detector.model, str(dataset)
    trained = {key: DatasetConfig(**settings) for key, settings in model.training["datasets"].items()}
    if name in trained or name in registry.registered() or not (Path(name).suffix or Path(name).exists()):
        settings = trained.get(name, DatasetConfig())
    else:
        settings = DatasetConfig(name, text=text_column, label=label_column, encoding=encoding, quoted=quoted)
        settings = with_columns(settings, model)
    settings = replace(settings, problematic=list(problematic) or settings.problematic)
    module = registry.create(name, settings, Path(data_dir or default_data_dir()))
    module.breakdown = by or module.breakdown
    return evaluate_dataset(detector, module, errors)


def evaluate_dataset(detector: Detector, module: DatasetModule, errors: int = 0) -> dict[str, Any]:
    model, name = detector.model, module.name
    task = next((task for task in model.heads.tasks if task.name == name), None)
    posts = held_out_posts(module, model, own_split=task is not None)
    predicted = detector.predict(posts["text"], heads=True)
    truth, scores = posts["problematic"].to_numpy(), predicted["problematic_score"].to_numpy()
    verdicts = {
        verdict: binary(truth, predicted[f"{verdict}_score"].to_numpy(), calibration.threshold)
        for verdict, calibration in model.verdicts.items()
    }
    figures = verdicts[detector.verdict]
    if task:
        labels.require([module.task.labels[label] for label in set(posts["label"])], task.labels, name, "the data")
        place = {labels.fold(label): index for index, label in enumerate(task.labels)}
        own = np.array([place.get(labels.fold(label), -1) for label in module.task.labels])[posts["label"]]
        figures = classification(own, pd.Index(task.labels).get_indexer(predicted[f"{name}_label"]), task.labels)
    right = predicted["problematic"] == truth
    return {
        "dataset": name,
        "judged": "head" if task else "verdict",
        **figures,
        "verdict": {
            "name": detector.verdict,
            "threshold": detector.threshold,
            "accuracy": float(right.mean()),
            **scrutiny(truth, scores),
            **verdicts[detector.verdict],
        },
        "verdicts": verdicts,
        "by": {column: _accuracy_by(right, values) for column, values in module.details.items()},
        "worst_errors": [
            {
                "text": posts["text"].iloc[post],
                "label": module.task.labels[posts["label"].iloc[post]],
                "score": scores[post],
            }
            for post in worst_errors(truth, scores, detector.threshold, errors)
        ],
        "left_out": module.summary()["dropped"],
    }


def _accuracy_by(right: pd.Series, values: pd.Series) -> dict[str, dict[str, float]]:
    groups = right.groupby(values[right.index].str.strip().replace("", "(none)"))
    return groups.agg(posts="size", accuracy="mean").sort_values("accuracy", kind="stable").to_dict("index")
