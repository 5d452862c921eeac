"""What keeps a model folder safe to share: it does not tell where files lie on the machine that trained it."""

from pathlib import PurePath
from typing import Any

LOCATING_SETTINGS = ("path", "huggingface", "module", "task", "head", "loss")


def without_local_paths(training: dict[str, Any]) -> dict[str, Any]:
    """Return a model's record of its training, with each path that leaves the working folder cut to its last name."""
    datasets = {
        name: {key: shareable(value) if key in LOCATING_SETTINGS else value for key, value in settings.items()}
        for name, settings in training["datasets"].items()
    }
    split_file = {"split_file": shareable(training["split_file"])} if "split_file" in training else {}
    return training | {"encoder": shareable(training.get("encoder")), "datasets": datasets} | split_file


def shareable(value: Any) -> Any:
    """Cut each such path in a setting to `./name`, which cannot be taken for a hub id. A `:Class` at its end stays."""
    if isinstance(value, dict):
        return {key: shareable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [shareable(item) for item in value]
    if not isinstance(value, str):
        return value
    path = PurePath(value)
    leaves_the_folder = path.anchor or value.startswith("~") or ".." in path.parts or "://" in value
    return f"./{path.name}" if leaves_the_folder else value
