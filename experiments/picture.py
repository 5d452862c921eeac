"""Draws the README's picture from the tables in README.md beside this file: python -m experiments.picture"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mtlhate.reports.pages import COLOURS, drawn, tidy

FOLDER = Path(__file__).parent


def rows_of(heading: str) -> dict[str, list[str]]:
    section = (FOLDER / "README.md").read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:10]] for line in section.splitlines() if line.startswith("| ")]
    return {name: cells for name, *cells in rows}


def picture() -> Figure:
    left_out, transfer = rows_of("A corpus left out"), rows_of("From one corpus to another")
    corpora = transfer.pop("Trained on")
    single = np.nanmean([[float(cell or "nan") for cell in row] for row in transfer.values()], 0)
    series = {
        "mtlhate, on the other seven": (left_out["`joint`"], COLOURS[0]),
        "TF-IDF, on the other seven": (left_out["TF-IDF"], "0.65"),
        "The same encoder, on one other (mean)": (single, COLOURS[1]),
    }
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes, places = tidy(figure.subplots()), np.arange(len(corpora) + 1) + np.r_[np.zeros(len(corpora)), 0.4]
    for index, (name, (cells, colour)) in enumerate(series.items()):
        scores = np.array(cells, float)
        bars = axes.bar(places + 0.28 * (index - 1), [*scores, scores.mean()], 0.27, label=name, color=colour)
        axes.bar_label(bars, fmt=lambda score: f"{score:.2f}"[1:], fontsize=7.5, padding=1)
    axes.set_xticks(places, [*corpora, "Mean"])
    axes.set(ylabel="macro-F1 on the unseen corpus", ylim=(0, 1))
    axes.margins(x=0.01)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


if __name__ == "__main__":
    (FOLDER / "results" / "left-out.svg").write_bytes(drawn(picture(), "svg"))
