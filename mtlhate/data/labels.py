"""A dataset's classes, and the way from labels as written to them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.errors import DataError

MAX_CLASSES = 1000
YES_OR_NO = dict.fromkeys(["1", "true", "yes", "problematic"], True)
YES_OR_NO |= dict.fromkeys(["0", "false", "no", "harmless"], False)


@dataclass(frozen=True)
class Task:
    """What one head predicts. With a `parent` it refines some of that task's labels, and has no say in verdicts."""

    name: str
    labels: list[str]
    problematic: list[str]
    parent: str | None = field(default=None, repr=False)  # the repr goes into the names of experiments' runs
    parent_labels: list[str] = field(default_factory=list, repr=False)

    @property
    def flags(self) -> list[bool]:
        return [label in self.problematic for label in self.labels]


def fold(label: str) -> str:
    """Labels are the same whatever their letter case, Unicode form and stray spaces, and 1.0 is 1."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(unicodedata.normalize("NFKC", label).split()).casefold())


def listed(given: Any) -> list[str]:
    """Names from Python, where one may stand alone, and a label may be a number."""
    return [str(given)] if isinstance(given, str | int) else list(map(str, () if given is None else given))


def tidy(labels: pd.Series, name: str, spellings: Iterable[str] = ()) -> pd.Series:
    """One spelling for each label: the given one, else the commonest."""
    found = labels.value_counts().index
    if len(found) > MAX_CLASSES:
        raise DataError(f"Dataset '{name}' has {len(found):,} different labels. Is 'label' the right column?")
    spelling: dict[str, str] = {}
    for label in [*spellings, *found]:
        spelling.setdefault(fold(label), " ".join(label.split()))
    return labels.map({label: spelling[fold(label)] for label in found})


def rename(labels: pd.Series, mapping: Mapping[str, str | None]) -> pd.Series:
    """Apply a label mapping. Labels that it does not name stay; those that it maps to None become missing."""
    folded = {fold(old): new for old, new in mapping.items()}
    return labels.map({label: folded.get(fold(label), label) for label in labels.unique()})


def require(wanted: Iterable[str], present: Sequence[str], name: str, setting: str) -> None:
    known = {fold(label) for label in present}
    for label in wanted:
        if fold(label) not in known:
            raise DataError(
                f"Dataset '{name}': the label '{label}' in '{setting}' does not occur. Its labels: {listing(present)}."
            )


def yes_or_no(cells: pd.Series, where: str) -> np.ndarray:
    """An empty cell is a no."""
    meanings = {cell: (YES_OR_NO | {"": False}).get(fold(cell)) for cell in cells.unique()}
    if unclear := [cell for cell, meaning in meanings.items() if meaning is None]:
        raise DataError(f"{where}: {unclear[0][:40]!r} is neither true nor false.")
    return cells.map(meanings).to_numpy(bool)


def same(some: Iterable[str], others: Iterable[str]) -> bool:
    return set(map(fold, some)) == set(map(fold, others))


def places(wanted: Sequence[str], among: Sequence[str]) -> list[int]:
    """Where each label stands among the others, or -1."""
    place = {fold(label): index for index, label in enumerate(among)}
    return [place.get(fold(label), -1) for label in wanted]


def listing(labels: Sequence[str]) -> str:
    return ", ".join(label[:40] for label in islice(labels, 20)) + (", ..." if len(labels) > 20 else "")
