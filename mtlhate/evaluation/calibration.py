"""Scores that are probabilities, and the threshold on them."""

import numpy as np
import torch
from scipy.special import betaincinv
from sklearn.linear_model import LogisticRegression

from mtlhate.model.folder import Calibration

PLATEAU = 0.002
RISK = 0.1
TUNING_POSTS = 200  # on fewer, a tuned threshold is mostly noise


def calibrate(log_odds: np.ndarray, truth: np.ndarray, datasets: np.ndarray, tune: bool) -> Calibration:
    """Platt scaling. The threshold is where the log-odds are zero, or with `tune` where mean macro-F1 is best."""
    positives, negatives = truth.sum(), (~truth).sum()
    targets = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))  # never quite certain
    fit = LogisticRegression(C=1e4, tol=1e-8).fit(
        np.tile(log_odds, 2)[:, None], np.repeat([1, 0], len(truth)), np.concatenate([targets, 1 - targets])
    )
    slope, intercept = float(fit.coef_[0, 0]), float(fit.intercept_[0])
    if slope <= 0:  # no better than chance; keep the ranking
        return Calibration()
    calibration = Calibration(slope, intercept)
    cut = best_cut(log_odds, truth, datasets) if tune and len(truth) >= TUNING_POSTS else 0.0
    calibration.threshold = float(calibration.score(torch.tensor(cut, dtype=torch.float64)))
    return calibration


def best_cut(values: np.ndarray, truth: np.ndarray, datasets: np.ndarray) -> float:
    """The middle of the cuts that come within `PLATEAU` of the best mean macro-F1: the peak itself is mostly noise."""
    steps = np.unique(np.quantile(values, np.linspace(0, 1, 1001), method="nearest"))
    cuts = (steps[1:] + steps[:-1]) / 2
    if not len(cuts):
        return 0.0
    quality = np.mean([_macro_f1_at(values[datasets == d], truth[datasets == d], cuts) for d in np.unique(datasets)], 0)
    good = cuts[quality >= quality.max() - PLATEAU]
    return float(good[len(good) // 2])


def cut_for(goal: str, least: float, values: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The cut whose precision or recall has a lower bound of `least`, and that gives the most of the other.

    Where there is none, the one that comes nearest. With it, its bound (Clopper and Pearson's, one-sided), or 0 if
    it misses `least` even on these posts.
    """
    cuts = np.unique(values)[:: 1 if goal == "precision" else -1]
    flagged, caught = (len(part) - np.searchsorted(np.sort(part), cuts) for part in (values, values[truth]))
    total = flagged if goal == "precision" else truth.sum()
    bounds = np.where(caught > 0, betaincinv(caught, total - caught + 1, RISK), 0)
    ranks = bounds - (caught < least * total)
    place = np.argmax(ranks >= min(least, ranks.max()))
    return float(cuts[place]), max(float(ranks[place]), 0.0)


def _macro_f1_at(values: np.ndarray, truth: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Always over both classes, or a dataset with one would reward the cut that flags nothing."""
    missed, cleared = (np.searchsorted(np.sort(values[side]), cuts) for side in (truth, ~truth))
    caught, wronged = truth.sum() - missed, (~truth).sum() - cleared
    return np.sum([right / np.maximum(2 * right + missed + wronged, 1) for right in (caught, cleared)], axis=0)
