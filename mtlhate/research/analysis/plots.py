"""The figures of an analysis."""

import math
from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from sklearn.neighbors import KernelDensity

from mtlhate.reports.pages import COLOURS, plain, tidy
from mtlhate.research.analysis.embeddings import MIN_POINTS

HARMLESS_COLOURS = ["#0072b2", "#56b4e9", "#009e73"]
FLAGGED_COLOURS = ["#e69f00", "#d55e00", "#cc79a7", "#8c6d31"]
CONTOUR_MASS = np.array([0.9, 0.7, 0.5, 0.3])  # the fraction of a label's posts inside each of its contours
GRID_POINTS = 120
MARGIN = 0.1  # around a projection, as a share of its size


def label_colours(labels: Mapping[str, bool]) -> dict[str, str]:
    """Give the harmless labels cool colours, and the flagged ones warm colours."""
    harmless = cycle(HARMLESS_COLOURS)
    flagged = cycle(FLAGGED_COLOURS)
    return {label: next(flagged if is_flagged else harmless) for label, is_flagged in labels.items()}


def intervals(rates: pd.DataFrame) -> Figure:
    """Draw each row's flagged rate with its interval."""
    rates = rates.sort_values("rate")
    positions = np.arange(len(rates))
    figure = Figure(figsize=(8, 0.9 + 0.28 * len(rates)), layout="constrained")
    axes = tidy(figure.subplots(), "x")
    axes.hlines(positions, rates["low"], rates["high"], COLOURS[0])
    axes.plot(rates["rate"], positions, "o", color=COLOURS[0], clip_on=False)
    axes.set_yticks(positions, [f"{plain(name)} ({posts:,})" for name, posts in rates["posts"].items()])
    axes.set(xlabel="posts that the model flags", xlim=(0, None), ylim=(-0.7, len(rates) - 0.3))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def timeline(rates: pd.DataFrame) -> Figure:
    """Draw the flagged rate by month. A month without posts is a gap."""
    months = pd.to_datetime(rates.index, format="%Y-%m", errors="coerce")
    rates = rates.set_axis(months)[months.notna()].asfreq("MS")
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    axes = tidy(figure.subplots())
    axes.vlines(rates.index, rates["low"], rates["high"], COLOURS[0], alpha=0.3, linewidth=2)
    axes.plot(rates["rate"], "o-", color=COLOURS[0], markersize=3, linewidth=1)
    axes.set(ylabel="posts that the model flags", ylim=(0, None))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def word_clouds(terms: Mapping[str, pd.Series], colours: Mapping[str, str]) -> Figure:
    """Draw a cloud of each label's terms."""
    from wordcloud import WordCloud

    columns = 2 if len(terms) == 4 else min(len(terms), 3)
    rows = math.ceil(len(terms) / columns)
    figure = Figure(figsize=(10, rows * (0.4 + 6.6 / max(columns, 2))))
    figure.set_layout_engine("constrained", wspace=0.08)
    font = font_manager.findfont("DejaVu Sans")
    for index, (label, counts) in enumerate(terms.items(), 1):
        cloud = WordCloud(font, width=900, height=600, background_color="white", margin=8, random_state=0)
        cloud.color_func = lambda *_, colour=colours[label], **__: colour
        cloud.generate_from_frequencies({term[:40]: count for term, count in counts.items()})
        axes = figure.add_subplot(rows, columns, index, title=plain(label))
        axes.imshow(cloud.to_array())
        axes.axis("off")
    return figure


def shap_bars(table: pd.DataFrame) -> Figure:
    """Draw a bar for each term's mean SHAP value."""
    values = table["shap"][::-1]
    positions = np.arange(len(values))
    figure = Figure(figsize=(7, 0.9 + 0.24 * len(values)), layout="constrained")
    axes = tidy(figure.subplots(), "x")
    axes.barh(positions, values, color=np.where(values > 0, FLAGGED_COLOURS[1], HARMLESS_COLOURS[0]))
    axes.set_yticks(positions, map(plain, values.index))
    axes.set(xlabel="mean SHAP value (log-odds)", ylim=(-0.7, len(values) - 0.3))
    return figure


