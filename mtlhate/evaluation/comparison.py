"""Two models on the same posts: whether they really differ, and on which posts."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from mtlhate.evaluation.scored import ScoredPosts
from mtlhate.tasks.metrics import macro_f1

VERDICT_RESAMPLES, HEAD_RESAMPLES = 2000, 200


def compare(first: ScoredPosts, other: ScoredPosts) -> dict[str, Any]:
    """Compare the models' verdicts, or where the labels give none their heads. A difference is `first` less `other`."""
    return _compare_verdicts(first, other) if len(first.truth) else _compare_heads(first, other)


def _compare_verdicts(first: ScoredPosts, other: ScoredPosts) -> dict[str, Any]:
    truth = first.truth
    changed = first.flagged != other.flagged
    is_better = (first.flagged == truth)[changed]
    better, worse = int(is_better.sum()), int((~is_better).sum())

    # To resample the posts is to draw the cells of a table by truth, first verdict and other verdict.
    table = np.zeros((2, 2, 2), np.int64)
    np.add.at(table, tuple(side.to_numpy(int) for side in (truth, first.flagged, other.flagged)), 1)
    drawn = np.random.default_rng(0).multinomial(len(truth), table.ravel() / len(truth), VERDICT_RESAMPLES)
    has_both_sides = truth.nunique() == 2
    posts = pd.DataFrame({"better": is_better, "answer": first.scores[changed], "other_answer": other.scores[changed]})
    return {
        "metric": "macro_f1",
        "difference": float(_f1_difference(table)) if has_both_sides else None,
        "interval": _interval(_f1_difference(drawn.reshape(-1, 2, 2, 2))) if has_both_sides else None,
        "better": better,
        "worse": worse,
        "p_value": _sign_test(better, worse),
        "changed": _listed(first, posts, (first.scores - other.scores)[changed]),
    }


def _compare_heads(first: ScoredPosts, other: ScoredPosts) -> dict[str, Any]:
    assert first.task
    metric, everything = first.task.main_metric, np.arange(len(first.posts))

    def difference(rows: np.ndarray) -> float | None:
        ours, theirs = (scored.head_metrics(rows)[metric] for scored in (first, other))
        return None if ours is None or theirs is None else ours - theirs

    rng = np.random.default_rng(0)
    drawn = [difference(rng.choice(everything, len(everything))) for _ in range(HEAD_RESAMPLES)]
    known = [value for value in drawn if value is not None]
    gains = other.head_errors() - first.head_errors()
    posts = pd.DataFrame({"better": gains > 0, "answer": first.head_answers(), "other_answer": other.head_answers()})
    posts = posts[gains != 0]
    better, worse = int((gains > 0).sum()), int((gains < 0).sum())
    return {
        "metric": metric,
        "difference": difference(everything),
        "interval": _interval(np.array(known)) if known else None,
        "better": better,
        "worse": worse,
        "p_value": _sign_test(better, worse),
        "changed": _listed(first, posts, gains[gains != 0]),
    }


def _f1_difference(tables: np.ndarray) -> np.ndarray:
    return macro_f1(tables.sum(-1)) - macro_f1(tables.sum(-2))


def _interval(differences: np.ndarray) -> list[float]:
    return np.quantile(differences, [0.025, 0.975]).tolist()


def _sign_test(better: int, worse: int) -> float:
    """The two-sided p-value. On verdicts, this is McNemar's exact test."""
    return float(binomtest(better, better + worse).pvalue) if better or worse else 1.0


def _listed(scored: ScoredPosts, posts: pd.DataFrame, changes: pd.Series) -> list[dict[str, Any]]:
    """The posts with their text and label, the largest change first."""
    rows = changes.abs().sort_values(ascending=False, kind="stable").index
    return scored.described(rows).join(posts).to_dict("records")
