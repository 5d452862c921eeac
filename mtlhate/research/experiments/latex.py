"""An experiment's tables as LaTeX, ready for a paper."""

import re
from typing import Any

import pandas as pd

from mtlhate.research.experiments.experiment import Results
from mtlhate.research.experiments.tables import INTERVALS

OF_MEANS = ("Score", "Macro-F1", "With related")  # start the titles of the tables that the intervals belong to


def to_latex(results: Results, title: str, table: pd.DataFrame, label: str) -> str:
    """Return one of the results' tables for `booktabs`, with each mean's interval and each score's metric."""
    cells, sentences = table.map(_as_text), [title]
    if INTERVALS in results.tables and title.startswith(OF_MEANS):
        half_widths = results.tables[INTERVALS].reindex_like(table)
        if half_widths.notna().any(axis=None):
            cells += (" ± " + half_widths.map(_as_text)).where(half_widths.notna(), "")
            sentences.append(f"Means over {len(results.config.experiment.seeds)} seeds, with their 95% intervals")
    if results.design.any_task:
        metrics = results.scores.groupby("target", sort=False)["metric"].first()
        sentences.append("The metrics are " + ", ".join(f"{metric} for {name}" for name, metric in metrics.items()))
    style = cells.rename_axis(index=None, columns=None).style.format(escape="latex")
    style = style.format_index(escape="latex", axis=0).format_index(escape="latex", axis=1)
    latex = style.to_latex(
        column_format="l" + "r" * len(table.columns),
        hrules=True,
        caption=re.sub("[%_]", r"\\\g<0>", ". ".join(sentences) + "."),
        label=f"tab:{label}",
        position_float="centering",
    )
    return re.sub(r"(?<=& )-(?=\d)", "$-$", latex).replace("±", r"$\pm$")


def _as_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.3f}" if isinstance(value, float) else str(value)