def hopkins(table: pd.DataFrame) -> Figure:
    """Draw how the Hopkins statistic of each label and topic moved in training."""
    positions = np.arange(len(table))[::-1]
    figure = Figure(figsize=(8, 1.3 + 0.3 * len(table)), layout="constrained")
    axes = tidy(figure.subplots(), "x")
    axes.hlines(positions, table.min(axis=1), table.max(axis=1), "0.7")
    for stage, values in table.items():
        axes.plot(values, positions, "o", color=COLOURS[0] if stage == "after training" else "0.55", label=stage)
    axes.set_yticks(positions, map(plain, table.index))
    axes.set(xlabel="Hopkins statistic", ylim=(-0.7, len(table) - 0.3))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def densities(projections: Mapping[str, pd.DataFrame], colours: Mapping[str, str], method: str) -> Figure:
    """Draw the posts in each projection, with contours of each label's density."""
    figure = Figure(figsize=(5 * len(projections), 4.8), layout="constrained")
    for index, (stage, posts) in enumerate(projections.items(), 1):
        axes = figure.add_subplot(1, len(projections), index)
        axes.set(title=stage, xticks=[], yticks=[], xlabel=f"{method} 1", ylabel=f"{method} 2")
        points = posts[["x", "y"]].to_numpy()
        margin = MARGIN * np.ptp(points, axis=0).max() or 1.0
        low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
        for label, own in posts.groupby("label", observed=True):
            colour = colours[str(label)]
            axes.scatter(own["x"], own["y"], 3, colour, alpha=0.35, linewidths=0, rasterized=True)
            if len(own) >= MIN_POINTS:
                _draw_contours(axes, own[["x", "y"]].to_numpy(), low, high, colour)
    drawn_labels = set(pd.concat(projections.values())["label"])
    handles = [Patch(color=colour, label=plain(label)) for label, colour in colours.items() if label in drawn_labels]
    figure.legend(handles=handles, loc="outside lower center", ncols=6, frameon=False)
    return figure


def heat_maps(similarity: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw the similarity between the corpora, in one map for each side."""
    most_corpora = max(len(table) for table in similarity.values())
    size = min(2.2 + 0.5 * most_corpora, 5.5)
    figure = Figure(figsize=(size * len(similarity), size), layout="constrained")
    for index, (side, table) in enumerate(similarity.items(), 1):
        names = [plain(name, 20) for name in table]
        off_diagonal = np.ma.masked_array(table.to_numpy(), np.eye(len(table), dtype=bool))
        axes = figure.add_subplot(1, len(similarity), index, title=side)
        axes.imshow(off_diagonal, cmap="Oranges" if side == "problematic" else "Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
        for (row, column), value in np.ma.ndenumerate(off_diagonal):
            colour = "white" if value > 0.6 else "black"
            axes.text(column, row, f"{value:.2f}".lstrip("0"), ha="center", va="center", fontsize=8, color=colour)
    return figure


def _draw_contours(axes: Axes, points: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
    """Shade the points' density over the box whose corners are `low` and `high`."""
    kernel = KernelDensity(bandwidth=(high - low).max() / 45, rtol=1e-3).fit(points)
    levels = np.unique(np.quantile(kernel.score_samples(points), 1 - CONTOUR_MASS))
    x, y = np.meshgrid(*np.linspace(low, high, GRID_POINTS).T)
    log_density = kernel.score_samples(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    shades = [to_rgba(colour, 0.13 * depth) for depth in range(1, len(levels) + 1)]
    axes.contourf(x, y, log_density.clip(levels[0] - 5), [*levels, np.inf], colors=shades)
