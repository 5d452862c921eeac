"""From a dataset's name and settings to its `DatasetModule`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import pandas as pd

from mtlhate.config import DatasetConfig, components
from mtlhate.config.loading import as_section
from mtlhate.config.schema import default_data_dir
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.declared import Files, FrameDataset, HuggingFace
from mtlhate.errors import ConfigError, suggest
from mtlhate.files import as_path

GROUP = "mtlhate.datasets"
Datasets = Sequence[DatasetModule | str] | Mapping[str, Mapping[str, Any]]


def registered() -> dict[str, list[EntryPoint]]:
    """Return the entry points of the built-in datasets and of installed plug-ins, by name."""
    points = entry_points(group=GROUP)
    return {name: list(points.select(name=name)) for name in sorted(points.names)}


def is_file(name: str) -> bool:
    """Return whether an argument that may be a dataset's name means a file."""
    return name not in registered() and bool(Path(name).suffix or "*" in name or as_path(name).exists())


def create(name: str, settings: DatasetConfig, data_dir: str | Path | None) -> DatasetModule:
    """Create the dataset of one entry in a config, without reading it."""
    data_dir = Path(data_dir or default_data_dir())
    sources = [key for key in ("path", "huggingface", "module") if getattr(settings, key)]
    is_on_hub = settings.huggingface and not as_path(settings.huggingface).exists()
    if settings.revision and not is_on_hub:
        raise ConfigError(f"Dataset '{name}' has a 'revision', which is only for a dataset on the Hugging Face hub.")
    match sources:
        case ["path"]:
            return Files(name, settings, data_dir)
        case ["huggingface"]:
            return HuggingFace(name, settings, data_dir)
        case ["module"] | ["path", "module"]:
            found = components.import_class(str(settings.module), DatasetModule, f"dataset '{name}'")
            return _plug_in(lambda: found, name, settings, data_dir)
        case []:
            if settings.text or (name not in registered() and (settings.label or settings.votes)):
                raise ConfigError(
                    f"Dataset '{name}' names its columns, but no 'path' or 'huggingface' to read. A DataFrame goes "
                    f"to 'train' as frames={{'{name}': frame}}, and to 'evaluate' in place of the name."
                )
            dataset = _plug_in(_entry_point(name).load, name, settings, data_dir)
            dataset.is_registered = True
            return dataset
    raise ConfigError(f"Dataset '{name}' has both '{sources[0]}' and '{sources[1]}'. Keep one.")


def create_all(
    entries: Mapping[str, DatasetConfig], data_dir: str | Path, frames: Mapping[str, pd.DataFrame] | None = None
) -> list[DatasetModule]:
    """Create the datasets of a config's section. One that is named in `frames` reads that DataFrame."""
    if isinstance(frames, pd.DataFrame):
        raise ConfigError(
            f"'frames' gives each DataFrame its dataset's name: frames={{'{next(iter(entries))}': frame}}."
        )
    frames = frames or {}
    for name in frames.keys() - entries.keys():
        raise ConfigError(f"'frames' names no dataset '{name}' of the config. {suggest(name, entries)}")
    return [
        FrameDataset(name, frames[name], settings) if name in frames else create(name, settings, data_dir)
        for name, settings in entries.items()
    ]


def by_name(datasets: Datasets, data_dir: str | Path | None) -> dict[str, DatasetModule]:
    """Return the datasets of one `MultiTaskDataModule`, which may be given as objects, names or a config's section."""
    if isinstance(datasets, Mapping):
        entries = {name: as_section(DatasetConfig, entry, f"datasets.{name}") for name, entry in datasets.items()}
        datasets = [create(name, entry, data_dir) for name, entry in entries.items()]
    named: dict[str, DatasetModule] = {}
    for given in datasets:
        dataset = create(given, DatasetConfig(), data_dir) if isinstance(given, str) else given
        if not dataset.standalone:  # another DataModule has it, and keeps its own splits in it
            dataset = copy.copy(dataset)
        dataset.standalone, dataset.samplers = False, {}
        if named.setdefault(dataset.name, dataset) is not dataset:
            raise ConfigError(f"Two datasets are named '{dataset.name}'. Give one another name.")
    return named


def _entry_point(name: str) -> EntryPoint:
    known = registered()
    if name not in known:
        raise ConfigError(f"Unknown dataset '{name}'. {suggest(name, known)} A dataset of your own needs a 'path'.")
    if len(targets := sorted({point.value for point in known[name]})) > 1:
        raise ConfigError(f"Several packages register '{name}'. Set its 'module' to one of: {', '.join(targets)}.")
    return known[name][0]


def _plug_in(load: Callable[[], Any], name: str, settings: DatasetConfig, data_dir: Path) -> DatasetModule:
    try:
        kind = load()
        if not (isinstance(kind, type) and issubclass(kind, DatasetModule)):
            raise TypeError("it is not a subclass of DatasetModule")
        return kind(name, settings, data_dir)
    except (Exception, SystemExit) as error:  # a plug-in is anybody's code
        raise ConfigError(f"Cannot load dataset '{name}': {type(error).__name__}: {error}") from error
