"""The figures of an analysis."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.colors import to_rgba
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from sklearn.neighbors import KernelDensity

from mtlhate.reports.pages import COLOURS, plain, tidy
from mtlhate.research.analysis.space import LEAST_POINTS

HARMLESS, FLAGGED = ["#0072b2", "#56b4e9", "#009e73"], ["#e69f00", "#d55e00", "#cc79a7", "#8c6d31"]
MASS = [0.9, 0.7, 0.5, 0.3]  # of a label's posts, inside each of its contours


def label_colours(labels: Mapping[str, bool]) -> dict[str, str]:
    colours: dict[str, str] = {}
    for flagged, palette in ((False, HARMLESS), (True, FLAGGED)):
        side = [label for label, flag in labels.items() if flag == flagged]
        colours |= {label: palette[index % len(palette)] for index, label in enumerate(side)}
    return colours


def intervals(rates: pd.DataFrame) -> Figure:
    rates = rates.sort_values("rate")
    figure = Figure(figsize=(8, 0.9 + 0.28 * len(rates)), layout="constrained")
    axes, places = tidy(figure.subplots(), "x"), np.arange(len(rates))
    axes.hlines(places, rates["low"], rates["high"], COLOURS[0])
    axes.plot(rates["rate"], places, "o", color=COLOURS[0], clip_on=False)
    axes.set_yticks(places, [f"{plain(name)} ({posts:,})" for name, posts in rates["posts"].items()])
    axes.set(xlabel="posts that the model flags", xlim=(0, None), ylim=(-0.7, len(rates) - 0.3))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def timeline(rates: pd.DataFrame) -> Figure:
    """A month without posts is a gap."""
    rates = rates.set_axis(pd.to_datetime(rates.index, format="%Y-%m", errors="coerce")).loc[
        lambda table: table.index.notna()
    ]
    rates = rates.asfreq("MS")
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    axes = tidy(figure.subplots())
    axes.vlines(rates.index, rates["low"], rates["high"], COLOURS[0], alpha=0.3, linewidth=2)
    axes.plot(rates["rate"], "o-", color=COLOURS[0], markersize=3, linewidth=1)
    axes.set(ylabel="posts that the model flags", ylim=(0, None))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def clouds(terms: Mapping[str, pd.Series], colours: Mapping[str, str]) -> Figure:
    from wordcloud import WordCloud

    columns = min(len(terms), 3 if len(terms) != 4 else 2)
    rows = -(-len(terms) // columns)
    figure = Figure(figsize=(10, rows * (0.4 + 6.6 / max(columns, 2))))
    figure.set_layout_engine("constrained", wspace=0.08)
    for index, (label, counts) in enumerate(terms.items(), 1):
        cloud = WordCloud(
            font_manager.findfont("DejaVu Sans"), 900, 600, background_color="white", margin=8, random_state=0
        )
        cloud.color_func = lambda *_, colour=colours[label], **__: colour
        axes = figure.add_subplot(rows, columns, index, title=plain(label))
        axes.imshow(cloud.generate_from_frequencies({term[:40]: count for term, count in counts.items()}).to_array())
        axes.axis("off")
    return figure


def shap_bars(table: pd.DataFrame) -> Figure:
    values = table["shap"][::-1]
    figure = Figure(figsize=(7, 0.9 + 0.24 * len(values)), layout="constrained")
    axes = tidy(figure.subplots(), "x")
    axes.barh(range(len(values)), values, color=np.where(values > 0, FLAGGED[1], HARMLESS[0]))
    axes.set_yticks(range(len(values)), map(plain, values.index))
    axes.set(xlabel="mean SHAP value (log-odds)", ylim=(-0.7, len(values) - 0.3))
    return figure


def hopkins(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 1.3 + 0.3 * len(table)), layout="constrained")
    axes, places = tidy(figure.subplots(), "x"), np.arange(len(table))[::-1]
    axes.hlines(places, table.min(axis=1), table.max(axis=1), "0.7")
    for (stage, values), colour in zip(table.items(), ["0.55", COLOURS[0]][-len(table.columns) :], strict=True):
        axes.plot(values, places, "o", color=colour, label=stage)
    axes.set_yticks(places, map(plain, table.index))
    axes.set(xlabel="Hopkins statistic", ylim=(-0.7, len(table) - 0.3))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def densities(maps: Mapping[str, pd.DataFrame], colours: Mapping[str, str]) -> Figure:
    figure = Figure(figsize=(5 * len(maps), 4.8), layout="constrained")
    for index, (stage, points) in enumerate(maps.items(), 1):
        axes = figure.add_subplot(
            1, len(maps), index, title=stage, xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2"
        )
        low, high = points[["x", "y"]].min() - 1.5, points[["x", "y"]].max() + 1.5
        grid = np.array(np.meshgrid(*np.linspace(low, high, 120).T))
        for label, rows in points.groupby("label", observed=True):
            own, colour = rows[["x", "y"]].to_numpy().T, colours[str(label)]
            axes.scatter(own[0], own[1], 3, colour, alpha=0.35, linewidths=0, rasterized=True)
            if len(rows) >= LEAST_POINTS:
                kernel = KernelDensity(bandwidth=(high - low).max() / 45, rtol=1e-3).fit(own.T)
                levels = np.unique(np.quantile(kernel.score_samples(own.T), 1 - np.array(MASS)))
                density = kernel.score_samples(grid.reshape(2, -1).T).reshape(grid.shape[1:]).clip(levels[0] - 5)
                shades = [to_rgba(colour, 0.13 * (step + 1)) for step in range(len(levels))]
                axes.contourf(*grid, density, [*levels, np.inf], colors=shades)
    present = next(iter(maps.values()))["label"].unique()
    handles = [Patch(color=colour, label=plain(label)) for label, colour in colours.items() if label in present]
    figure.legend(handles=handles, loc="outside lower center", ncols=6, frameon=False)
    return figure


def heat_maps(similarity: Mapping[str, pd.DataFrame]) -> Figure:
    side = min(2.2 + 0.5 * max(map(len, similarity.values())), 5.5)
    figure = Figure(figsize=(side * len(similarity), side), layout="constrained")
    for index, (title, table) in enumerate(similarity.items(), 1):
        axes, names = figure.add_subplot(1, len(similarity), index, title=title), [plain(name, 20) for name in table]
        values = np.ma.masked_array(table.to_numpy(), np.eye(len(table), dtype=bool))
        axes.imshow(values, cmap="Oranges" if title == "problematic" else "Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
        for (row, column), value in np.ma.ndenumerate(values):
            colour = "white" if value > 0.6 else "black"
            axes.text(column, row, f"{value:.2f}".lstrip("0"), ha="center", va="center", fontsize=8, color=colour)
    return figure
