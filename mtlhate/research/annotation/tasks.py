"""Posts as tasks for Mechanical Turk and Label Studio."""

import html
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import pyarrow as pa
import regex

from mtlhate.data.cleaning import masked
from mtlhate.errors import DataError
from mtlhate.files import write_json, write_text
from mtlhate.research.annotation.items import read_items, with_siblings
from mtlhate.research.annotation.scheme import load_scheme
from mtlhate.tables import write_table

UNSAFE = regex.compile(r"[^A-Za-z0-9 .,!?:;()/_]")


def export_tasks(
    file: str | Path,
    output: str | Path,
    *,
    labels: str | Path | None = None,
    per_task: int = 10,
    seed: int = 0,
    text_column: str | None = None,
    encoding: str = "utf-8",
    quoted: bool = True,
) -> dict[str, Any]:
    """Write an MTurk batch file and its template, and a Label Studio import file and its labelling config."""
    scheme = load_scheme(labels)
    paths = with_siblings(output, "mturk.csv", [".html", "-label-studio.json", "-label-studio.xml"], [file])
    posts = read_items(Path(file), text_column, encoding=encoding, quoted=quoted)
    posts = pd.DataFrame({"item": posts["item"], "text": posts["text"].map(masked)}).query("text != ''")
    if posts.empty:
        raise DataError(f"{file} holds no post.")
    posts = posts.sample(frac=1, random_state=seed)  # so that neighbours say nothing about a post

    cells = np.pad(posts.map(_as_html).to_numpy(object), ((0, -len(posts) % per_task), (0, 0)), constant_values="")
    names = [f"{column}_{slot}" for slot in range(1, per_task + 1) for column in posts]
    write_table(paths[0], [pa.table(list(map(pa.array, cells.reshape(-1, len(names)).T)), names=names)])
    templates = jinja2.Environment(loader=jinja2.PackageLoader("mtlhate.research.annotation", ""), autoescape=True)
    write_text(paths[1], templates.get_template("mturk.html").render(scheme=scheme, slots=range(1, per_task + 1)))
    write_json(paths[2], [{"data": post} for post in posts.to_dict("records")])
    write_text(paths[3], templates.get_template("label-studio.xml").render(scheme=scheme))
    return {"posts": len(posts), "tasks": len(cells) // per_task, "files": list(map(str, paths))}


def _as_html(text: str) -> str:
    """MTurk pastes cells into the page as they are, and refuses emoji. References also disarm formulas and `${}`."""
    return UNSAFE.sub(lambda found: f"&#{ord(found[0])};", text)


def from_html(cells: pd.Series) -> pd.Series:
    return cells.map(html.unescape)
