"""The votes that count, gathered from one or more files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.errors import DataError
from mtlhate.research.annotation.items import normalize_ids
from mtlhate.research.annotation.scheme import Scheme
from mtlhate.research.annotation.vote_files import read_vote_file
from mtlhate.tables import TableOptions
from mtlhate.tasks import labels

Files = str | Path | Sequence[str | Path]
NO_LABEL = -1
MAX_REPEATS_SHOWN = 5


@dataclass
class Votes:
    """The votes of all workers on all items.

    Attributes:
        table: A row for each vote, in the files' order. `item`, `worker` and `label` are indices into the next three.
        items: Each item's id in the column `item`, with its `text` and `author` if the files give them.
        workers: The workers' names.
        scheme: The labels.
        left_out: How many votes do not count, by reason.
    """

    table: pd.DataFrame
    items: pd.DataFrame
    workers: pd.Index
    scheme: Scheme
    left_out: dict[str, int]

    def counts(self, without: np.ndarray | None = None) -> np.ndarray:
        """Count the votes by item and label, leaving out the workers that the mask `without` marks."""
        votes = self.table
        if without is not None:
            votes = votes[~without[votes["worker"]]]
        counts = np.zeros((len(self.items), len(self.scheme.labels)), dtype=int)
        np.add.at(counts, (votes["item"], votes["label"]), 1)
        return counts


def as_paths(files: Files) -> list[Path]:
    """Turn one file or several into a list of paths."""
    if isinstance(files, str | Path):
        return [Path(files)]
    return [Path(file) for file in files]


def read_votes(files: Files, scheme: Scheme, options: TableOptions) -> Votes:
    """Read the files' votes. Of a worker's votes on one item, only the first counts."""
    paths = as_paths(files)
    rows = pd.concat([_read_checked(path, scheme, options) for path in paths], ignore_index=True)
    counted = rows["dropped"] == ""
    left_out = rows["dropped"][~counted].value_counts().to_dict()
    rows = rows[counted]

    repeated = rows.duplicated(["item", "worker"])
    if repeated.any():
        _warn_of_repeats(rows[repeated])
        left_out["second vote"] = int(repeated.sum())
        rows = rows[~repeated]
    if rows.empty:
        raise DataError(f"There is no vote to count in {', '.join(map(str, paths))}.")

    item_indices, _ = pd.factorize(rows["item"])
    worker_indices, workers = pd.factorize(rows["worker"])
    table = pd.DataFrame({"item": item_indices, "worker": worker_indices, "label": rows["label"].to_numpy()})
    items = rows.filter(["item", "text", "author"]).groupby("item", sort=False, as_index=False).first()
    return Votes(table, items, pd.Index(workers, name="worker"), scheme, left_out)


def label_indices(written: pd.Series, scheme: Scheme, locate: Callable[[int], str]) -> np.ndarray:
    """Return each label's index in the scheme, or NO_LABEL for an empty one.

    An unknown label is an error, for which `locate` describes the row.
    """
    stripped = written.str.strip()
    codes, spellings = pd.factorize(stripped)
    indices = np.array([*labels.places(list(spellings), scheme.names), NO_LABEL])[codes]
    unknown = (indices == NO_LABEL) & (stripped != "").to_numpy(bool)
    if unknown.any():
        row = int(unknown.argmax())
        raise DataError(
            f"{locate(row)}: unknown label {written.iloc[row][:40]!r}, one of {unknown.sum()} such. "
            f"The labels are {labels.listing(scheme.names)}; for others, give --labels."
        )
    return indices


def _read_checked(path: Path, scheme: Scheme, options: TableOptions) -> pd.DataFrame:
    rows = read_vote_file(path, options)
    rows["item"] = normalize_ids(rows["item"])
    rows["worker"] = normalize_ids(rows["worker"])
    answered = rows["label"].str.strip() != ""
    unattributed = answered & ((rows["item"] == "") | (rows["worker"] == ""))
    if unattributed.any():
        raise DataError(f"{path}: vote {unattributed.argmax() + 1} lacks its item or its worker.")

    def locate(row: int) -> str:
        return f"{path}, worker {rows['worker'][row]!r} on item {rows['item'][row]!r}"

    counted = rows["dropped"] == ""
    indices = label_indices(rows["label"].where(counted, ""), scheme, locate)
    rows.loc[counted & ~answered, "dropped"] = "no answer"
    return rows.assign(label=indices)


def _warn_of_repeats(repeats: pd.DataFrame) -> None:
    shown = [f"{vote.worker!r} on {vote.item!r}" for vote in repeats[:MAX_REPEATS_SHOWN].itertuples()]
    if len(repeats) > MAX_REPEATS_SHOWN:
        shown.append("...")
    log.warning("%d second votes on an item are not counted: %s", len(repeats), ", ".join(shown))
