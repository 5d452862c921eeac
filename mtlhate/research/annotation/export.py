"""Posts as labelling tasks for Turkle and Label Studio."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import regex

from mtlhate.data.cleaning import masked
from mtlhate.errors import ConfigError, DataError
from mtlhate.files import write_json, write_text
from mtlhate.research.annotation.items import read_items
from mtlhate.research.annotation.outputs import output_paths
from mtlhate.research.annotation.scheme import load_scheme
from mtlhate.tables import TableOptions, write_frame

UNSAFE_CHARACTER = regex.compile(r"[^A-Za-z0-9 .,!?:;()/_]")


def export_tasks(
    file: str | Path,
    output: str | Path,
    *,
    labels: str | Path | None = None,
    per_task: int = 10,
    seed: int = 0,
    text_column: str | None = None,
    **table_options: Any,
) -> dict[str, Any]:
    """Write a Turkle batch with its template, and a Label Studio import file with its labelling config.

    Args:
        file: The posts to label, such as the output of `select`.
        output: The batch's CSV file, or a folder for it. The other three files are named after it.
        labels: The labels from the mildest to the worst, such as "fine,rude", or a YAML file.
        per_task: How many posts a worker sees on one Turkle page.
        seed: The seed for shuffling the posts.
        text_column: The column with the posts, if it has no usual name.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Returns:
        The numbers of `posts`, `empty` posts left out and `tasks`, and the `files` written.

    Example:
        >>> export_tasks("selected.csv", "batch.csv", labels="fine,rude")
    """
    if per_task < 1:
        raise ConfigError("--per-task must be 1 or more.")
    scheme = load_scheme(labels)
    paths = output_paths(output, "batch.csv", [".html", "-label-studio.json", "-label-studio.xml"], [file])
    batch_path, template_path, studio_tasks_path, studio_config_path = paths

    items = read_items(Path(file), TableOptions(**table_options), text_column)
    posts = pd.DataFrame({"item": items["item"], "text": items["text"].map(masked)})
    posts = posts[posts["text"] != ""]
    if posts.empty:
        raise DataError(f"{file} holds no post.")
    posts = posts.sample(frac=1, random_state=seed)  # so that its neighbours say nothing about a post

    slots = range(1, per_task + 1)
    batch = _turkle_batch(posts, slots)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("mtlhate.research.annotation", ""), autoescape=True)
    write_frame(batch_path, batch)
    write_text(template_path, templates.get_template("turkle.html").render(scheme=scheme, slots=slots))
    write_json(studio_tasks_path, [{"data": post} for post in posts.to_dict("records")])
    write_text(studio_config_path, templates.get_template("label-studio.xml").render(scheme=scheme))
    return {"posts": len(posts), "empty": len(items) - len(posts), "tasks": len(batch), "files": list(map(str, paths))}


def _turkle_batch(posts: pd.DataFrame, slots: range) -> pd.DataFrame:
    """Lay the posts out as one task a row, in the columns item_1, text_1, item_2 and so on."""
    columns = [f"{column}_{slot}" for slot in slots for column in posts]
    cells = posts.map(_escape).to_numpy(object).ravel()
    cells = np.pad(cells, (0, -len(cells) % len(columns)), constant_values="")  # fills the last task
    return pd.DataFrame(cells.reshape(-1, len(columns)), columns=columns)


def _escape(text: str) -> str:
    """Turkle pastes cells into the page as they are. Character references disarm markup, `${}` and formulas."""
    return UNSAFE_CHARACTER.sub(lambda match: f"&#{ord(match[0])};", text)
