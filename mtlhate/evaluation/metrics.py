"""Figures from labels and predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows are true classes."""
    return np.bincount(truth.astype(int) * classes + predicted, minlength=classes**2).reshape(classes, classes)


def classification(truth: np.ndarray, predicted: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    """Macro-F1 is over the classes that occur as a label or a prediction, as in scikit-learn and torchmetrics."""
    matrix = confusion_matrix(truth, predicted, len(labels))
    right, support, called = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    f1 = 2 * right / np.maximum(support + called, 1)
    return {
        "posts": len(truth),
        "macro_f1": float(f1[support + called > 0].mean()),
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
