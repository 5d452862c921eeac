"""The statistics of `adapt`: whether a new head helps, where the threshold goes, and what can be promised of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from mtlhate.tasks.metrics import macro_f1
from mtlhate.tasks.thresholds import best_threshold
from mtlhate.tasks.windows import highest_over_windows, worst_windows
from mtlhate.training.bounds import Goal, lower_bound, threshold_for_precision, threshold_for_recall
from mtlhate.training.examples import FOLDS, Examples


@dataclass
class Baseline:
    """The verdict that a new head has to beat."""

    score_windows: Callable[[np.ndarray], np.ndarray]
    threshold: float
    width: int  # of the encoder's vector
    lost_earlier: bool = False  # whether a head has beaten it in an earlier round

    def scores(self, posts: Examples) -> np.ndarray:
        """Return each post's score."""
        return highest_over_windows(self.score_windows(posts.inputs), posts.window_counts)


@dataclass
class Head:
    """A logistic regression on the encoder's vector and the other heads' logits."""

    weights: np.ndarray
    bias: float

    def scores(self, posts: Examples) -> np.ndarray:
        """Return each post's score."""
        return highest_over_windows(expit(posts.inputs @ self.weights + self.bias), posts.window_counts)


@dataclass
class Adaptation:
    """What to change, and the verdicts that this gives on posts that the head was not fitted on."""

    head: Head | None  # None keeps the baseline's scores
    threshold: float
    measured_on: Examples
    flagged: np.ndarray
    bound: float | None = None


def for_macro_f1(posts: Examples, baseline: Baseline) -> Adaptation:
    """Fit on all posts, and measure by cross-validation. Without a clear gain, nothing changes."""
    head, scores = _head_if_better(posts, baseline)
    if not head:
        return Adaptation(None, baseline.threshold, posts, scores >= baseline.threshold)
    return Adaptation(head, best_threshold(scores, posts.truth), posts, _cross_validated_verdicts(posts, scores))


def for_goal(goal: Goal, sample: Examples, earlier: Examples, baseline: Baseline) -> Adaptation:
    """Fit on the earlier posts and half of the sample, and take the bound from its other half.

    The held-out scores have no say in the head, or in whether the goal is refused. So the bound fails no more often
    than it says, also among the runs that are accepted. A refusal for a low bound would undo that.
    """
    is_held_out = sample.keys % 2 == 1
    fitted, held_out = earlier + sample[~is_held_out], sample[is_held_out].distinct()
    if min(fitted.rarer_side(), held_out.rarer_side()) < FOLDS:
        raise goal.out_of_reach()
    head, fitted_scores = _head_if_better(fitted, baseline)
    scores = (head or baseline).scores(held_out)
    if goal.metric == "recall":
        threshold, bound = threshold_for_recall(goal, scores[held_out.truth])
    else:
        threshold = threshold_for_precision(goal, fitted_scores, fitted.truth)
        is_right = held_out.truth[scores >= threshold]
        bound = float(lower_bound(is_right.sum(), len(is_right)))
    return Adaptation(head, threshold, held_out, scores >= threshold, bound)


def _head_if_better(posts: Examples, baseline: Baseline) -> tuple[Head | None, np.ndarray]:
    """A new head and its cross-validated scores, or else None and the baseline's scores."""
    risks = baseline.score_windows(posts.inputs)
    worst = worst_windows(risks, posts.window_counts)
    inputs, scores = posts.inputs[worst].astype(float), np.empty(len(posts))
    for held in posts.folds:
        scores[held] = _fit(inputs[~held], posts.truth[~held], baseline.width).scores(posts[held])
    new, old = _cross_validated_verdicts(posts, scores), risks[worst] >= baseline.threshold
    if baseline.lost_earlier or _is_clearly_better(new, old, posts.truth):
        return _fit(inputs, posts.truth, baseline.width), scores
    return None, risks[worst]


def _fit(inputs: np.ndarray, truth: np.ndarray, width: int) -> Head:
    """The heads' logits and the far more numerous entries of the vector each get the same total prior variance."""
    counts = np.where(np.arange(inputs.shape[1]) < width, width, inputs.shape[1] - width)
    centre, scale = inputs.mean(0), (inputs.std(0) + 1e-6) * np.sqrt(counts)
    regression = LogisticRegression(max_iter=500).fit((inputs - centre) / scale, truth)
    weights = regression.coef_[0] / scale
    return Head(weights, float(regression.intercept_[0] - weights @ centre))


def _cross_validated_verdicts(posts: Examples, scores: np.ndarray) -> np.ndarray:
    """Each fold's verdicts, at the threshold that the other folds give."""
    flagged = np.empty(len(posts), bool)
    for held in posts.folds:
        flagged[held] = scores[held] >= best_threshold(scores[~held], posts.truth[~held])
    return flagged


def _is_clearly_better(new: np.ndarray, old: np.ndarray, truth: np.ndarray) -> bool:
    """Whether macro-F1 is higher in nine of ten resamples of the posts."""
    cells = np.ravel_multi_index(np.array([truth, new, old], int), (2, 2, 2))
    probabilities = np.bincount(cells, minlength=8) / len(truth)
    draws = np.random.default_rng(0).multinomial(len(truth), probabilities, 1000).reshape(-1, 2, 2, 2)
    return bool(np.mean(macro_f1(draws.sum(3)) > macro_f1(draws.sum(2))) >= 0.9)
