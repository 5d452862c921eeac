"""The one way from datasets as read to the rows that train, validate and test a model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate.config import ModelConfig
from mtlhate.data import splits
from mtlhate.data.cache import TokenCache, identities
from mtlhate.data.cleaning import CLEANINGS, KEY_VERSIONS, Cleaner
from mtlhate.data.copies import EMPTY, IDENTITY, hash64, link_cut_posts
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.joint_splits import split_together
from mtlhate.data.split_file import SplitFile
from mtlhate.data.tokenizer import CONTEXT_CHARS, Tokenizer
from mtlhate.errors import DataError
from mtlhate.tasks import labels
from mtlhate.tasks.single_label import SingleLabelTask


def prepare(
    datasets: Sequence[DatasetModule],
    tokenizer: Tokenizer,
    cache_dir: Path,
    seed: int = 0,
    excluded: Sequence[DatasetModule] = (),
    seen: np.ndarray | None = None,
    split_file: SplitFile | None = None,
) -> dict[str, TokenCache]:
    """Read, tokenise and split datasets together, and return each one's token ids.

    Posts of the `excluded` datasets stay out of training and validation. Posts whose key is in `seen`, since an
    earlier model trained on them, stay out of the test splits. A `split_file` wins over the seed.
    """
    everything = [*datasets, *excluded]
    read_all(everything)
    tokens = {d.name: TokenCache(d.posts["text"], tokenizer, cache_dir, d.name) for d in everything}
    for dataset in everything:
        deduplicate(dataset, tokens[dataset.name].identities())
    if split_file:
        split_file.apply(datasets)
    split_together(datasets, seed, excluded, seen)
    return tokens


def context_tokens(datasets: Sequence[DatasetModule], tokenizer: Tokenizer, cache_dir: Path) -> dict[str, TokenCache]:
    """Return the token ids of the contexts, for each dataset that has them."""
    contexts = {d.name: d.posts["context"].str.slice(-CONTEXT_CHARS) for d in datasets if "context" in d.posts}
    return {
        name: TokenCache(texts, tokenizer, cache_dir, f"the contexts of {name}") for name, texts in contexts.items()
    }


def split(datasets: Sequence[DatasetModule], seed: int = 0) -> None:
    """Split datasets that are loaded as `prepare` does, where there is no tokenizer to tell copies of a post by."""
    clean = Cleaner(CLEANINGS[ModelConfig.cleaning], KEY_VERSIONS[ModelConfig.cleaning])
    for dataset in datasets:
        deduplicate(dataset, identities(dataset.posts["text"], clean))
    split_together(datasets, seed)


def read_all(datasets: Sequence[DatasetModule]) -> None:
    """Read datasets, and refuse labels that cannot be trained on."""
    for dataset in datasets:
        read_anew(dataset)
        _check_labels(dataset)


def read_anew(dataset: DatasetModule) -> None:
    """Read a dataset through its own Lightning hooks, without letting it split itself."""
    dataset.standalone, dataset.is_loaded = False, False
    dataset.prepare_data()
    dataset.setup("fit")
    if not dataset.is_loaded:  # its own `setup` does not call ours
        dataset.load()


def deduplicate(dataset: DatasetModule, found: pd.DataFrame) -> None:
    """Drop empty and repeated posts, given the `copy`, `key` and `opening` of each row.

    A post in another context is no repeat, as it may mean something else. It keeps its `key`, and so its split.
    """
    posts = dataset.posts
    posts[IDENTITY] = found
    link_cut_posts([posts])
    splits.drop(posts, posts["copy"] == EMPTY, "empty")
    if "context" in posts:
        posts["copy"] ^= np.array([hash64(text) if text else 0 for text in posts["context"].str.strip()], np.uint64)
    if dataset.task.averages_copies:
        _average_copies(dataset)
    splits.drop_duplicates(posts)


def checksum(dataset: DatasetModule) -> str:
    """Return a digest of a prepared dataset's posts and their targets, whatever their order."""
    rows = pd.DataFrame(dataset.targets).assign(copy=dataset.posts["copy"])
    return f"{pd.util.hash_pandas_object(rows, index=False).to_numpy().sum():016x}"


def _average_copies(dataset: DatasetModule) -> None:
    """Give all copies of a post their mean target, so that whichever one is kept speaks for all."""
    rows = splits.kept(dataset.posts, "copy", "split")
    targets = pd.DataFrame(dataset.targets[rows.index], rows.index, dtype=float)
    dataset.targets[rows.index] = targets.groupby([rows["copy"], rows["split"]]).transform("mean")
    dataset.posts.loc[rows.index, "label"] = dataset.task.strata(dataset.targets[rows.index])


def _check_labels(dataset: DatasetModule) -> None:
    name, settings, task = dataset.name, dataset.settings, dataset.task
    labels.require(filter(None, settings.labels or ()), list(filter(None, dataset.labelled.written)), name, "labels")
    if settings.problematic and dataset.is_auxiliary:
        cause = "has a parent" if dataset.parent else "is auxiliary"
        raise DataError(f"Dataset '{name}' {cause}, so it has no say in verdicts: remove 'problematic'.")
    if settings.parent_labels and not dataset.parent:
        raise DataError(f"Dataset '{name}' has 'parent_labels', but no 'parent'.")
    task.check()
    for category, (yes, unknown) in dataset.category_rules.items() if settings.categories else ():
        labels.require([*yes, *unknown], task.labels, name, f"categories.{category}")
    labels.require(dataset.problematic, task.labels, name, "problematic")
    if isinstance(task, SingleLabelTask) and not (task.problematic or dataset.is_auxiliary):
        raise DataError(
            f"Dataset '{name}' needs 'problematic', a list of some of: {labels.listing(task.labels)}. "
            "If it should have no say in the verdict, set auxiliary: true."
        )
