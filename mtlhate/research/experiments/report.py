"""An experiment's results as CSV, LaTeX and one self-contained HTML page."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from mtlhate.config import load_experiment
from mtlhate.config.loading import Source
from mtlhate.files import as_path, read_json, write_json, write_text
from mtlhate.reports.pages import write_page
from mtlhate.research.experiments import plots
from mtlhate.research.experiments.description import describe, describe_data, describe_variants
from mtlhate.research.experiments.experiment import Experiment, Results
from mtlhate.research.experiments.latex import to_latex
from mtlhate.research.experiments.significance import P_COLUMNS
from mtlhate.research.experiments.tables import MULTI
from mtlhate.tables import write_frame
from mtlhate.training.run_folder import essentials


def run_experiment(config: Source, *overrides: str, plan: bool = False) -> Results | pd.DataFrame | None:
    """Run or resume an experiment, and write its report.

    Args:
        config: The path of a YAML file, or a dict with the same keys.
        *overrides: Settings of the form `key=value`, which win over the config's.
        plan: Whether to train nothing, and only list the runs.

    Returns:
        The scores and tables, or None if another job has the last runs and will write the report. With `plan`, a
        DataFrame with a row for each run, whose `attrs["summary"]` estimates their cost.

    Example:
        >>> run_experiment("experiments/leave-one-out.yaml", "experiment.seeds=[0,1,2]").tables
        >>> variants = {"unweighted": {"training.class_balance": 0}}
        >>> ablation = {"protocol": "ablation", "seeds": [0, 1, 2], "variants": variants}
        >>> run_experiment({"datasets": ["davidson", "fox"], "experiment": ablation}).tables["Against the baseline"]
    """
    experiment = Experiment(load_experiment(config, overrides))
    if plan:
        summary, runs = experiment.plan()
        runs.attrs["summary"] = summary
        return runs
    if results := experiment.run():
        write_report(results)
    return results


def write_report(results: Results) -> Path:
    """Write every file into the config's `output`, and return the page's path."""
    config, scores, folder = results.config, results.scores, as_path(results.config.output)
    write_frame(folder / "scores.csv", scores.drop(columns=["confusion", "labels"], errors="ignore").round(4))
    tables = {re.sub(r"\W+", "-", title.lower()): (title, table) for title, table in results.tables.items()}
    _drop_earlier_tables(folder, list(tables))
    for name, (title, table) in tables.items():
        decimals = {column: 4 for column in table if not _holds_p_values(table, column)}
        write_frame(folder / f"{name}.csv", table.round(decimals).reset_index(names=table.index.name or "model"))
        write_text(folder / f"{name}.tex", to_latex(results, title, readable(table), label=name))
    write_page(
        folder / "report.html",
        "research/experiments/report.html",
        title=results.design.title,
        results=results,
        description=describe(config),
        variants=describe_variants(config),
        data=describe_data(config, results.datasets),
        plot=plots.main_plot(config.experiment.protocol, scores, results.tables),
        tables={title: readable(table) for title, table in results.tables.items()},
        **({} if results.design.any_task else _confusions(results)),
        settings=yaml.safe_dump(
            essentials(asdict(config)), sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
    )
    return folder / "report.html"


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with its p-values as text, so that a small one does not show as zero."""

    def as_text(p: float) -> str:
        return f"{p:.3f}" if p >= 0.001 else f"{p:.0e}"

    columns = [column for column in table if _holds_p_values(table, column)]
    return table.assign(**{column: table[column].map(as_text, na_action="ignore") for column in columns})


def _holds_p_values(table: pd.DataFrame, column: str) -> bool:
    return column in P_COLUMNS and "corrected p" in table  # a dataset may be named "p"


def _confusions(results: Results) -> dict[str, Any]:
    """The matrices of the model that the experiment is about."""
    config, scores = results.config, results.scores
    shown = {"targeted": MULTI, "scaling": f"+{len(config.datasets) - 1}"}.get(config.experiment.protocol)
    models = list(scores["model"])
    shown = next((name for name in (shown, *config.model.verdicts) if name in models), models[0])
    return {"confusion_model": shown, "confusions": plots.confusions(scores[scores["model"] == shown])}


def _drop_earlier_tables(folder: Path, names: list[str]) -> None:
    """A table that these results lack, such as p-values once there is one seed, must not pass for a current one."""
    index = folder / ".tables.json"
    for name in set(read_json(index) if index.exists() else []) - set(names):
        for suffix in ("csv", "tex"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    write_json(index, names)
