"""Figures from labels and predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are true classes."""
    return np.bincount(truth.astype(int) * classes + predicted, minlength=classes**2).reshape(classes, classes)


def classification(truth: np.ndarray, predicted: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    matrix = confusion_matrix(truth, predicted, len(labels))
    right, support, called = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    f1 = 2 * right / np.maximum(support + called, 1)
    return {
        "posts": len(truth),
        "macro_f1": float(macro_f1(matrix)),
        "macro_f1_interval": _bootstrap_interval(matrix),
        "micro_f1": float(right.sum() / len(truth)),
        "weighted_f1": float(f1 @ support / len(truth)),
        "classes": {
            label: {
                "posts": int(support[index]),
                "precision": float(right[index] / max(called[index], 1)),
                "recall": float(right[index] / max(support[index], 1)),
                "f1": float(f1[index]),
            }
            for index, label in enumerate(labels)
        },
        "confusion": matrix.tolist(),
    }


def binary(truth: np.ndarray, scores: np.ndarray, threshold: float) -> dict[str, Any]:
    return classification(truth, scores >= threshold, ("harmless", "problematic"))


def worst_errors(truth: np.ndarray, scores: np.ndarray, threshold: float, count: int) -> np.ndarray:
    """The posts with a wrong verdict, the most confident first."""
    wrong = np.flatnonzero((scores >= threshold) != truth)
    return wrong[np.argsort(-np.abs(scores - truth)[wrong], kind="stable")[:count]]


def scrutiny(truth: np.ndarray, scores: np.ndarray) -> dict[str, float | None]:
    """How well scores rank, and how far they are from probabilities (over ten bins of equal width)."""
    bins = np.minimum((scores * 10).astype(int), 9)
    return {
        "auroc": float(roc_auc_score(truth, scores)) if 0 < truth.sum() < len(truth) else None,
        "calibration_error": float(np.abs(np.bincount(bins, scores - truth)).sum() / len(truth)),
    }


def macro_f1(matrices: np.ndarray) -> np.ndarray:
    """Over the classes that occur as a label or a prediction, as in scikit-learn and torchmetrics."""
    occurrences = matrices.sum(-1) + matrices.sum(-2)
    f1 = 2 * matrices.diagonal(axis1=-2, axis2=-1) / np.maximum(occurrences, 1)
    return f1.sum(-1) / (occurrences > 0).sum(-1)


def _bootstrap_interval(matrix: np.ndarray) -> list[float]:
    """95%. To resample the posts is to draw the cells of their confusion matrix."""
    random, chances = np.random.default_rng(0), matrix.ravel() / matrix.sum()
    draws = [macro_f1(random.multinomial(matrix.sum(), chances, 20).reshape(-1, *matrix.shape)) for _ in range(50)]
    return np.quantile(draws, [0.025, 0.975]).tolist()
