"""From a YAML file and `key=value` overrides to a checked `Config`."""

import copy
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, cast, get_args, get_origin

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mtlhate.config.components import as_component, path_of
from mtlhate.config.hints import key_hint, meant_key
from mtlhate.config.schema import RECIPES, Config, ExperimentConfig
from mtlhate.config.yaml_text import parse_yaml, read_yaml
from mtlhate.console import log
from mtlhate.errors import ConfigError, first_line, suggest

Source = str | Path | Mapping[str, Any]


def load_config(source: Source | Config, overrides: Iterable[str] = ()) -> Config:
    """Load a training's config: the recipe's settings, then those of the file or mapping, then the overrides."""
    if isinstance(source, Config) and not overrides:
        return copy.deepcopy(source)
    return _load(Config, asdict(source) if isinstance(source, Config) else source, overrides)


def load_either(source: Source, overrides: Iterable[str] = ()) -> ExperimentConfig:
    """Load a training's config or an experiment's, without the checks of the experiment's protocol."""
    return _load(ExperimentConfig, source, overrides)


def read_source(source: Source, schema: type[Config]) -> dict[str, Any]:
    """Return the content of a config's file or mapping, with its keys checked and its short forms spelled out."""
    content = _as_stored(source) if isinstance(source, Mapping) else read_yaml(_located(Path(source)))
    return _conform(content, schema, "")


def load_section[S](schema: type[S], path: Path) -> S:
    """Load a YAML file that has the keys of any dataclass."""
    with _explained():
        return _merged(schema, _conform(read_yaml(path), schema, ""))


def as_section[S](schema: type[S], given: Any, where: str) -> S:
    """Check settings that come from Python, as a mapping or as the dataclass itself, and return a new dataclass."""
    plain = _as_stored(asdict(given) if is_dataclass(given) else given)  # type: ignore[arg-type]
    with _explained():
        section = _merged(schema, _conform(plain, schema, where))
    _check_values(section, f"{where}.")
    return section


def _load[C: Config](schema: type[C], source: Source, overrides: Iterable[str]) -> C:
    layers = [read_source(source, schema)]
    for override in map(_parse_override, overrides):
        layers.append(_conform(override, schema, ""))
        _remove_datasets(layers, override)
        for layer in layers[:-1]:
            _drop_replaced_arguments(layer, layers[-1])
    recipe = next((layer["recipe"] for layer in reversed(layers) if "recipe" in layer), "default")
    with _explained():
        config = _merged(schema, RECIPES.get(str(recipe), {}), *layers)
        config.trainer = {key: _typed(value) for key, value in config.trainer.items()}
    _check_values(config, "")
    if not config.datasets:
        raise ConfigError("The config names no dataset. Add one under 'datasets', such as 'davidson: {}'.")
    if not config.model.verdicts:
        raise ConfigError("'model.verdicts' needs at least one of joint, mean, mv and nch.")
    for name, dataset in config.datasets.items():
        if not re.fullmatch(r"[\w.-]+", name):
            raise ConfigError(f"The dataset name '{name}' may hold only letters, digits, '_', '.' and '-'.")
        _check_values(dataset, f"datasets.{name}.")
    for name, dataset in config.exclude.items():
        _check_values(dataset, f"exclude.{name}.")
    require_datasets(config.training.select_on, config, "training.select_on")
    if both := config.datasets.keys() & config.exclude.keys():
        raise ConfigError(f"'{min(both)}' is in both 'datasets' and 'exclude'.")
    if trial := sweep_trial():
        config.output = str(Path(config.output, trial))
    return config


def _remove_datasets(layers: list[dict[str, Any]], override: dict[str, Any]) -> None:
    """`datasets=[a, b]` keeps only those, with their settings, and `datasets.c=null` removes one. So does `exclude`."""
    for section in override.keys() & {"datasets", "exclude"}:
        given = override[section] or []
        for entries in (layer.get(section, {}) for layer in layers):
            for name in list(entries):
                if name not in given if isinstance(given, list) else given.get(name, {}) is None:
                    del entries[name]


def _drop_replaced_arguments(earlier: Any, override: Any) -> None:
    """Where an override names another class, the arguments of the earlier class must not reach it."""
    if isinstance(earlier, dict) and isinstance(override, dict):
        if "class_path" in earlier and override.get("class_path", earlier["class_path"]) != earlier["class_path"]:
            earlier.pop("init_args", None)
        for key in earlier.keys() & override.keys():
            _drop_replaced_arguments(earlier[key], override[key])


def _located(path: Path) -> Path:
    """The project's `experiments/NAME.yaml` is also found from another folder."""
    package = Path(__file__).parents[1]
    if path.parent == Path("experiments") and not path.exists():
        for bundled in (package / path, package.parent / path):  # in a wheel, and in a checkout
            if bundled.is_file():
                log.info("Using %s", bundled)
                return bundled
    return path


