"""An evaluation as one HTML page. It quotes the posts with the worst errors, and those on which two models differ."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mtlhate.data.cleaning import masked
from mtlhate.data.targets import describe_sides
from mtlhate.evaluation.scored import ScoredPosts
from mtlhate.evaluation.thresholds import JudgedScore
from mtlhate.reports.pages import COLOURS, plain, tidy, write_page
from mtlhate.tasks.regression import RegressionTask

QUOTED_POSTS = 25  # in each list
MOST_POINTS = 2000
MODELS = ("this model", "the other model")


def write_report(
    result: Mapping[str, Any], scored: Sequence[ScoredPosts], weights: pd.Series | None, path: Path, title: str
) -> None:
    """Write the page for what `evaluate` returns, given the answers of its one or two models."""
    first, judged = scored[0], [each.judged_scores() for each in scored]
    figures = {}
    for name, score in judged[0].items():
        scores = [score]
        if len(scored) > 1 and name == first.category:
            scores.append(judged[1][scored[1].category])
        has_fitting_labels = name == first.category or score.against == "own labels"
        if has_fitting_labels and score.truth.nunique() == 2:
            figures[name] = _curves(scores, weights)
    write_page(
        path,
        "evaluation/report.html",
        title=title,
        result=result,
        scores=sorted(result["thresholds"], key=lambda name: name != first.category),
        figures=figures,
        scatter=_scatter(first) if isinstance(first.task, RegressionTask) else None,
        errors=first.metrics(QUOTED_POSTS)["worst_errors"],
        quoted=QUOTED_POSTS,
        masked=masked,
        sides=describe_sides(result["sides"]),
    )


def _curves(scores: Sequence[JudgedScore], weights: pd.Series | None) -> Figure:
    """The precision-recall curve beside the calibration curve, for each model and at the expected prevalence."""
    figure = Figure(figsize=(9.5, 4.2), layout="constrained")
    ranking, calibration = figure.subplots(1, 2)
    calibration.plot([0, 1], [0, 1], color="0.6", linewidth=1)
    for score, model, colour in zip(scores, MODELS, COLOURS, strict=False):
        ways = [(model, "-", pd.Series(1.0, score.truth.index))]
        if weights is not None:
            ways.append((f"{model}, at your prevalence", "--", score.weights_from(weights)))
        for label, line, own_weights in ways:
            if own_weights[score.truth].any():
                _plot_precision_and_recall(ranking, score, own_weights, color=colour, linestyle=line, label=label)
                _plot_calibration(calibration, score, own_weights, color=colour, linestyle=line)
    limits = {"xlim": (0, 1.01), "ylim": (0, 1.02)}
    tidy(ranking, "both").set(title="Precision and recall", xlabel="recall", ylabel="precision", **limits)
    tidy(calibration, "both").set(title="Calibration", xlabel="score", ylabel="share of posts labelled so", **limits)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def _plot_precision_and_recall(axes: Axes, score: JudgedScore, weights: pd.Series, **style: Any) -> None:
    from sklearn.metrics import precision_recall_curve  # slow to import

    precision, recall, thresholds = precision_recall_curve(score.truth, score.scores, sample_weight=weights)
    axes.plot(recall[:-1], precision[:-1], drawstyle="steps-post", **style)
    if (own := np.searchsorted(thresholds, score.threshold)) < len(thresholds):
        axes.plot(recall[own], precision[own], "o", color=style["color"])


def _plot_calibration(axes: Axes, score: JudgedScore, weights: pd.Series, **style: Any) -> None:
    """A point for each tenth of the scale, whose size grows with its posts."""
    bins = (score.scores * 10).astype(int).clip(upper=9)
    sums = pd.DataFrame({"score": score.scores * weights, "truth": score.truth * weights}).groupby(bins).sum()
    means = sums.div(weights.groupby(bins).sum(), axis=0)
    axes.plot(means["score"], means["truth"], linewidth=1, **style)
    sizes = 8 + 120 * np.sqrt(bins.value_counts(normalize=True).sort_index())
    axes.scatter(means["score"], means["truth"], s=sizes, color=style["color"], alpha=0.7, linewidths=0)


def _scatter(scored: ScoredPosts) -> Figure:
    assert scored.task
    figure = Figure(figsize=(5.5, 4.2), layout="constrained")
    axes = tidy(figure.subplots(), "both")
    rows = np.random.default_rng(0).permutation(len(scored.targets))[:MOST_POINTS]
    for column, label in enumerate(scored.task.labels):
        axes.scatter(
            scored.targets[rows, column], scored.predictions[rows, column], s=12, alpha=0.5, label=plain(label)
        )
    middle = float(np.nanmean(scored.targets))
    axes.axline((middle, middle), slope=1, color="0.6", linewidth=1)
    axes.set(xlabel="label", ylabel="answer")
    axes.legend(frameon=False)
    return figure
