"""The workers' agreement as a page: tables 3 and 4, and figure 4."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mtlhate.files import as_path
from mtlhate.reports.pages import COLOURS, plain, tidy, write_page
from mtlhate.research.annotation.aggregation import tables


def write_votes_report(figures: dict[str, Any], path: str | Path) -> None:
    """From what `aggregate` returns."""
    summary, plot = figures["after"] or figures["before"], Figure(figsize=(10, 3.6), layout="constrained")
    for axes, key in zip(plot.subplots(1, 2, sharey=True), ("binary_backing", "backing"), strict=True):
        backing = {name: np.array(counts) for name, counts in summary[key].items() if counts}
        width = 0.8 / len(backing)
        for index, (name, counts) in enumerate(backing.items()):
            votes = np.flatnonzero(counts)
            places, colour = votes - 0.4 + width * (index + 0.5), COLOURS[index % len(COLOURS)]
            axes.bar(places, counts[votes] / counts.sum(), width, label=plain(name), color=colour)
        tidy(axes).set(xlabel="votes for the chosen label")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5)
    plot.axes[0].set_ylabel("share of the label's items")
    content = {"strategy": figures["strategy"], "tables": tables(figures), "plot": plot}
    write_page(as_path(path), "research/annotation/report.html", title="Agreement between workers", **content)
