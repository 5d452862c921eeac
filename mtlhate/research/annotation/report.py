"""The workers' agreement as a page, after tables 3 and 4 and figure 4 of the paper."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mtlhate.files import as_path
from mtlhate.reports.pages import COLOURS, plain, tidy, write_page
from mtlhate.research.annotation.aggregation import metric_tables

BAR_GROUP_WIDTH = 0.8


def write_votes_report(metrics: dict[str, Any], path: str | Path) -> None:
    """Write the workers' agreement as one HTML page with its tables and plots.

    Args:
        metrics: What `aggregate` returned.
        path: The page to write.

    Example:
        >>> write_votes_report(aggregate("results.csv", "labelled.csv"), "agreement.html")
    """
    agreement = metrics["after"] or metrics["before"]
    write_page(
        as_path(path),
        "research/annotation/report.html",
        title="Agreement between workers",
        strategy=metrics["strategy"],
        tables=metric_tables(metrics),
        plot=None if agreement["agreement"] is None else _plot_backing(agreement),
    )


def _plot_backing(agreement: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    by_side, by_label = figure.subplots(1, 2, sharey=True)
    _draw_histograms(by_side, agreement["binary_backing"])
    _draw_histograms(by_label, agreement["backing"])
    by_side.set_ylabel("share of the label's items")
    return figure


def _draw_histograms(axes: Axes, histograms: dict[str, list[int]]) -> None:
    occurring = {name: np.array(counts) for name, counts in histograms.items() if counts}
    width = BAR_GROUP_WIDTH / len(occurring)
    for index, (name, counts) in enumerate(occurring.items()):
        votes = np.flatnonzero(counts)
        offset = width * (index + 0.5) - BAR_GROUP_WIDTH / 2
        colour = COLOURS[index % len(COLOURS)]
        axes.bar(votes + offset, counts[votes] / counts.sum(), width, label=plain(name), color=colour)
    tidy(axes).set(xlabel="votes for the chosen label")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5)
