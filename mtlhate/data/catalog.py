"""What `mtlhate datasets` reports: the datasets on offer, and what is in them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtlhate.config import Config, DatasetConfig
from mtlhate.config.loading import load_either
from mtlhate.console import log
from mtlhate.data import labels, registry, splits
from mtlhate.data.cleaning import CLEANINGS, Cleaner
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.joint_splits import split_together
from mtlhate.errors import DataError, MtlhateError

Names = str | Path | Sequence[str]


def list_datasets(*, data_dir: str | Path | None = None) -> dict[str, dict[str, Any]]:
    """A plug-in that cannot be loaded is listed with its error."""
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
    """Download what is missing. A file that is there is never replaced, and one failure does not stop the rest."""
    config, problems = _config(names, data_dir), []
    datasets = _create(config.datasets | config.exclude, config)
    for dataset in [dataset for dataset in datasets if dataset.downloads or dataset.files]:
        try:
            for download in dataset.downloads:
                path = dataset.folder / download.file
                if not path.exists():
                    download.fetch(dataset.folder)
                elif not download.matches(path):
                    log.warning("%s is not the publisher's file. Move it away to fetch that one.", path)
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
    """Read, clean and split as a training on these datasets would."""
    config = _config(names, data_dir)
    datasets, excluded = (_create(part, config) for part in (config.datasets, config.exclude))
    return check(datasets, config.model.cleaning, config.seed, excluded)


def check(
    datasets: Sequence[DatasetModule], cleaning: str = "light", seed: int = 0, excluded: Sequence[DatasetModule] = ()
) -> dict[str, dict[str, Any]]:
    for dataset in [*datasets, *excluded]:
        dataset.load()
        dataset.check_labels()
        dataset.sift(Cleaner(CLEANINGS[cleaning]))
    keys = {dataset.name: np.unique(splits.kept(dataset.posts, "key")) for dataset in datasets}
    split_together(datasets, seed, excluded)
    report = {}
    for dataset in datasets:
        texts = dataset.posts["text"]
        lengths = texts.str.len()
        shared = {name: len(np.intersect1d(keys[dataset.name], other, True)) for name, other in keys.items()}
        report[dataset.name] = dataset.summary() | {
            "characters": {
                "median": int(lengths.median()),
                "p99": int(lengths.quantile(0.99)),
                "max": int(lengths.max()),
            },
            "duplicates": int(texts.duplicated().sum()),
            "conflicts": int((dataset.written.groupby(texts).nunique() > 1).sum()),
            "overlap": {name: count for name, count in shared.items() if count and name != dataset.name},
        }
    return report


def _config(names: Names, data_dir: str | Path | None) -> Config:
    """From datasets' names, or one YAML file."""
    names = [str(names)] if isinstance(names, str | Path) else list(map(str, names))
    is_config = len(names) == 1 and Path(names[0]).suffix.lower() in (".yaml", ".yml")
    config = load_either(names[0] if is_config else {"datasets": names})
    config.data_dir = str(data_dir or config.data_dir)
    return config


def _create(entries: dict[str, DatasetConfig], config: Config) -> list[DatasetModule]:
    return [registry.create(name, settings, config.data_dir) for name, settings in entries.items()]
