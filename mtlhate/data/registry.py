"""From a dataset's name and settings to its `DatasetModule`."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mtlhate.config import DatasetConfig
from mtlhate.config.schema import default_data_dir
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.declared import Files, HuggingFace
from mtlhate.errors import ConfigError, suggest
from mtlhate.files import as_path

GROUP = "mtlhate.datasets"


def registered() -> dict[str, list[EntryPoint]]:
    points = entry_points(group=GROUP)
    return {name: list(points.select(name=name)) for name in sorted(points.names)}


def is_file(name: str) -> bool:
    """Whether an argument that may be a dataset's name means a file."""
    return name not in registered() and bool(Path(name).suffix or as_path(name).exists())


def create(name: str, settings: DatasetConfig, data_dir: str | Path | None) -> DatasetModule:
    data_dir = Path(data_dir or default_data_dir())
    sources = [key for key in ("path", "huggingface", "module") if getattr(settings, key)]
    match sources:
        case ["path"]:
            return Files(name, settings, data_dir)
        case ["huggingface"]:
            return HuggingFace(name, settings, data_dir)
        case ["module"] | ["path", "module"]:
            return _plug_in(lambda: _import(str(settings.module)), name, settings, data_dir)
        case []:
            if settings.text or settings.label:
                raise ConfigError(f"Dataset '{name}' names its columns, but no 'path' or 'huggingface' to read.")
            return _plug_in(_entry_point(name).load, name, settings, data_dir)
    raise ConfigError(f"Dataset '{name}' has both '{sources[0]}' and '{sources[1]}'. Keep one.")


def load_all(settings: Mapping[str, DatasetConfig], data_dir: str | Path) -> list[DatasetModule]:
    """Read these datasets, and check their labels."""
    datasets = [create(name, entry, data_dir) for name, entry in settings.items()]
    for dataset in datasets:
        dataset.load()
        dataset.check_labels()
    return datasets


def _entry_point(name: str) -> EntryPoint:
    known = registered()
    if name not in known:
        raise ConfigError(f"Unknown dataset '{name}'. {suggest(name, known)} A dataset of your own needs a 'path'.")
    if len(targets := sorted({point.value for point in known[name]})) > 1:
        raise ConfigError(f"Several packages register '{name}'. Set its 'module' to one of: {', '.join(targets)}.")
    return known[name][0]


def _import(target: str) -> Any:
    """`package.module:Class` or `file.py:Class`."""
    file, _, attribute = target.rpartition(":")
    if not file.endswith(".py"):
        return resolve_name(target)
    spec = importlib.util.spec_from_file_location(f"mtlhate_plugin_{Path(file).stem}", as_path(file))
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, attribute)


def _plug_in(load: Callable[[], Any], name: str, settings: DatasetConfig, data_dir: Path) -> DatasetModule:
    try:
        kind = load()
        if not (isinstance(kind, type) and issubclass(kind, DatasetModule)):
            raise TypeError("it is not a subclass of mtlhate.DatasetModule")
        return kind(name, settings, data_dir)
    except (Exception, SystemExit) as error:  # a plug-in is anybody's code
        raise ConfigError(f"Cannot load dataset '{name}': {type(error).__name__}: {error}") from error
