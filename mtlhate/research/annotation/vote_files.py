"""The kinds of file that hold votes: a plain table, a batch's results, and a Label Studio export.

Each reader returns a row for each vote, with `item`, `worker` and `label` as they were written, and maybe `text` and
`author`. The column `dropped` gives the reason why a vote does not count, and is empty for one that does.
"""

import html
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.data.posts import AUTHOR_COLUMNS
from mtlhate.errors import DataError
from mtlhate.tables import Column, Table, TableOptions
from mtlhate.tables.cells import values_at

PLAIN_COLUMNS: dict[str, Column] = {"item": "item", "worker": ("worker", "annotator"), "label": "label"}
ITEM_COLUMN = re.compile(r"input\.item(_?\d+)")


def read_vote_file(path: Path, options: TableOptions) -> pd.DataFrame:
    """Read a file of any of the three kinds, which its columns tell apart."""
    readers: list[tuple[list[Column], Callable[[Table], pd.DataFrame]]] = [
        (list(PLAIN_COLUMNS.values()), _read_plain_table),
        (["WorkerId"], _read_batch_results),
        (["annotations", "data"], _read_label_studio),
    ]
    errors = []
    for columns, read in readers:
        try:
            table = Table(path, columns, options)
        except DataError as error:
            errors.append(error)
        else:
            return read(table).reset_index(drop=True)
    raise errors[0]


def _read_plain_table(table: Table) -> pd.DataFrame:
    votes = table.read(PLAIN_COLUMNS | table.present({"text": "text", "author": AUTHOR_COLUMNS[0]}))
    return votes.assign(dropped="")


def _read_batch_results(table: Table) -> pd.DataFrame:
    """Turkle writes a row for each task and worker, as Mechanical Turk did. A task's posts are in numbered slots."""
    prefixes = ("input.", "answer.", "workerid", "turkle.username", "assignmentstatus")
    columns = {name.strip().lower(): name for name in table.header}
    slots = [match[1] for name in columns if (match := ITEM_COLUMN.fullmatch(name))]
    slots.sort(key=lambda slot: int(slot.lstrip("_")))  # Turkle puts item_10 before item_2
    if not slots:
        raise DataError(f"{table.path} has no column Input.item_1, so it is not the result of a batch of ours.")
    tasks = table.read({key: name for key, name in columns.items() if key.startswith(prefixes)})
    if tasks.empty:
        raise DataError(f"{table.path} holds no finished task.")
    if "answer.taskanswers" in tasks:
        tasks = tasks.join(_expand_json_answers(tasks.pop("answer.taskanswers"), table.path))

    workers = tasks.get("turkle.username", tasks["workerid"])
    if (workers == "").any():
        raise DataError(f"{table.path} holds anonymous work. Publish the batch with 'Login required'.")
    status = tasks.get("assignmentstatus", pd.Series("", tasks.index))
    dropped = np.where(status.str.strip().str.lower() == "rejected", "rejected", "")

    slot_votes = []
    for slot in slots:
        answers = _slot_answers(tasks, slot)
        if answers is None:
            continue
        votes = pd.DataFrame({"item": tasks[f"input.item{slot}"].map(html.unescape), "worker": workers})
        if f"input.text{slot}" in tasks:
            votes["text"] = tasks[f"input.text{slot}"].map(html.unescape)
        slot_votes.append(votes.assign(label=answers, dropped=dropped))
    if not slot_votes:
        raise DataError(f"{table.path} has no column Answer.label{slots[0]}.")
    votes = pd.concat(slot_votes).sort_index(kind="stable")  # the order in which the workers saw the posts
    return votes[votes["item"] != ""]


def _slot_answers(tasks: pd.DataFrame, slot: str) -> pd.Series | None:
    """Return the labels given in a slot, or None if it was empty in every task.

    Turkle has one column with the label. Mechanical Turk had a column of true and false for each label.
    """
    column = f"answer.label{slot}"
    if column in tasks:
        return tasks[column]
    radio_buttons = [name for name in tasks.columns if name.startswith(f"{column}.")]
    if not radio_buttons:
        return None
    answers = pd.Series("", tasks.index)
    for name in radio_buttons:
        ticked = tasks[name].str.strip().str.lower() == "true"
        answers[ticked] += name.removeprefix(f"{column}.")
    return answers


def _expand_json_answers(answers: pd.Series, path: Path) -> pd.DataFrame:
    """Mechanical Turk could also give all of a task's answers in one cell of JSON."""
    try:
        expanded = pd.json_normalize([json.loads(cell)[0] for cell in answers])
    except (ValueError, LookupError, TypeError) as error:
        raise DataError(f"{path}: cannot read the column Answer.taskAnswers ({error}).") from None
    expanded = expanded.astype(object).fillna("").astype(str)
    return expanded.rename(columns=lambda name: f"answer.{name}".lower())


def _read_label_studio(table: Table) -> pd.DataFrame:
    votes = []
    for number, (annotations, data) in enumerate(_label_studio_tasks(table), 1):
        try:
            votes += [_label_studio_vote(annotation, data) for annotation in annotations or []]
        except (LookupError, TypeError, AttributeError) as error:
            problem = f"not a Label Studio export of our tasks ({error!r})"
            raise DataError(f"{table.path}, task {number}: {problem}.") from None
    return pd.DataFrame(votes, columns=["item", "worker", "label", "dropped", "text"]).astype(str)


def _label_studio_tasks(table: Table) -> Iterator[tuple[Any, ...]]:
    for piece in table.pieces(table.names):
        columns = [values_at(piece, name) for name in table.names]
        yield from zip(*columns, strict=True)


def _label_studio_vote(annotation: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    worker = annotation["completed_by"]
    choices = [choice for result in annotation["result"] for choice in result["value"].get("choices", [])]
    return {
        "item": data["item"],
        "worker": worker["id"] if isinstance(worker, dict) else worker,
        "label": " + ".join(choices),
        "dropped": "skipped" if annotation.get("was_cancelled") else "",
        "text": data.get("text", ""),
    }
