"""Labels as people write them: their spellings, and the numbers and the yes or no that they stand for."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.errors import DataError

MAX_CLASSES = 1000
BLANK = "(blank)"  # how an empty cell is shown, and its name where it is a class
DIGITS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
YES_OR_NO = dict.fromkeys(["1", "true", "yes", "problematic"], True)
YES_OR_NO |= dict.fromkeys(["0", "false", "no", "harmless"], False)


def fold(label: str) -> str:
    """Return the form in which labels are compared: without letter case, Unicode form or stray spaces.

    Programs write one value in several ways, so `1.0`, `true` and `yes` are all `1`, and likewise for `0`.
    """
    plain = " ".join(unicodedata.normalize("NFKC", label).split()).casefold()
    return DIGITS.get(plain) or re.sub(r"^(-?\d+)\.0+$", r"\1", plain)


def is_among(label: str, others: Iterable[str]) -> bool:
    """Return whether a label is one of the others, in any spelling."""
    return fold(label) in map(fold, others)


def listed(given: Any) -> list[str]:
    """Return names as a list of text. From Python one may stand alone, and a label may be a number."""
    return [str(given)] if isinstance(given, str | int) else list(map(str, () if given is None else given))


def tidy(labels: pd.Series, name: str, spellings: Iterable[str] = ()) -> pd.Series:
    """Give each label one spelling: the one in `spellings`, or else its commonest."""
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
    """Refuse a setting of the dataset `name` that lists a label which is not present."""
    known = {fold(label) for label in present}
    for label in wanted:
        if fold(label) not in known:
            raise DataError(
                f"Dataset '{name}': the label '{label}' in '{setting}' does not occur. Its labels: {listing(present)}."
            )


def yes_or_no(cells: pd.Series, where: str) -> np.ndarray:
    """Read cells as booleans. An empty cell is a no."""
    meanings = {cell: (YES_OR_NO | {"": False}).get(fold(cell)) for cell in cells.unique()}
    if unclear := [cell for cell, meaning in meanings.items() if meaning is None]:
        raise DataError(f"{where}: {unclear[0][:40]!r} is neither true nor false.")
    return cells.map(meanings).to_numpy(bool)


def numbers(cells: pd.Series, where: str) -> np.ndarray:
    """Read cells as numbers, with NaN for an empty one."""
    cells = cells.str.strip()
    values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    unreadable = (cells != "").to_numpy(bool) & ~(np.abs(values) <= np.finfo(np.float32).max)
    if unreadable.any():
        cell = cells[unreadable].iloc[0]
        raise DataError(f"{where}: {cell[:40]!r} is not a number. Under 'labels' you can map it to one, or to null.")
    return values.astype(np.float32)


def probabilities(cells: pd.Series, where: str) -> np.ndarray:
    """Read cells that hold yes, no or a number from 0 to 1, with NaN for an empty one."""
    digits = {word: "1" if meaning else "0" for word, meaning in YES_OR_NO.items()}
    values = numbers(rename(cells, digits), where)
    if (outside := (values < 0) | (values > 1)).any():
        raise DataError(
            f"{where}: {cells[outside].iloc[0][:40]!r} is neither yes, no nor a share from 0 to 1. "
            "Under 'labels' you can map it to one of those, or to null."
        )
    return values


def same(some: Iterable[str], others: Iterable[str]) -> bool:
    """Return whether two collections hold the same labels."""
    return set(map(fold, some)) == set(map(fold, others))


def places(wanted: Sequence[str], among: Sequence[str]) -> list[int]:
    """Return the index of each wanted label among the others, or -1."""
    place = {fold(label): index for index, label in enumerate(among)}
    return [place.get(fold(label), -1) for label in wanted]


def listing(labels: Sequence[str]) -> str:
    """Name the first labels in a form that is short enough for a message."""
    return ", ".join(label[:40] for label in islice(labels, 20)) + (", ..." if len(labels) > 20 else "")
