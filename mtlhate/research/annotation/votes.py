"""Votes from a long table, MTurk's results or a Label Studio export."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.data import labels
from mtlhate.errors import DataError
from mtlhate.research.annotation.items import identifiers
from mtlhate.research.annotation.scheme import Scheme
from mtlhate.research.annotation.tasks import from_html
from mtlhate.tables import Column, Table
from mtlhate.tables.cells import values
from mtlhate.tables.delimited import without_guard
from mtlhate.tables.posts import AUTHOR_COLUMNS
from mtlhate.tables.reading import CHUNK_ROWS

Files = str | Path | Sequence[str | Path]
LONG: dict[str, Column] = {"item": "item", "worker": ("worker", "annotator"), "label": "label"}
SHOWN = 5


@dataclass
class Votes:
    """`table` has a row for each vote that counts, in the order given: `item`, `worker` and `label` are numbers."""

    table: pd.DataFrame
    items: pd.DataFrame  # `item`, and what the files say of each: `text`, `author`
    workers: pd.Index
    scheme: Scheme
    left_out: dict[str, int]

    def counts(self, blocked: np.ndarray | None = None) -> np.ndarray:
        """Items by labels, without the blocked workers' votes."""
        votes = self.table if blocked is None else self.table[~blocked[self.table["worker"]]]
        shape = (len(self.items), len(self.scheme.labels))
        return np.bincount(votes["item"] * shape[1] + votes["label"], minlength=np.prod(shape)).reshape(shape)


def as_paths(files: Files) -> list[Path]:
    return [Path(files)] if isinstance(files, str | Path) else list(map(Path, files))


def read_votes(files: Files, scheme: Scheme, encoding: str = "utf-8") -> Votes:
    rows = pd.concat([_read(path, scheme, encoding) for path in as_paths(files)], ignore_index=True)
    left_out = rows["dropped"][rows["dropped"] != ""].value_counts().to_dict()
    rows = rows[rows["dropped"] == ""]
    if (again := rows.duplicated(["item", "worker"])).any():
        pairs = ", ".join(f"{row.worker!r} on {row.item!r}" for row in rows[again][:SHOWN].itertuples())
        log.warning(
            "%d second votes on an item are not counted: %s%s", again.sum(), pairs, ", ..." * int(again.sum() > SHOWN)
        )
        rows, left_out["second vote"] = rows[~again], int(again.sum())
    if rows.empty:
        raise DataError(f"There is no vote to count in {', '.join(map(str, as_paths(files)))}.")
    workers, names = pd.factorize(rows["worker"])
    table = pd.DataFrame({"item": pd.factorize(rows["item"])[0], "worker": workers, "label": rows["label"].to_numpy()})
    items = rows.filter(["item", "text", "author"]).groupby("item", sort=False, as_index=False).first()
    return Votes(table, items, pd.Index(names, name="worker"), scheme, left_out)


def label_numbers(written: pd.Series, scheme: Scheme, where: Callable[[int], str]) -> np.ndarray:
    """-1 for an empty label."""
    codes, spellings = pd.factorize(written.str.strip())
    numbers = np.array([*labels.places(list(spellings), scheme.names), -1])[codes]
    if (unknown := (numbers < 0) & (written.str.strip() != "").to_numpy(bool)).any():
        raise DataError(
            f"{where(int(unknown.argmax()))}: unknown label {written.iloc[unknown.argmax()][:40]!r}, one of "
            f"{unknown.sum()} such. The labels are {labels.listing(scheme.names)}; for others, give --labels."
        )
    return numbers


def _read(path: Path, scheme: Scheme, encoding: str) -> pd.DataFrame:
    rows = _any_form(path, encoding).reset_index(drop=True)
    rows = rows.assign(
        item=identifiers(rows["item"]), worker=identifiers(rows["worker"]), dropped=rows.get("dropped", "")
    )
    if (nameless := ((rows["item"] == "") | (rows["worker"] == "")) & (rows["label"].str.strip() != "")).any():
        raise DataError(f"{path}: vote {nameless.argmax() + 1} lacks its item or its worker.")

    def where(row: int) -> str:
        return f"{path}, worker {rows['worker'][row]!r} on item {rows['item'][row]!r}"

    numbers = label_numbers(rows["label"].where(rows["dropped"] == "", ""), scheme, where)
    rows.loc[(numbers < 0) & (rows["dropped"] == ""), "dropped"] = "no answer"
    return rows.assign(label=numbers)


