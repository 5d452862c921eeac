"""A saved model against labelled posts that it was not trained on."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError, DataError
from mtlhate.evaluation.categories import VERDICT, flags_for, labelled_category, require_category
from mtlhate.evaluation.labelled import dataset_for, held_out_posts, path_or_frame, row_counts
from mtlhate.evaluation.rates import group_names, rates, rates_by
from mtlhate.model.folder import Model
from mtlhate.scoring.classifier import Scorer, load_scorer, model_of
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.outputs import Columns
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.metrics import auroc, binary_metrics, calibration_error, worst_errors
from mtlhate.tasks.single_label import SingleLabelTask


def evaluate(
    detector: Scorer | str | Path,
    dataset: str | Path | pd.DataFrame,
    *,
    data_dir: str | Path | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    problematic: Sequence[str] = (),
    harmless: Sequence[str] = (),
    category: str | None = None,
    by: Sequence[str] = (),
    errors: int = 0,
    trust_code: bool = False,
    **table_options: Any,
) -> dict[str, Any]:
    """Measure a model on labelled posts. Posts that its training or validation used are left out.

    A dataset that the model was trained on is judged on its test split, and the metrics are those of its own head.
    Anything else is judged by the verdict, on all rows or on an official test set. A lower level of a hierarchy is
    judged by a head that has its labels.

    Args:
        detector: A `Detector` or a `TransformersClassifier`, or the folder or hub id of either.
        dataset: The name of a dataset, the path of a labelled file, or a DataFrame of labelled posts.
        data_dir: The folder in which the corpora lie.
        text_column: The file's column with the posts, if it has no usual name.
        label_column: The file's column with the labels, if it is not `label`.
        problematic: The labels that count as problematic.
        harmless: The file's harmless labels, with "" for a blank. With both sides named, others are left out.
        category: The model's category to judge, or `problematic` for its verdict. The default is the category that the
            dataset's problematic labels stand for, where the model has it.
        by: Columns by which accuracy, the false-positive rate and recall are broken down.
        errors: How many of the worst errors to list.
        trust_code: Whether to run code that the model folder names: a task, a head or a dataset's class.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Example:
        >>> evaluate("runs/open/model", "hatecheck")["verdict"]["accuracy"]
    """
    scorer = load_scorer(detector, precision="fp32", trust_code=trust_code)
    require_category(category, scorer)
    given = DatasetConfig(path_or_frame(dataset), text=text_column, label=label_column, **table_options)
    module = dataset_for(model_of(scorer), given, problematic, harmless, data_dir, trust_code)
    module.breakdown = labels.listed(by) or module.breakdown
    return evaluate_dataset(scorer, module, errors, category, relabels=not labels.listed(problematic))


def evaluate_dataset(
    scorer: Scorer, module: DatasetModule, errors: int = 0, category: str | None = VERDICT, relabels: bool = True
) -> dict[str, Any]:
    """Do what `evaluate` does, for a dataset that is created but not yet read.

    With `relabels`, the dataset's own labels for a named category take the place of its problematic ones.
    """
    model = model_of(scorer)
    posts = held_out_posts(module, model, category if relabels else None)
    category = category or labelled_category(module, scorer)
    groups = {column: group_names(values[posts.index]) for column, values in module.details.items()}
    truth = posts["problematic"].dropna().astype(bool)
    tasks = {task.name: task for task in model.heads.tasks} if model else {}
    task = tasks.get(module.name) or (None if len(truth) else _head_for(module, tasks.values()))
    if groups and truth.empty and not isinstance(task, SingleLabelTask):
        raise ConfigError(f"'{module.name}' has neither classes nor problematic labels, so it has no rates by group.")
    if len(truth) and category == VERDICT and isinstance(scorer, Detector):
        scorer.require_verdict()
    predicted, by_head = _predict(scorer, posts["text"])

    result: dict[str, Any] = {"verdict": None, "verdicts": {}, "worst_errors": []}
    if len(truth):
        judged = predicted.loc[truth.index]
        flagged, scores = flags_for(judged, category), judged[f"{category}_score"]
        rule = _rule(scorer, category)
        metrics = binary_metrics(truth.to_numpy(), flagged.to_numpy(), 0.5)
        result = {
            "verdict": rule | _score_metrics(truth, flagged, scores) | metrics,
            "verdicts": _each_verdict(model, truth, judged),
            "worst_errors": _worst_errors(module, truth, scores, rule["threshold"], errors),
            "by": {column: rates_by(names, flagged, truth) for column, names in groups.items()},
        }
    if task:
        predictions, targets = by_head[task.name], _targets_for(task, module, posts.index.to_numpy())
        metrics = {"posts": len(posts), **task.metrics(predictions, targets)}
        if truth.empty:
            correct = pd.Series(task.strata(targets) == predictions.argmax(1), posts.index)
            result["by"] = {column: _accuracy_by(names, correct) for column, names in groups.items()}
    return {
        "dataset": module.name,
        "judged": "head" if task else "verdict",
        "head": task.name if task else None,
        **metrics,
        **result,
        "unreadable": int(predicted["unreadable"].sum()),
        **row_counts(module),
    }


def _predict(scorer: Scorer, texts: pd.Series) -> tuple[pd.DataFrame, Columns]:
    """The columns of `predict` with every verdict's score, and each head's predictions as one array."""
    if not isinstance(scorer, Detector):
        return scorer.predict(texts), {}
    outputs = scorer.outputs(texts)
    by_verdict = {f"{verdict}_score": scores for verdict, scores in outputs.scores.items()}
    return pd.DataFrame(scorer.columns(outputs) | by_verdict, texts.index), outputs.predictions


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


def _rule(scorer: Scorer, category: str) -> dict[str, Any]:
    """What decides whether a post is flagged. A classifier's rule is named after the outputs that count."""
    if not isinstance(scorer, Detector):
        name = ", ".join(scorer.outputs[category])
    else:
        name = scorer.verdict if category == VERDICT else category
    threshold = scorer.threshold if category == VERDICT else scorer.categories[category]
    return {"name": name, "category": category, "threshold": threshold}


def _score_metrics(truth: pd.Series, flagged: pd.Series, scores: pd.Series) -> dict[str, Any]:
    overall = rates(flagged, truth)
    return {
        **{name: overall[name] for name in ("accuracy", "false_positive_rate", "recall")},
        "auroc": auroc(truth.to_numpy(), scores.to_numpy()),
        "calibration_error": calibration_error(truth.to_numpy(), scores.to_numpy()),
    }


def _each_verdict(model: Model | None, truth: pd.Series, predicted: pd.DataFrame) -> dict[str, Any]:
    return {
        verdict: binary_metrics(truth.to_numpy(), predicted[f"{verdict}_score"].to_numpy(), calibration.threshold)
        for verdict, calibration in (model.verdicts.items() if model else ())
    }


def _worst_errors(
    module: DatasetModule, truth: pd.Series, scores: pd.Series, threshold: float, count: int
) -> list[dict[str, Any]]:
    rows = truth.index[worst_errors(truth.to_numpy(), scores.to_numpy(), threshold, count)]
    written = module.task.decode(module.targets[rows])["label"]
    return [
        {"text": module.posts["text"][row], "label": label, "score": float(scores[row])}
        for row, label in zip(rows, written, strict=True)
    ]


def _accuracy_by(groups: pd.Series, correct: pd.Series) -> dict[str, dict[str, float]]:
    by_group = correct.groupby(groups).agg(posts="size", accuracy="mean")
    return by_group.sort_values("accuracy", kind="stable").to_dict("index")
