"""Which of a dataset's labels are problematic and which are harmless, where the user has named only some."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.declared import Declared
from mtlhate.errors import ConfigError, DataError
from mtlhate.tables import Table
from mtlhate.tasks import labels
from mtlhate.tasks.single_label import SingleLabelTask


class LabelledFile(Declared):
    """A user's file to measure a model on. Unlike a corpus, it may hold labels that nobody meant to be there.

    If both sides are named, the rows with any other label are left out. An empty name stands for a blank cell.
    """

    def __init__(self, table: Table, problematic: Sequence[str], harmless: Sequence[str]) -> None:
        """`table` was opened for its posts and its labels, in that order."""
        self.source, name = table, str(table.path)
        problematic, self.harmless = (
            [label.strip() or labels.BLANK for label in side] for side in (problematic, harmless)
        )
        if both := [label for label in self.harmless if labels.is_among(label, problematic)]:
            raise ConfigError(f"The label '{both[0]}' is named as both problematic and harmless.")
        self.named = [*problematic, *self.harmless]
        renames: dict[str, str | None] = {"": labels.BLANK} if labels.BLANK in self.named else {}
        text, label = table.names
        settings = DatasetConfig(name, text=text, label=label, problematic=problematic, labels=renames)
        super().__init__(name, settings, Path())

    def read(self) -> pd.DataFrame:
        return self.source.read(self.columns())

    def label_renames(self, table: pd.DataFrame) -> dict[str, str | None]:
        if self.harmless and self.settings.problematic:
            written = labels.tidy(table["label"], self.name).unique()
            self.labels = {label: None for label in written if label and not labels.is_among(label, self.named)}
        return super().label_renames(table)


def settle_problematic(module: DatasetModule, known: Iterable[tuple[str, bool]]) -> None:
    """Put each label of a dataset on a side, and refuse to guess one.

    A label that is not named takes the side that `known` or a plain yes or no gives it. In a file, one label alone
    beside the named ones is taken for the other side. In a dataset that has problematic labels, the rest are harmless.
    """
    task, is_file = module.task, isinstance(module, LabelledFile)
    harmless = module.harmless if isinstance(module, LabelledFile) else []
    written = [*task.labels, *(label for label in module.labelled.counts if is_file and label not in task.labels)]
    labels.require(module.settings.problematic or (), written, module.name, "problematic")
    labels.require(harmless, written, module.name, "harmless")
    if module.is_auxiliary or not isinstance(task, SingleLabelTask) or (module.problematic and not is_file):
        return

    unnamed = [label for label in task.labels if not labels.is_among(label, [*task.problematic, *harmless])]
    meanings = _meanings(unnamed, known)
    if task.problematic:
        if len(unnamed) > 1 and set(meanings.values()) != {False}:
            raise _ambiguous("harmless", unnamed)
    elif harmless:
        if len(unnamed) > 1 and set(meanings.values()) != {True}:
            raise _ambiguous("problematic", unnamed)
        task.problematic = unnamed
    elif None in meanings.values():
        raise DataError(f"Say which labels are problematic with --problematic. Found: {labels.listing(task.labels)}.")
    else:
        task.problematic = [label for label in unnamed if meanings[label]]


def _meanings(names: Sequence[str], known: Iterable[tuple[str, bool]]) -> dict[str, bool | None]:
    """Whether each label is known to be problematic. It is None for one that is unknown, or known on both sides."""
    sides: dict[str, set[bool]] = {}
    for label, is_problematic in [*labels.YES_OR_NO.items(), *known]:
        sides.setdefault(labels.fold(label), set()).add(is_problematic)
    certain = {label: found.pop() for label, found in sides.items() if len(found) == 1}
    return {name: certain.get(labels.fold(name)) for name in names}


def _ambiguous(side: str, unnamed: Sequence[str]) -> DataError:
    return DataError(
        f"Say which of these labels are {side}, with --{side} for each: {labels.listing(unnamed)}. "
        "Rows with a label that is on neither side are then left out."
    )