def _any_form(path: Path, encoding: str) -> pd.DataFrame:
    others: list[tuple[list[Column], Callable[[Table], pd.DataFrame]]]
    others = [(["WorkerId", "AssignmentStatus"], _mturk), (["annotations", "data"], _label_studio)]
    try:
        table = Table(path, list(LONG.values()), encoding=encoding)
    except DataError:
        for columns, read in others:
            found = None
            with suppress(DataError):
                found = Table(path, columns, encoding=encoding)
            if found:
                return read(found)
        raise
    rows = table.read(LONG | table.present({"text": "text", "author": AUTHOR_COLUMNS[0]}))
    return rows.assign(text=without_guard(rows["text"])) if "text" in rows else rows


def _mturk(table: Table) -> pd.DataFrame:
    """An answer is one column with the label, or a column of true and false for each label."""
    header = [name.strip() for name in table.header]
    slots = [found[1] for name in header if (found := re.fullmatch(r"(?i)Input\.item(_?\d+)", name))]
    if not slots:
        raise DataError(f"{table.path} has no column Input.item_1, so it is not the result of a batch of ours.")
    wanted = [name for name in header if name.lower().startswith(("input.", "answer."))]
    cells = table.read({name.lower(): name for name in [*wanted, "WorkerId", "AssignmentStatus"]})
    if "answer.taskanswers" in cells:
        cells = cells.join(_flattened(cells.pop("answer.taskanswers"), table.path))
    rejected = np.where(cells["assignmentstatus"].str.strip().str.lower() == "rejected", "rejected", "")
    parts = []
    for slot in slots:
        answer = f"answer.label{slot}"
        ticks = {name.removeprefix(f"{answer}."): cells[name] for name in cells if str(name).startswith(f"{answer}.")}
        if answer not in cells and not ticks:
            continue  # the last task's empty places have no answers
        label = cells.get(answer, pd.Series("", cells.index))
        for name, ticked in ticks.items():
            label = label + np.where(ticked.str.strip().str.lower() == "true", name, "")
        part = pd.DataFrame(
            {"item": from_html(cells[f"input.item{slot}"]), "worker": cells["workerid"], "label": label}
        )
        text = {"text": from_html(cells[key])} if (key := f"input.text{slot}") in cells else {}
        parts.append(part.assign(dropped=rejected, **text))
    if not parts:
        raise DataError(f"{table.path} has no column Answer.label{slots[0]}.")
    return pd.concat(parts).sort_index(kind="stable").query("item != ''")


def _flattened(answers: pd.Series, path: Path) -> pd.DataFrame:
    """MTurk's other form, with all of a task's answers as JSON."""
    try:
        table = pd.json_normalize([json.loads(cell)[0] for cell in answers])
    except (ValueError, LookupError, TypeError) as error:
        raise DataError(f"{path}: cannot read the column Answer.taskAnswers ({error}).") from None
    return table.astype(object).fillna("").astype(str).rename(columns=lambda name: f"answer.{name}".lower())


def _label_studio(table: Table) -> pd.DataFrame:
    rows = []
    tasks = (
        task
        for chunk in table.batches(CHUNK_ROWS, wanted_only=True)
        for task in zip(*(values(chunk[name], chunk.field(name)) for name in table.names), strict=True)
    )
    for number, (annotations, data) in enumerate(tasks, 1):
        try:
            rows += [(data["item"], *_annotation(one), data.get("text", "")) for one in annotations or []]
        except (LookupError, TypeError, AttributeError) as error:
            raise DataError(
                f"{table.path}, task {number}: not a Label Studio export of our tasks ({error!r})."
            ) from None
    return pd.DataFrame(rows, columns=["item", "worker", "label", "dropped", "text"]).astype(str)


def _annotation(annotation: dict[str, Any]) -> tuple[Any, str, str]:
    worker = annotation["completed_by"]
    choices = [choice for part in annotation["result"] for choice in part["value"].get("choices", [])]
    skipped = "skipped" if annotation.get("was_cancelled") else ""
    return worker["id"] if isinstance(worker, dict) else worker, " + ".join(choices), skipped
