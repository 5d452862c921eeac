"""A plot for each experiment, and confusion matrices."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mtlhate.reports.pages import COLOURS, plain, tidy
from mtlhate.research.experiments.designs import TFIDF, half_interval


def _canvas(targets: list[str] | None) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = tidy(figure.subplots())
    axes.set_ylabel("macro-F1")
    if targets:
        axes.set_xticks(range(len(targets)), [target.replace("offenseval2020_", "2020 ") for target in targets])
    return figure, axes


def bars(scores: pd.DataFrame) -> Figure:
    """Means over seeds, with their standard deviation."""
    targets, models = list(scores["target"].unique()), list(scores["model"].unique())
    figure, axes = _canvas(targets)
    width = 0.8 / len(models)
    for index, model in enumerate(models):
        values = scores[scores["model"] == model].groupby("target")["macro_f1"].agg(["mean", "std"]).reindex(targets)
        places = np.arange(len(targets)) - 0.4 + width * (index + 0.5)
        colour = "0.65" if model == TFIDF else COLOURS[index % len(COLOURS)]
        axes.bar(places, values["mean"], width, yerr=values["std"], label=plain(model), color=colour)
    figure.legend(loc="outside upper center", ncols=len(models) if len(models) < 6 else 3, frameon=False)
    return figure


def violins(scores: pd.DataFrame) -> Figure:
    """For each target, single-dataset models on the left and the multi-task verdicts on the right."""
    targets = list(scores["target"].unique())
    figure, axes = _canvas(targets)
    single = scores["model"].str.startswith("from ")
    halves = {"single-dataset": scores[single], "multi-task": scores[~single & (scores["model"] != TFIDF)]}
    for rows, side, colour in zip(halves.values(), ("low", "high"), COLOURS, strict=False):
        for place, target in enumerate(targets):
            values = rows.loc[rows["target"] == target, "macro_f1"]
            if values.nunique() > 1:
                parts = axes.violinplot(values, [place], side=side, widths=0.8, showextrema=False)  # type: ignore[arg-type]
                parts["bodies"][0].set(facecolor=colour, alpha=0.35)  # type: ignore[index]
            axes.scatter([place + (0.06 if side == "high" else -0.06)] * len(values), values, 12, colour)
    handles = [Patch(color=colour, label=name) for name, colour in zip(halves, COLOURS, strict=False)]
    figure.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False)
    return figure


def curves(scores: pd.DataFrame) -> Figure:
    """Means over seeds, with their 95% interval."""
    figure, axes = _canvas(None)
    scores = scores[scores["model"] != TFIDF]
    for index, (target, rows) in enumerate(scores.groupby("target", sort=False)):
        values = rows.groupby(rows["model"].astype(int))["macro_f1"]
        mean, reach, colour = values.mean(), values.agg(half_interval), COLOURS[index % len(COLOURS)]
        axes.plot(mean, marker="o", color=colour, label=target)
        axes.fill_between(
            mean.index, (mean - reach).clip(0), (mean + reach).clip(upper=1), color=colour, alpha=0.12, linewidth=0
        )
    axes.set(xlabel="datasets added to the target", xticks=sorted(set(scores["model"].astype(int))))
    figure.legend(loc="outside right center", frameon=False)
    return figure


def confusions(scores: pd.DataFrame) -> Figure:
    """One matrix for each target, summed over the seeds and shaded by each true class's shares."""
    groups = list(scores.groupby("target", sort=False))
    rows = -(-len(groups) // 4)
    figure = Figure(figsize=(10, 2.6 * rows), layout="constrained")
    for index, (target, runs) in enumerate(groups, 1):
        matrix, labels = (
            np.sum(runs["confusion"].tolist(), axis=0),
            [plain(label, 14) for label in runs["labels"].iloc[0]],
        )
        shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
        axes = figure.add_subplot(rows, 4, index)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_title(str(target), fontsize=10)
        axes.set_xticks(range(len(labels)), labels, fontsize=8)
        axes.set_yticks(range(len(labels)), labels, fontsize=8)
        for (row, column), count in np.ndenumerate(matrix):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", fontsize=8, color=colour)
    return figure