def _merged[S](schema: type[S], *layers: Any) -> S:
    return cast(S, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), *layers)))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OmegaConfBaseException as error:
        raise ConfigError(f"Bad value for '{error.full_key}': {first_line(error)}.") from error


def require_datasets(names: list[str], config: Config, key: str) -> None:
    """Refuse a setting that names a dataset which the config lacks."""
    for name in names:
        if name not in config.datasets:
            raise ConfigError(f"'{key}' names no dataset '{name}'. {suggest(name, config.datasets)}")


def sweep_trial() -> str | None:
    """Return the run id that `wandb agent` gave this process."""
    return os.environ.get("WANDB_RUN_ID") if "WANDB_SWEEP_ID" in os.environ else None


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, text = override.partition("=")
    if key.startswith("-"):
        meant = meant_key(key.lstrip("-")) or "key"
        raise ConfigError(f"There is no option '{key}'. To change a setting, write {meant}=VALUE after the config.")
    if not equals:
        raise ConfigError(f"'{override}' is not of the form key=value.")
    value = parse_yaml(text, f"The override '{key}'")
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def _conform(value: Any, kind: Any, where: str) -> Any:
    """Refuse unknown keys, and accept the short forms: an empty section, a list of names, one item for a list."""
    if isinstance(kind, UnionType):  # X | None
        return None if value is None else _conform(value, get_args(kind)[0], where)
    if kind is Any:
        return value
    if get_origin(kind) is list:
        items = [value] if isinstance(value, str | int) else value
        if isinstance(items, list) and get_origin(inner := get_args(kind)[0]) is list:
            return [_conform(item, inner, where) for item in items]
        if not isinstance(items, list) or any(isinstance(item, list | dict) for item in items):
            raise ConfigError(f"'{where}' must be a plain list, such as [a, b].")
        return items
    if get_origin(kind) is not dict and not is_dataclass(kind):
        if isinstance(value, list | dict):
            raise ConfigError(f"'{where}' must be a single value. Text with a colon or brackets needs quotes.")
        return value
    if where in ("datasets", "exclude") and isinstance(value, list) and all(isinstance(name, str) for name in value):
        value = dict.fromkeys(value)
    if not isinstance(value, Mapping | None):
        hint = " Did you mean 'model.encoder'?" if where == "model" else ""
        raise ConfigError(f"'{where or 'The config'}' must be a mapping of keys to values.{hint}")
    kinds = {field.name: field.type for field in fields(kind)} if is_dataclass(kind) else None
    conformed = {}
    for key, item in (value or {}).items():
        path = f"{where}.{key}".lstrip(".")
        if kinds is not None and key not in kinds:
            raise ConfigError(f"Unknown key '{path}'. {_hint(kind, str(key), path, item)}")
        conformed[key] = _conform(item, kinds[key] if kinds else get_args(kind)[1], path)
    return conformed


def _as_stored(value: Any) -> Any:
    """A config from Python may hold paths and classes; one that is stored holds text."""
    if isinstance(value, Mapping):
        return {key: _as_stored(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_stored(item) for item in value]
    if isinstance(value, type):
        return path_of(value)
    return str(value) if isinstance(value, Path) else value


def _hint(section: Any, key: str, path: str, value: Any) -> str:
    """Say what to write in the place of an unknown key."""
    siblings = [field.name for field in fields(section)]
    if section.__module__ != Config.__module__:  # a file of another kind, such as a prompt
        return suggest(key, siblings)
    if path == "experiment":
        return "A config with this section is run by 'mtlhate experiment'."
    outer, dot, inner = key.partition(".")
    if dot and outer in siblings:
        return f"Dots work only in overrides. In a file or a dict, put '{inner}' inside the section '{outer}'."
    return key_hint(path, siblings, value)


def _typed(value: Any) -> Any:
    """The arguments of the Trainer and of components have no schema here, so they get YAML's usual types."""
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, str) and ":" not in value:
        with suppress(yaml.YAMLError):
            return OmegaConf.to_container(OmegaConf.from_dotlist([f"value={value}"]))["value"]  # type: ignore[call-overload,index]
    return value


def _check_values(section: Any, where: str) -> None:
    for field in fields(section):
        value, key = getattr(section, field.name), where + field.name
        if is_dataclass(value):
            _check_values(value, f"{key}.")
        elif value is not None and "component" in field.metadata:
            named = as_component(value, key)
            setattr(section, field.name, named | {"init_args": _typed(named["init_args"])})
        elif choices := field.metadata.get("choices"):
            for item in value if isinstance(value, list) else [value]:
                if item is not None and item not in choices:
                    raise ConfigError(f"'{key}' cannot be '{item}'. {suggest(item, choices)}")
        elif value is not None and "range" in field.metadata:
            low, high = field.metadata["range"]
            if not low <= value <= high:
                limits = f"at least {low}" if high == float("inf") else f"between {low} and {high}"
                raise ConfigError(f"'{key}' must be {limits}, not {value}.")
