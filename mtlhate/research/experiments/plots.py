"""A plot for each experiment, and confusion matrices."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mtlhate.reports.pages import COLOURS, plain, tidy
from mtlhate.research.experiments.significance import LEVEL, half_interval
from mtlhate.research.experiments.tables import AGAINST_BASELINE, BY_DATASET, GAIN, GAIN_TESTS, TFIDF, TOGETHER, Tables

VIOLIN_POINTS = 20  # the shape of fewer would be the smoothing's, and not the data's
MANY_TARGETS = 9  # with more, their names are slanted


@dataclass
class Plot:
    """A figure, and the sentences that say how to read it."""

    figure: Figure
    caption: str


def main_plot(protocol: str, scores: pd.DataFrame, tables: Tables) -> Plot:
    """Draw the plot at the head of a protocol's report."""
    if GAIN in tables:
        return gains(tables[GAIN], tables.get(GAIN_TESTS))
    if AGAINST_BASELINE in tables:
        return differences(tables[AGAINST_BASELINE], tables.get(AGAINST_BASELINE + BY_DATASET))
    if "score" in scores:
        return bars(scores, "score", "score")
    if protocol in ("transfer", "scaling"):
        return violins(scores) if protocol == "transfer" else curves(scores)
    return bars(scores[~scores["model"].str.endswith(TOGETHER)], "macro_f1", "macro-F1")


def _canvas(targets: list[str] | None, measure: str = "macro-F1") -> tuple[Figure, Axes]:
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = tidy(figure.subplots())
    axes.set_ylabel(measure)
    if targets:
        _name_targets(axes, targets)
    return figure, axes


def _name_targets(axes: Axes, targets: list[str]) -> None:
    axes.set_xticks(range(len(targets)), [plain(target.replace("offenseval2020_", "2020 ")) for target in targets])
    if len(targets) > MANY_TARGETS:
        axes.tick_params("x", rotation=30)


def differences(overall: pd.DataFrame, by_dataset: pd.DataFrame | None) -> Plot:
    """Each variant's difference from the baseline, on each dataset and on their mean."""
    tests = pd.concat([by_dataset, overall.assign(dataset="mean of the datasets" if by_dataset is not None else "")])
    tests = tests.reindex(columns=["dataset", "difference", "95% to", "corrected p"])
    targets = list(tests["dataset"].unique())
    figure, axes = _canvas(targets, "difference from the baseline")
    axes.axhline(0, color="0.3", linewidth=0.8)
    axes.set_xlim(-0.5, len(targets) - 0.5)
    width, handles = 0.6 / len(overall), []
    for index, variant in enumerate(overall.index):
        rows, colour = tests.loc[[variant]], COLOURS[index % len(COLOURS)]
        places = rows["dataset"].map(targets.index) - 0.3 + width * (index + 0.5)
        axes.errorbar(places, rows["difference"], rows["95% to"] - rows["difference"], fmt="none", ecolor=colour)
        fills = np.where(rows["corrected p"] < LEVEL, colour, "white")
        axes.scatter(places, rows["difference"], 36, fills, edgecolors=colour, zorder=3)
        handles.append(Patch(color=colour, label=plain(variant)))
    figure.legend(handles=handles, loc="outside upper center", ncols=min(len(handles), 4), frameon=False)
    caption = "Mean differences over the seeds, with 95% intervals. A point is filled if its corrected p is under 0.05."
    return Plot(figure, caption)


def gains(matrix: pd.DataFrame, tests: pd.DataFrame | None) -> Plot:
    """What each target gains from each dataset, as a shaded table."""
    figure = Figure(figsize=(10, 1.2 + 0.5 * len(matrix)), layout="constrained")
    axes, reach = figure.subplots(), matrix.abs().max(axis=None) or 1
    axes.imshow(matrix, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto")
    _name_targets(axes, list(matrix.columns))
    axes.set_yticks(range(len(matrix)), map(plain, matrix.index))
    axes.set(xlabel="tested on", ylabel="added")
    significant = [] if tests is None else list(tests.loc[tests["corrected p"] < LEVEL, "tested on"].items())
    for (row, column), gain in np.ndenumerate(matrix.to_numpy()):
        if not np.isnan(gain):
            star = "*" if (matrix.index[row], matrix.columns[column]) in significant else ""
            colour = "white" if abs(gain) > 0.6 * reach else "black"
            axes.text(column, row, f"{gain:+.3f}{star}", ha="center", va="center", color=colour)
    caption = "The mean gain in each column's score when the row's dataset trains too. Blue helps and red hurts."
    return Plot(figure, caption if tests is None else f"{caption} A star marks a corrected p under 0.05.")


def bars(scores: pd.DataFrame, value: str, measure: str) -> Plot:
    """Means over seeds, with their standard deviation."""
    targets, models = list(scores["target"].unique()), list(scores["model"].unique())
    figure, axes = _canvas(targets, measure)
    width = 0.8 / len(models)
    for index, model in enumerate(models):
        values = scores[scores["model"] == model].groupby("target")[value].agg(["mean", "std"]).reindex(targets)
        places = np.arange(len(targets)) - 0.4 + width * (index + 0.5)
        colour = "0.65" if model == TFIDF else COLOURS[index % len(COLOURS)]
        axes.bar(places, values["mean"], width, yerr=values["std"], label=plain(model), color=colour)
    figure.legend(loc="outside upper center", ncols=len(models) if len(models) < 6 else 3, frameon=False)
    return Plot(figure, "Means over the seeds. With several seeds, a line spans one standard deviation to each side.")


def violins(scores: pd.DataFrame) -> Plot:
    """For each target, single-dataset models on the left and the multi-task verdicts on the right."""
    targets = list(scores["target"].unique())
    figure, axes = _canvas(targets)
    single = scores["model"].str.startswith("from ")
    halves = {"single-dataset": scores[single], "multi-task": scores[~single & (scores["model"] != TFIDF)]}
    for rows, side, colour in zip(halves.values(), ("low", "high"), COLOURS, strict=False):
        for place, target in enumerate(targets):
            values = rows.loc[rows["target"] == target, "macro_f1"]
            if values.nunique() >= VIOLIN_POINTS:
                parts = axes.violinplot(values, [place], side=side, widths=0.8, showextrema=False)  # type: ignore[arg-type]
                parts["bodies"][0].set(facecolor=colour, alpha=0.35)  # type: ignore[index]
            axes.scatter([place + (0.06 if side == "high" else -0.06)] * len(values), values, 12, colour)
    handles = [Patch(color=colour, label=name) for name, colour in zip(halves, COLOURS, strict=False)]
    figure.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False)
    return Plot(
        figure, f"A point for each model and seed. From {VIOLIN_POINTS} points on, a violin shows their spread."
    )


def curves(scores: pd.DataFrame) -> Plot:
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
    return Plot(figure, "Means over the seeds. With several seeds, a band shows the 95% interval.")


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
