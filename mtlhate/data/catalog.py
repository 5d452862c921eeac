"""What `mtlhate datasets` reports: the datasets on offer, and what is in them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config import Config, DatasetConfig
from mtlhate.config.loading import load_either
from mtlhate.console import log
from mtlhate.data import registry
from mtlhate.data.copies import EMPTY
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.errors import DataError, MtlhateError
from mtlhate.tasks import labels

Names = str | Path | Sequence[str]


def list_datasets(*, data_dir: str | Path | None = None) -> dict[str, dict[str, Any]]:
    """Describe the built-in datasets and those of installed plug-ins. One that cannot be loaded comes with its error.

    Args:
        data_dir: The folder in which to look for their files.

    Example:
        >>> list_datasets()["davidson"]["terms"]
        'MIT'
    """
    entries: dict[str, dict[str, Any]] = {}
    for name in registry.registered():
        try:
            dataset = registry.create(name, DatasetConfig(), data_dir)
        except MtlhateError as error:
            entries[name] = {"error": str(error)}
            continue
        entries[name] = {
            "language": dataset.language,
            "labels": list(dataset.classes),
            "problematic": labels.listed(dataset.problematic),
            "citation": dataset.citation,
            "terms": dataset.terms,
            "on_disk": not dataset.missing_files(),
            "fetchable": bool(dataset.downloads),
        }
    return entries


def fetch_datasets(names: Names, *, data_dir: str | Path | None = None) -> dict[str, dict[str, str]]:
    """Download what is missing. A file that is there is never replaced, and one failure does not stop the rest.

    Args:
        names: The names of datasets, or the path of a config.
        data_dir: The folder to download into.

    Example:
        >>> fetch_datasets(["davidson", "fox"])
    """
    config, problems = _config(names, data_dir), []
    datasets = registry.create_all(config.datasets | config.exclude, config.data_dir)
    for dataset in [dataset for dataset in datasets if dataset.downloads or dataset.files]:
        try:
            for download in dataset.downloads:
                path = dataset.folder / download.file
                if not path.exists():
                    download.fetch(dataset.folder)
                elif not download.matches(path):
                    log.warning(
                        "%s is not the publisher's file, but will be used. To fetch that one, move it away.",
                        path,
                    )
            if missing := dataset.missing_files():
                where = ", ".join(map(str, missing))
                raise DataError(
                    f"Dataset '{dataset.name}' cannot be downloaded. {dataset.instructions} Needed: {where}."
                )
            log.info("%s is in %s", dataset.name, dataset.folder)
        except MtlhateError as error:
            problems.append(str(error))
    if problems:
        raise DataError("\n".join(problems))
    return {dataset.name: {"folder": str(dataset.folder)} for dataset in datasets}


def check_datasets(names: Names, *, data_dir: str | Path | None = None) -> dict[str, dict[str, Any]]:
    """Prepare datasets exactly as a training on them would, and count their rows, labels, duplicates and overlap.

    Args:
        names: The names of datasets, or the path of a config.
        data_dir: The folder in which the corpora lie.

    Example:
        >>> check_datasets("job.yaml")["davidson"]["splits"]
    """
    data = MultiTaskDataModule.from_config(_config(names, data_dir))
    data.split()
    return describe(list(data.datasets.values()))


def describe(datasets: Sequence[DatasetModule]) -> dict[str, dict[str, Any]]:
    """Count what is in datasets that are split."""
    keys = {dataset.name: _labelled_keys(dataset.posts) for dataset in datasets}
    report = {}
    for dataset in datasets:
        posts = dataset.posts
        written = pd.util.hash_pandas_object(dataset.labelled.cells, index=False)
        lengths = posts["text"].str.len()
        shared = {name: len(np.intersect1d(keys[dataset.name], other, True)) for name, other in keys.items()}
        report[dataset.name] = dataset.summary() | {
            "characters": {
                "median": int(lengths.median()),
                "p99": int(lengths.quantile(0.99)),
                "max": int(lengths.max()),
            },
            "duplicates": int(posts["text"].duplicated().sum()),
            "conflicts": int((written.groupby(posts["text"]).nunique() > 1).sum()),
            "overlap": {name: count for name, count in shared.items() if count and name != dataset.name},
        }
    return report


def _labelled_keys(posts: pd.DataFrame) -> np.ndarray:
    return posts.loc[(posts["label"] >= 0) & (posts["copy"] != EMPTY), "key"].unique()


def _config(names: Names, data_dir: str | Path | None) -> Config:
    """Make a config from the names of datasets, or load the one YAML file that is named."""
    names = [str(names)] if isinstance(names, str | Path) else list(map(str, names))
    is_config = len(names) == 1 and Path(names[0]).suffix.lower() in (".yaml", ".yml")
    config = load_either(names[0] if is_config else {"datasets": names})
    config.data_dir = str(data_dir or config.data_dir)
    return config
