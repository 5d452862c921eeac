"""The base class of every dataset: built-in, declared in YAML, or a plug-in."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pytorch_lightning import LightningDataModule
from torch.utils.data import BatchSampler, DataLoader, SubsetRandomSampler

from mtlhate.config import DatasetConfig, components
from mtlhate.config.loading import as_section
from mtlhate.config.schema import TrainingConfig, default_data_dir
from mtlhate.data import splits
from mtlhate.data.category_labels import implied_categories
from mtlhate.data.cleaning import refuse_overlong
from mtlhate.data.downloads import Download
from mtlhate.data.labelling import load_categories, load_labels
from mtlhate.data.targets import Labelled, by_side
from mtlhate.errors import DataError, MtlhateError, suggest
from mtlhate.files import as_path
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.single_label import SingleLabelTask

RowNumbers = np.ndarray | list[int]


@dataclass
class Rows:
    """Some posts of one dataset: their row numbers, texts and targets."""

    rows: np.ndarray
    texts: list[str]
    targets: np.ndarray


class DatasetModule(LightningDataModule):
    """One labelled dataset, as a Lightning DataModule. A subclass implements `read` and names its labels.

    On its own, `setup` reads and splits it, and its loaders give `Rows`. In a `MultiTaskDataModule` it is split
    together with the others, and the same hooks and loaders serve its part of each step.

    Args:
        name: The name of the dataset and of its head. The default is the name of the class, in lower case.
        settings: Its entry in a config.
        data_dir: The folder that holds its `folder`.
        **options: Single settings, with the same keys as in a config.

    Example:
        >>> class Village(DatasetModule):
        ...     problematic = ["hate"]
        ...     def read(self):
        ...         return read_columns("board.csv", {"text": "post", "label": "label"})
        >>> village = Village(weight=2)
        >>> village.setup()
        >>> texts = next(iter(village.train_dataloader())).texts
    """

    task_type: Any = "single_label"  # these four are the defaults of the settings task, label, votes and auxiliary
    label_columns: Sequence[str] = ("label",)
    votes: Sequence[str] = ()
    auxiliary = False
    problematic: Sequence[str] = ()
    categories: Mapping[str, Any] = {}  # what the labels imply for the shared categories; see docs/categories.md
    target_column = ""  # lists the groups that a hateful post attacks, between commas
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
    breakdown: Sequence[str] = ()  # columns by which `evaluate` reports its metrics
    instructions = ""  # how to get the files where there are no downloads

    is_registered = False  # whether it was found by its name, through an entry point
    name: str
    posts: pd.DataFrame  # `load` sets this and the following; see `splits` for its columns
    task: Task
    targets: np.ndarray
    soft_targets: np.ndarray  # with `soft_labels`, those alone
    labelled: Labelled
    has_plain_labels: bool  # whether `posts["label"]` says all that `targets` does
    category_rules: dict[str, tuple[list[str], list[str]]]
    targeted_groups: dict[str, np.ndarray]

    def __init__(
        self,
        name: str | None = None,
        settings: DatasetConfig | None = None,
        data_dir: str | Path | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.name, self.settings = name or type(self).__name__.lower(), settings or DatasetConfig()
        if options:
            self.settings = as_section(DatasetConfig, asdict(self.settings) | options, f"datasets.{self.name}")
        self.data_dir = as_path(data_dir or default_data_dir())
        self.folder = self.data_dir / (self.folder_name or self.name)
        if self.settings.parent:
            self.parent, self.parent_labels = self.settings.parent, ()
        self.standalone, self.is_loaded = True, False
        self.samplers: dict[int, Iterable[RowNumbers]] = {}  # by split; a `MultiTaskDataModule` sets these two
        self.collate: Callable[[Rows], Any] = _unchanged

    @property
    def is_auxiliary(self) -> bool:
        """Whether the dataset is declared to have no say in the verdict."""
        return bool(self.parent or self.auxiliary or self.settings.auxiliary)

    def __repr__(self) -> str:
        rows = f", rows={len(self.posts)}" if self.is_loaded else ""
        return f"{type(self).__name__}(name={self.name!r}{rows})"

    __str__ = __repr__  # Lightning's would build the loaders

    def read(self) -> pd.DataFrame:
        """Return a row for each post, with the column `text` and the label columns.

        The settings `group`, `split` and `context` can name any other column. Columns with those names are the
        defaults of the first two. A column `dropped` gives the reason to leave a row out.
        """
        raise NotImplementedError("a DatasetModule must implement read()")

    def missing_files(self) -> list[Path]:
        """Return the expected files that are not on disk."""
        names = [*labels.listed(self.files), *(download.file for download in self.downloads)]
        return [self.folder / name for name in names if not (self.folder / name).is_file()]

    # Lightning's hooks

    def setup(self, stage: str | None = None) -> None:
        """Read the rows. A dataset that stands alone also drops duplicates and splits itself."""
        from mtlhate.data.preparation import split  # which imports this module

        if not self.is_loaded:
            self.load()
            if self.standalone:
                split([self])

    def train_dataloader(self) -> DataLoader[Any]:
        return self.dataloader(self._sampler(splits.TRAIN))

    def val_dataloader(self) -> DataLoader[Any]:
        return self.dataloader(self._sampler(splits.VALIDATION))

    def test_dataloader(self) -> DataLoader[Any]:
        return self.dataloader(self._sampler(splits.TEST))

    def dataloader(self, sampler: Iterable[RowNumbers], **options: Any) -> DataLoader[Any]:
        """Return a loader with a batch for each list of rows that the sampler gives. `options` go to `DataLoader`."""
        return DataLoader(self, sampler=sampler, batch_size=None, collate_fn=self.collate, **options)  # type: ignore[arg-type]

    def __getitem__(self, rows: RowNumbers) -> Rows:
        """Fetch a batch. A subclass may change its texts, for instance to augment them."""
        rows = np.asarray(rows, np.int64)
        return Rows(rows, self.texts(rows), self.targets[rows])

    # The rows

    def load(self) -> None:
        """Read the rows into `posts`, and their labels into `task` and `targets`."""
        table = self._read_checked()
        posts = self.posts = pd.DataFrame({"text": self.cells_of(table, "text")})
        lengths = posts["text"].str.len()
        refuse_overlong(lengths.max(), f"Row {lengths.argmax() + 1} of dataset '{self.name}'")
        posts["dropped"] = self.cells_of(table, "dropped") if "dropped" in table else ""
        split = self.column_for("split", table)
        posts["split"] = splits.parse_splits(self.cells_of(table, split), self.name) if split else np.int8(splits.UNSET)
        if group := self.column_for("group", table):
            names = self.cells_of(table, group).str.strip().str.casefold()
            posts["group"] = pd.util.hash_array(names.where(names != "", posts["text"]).to_numpy(object))
        if self.settings.context:
            posts["context"] = self.cells_of(table, str(self.column_for("context", table)))
        self.details = pd.DataFrame({name: self.cells_of(table, self.detail_column(name)) for name in self.breakdown})
        self._texts = pa.array(posts["text"])
        load_labels(self, table)
        load_categories(self, table)
        self.is_loaded = True

    def column_for(self, setting: str, table: pd.DataFrame) -> str | None:
        """Return the column for a setting such as `split`: the one that it names, else the one called so, if any."""
        named = getattr(self.settings, setting)
        return setting if setting in table and named in (None, "publisher") else named

    def detail_column(self, name: str) -> str:
        """Return the column in which `read` puts a column of the breakdown."""
        return name

    def target_columns(self) -> dict[str, str]:
        """Return the name of each label or vote column, and the column in which `read` puts it."""
        named = self.settings.votes or labels.listed(self.settings.label) or self.votes or self.label_columns
        return {name: name for name in labels.listed(named)}

    def label_renames(self, table: pd.DataFrame) -> dict[str, str | None]:
        """Return the new name of each label that is renamed, or None for one whose rows are dropped."""
        renames = {str(old): new if new is None else str(new) for old, new in self.labels.items()}
        return renames | (self.settings.labels or {})

    def rows(self, split: int) -> np.ndarray:
        """Return the numbers of the rows that are in use in a split."""
        return np.flatnonzero((self.posts["split"] == split) & (self.posts["dropped"] == ""))

    def texts(self, rows: np.ndarray) -> list[str]:
        """Return the texts of these rows, as they were read."""
        return [self._texts[row].as_py() for row in rows.tolist()]  # Arrow's `take` would first copy the whole column

    def problematic_posts(self) -> pd.Series:
        """Return whether each row is problematic. It is missing where the labels do not tell."""
        has_say = bool(self.task.problematic) or (isinstance(self.task, SingleLabelTask) and not self.is_auxiliary)
        probability = self.task.verdict_targets(self.targets) if self.task.problematic else np.zeros(len(self.targets))
        return pd.Series(probability >= 0.5, dtype="boolean").where(~np.isnan(probability) & has_say)

    def category_targets(self) -> pd.DataFrame:
        """Return each row's probability of each category that the labels speak of, with NaN where they do not tell."""
        implied = implied_categories(self.task, self.targets, self.category_rules)
        return pd.DataFrame(implied | self.targeted_groups, self.posts.index)

    def summary(self) -> dict[str, Any]:
        """Count the rows that were read, by label, by the reason for dropping them, and by split."""
        dropped = self.posts["dropped"]
        renamed = {old: new for old, new in self.labelled.origins if self.settings.labels and new and new != old}
        return {
            "rows_read": len(self.posts),
            "labels": self.labelled.counts,
            "sides": by_side(self.task, self.labelled.origins, self.is_auxiliary),
            **({"renamed": renamed} if renamed else {}),
            "dropped": dropped[dropped != ""].value_counts().sort_index().to_dict(),
            "splits": {name: len(self.rows(split)) for name, split in splits.SPLITS.items()},
        }

    def settings_to_store(self) -> DatasetConfig:
        """Return the settings from which the dataset can be created again, also if it was created from Python."""
        cls = type(self)
        is_own_class = not cls.__module__.startswith("mtlhate.") and "<locals>" not in cls.__qualname__
        if is_own_class and not (self.settings.module or self.is_registered):
            return replace(self.settings, module=components.path_of(cls))
        return self.settings

    def fingerprint(self) -> str:
        """Return a digest that changes with any text, target or label, and with any split made so far."""
        task = self.task
        digest = hashlib.sha256(pd.util.hash_pandas_object(self.posts).to_numpy().tobytes())
        # Experiments find their stored runs by this digest, so its form is fixed.
        digest.update(f"Task(name={task.name!r}, labels={task.labels!r}, problematic={task.problematic!r})".encode())
        if not self.has_plain_labels:
            digest.update(self.targets.tobytes())
        if self.settings.target:
            digest.update(self.category_targets().to_csv().encode())
        return digest.hexdigest()[:10]

    def _sampler(self, split: int) -> Iterable[RowNumbers]:
        if split in self.samplers:
            return self.samplers[split]
        rows = self.rows(split).tolist()
        order = SubsetRandomSampler(rows) if split == splits.TRAIN else rows
        return BatchSampler(order, TrainingConfig.batch_size, drop_last=False)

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

    def cells_of(self, table: pd.DataFrame, name: str) -> pd.Series:
        """Return a column of what `read` gave as text, with "" for a missing value."""
        if name not in table:
            raise DataError(f"Dataset '{self.name}' has no column '{name}'. {suggest(name, map(str, table))}")
        return table[name].astype("string[pyarrow]").fillna("")


def _unchanged(rows: Rows) -> Rows:
    return rows
