"""Metrics from labels and predictions."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count the posts of each true class (the rows) by their predicted class (the columns)."""
    cells = truth.astype(int) * classes + predicted.astype(int)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def f1_by_class(matrices: np.ndarray) -> np.ndarray:
    """Return each class's F1, for one confusion matrix or a stack of them."""
    return 2 * matrices.diagonal(axis1=-2, axis2=-1) / np.maximum(matrices.sum(-1) + matrices.sum(-2), 1)


def macro_f1(matrices: np.ndarray) -> np.ndarray:
    """Return the mean F1 of the classes that occur as a label or a prediction, as scikit-learn and torchmetrics do."""
    occurring = np.count_nonzero(matrices.sum(-1) + matrices.sum(-2), axis=-1)
    return f1_by_class(matrices).sum(-1) / occurring


def classification_metrics(truth: np.ndarray, predicted: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    """Measure predicted classes against the true ones. Both are indices into `labels`.

    Posts of one class have no macro-F1, as a model that always gives that class would get a perfect one.
    """
    matrix = confusion_matrix(truth, predicted, len(labels))
    correct, support, predicted_counts, f1 = matrix.diagonal(), matrix.sum(1), matrix.sum(0), f1_by_class(matrix)
    has_two_classes = np.count_nonzero(support) > 1
    return {
        "posts": len(truth),
        "macro_f1": float(macro_f1(matrix)) if has_two_classes else None,
        "macro_f1_interval": _bootstrap_interval(matrix) if has_two_classes else None,
        "micro_f1": float(correct.sum() / len(truth)),
        "weighted_f1": float(f1 @ support / len(truth)),
        "classes": {
            label: {
                "posts": int(support[index]),
                "precision": float(correct[index] / max(predicted_counts[index], 1)),
                "recall": float(correct[index] / max(support[index], 1)),
                "f1": float(f1[index]),
            }
            for index, label in enumerate(labels)
        },
        "confusion": matrix.tolist(),
    }


def binary_metrics(truth: np.ndarray, scores: np.ndarray, threshold: float) -> dict[str, Any]:
    """Measure the verdicts that a threshold gives against the truth."""
    return classification_metrics(truth, scores >= threshold, ("harmless", "problematic"))


def worst_errors(truth: np.ndarray, scores: np.ndarray, threshold: float, count: int) -> np.ndarray:
    """Return the indices of up to `count` posts with a wrong verdict, the most confident first."""
    wrong = np.flatnonzero((scores >= threshold) != truth)
    errors = np.where(truth, 1 - scores, scores)
    return wrong[np.argsort(-errors[wrong], kind="stable")[:count]]


def auroc(truth: np.ndarray, scores: np.ndarray) -> float | None:
    """Return the area under the ROC curve, or None where the truth has one side only."""
    from sklearn.metrics import roc_auc_score  # slow to import, and scoring does not need it

    return float(roc_auc_score(truth, scores)) if truth.any() and not truth.all() else None


def calibration_error(truth: np.ndarray, scores: np.ndarray) -> float:
    """Return how far scores are from probabilities on average, over ten bins of equal width."""
    bins = np.minimum((scores * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, scores - truth.astype(float))).sum() / len(truth))


def pearson(predictions: np.ndarray, targets: np.ndarray) -> float | None:
    """Return Pearson's correlation, or None where either side does not vary."""
    if len(targets) < 2 or not (np.ptp(predictions) > 0 and np.ptp(targets) > 0):
        return None
    return float(np.corrcoef(predictions, targets)[0, 1])


def mean_of_known(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not None, or None if there is no such value."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _bootstrap_interval(matrix: np.ndarray) -> list[float]:
    """The 95% interval of macro-F1. To resample the posts is to draw the cells of their confusion matrix."""
    rng, probabilities = np.random.default_rng(0), matrix.ravel() / matrix.sum()
    draws = [macro_f1(rng.multinomial(matrix.sum(), probabilities, 20).reshape(-1, *matrix.shape)) for _ in range(50)]
    return np.quantile(draws, [0.025, 0.975]).tolist()
