"""An experiment's results as CSV, LaTeX and one self-contained HTML page."""

import re
from dataclasses import asdict
from pathlib import Path

import yaml

from mtlhate.config.loading import Source, load_experiment
from mtlhate.files import as_path, read_json, write_json, write_text
from mtlhate.reports.pages import write_page
from mtlhate.research.experiments import plots
from mtlhate.research.experiments.designs import MULTI
from mtlhate.research.experiments.experiment import Experiment, Results
from mtlhate.tables import write_frame
from mtlhate.training.run_folder import essentials

PLOTS = {"transfer": plots.violins, "scaling": plots.curves}


def run_experiment(config: Source, *overrides: str) -> Results | None:
    """Run or resume an experiment, and write its report.

    Args:
        config: The path of a YAML file, or a dict with the same keys.
        *overrides: Settings of the form `key=value`, which win over the config's.

    Returns:
        The scores and tables, or None if another job has the last runs and will write the report.

    Example:
        >>> run_experiment("experiments/leave-one-out.yaml", "experiment.seeds=[0,1,2]").tables
    """
    if results := Experiment(load_experiment(config, overrides)).run():
        write_report(results)
    return results


def write_report(results: Results) -> Path:
    """Write every file into the config's `output`, and return the page's path."""
    config, scores, folder = results.config, results.scores, as_path(results.config.output)
    write_frame(folder / "scores.csv", scores.drop(columns=["confusion", "labels"]).round(4))
    tables = {re.sub(r"\W+", "-", title.lower()): (title, table) for title, table in results.tables.items()}
    _drop_earlier_tables(folder, list(tables))
    for name, (title, table) in tables.items():
        write_frame(folder / f"{name}.csv", table.rename_axis("model").reset_index().round(4))
        style = table.rename_axis(index=None, columns=None).style.format(precision=3, na_rep="")
        style = style.format_index(escape="latex", axis=0).format_index(escape="latex", axis=1)
        framing = {"caption": title.replace("%", r"\%"), "label": f"tab:{name}", "position_float": "centering"}
        write_text(folder / f"{name}.tex", style.to_latex(hrules=True, **framing))
    shown = {"targeted": MULTI, "scaling": f"+{len(config.datasets) - 1}"}.get(config.experiment.protocol)
    models = list(scores["model"])
    shown = next((name for name in (shown, *config.model.verdicts) if name in models), models[0])
    matrices = scores[scores["model"] == shown]
    write_page(
        folder / "report.html",
        "research/experiments/report.html",
        title=results.design.title,
        results=results,
        plot=PLOTS.get(config.experiment.protocol, plots.bars)(scores),
        confusion_model=shown,
        confusions=plots.confusions(matrices),
        settings=yaml.safe_dump(
            essentials(asdict(config)), sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
    )
    return folder / "report.html"


def _drop_earlier_tables(folder: Path, names: list[str]) -> None:
    """A table that these results lack, such as p-values once there is one seed, must not pass for a current one."""
    index = folder / ".tables.json"
    for name in set(read_json(index) if index.exists() else []) - set(names):
        for suffix in ("csv", "tex"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    write_json(index, names)
