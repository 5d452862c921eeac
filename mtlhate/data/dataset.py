"""The base class of every dataset: built-in, declared in YAML, or a plug-in."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from mtlhate.config import DatasetConfig
from mtlhate.data import labels, soft, splits
from mtlhate.data.cache import EMPTY, TokenCache, identities
from mtlhate.data.cleaning import Cleaner, refuse_overlong
from mtlhate.data.downloads import Download
from mtlhate.data.labels import Task
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import DataError, MtlhateError, suggest
from mtlhate.files import as_path


@dataclass
class Rows:
    """Some posts of one dataset."""

    rows: np.ndarray
    ids: list[np.ndarray]
    labels: np.ndarray
    shares: np.ndarray  # of each class in each post's label


class DatasetModule(LightningDataModule):
    """One labelled dataset. A subclass implements `read` and names its `problematic` labels."""

    problematic: Sequence[str] = ()
    labels: Mapping[str, str | None] = {}  # label as read -> class; None drops its rows
    classes: Sequence[str] = ()  # shown by `datasets list`, as are the next three
    language = ""
    citation = ""
    terms = ""
    folder_name = ""  # in the data folder, if not the dataset's name
    files: Sequence[str] = ()  # expected in `folder`
    downloads: Sequence[Download] = ()
    parent: str | None = None  # the dataset whose `parent_labels` this one refines
    parent_labels: Sequence[str] = ()
    soft_labels = False
    least_confidence = 0.0
    test_only = False  # whether it is never trained on; `read` may then skip any training rows
    official_test = False  # whether it is judged on its test split even by models that never trained on it
    breakdown: Sequence[str] = ()  # columns by which `evaluate` reports accuracy
    instructions = ""  # how to get the files where there are no downloads

    name: str
    posts: pd.DataFrame
    task: Task

    def __init__(self, name: str, settings: DatasetConfig, data_dir: Path) -> None:
        super().__init__()
        self.name, self.settings, self.data_dir = name, settings, as_path(data_dir)
        self.folder = self.data_dir / (self.folder_name or name)
        if settings.parent:
            self.parent, self.parent_labels = settings.parent, ()

    def read(self) -> pd.DataFrame:
        """A row for each post, with the columns `text` and `label`.

        Further columns are on offer to the `group` and `split` settings. Columns with those names are the default,
        and a column `dropped` gives the reason to leave a row out. For soft labels, see `data/soft.py`.
        """
        raise NotImplementedError("a DatasetModule must implement read()")

    def missing_files(self) -> list[Path]:
        names = [*labels.listed(self.files), *(download.file for download in self.downloads)]
        return [self.folder / name for name in names if not (self.folder / name).is_file()]

    def load(self) -> None:
        """Read the rows into `posts`, and settle their labels."""
        table = self._read_checked()
        posts = self.posts = pd.DataFrame({"text": self._column(table, "text")})
        lengths = posts["text"].str.len()
        refuse_overlong(lengths.max(), f"Row {lengths.argmax() + 1} of dataset '{self.name}'")
        posts["dropped"] = self._column(table, "dropped") if "dropped" in table else ""
        split = self.column_for("split", table)
        posts["split"] = splits.parse_splits(self._column(table, split), self.name) if split else np.int8(splits.UNSET)
        if group := self.column_for("group", table):
            names = self._column(table, group).str.strip().str.casefold()
            posts["group"] = pd.util.hash_array(names.where(names != "", posts["text"]).to_numpy(object))
        self.details = pd.DataFrame({name: self._column(table, self.detail_column(name)) for name in self.breakdown})
        mapping = {str(old): new if new is None else str(new) for old, new in self.labels.items()}
        mapping |= self.settings.labels or {}
        self._settle_labels(self._column(table, "label"), mapping)
        self.shares: np.ndarray | None = None
        least, most = self.settings.least_confidence, self.settings.most_deviation
        if self.soft_labels:
            self.shares = soft.shares(soft.means_of(table), mapping, self.task.labels, self.name)
            least = self.least_confidence if least is None else least
            splits.drop(posts, soft.doubtful(table, least, most, self.name), "uncertain label")
        elif (least, most) != (None, None):
            raise DataError(f"Dataset '{self.name}' has no soft labels for 'least_confidence' or 'most_deviation'.")

    def column_for(self, setting: str, table: pd.DataFrame) -> str | None:
        """For `split` or `group`: the column that the settings name, else the one called so, if there is any."""
        named = getattr(self.settings, setting)
        return setting if setting in table and named in (None, "publisher") else named

    def detail_column(self, name: str) -> str:
        """Where `read` puts a column of the breakdown."""
        return name

    def check_labels(self) -> None:
        """Refuse labels that cannot be trained on."""
        name, names = self.name, self.task.labels
        labels.require(self.settings.labels or (), list(self.labels_read), name, "labels")
        if len(names) < 2:
            found = f"only one class, '{names[0][:40]}'" if names else "no labelled row"
            raise DataError(f"Dataset '{name}' has {found}; it needs two classes or more.")
        if self.parent:
            if self.settings.problematic:
                raise DataError(f"Dataset '{name}' has a parent, so it has no say in verdicts: remove 'problematic'.")
            return
        if self.settings.parent_labels:
            raise DataError(f"Dataset '{name}' has 'parent_labels', but no 'parent'.")
        if not self.problematic:
            raise DataError(f"Dataset '{name}' needs 'problematic', a list of some of: {labels.listing(names)}.")
        labels.require(self.problematic, names, name, "problematic")
        if all(self.task.flags):
            raise DataError(f"Dataset '{name}' has no harmless class: all its labels are in 'problematic'.")

    def sift(self, clean: Cleaner) -> None:
        """Drop empty and repeated posts, without tokenising them."""
        self._sift(identities(self.posts["text"], clean))

    def tokenize(self, tokenizer: Tokenizer, cache_dir: Path) -> None:
        """Like `sift`, and make the token ids ready for `dataloader`."""
        self.tokens = TokenCache(self.posts["text"], tokenizer, cache_dir, self.name)
        found = self.tokens.identities()
        found.loc[self.tokens.lengths == 0, "copy"] = EMPTY
        self._sift(found)

    def rows(self, split: int) -> np.ndarray:
        return np.flatnonzero((self.posts["split"] == split) & (self.posts["dropped"] == ""))

    def dataloader(self, sampler: Iterable[np.ndarray]) -> DataLoader[Any]:
        """One batch for each array of row numbers that the sampler gives."""
        return DataLoader(self, sampler=sampler, batch_size=None, collate_fn=lambda rows: rows)  # type: ignore[arg-type]

    def __getitem__(self, rows: np.ndarray) -> Rows:
        shares = (self.targets[rows, None] == np.arange(len(self.task.labels))).astype(np.float32)
        if self.shares is not None:
            shares = np.where(np.isnan(self.shares[rows]), shares, self.shares[rows])
        return Rows(rows, [self.tokens[row] for row in rows.tolist()], self.targets[rows], shares)

    def summary(self) -> dict[str, Any]:
        dropped = self.posts["dropped"]
        return {
            "rows_read": len(self.posts),
            "labels": self.labels_read,
            "dropped": dropped[dropped != ""].value_counts().sort_index().to_dict(),
            "splits": {name: len(self.rows(split)) for name, split in splits.SPLITS.items()},
        }

    def checksum(self) -> str:
        """Changes with any text, label or split in use."""
        rows = splits.kept(self.posts, "copy", "label", "split")
        digest = hashlib.sha256(rows.to_numpy(np.uint64).tobytes())
        digest.update(b"" if self.shares is None else self.shares.tobytes())
        return digest.hexdigest()[:16]

    def _read_checked(self) -> pd.DataFrame:
        if missing := self.missing_files():
            remedy = f"Run 'mtlhate datasets fetch {self.name}'." if self.downloads else self.instructions
            problem = f"Dataset '{self.name}' needs the file {missing[0]}. {remedy}".strip()
            raise DataError(f"{problem} If it lies elsewhere, name that data folder with data_dir or --data-dir.")
        try:
            table = pd.DataFrame(self.read()).reset_index(drop=True)
        except MtlhateError:
            raise
        except Exception as error:  # `read` may be anybody's code
            raise DataError(f"Cannot read dataset '{self.name}': {type(error).__name__}: {error}") from error
        if table.empty:
            raise DataError(f"Dataset '{self.name}' has no rows.")
        if table.columns.has_duplicates:
            raise DataError(f"Dataset '{self.name}' has two columns '{table.columns[table.columns.duplicated()][0]}'.")
        if "dropped" in table and pd.api.types.is_numeric_dtype(table["dropped"]):
            raise DataError(f"Dataset '{self.name}': the column 'dropped' must hold a reason as text, or be empty.")
        return table

    def _column(self, table: pd.DataFrame, name: str) -> pd.Series:
        if name not in table:
            raise DataError(f"Dataset '{self.name}' has no column '{name}'. {suggest(name, map(str, table))}")
        return table[name].astype("string[pyarrow]").fillna("")

    def _settle_labels(self, written: pd.Series, mapping: Mapping[str, str | None]) -> None:
        self.problematic = [] if self.parent else labels.listed(self.settings.problematic or self.problematic)
        written = self.written = labels.tidy(written, self.name)
        self.labels_read = written[written != ""].value_counts().sort_index().to_dict()
        named = labels.rename(written, mapping)
        splits.drop(self.posts, written == "", "no label")
        splits.drop(self.posts, named.isna(), "label left out")
        named = labels.tidy(named.fillna(""), self.name, spellings=self.problematic)
        names = sorted(named[self.posts["dropped"] == ""].unique(), key=labels.fold)
        flagged = {labels.fold(label) for label in self.problematic}
        problematic = [name for name in names if labels.fold(name) in flagged]
        refined = labels.listed(self.settings.parent_labels or self.parent_labels)
        self.task = Task(self.name, names, problematic, self.parent, refined)
        self.posts["label"] = self.targets = pd.Index(names).get_indexer(named)

    def _sift(self, found: pd.DataFrame) -> None:
        self.posts[["copy", "key"]] = found
        splits.drop(self.posts, self.posts["copy"] == EMPTY, "empty")
        splits.drop_duplicates(self.posts)
