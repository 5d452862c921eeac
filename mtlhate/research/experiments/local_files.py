"""Digests of the local models and plug-ins that a run reads, so that a changed one makes a new run."""

import hashlib
import inspect
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mtlhate.config import Config, components
from mtlhate.data.saved import SavedModel
from mtlhate.files import as_path
from mtlhate.training.run_folder import essentials

LIBRARIES = ("mtlhate", "torch", "pytorch_lightning")  # a new release of these keeps the stored runs


class LocalFiles:
    """Gives the digests of what a config names on this machine, and reads each file once.

    A config that names nothing local has no digests, so its runs are named by their settings and data alone.
    """

    def __init__(self) -> None:
        self._digests: dict[Path, str] = {}

    def of_training(self, config: Config) -> list[str]:
        """Return the digests of a training's encoder or initial model, its own classes' files and its split file."""
        if init := config.model.init:
            model = self._of(SavedModel(init).folder.rglob("*"))
        else:
            model = self.of_model(config.model.encoder)
        sources = {_source_file(path) for path in class_paths(config)}
        split_files = [as_path(config.split_file)] if config.split_file else []
        return model + self._of(filter(None, sources)) + self._of(split_files)

    def of_model(self, name: str) -> list[str]:
        """Return the digests of a Transformers model's files, if it is a folder and no hub id."""
        return self._of(as_path(name).glob("*"))

    def _of(self, paths: Iterable[Path]) -> list[str]:
        files = [path for path in paths if path.is_file() and path.suffix != ".md" and not path.name.startswith(".")]
        for file in files:
            if file not in self._digests:
                with file.open("rb") as content:
                    self._digests[file] = hashlib.file_digest(content, "sha256").hexdigest()
        return sorted(self._digests[file] for file in files)


def class_paths(config: Config) -> list[str]:
    """Return the path of each class that a config names."""
    modules = [entry.module for entry in (config.datasets | config.exclude).values() if entry.module]
    callbacks = config.trainer.get("callbacks")
    listed = callbacks if isinstance(callbacks, list) else [callbacks]
    by_path_alone = [callback for callback in listed if isinstance(callback, str)]
    return [*modules, *by_path_alone, *_components_in(essentials(asdict(config)))]


def _components_in(settings: Any) -> Iterator[str]:
    if isinstance(settings, dict):
        if isinstance(settings.get("class_path"), str):
            yield settings["class_path"]
        settings = list(settings.values())
    if isinstance(settings, list):
        for value in settings:
            yield from _components_in(value)


def _source_file(class_path: str) -> Path | None:
    if file := components.file_of(class_path):
        return file
    module = inspect.getmodule(components.import_class(class_path, object, f"'{class_path}'"))
    source = getattr(module, "__file__", None)
    return Path(source) if module and source and module.__name__.partition(".")[0] not in LIBRARIES else None
