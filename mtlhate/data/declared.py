"""Datasets that a config declares: files, a DataFrame, or a Hugging Face dataset."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets
import pandas as pd
import pyarrow as pa

from mtlhate.config import DatasetConfig, components
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.posts import table_options
from mtlhate.data.splits import ALIASES
from mtlhate.errors import ConfigError, DataError, suggest
from mtlhate.files import as_path
from mtlhate.tables import Table, texts
from mtlhate.tables.cells import as_text, json_texts
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.spans import SpanTask


class Declared(DatasetModule):
    """A dataset whose settings name its columns."""

    def columns(self) -> dict[str, str]:
        """Return our name for each column that the settings ask for, and the source's."""
        settings = self.settings
        if settings.votes and settings.label:
            raise ConfigError(f"Dataset '{self.name}' has both 'label' and 'votes'. Keep one.")
        optional = {"split": settings.split, "group": settings.group, "context": settings.context}
        targets = {ours: theirs for theirs, ours in self.target_columns().items()}
        details = {self.detail_column(name): name for name in [*self.breakdown, settings.target] if name}
        chosen = {ours: theirs for ours, theirs in optional.items() if theirs}
        return {"text": settings.text or "text"} | targets | details | chosen

    @property
    def list_columns(self) -> list[str]:
        """Our names for the columns that may hold lists: the label column, where the labels are spans."""
        task = components.as_component(self.settings.task or self.task_type, f"datasets.{self.name}.task")
        has_spans = issubclass(
            components.import_class(task["class_path"], Task, f"the task of '{self.name}'"), SpanTask
        )
        return list(self.target_columns().values()) if has_spans else []

    def target_columns(self) -> dict[str, str]:
        names = super().target_columns()
        return dict.fromkeys(names, "label") if len(names) == 1 else {name: f"label {name}" for name in names}

    def column_for(self, setting: str, table: pd.DataFrame) -> str | None:
        return setting if setting in table else None

    def detail_column(self, name: str) -> str:
        return f"by {name}"  # the user's name may be one of ours, such as "group"


class FrameDataset(Declared):
    """A dataset from a pandas DataFrame.

    Args:
        name: The name of the dataset and of its head.
        frame: A row for each post.
        settings: Its entry in a config.
        **options: Single settings, with the same keys as in a config.

    Example:
        >>> ratings = FrameDataset("ratings", frame, text="post", task="regression", label="rudeness")
    """

    def __init__(self, name: str, frame: pd.DataFrame, settings: DatasetConfig | None = None, **options: Any) -> None:
        super().__init__(name, settings, **options)
        if self.settings.path or self.settings.huggingface or self.settings.module:
            raise ConfigError(f"Dataset '{name}' is given as a DataFrame, so its settings cannot name another source.")
        self.frame = pd.DataFrame(frame).rename(columns=str)

    def read(self) -> pd.DataFrame:
        columns = self.columns()
        lists = [columns[ours] for ours in self.list_columns if columns[ours] in self.frame]
        frame = self.frame.assign(**{name: self.frame[name].map(as_text, na_action="ignore") for name in lists})
        found = {ours: self.cells_of(frame, theirs) for ours, theirs in columns.items()}
        return pd.DataFrame({ours: cells.array for ours, cells in found.items()})


class Files(Declared):
    """A dataset from the files that `path` names."""

    def read(self) -> pd.DataFrame:
        path = self.settings.path
        if not isinstance(path, Mapping):
            return self._read_all(path)
        if self.settings.split:
            raise ConfigError(f"Dataset '{self.name}' has both a file for each split and a 'split' column.")
        return pd.concat([self._read_all(patterns).assign(split=split) for split, patterns in path.items()])

    def _read_all(self, patterns: str | list[str]) -> pd.DataFrame:
        paths = []
        for pattern in patterns if isinstance(patterns, list) else [patterns]:
            path = as_path(str(pattern))
            matches = [] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
            paths += [Path(match) for match in matches] or [path]
        columns, options = self.columns(), table_options(self.settings)
        return pd.concat(
            [Table(path, list(columns.values()), options).read(columns, self.list_columns) for path in paths]
        )


class HuggingFace(Declared):
    """A Hugging Face dataset. Its own splits are pooled and split anew, unless `split: publisher` is set."""

    def label_renames(self, table: pd.DataFrame) -> dict[str, str | None]:
        """The hub gives -1 to rows whose label is withheld. It is a class only where the settings name it."""
        has_classes = self.settings.task in (None, "single_label", "multilabel") and not self.settings.votes
        if has_classes and not labels.is_among("-1", self.settings.problematic or ()):
            self.labels = {"-1": ""}
        return super().label_renames(table)

    def read(self) -> pd.DataFrame:
        source = str(self.settings.huggingface)
        folder = as_path(source)
        if (folder / "dataset_dict.json").exists() or (folder / "state.json").exists():
            loaded = datasets.load_from_disk(folder)
        else:
            source = str(folder) if folder.exists() else source
            loaded = datasets.load_dataset(source, self.settings.subset, revision=self.settings.revision)
        parts = loaded if isinstance(loaded, Mapping) else {"train": loaded}
        if self.settings.split == "publisher":
            parts = {split: part for split, part in parts.items() if split in ALIASES}
        return pd.concat([self._read_part(part, str(split)) for split, part in parts.items()])

    def _read_part(self, part: datasets.Dataset, split: str) -> pd.DataFrame:
        actual = {name.strip().casefold(): name for name in part.column_names}
        table = part.with_format("arrow")[:]
        columns: dict[str, list[str] | str] = {}
        for ours, theirs in self.columns().items():
            if (ours, theirs) == ("split", "publisher"):
                columns[ours] = split
            elif (name := actual.get(theirs.strip().casefold())) is None:
                raise DataError(f"Dataset '{self.name}' has no column '{theirs}'. {suggest(theirs, part.column_names)}")
            elif isinstance(feature := part.features[name], datasets.ClassLabel):
                names = dict(enumerate(feature.names))
                columns[ours] = [names.get(index, "") for index in table[name].to_pylist()]
            else:
                read = json_texts if ours in self.list_columns else texts
                columns[ours] = read(pa.table({name: table[name]}), name)
        return pd.DataFrame(columns)
