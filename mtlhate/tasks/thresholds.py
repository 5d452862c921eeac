"""The choice of a threshold on scores."""

import numpy as np

from mtlhate.tasks.metrics import f1_by_class

PLATEAU = 0.002


def best_threshold(
    scores: np.ndarray, truth: np.ndarray, datasets: np.ndarray | None = None, default: float = 0.0, slack: float = 0.0
) -> float:
    """Return the threshold with the best macro-F1, averaged over the datasets if each post's dataset is given.

    It is the middle of the thresholds that come within `PLATEAU` of the best, since the peak itself is mostly noise.
    With `slack`, it is the lowest threshold that gives up no more than that much macro-F1.
    """
    steps = np.unique(np.quantile(scores, np.linspace(0, 1, 1001), method="nearest"))
    candidates = (steps[1:] + steps[:-1]) / 2
    if not len(candidates):
        return default
    datasets = np.zeros(len(scores)) if datasets is None else datasets
    matrices = [_confusions(scores[datasets == d], truth[datasets == d], candidates) for d in np.unique(datasets)]
    # Both classes always count, or a dataset with only one would reward the threshold that flags nothing.
    quality = f1_by_class(np.stack(matrices)).mean(axis=(0, 2))
    if slack:
        return float(candidates[quality >= quality.max() - slack][0])
    good = candidates[quality >= quality.max() - PLATEAU]
    return float(good[len(good) // 2])


def _confusions(scores: np.ndarray, truth: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The confusion matrix at each threshold."""
    rows = []
    for side in (~truth, truth):
        below = np.searchsorted(np.sort(scores[side]), thresholds)
        rows.append(np.stack([below, side.sum() - below], axis=1))
    return np.stack(rows, axis=1)
