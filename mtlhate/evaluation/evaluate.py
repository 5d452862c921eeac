"""A saved model against labelled posts that it was not trained on."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError, DataError, UntrustedCodeError
from mtlhate.evaluation.labelled import family_of, held_out_posts, labelled_dataset
from mtlhate.scoring.detector import Detector
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.metrics import auroc, binary_metrics, calibration_error, worst_errors
from mtlhate.tasks.single_label import SingleLabelTask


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
    """Measure a model on labelled posts. Posts that its training or validation used are left out.

    A dataset that the model was trained on is judged on its test split, and the metrics are those of its own head.
    Anything else is judged by the verdict, on all rows or on an official test set. A lower level of a hierarchy is
    judged by a head that has its labels.

    Args:
        detector: A `Detector`, or a model folder.
        dataset: The name of a dataset, or the path of a labelled file.
        data_dir: The folder in which the corpora lie.
        text_column: The file's column with the posts, if it has no usual name.
        label_column: The file's column with the labels, if it is not `label`.
        problematic: The labels that count as problematic.
        encoding: The file's text encoding.
        quoted: Whether quotation marks in the file quote fields.
        by: Columns to break accuracy down by.
        errors: How many of the worst errors to list.
        trust_code: Whether to run code that the model folder names: a task, a head or a dataset's class.

    Example:
        >>> evaluate("runs/open/model", "hatecheck")["verdict"]["accuracy"]
    """
    detector, name = Detector.of(detector, "fp32", trust_code), str(dataset)
    if not trust_code and (classes := [own.module for own in family_of(name, detector.model).values() if own.module]):
        raise UntrustedCodeError(classes[0], "the model folder")
    given = DatasetConfig(name, text=text_column, label=label_column, encoding=encoding, quoted=quoted)
    module = labelled_dataset(given, problematic, data_dir, detector.model.datasets)
    module.breakdown = labels.listed(by) or module.breakdown
    return evaluate_dataset(detector, module, errors)


def evaluate_dataset(detector: Detector, module: DatasetModule, errors: int = 0) -> dict[str, Any]:
    """Do what `evaluate` does, for a dataset that is created but not yet read."""
    tasks = {task.name: task for task in detector.model.heads.tasks}
    posts = held_out_posts(module, detector.model, own_split=module.name in tasks)
    judged = posts["problematic"].notna().to_numpy()
    task = tasks.get(module.name) or (None if judged.any() else _head_for(module, tasks.values()))
    outputs = detector.outputs(posts["text"])

    result: dict[str, Any] = {"verdict": None, "verdicts": {}, "worst_errors": []}
    correct = None
    if judged.any():
        scores = {verdict: values[judged] for verdict, values in outputs.scores.items()}
        result = _verdict_metrics(detector, module, posts[judged], scores, errors)
        metrics = result["verdicts"][detector.verdict]
        correct = posts["problematic"][judged].astype(bool) == (scores[detector.verdict] >= detector.threshold)
    if task:
        predictions, targets = outputs.predictions[task.name], _targets_for(task, module, posts.index.to_numpy())
        metrics = {"posts": len(posts), **task.metrics(predictions, targets)}
        if correct is None and isinstance(task, SingleLabelTask):
            correct = pd.Series(task.strata(targets) == predictions.argmax(1), posts.index)
    if correct is None and len(module.details.columns):
        raise ConfigError(
            f"'{module.name}' has neither classes nor problematic labels, so it has no accuracy by group."
        )
    return {
        "dataset": module.name,
        "judged": "head" if task else "verdict",
        "head": task.name if task else None,
        **metrics,
        **result,
        "by": {column: _accuracy_by(correct, values) for column, values in module.details.items()},
        "unreadable": int(outputs.unreadable.sum()),
        "left_out": module.summary()["dropped"],
    }


def _head_for(module: DatasetModule, tasks: Iterable[Task]) -> Task:
    for task in tasks:
        same_kind = type(task) is type(module.task) and bool(task.parent) == bool(module.parent)
        if same_kind and labels.same(task.labels, module.task.labels):
            return task
    raise DataError(f"This model has no head for the labels of '{module.name}': {labels.listing(module.task.labels)}.")


def _targets_for(task: Task, module: DatasetModule, rows: np.ndarray) -> np.ndarray:
    """A dataset's targets with their columns in the order of a model's head."""
    targets = module.targets[rows]
    if module.task.labels == task.labels:
        return targets
    used = np.flatnonzero(targets.any(0))
    names = [module.task.labels[column] for column in used]
    labels.require(names, task.labels, task.name, "the data")
    aligned = np.zeros((len(rows), len(task.labels)), np.float32)
    aligned[:, labels.places(names, task.labels)] = targets[:, used]
    return aligned


def _verdict_metrics(
    detector: Detector, module: DatasetModule, posts: pd.DataFrame, by_verdict: dict[str, np.ndarray], errors: int
) -> dict[str, Any]:
    threshold, scores, truth = detector.threshold, by_verdict[detector.verdict], posts["problematic"].to_numpy(bool)
    verdicts = {
        verdict: binary_metrics(truth, by_verdict[verdict], calibration.threshold)
        for verdict, calibration in detector.model.verdicts.items()
    }
    worst = worst_errors(truth, scores, threshold, errors)
    written = module.task.decode(module.targets[posts.index[worst]])["label"]
    return {
        "verdict": {
            "name": detector.verdict,
            "threshold": threshold,
            "accuracy": float(np.mean((scores >= threshold) == truth)),
            "auroc": auroc(truth, scores),
            "calibration_error": calibration_error(truth, scores),
            **verdicts[detector.verdict],
        },
        "verdicts": verdicts,
        "worst_errors": [
            {"text": posts["text"].iloc[post], "label": label, "score": scores[post]}
            for post, label in zip(worst, written, strict=True)
        ],
    }


def _accuracy_by(correct: pd.Series, values: pd.Series) -> dict[str, dict[str, float]]:
    groups = correct.groupby(values[correct.index].str.strip().replace("", "(none)"))
    return groups.agg(posts="size", accuracy="mean").sort_values("accuracy", kind="stable").to_dict("index")
