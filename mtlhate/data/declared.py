"""Datasets that a config declares: files, or a Hugging Face dataset."""

import glob
from collections.abc import Mapping
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.splits import ALIASES
from mtlhate.errors import ConfigError, DataError, suggest
from mtlhate.files import as_path
from mtlhate.tables import read_columns, texts


class Declared(DatasetModule):
    def columns(self) -> dict[str, str]:
        """Our name for each column that the settings ask for, and theirs."""
        settings = self.settings
        optional = {"split": settings.split, "group": settings.group}
        required = {"text": settings.text or "text", "label": settings.label or "label"}
        details = {self.detail_column(name): name for name in self.breakdown}
        return required | details | {ours: theirs for ours, theirs in optional.items() if theirs}

    def column_for(self, setting: str, table: pd.DataFrame) -> str | None:
        return setting if setting in table else None

    def detail_column(self, name: str) -> str:
        return f"by {name}"  # the user's name may be one of ours, such as "group"


class Files(Declared):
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
        options = {"encoding": self.settings.encoding, "quoted": self.settings.quoted}
        return pd.concat([read_columns(path, self.columns(), **options) for path in paths])  # type: ignore[arg-type]


class HuggingFace(Declared):
    """Its own splits are pooled and split anew, unless `split: publisher` is set."""

    def read(self) -> pd.DataFrame:
        source = str(self.settings.huggingface)
        folder = as_path(source)
        if (folder / "dataset_dict.json").exists() or (folder / "state.json").exists():
            loaded = datasets.load_from_disk(folder)
        else:
            loaded = datasets.load_dataset(str(folder) if folder.exists() else source, self.settings.subset)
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
                columns[ours] = texts(pa.table({name: table[name]}), name)
        return pd.DataFrame(columns)
