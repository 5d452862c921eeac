"""An experiment's results as CSV, LaTeX and one self-contained HTML page."""

import base64
import io
import re
from dataclasses import asdict
from pathlib import Path

import jinja2
import pandas as pd
import pyarrow as pa
import yaml
from matplotlib.figure import Figure

from mtlhate.data.tables import write_table
from mtlhate.files import read_json, write_json, write_text
from mtlhate.protocols.designs import MULTI
from mtlhate.protocols.experiment import Results
from mtlhate.report import plots
from mtlhate.training.run_folder import essentials

PLOTS = {"transfer": plots.violins, "scaling": plots.curves}


def write_report(results: Results, folder: Path) -> Path:
    """Write every file into `folder`, and return the page's path."""
    config, scores = results.config, results.scores
    _write_csv(scores.drop(columns=["confusion", "labels"]), folder / "scores.csv")
    tables = {re.sub(r"\W+", "-", title.lower()): (title, table) for title, table in results.tables.items()}
    _drop_earlier_tables(folder, list(tables))
    for name, (title, table) in tables.items():
        _write_csv(table.rename_axis("model").reset_index(), folder / f"{name}.csv")
        style = table.rename_axis(index=None, columns=None).style.format(precision=3, na_rep="")
        style = style.format_index(escape="latex", axis=0).format_index(escape="latex", axis=1)
        write_text(folder / f"{name}.tex", style.to_latex(hrules=True, caption=title.replace("%", r"\%")))
    shown = {"targeted": MULTI, "scaling": f"+{len(config.datasets) - 1}"}.get(config.experiment.protocol)
    shown = shown or next((name for name in scores["model"] if name in config.model.verdicts), scores["model"].iloc[0])
    matrices = scores[scores["model"] == shown]
    template = jinja2.Environment(loader=jinja2.PackageLoader("mtlhate.report", ""), autoescape=True)
    page = template.get_template("experiment.html").render(
        results=results,
        plot=_embedded(PLOTS.get(config.experiment.protocol, plots.bars)(scores)),
        confusion_model=shown,
        confusions=_embedded(plots.confusions(matrices)) if len(matrices) else None,
        settings=yaml.safe_dump(
            essentials(asdict(config)), sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _drop_earlier_tables(folder: Path, names: list[str]) -> None:
    """A table that these results lack, such as p-values once there is one seed, must not pass for a current one."""
    index = folder / ".tables.json"
    for name in set(read_json(index) if index.exists() else []) - set(names):
        for suffix in ("csv", "tex"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    write_json(index, names)


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    write_table(path, [pa.Table.from_pandas(table.round(4), preserve_index=False)])


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
