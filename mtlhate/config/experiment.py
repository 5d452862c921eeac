"""Loading an experiment's config: what each protocol needs, and the variants of an ablation."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from mtlhate.config.loading import Source, load_either, read_source, require_datasets
from mtlhate.config.schema import RECIPES, ExperimentConfig
from mtlhate.errors import ConfigError, MtlhateError

BASELINE = "baseline"
FIXED_SPLIT = ("ablation", "contribution")  # the protocols in which no seed changes the split
PROTOCOL_OF = {
    "models": "compare",
    "variants": "ablation",
    "last_stage": "targeted",
    "left_out_together": "leave_one_out",
}


def load_experiment(source: Source, overrides: Iterable[str] = ()) -> ExperimentConfig:
    """Load an experiment's config, and check that its protocol has what it needs."""
    source, overrides = read_source(source, ExperimentConfig), list(overrides)
    config = load_either(source, overrides)
    experiment = config.experiment
    _check_protocol(config)
    _check_compared_models(config)
    _check_groups(config)
    variants = {name: given for name, given in experiment.variants.items() if given is not None}
    for name, given in variants.items():
        with blaming(f"experiment.variants.{name}"):
            own = _as_overrides(given)
            variant = load_either(source, [*overrides, *own])
            _check_variant(variant, config)
            variants[name] = list(dict.fromkeys([*_recipe_overrides(variant, config), *own]))
    if experiment.last_stage:
        with blaming("experiment.last_stage"):
            _check_last_stage(load_either(source, [*overrides, *experiment.last_stage]), config)
    experiment.variants = variants
    _settle_seeds(config)
    return config


def with_overrides(config: ExperimentConfig, overrides: Iterable[str]) -> ExperimentConfig:
    """Return a copy of a loaded config with some settings changed."""
    return load_either(asdict(config), overrides)


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Name the part of the config that an error in the block comes from."""
    try:
        yield
    except MtlhateError as error:
        raise ConfigError(f"In '{key}': {error}") from error


def _settle_seeds(config: ExperimentConfig) -> None:
    experiment = config.experiment
    if config.seed and experiment.seeds == [0]:
        experiment.seeds = [config.seed]
    if config.seed and config.seed not in experiment.seeds:
        raise ConfigError("An experiment with 'experiment.seeds' does not use 'seed'. Remove one of them.")
    if not experiment.seeds or not all(0 <= seed < 2**32 for seed in experiment.seeds):
        raise ConfigError(f"An experiment needs a seed. Each of 'experiment.seeds' is between 0 and {2**32 - 1}.")
    experiment.seeds = list(dict.fromkeys(experiment.seeds))
    if experiment.protocol in FIXED_SPLIT and config.split_seed is None and not config.model.init:
        config.split_seed = 0


def _check_protocol(config: ExperimentConfig) -> None:
    experiment = config.experiment
    if config.training.select_on:
        raise ConfigError("An experiment sets 'training.select_on' itself. See 'experiment.select_on_target'.")
    require_datasets(experiment.targets, config, "experiment.targets")
    for key, protocol in PROTOCOL_OF.items():
        if getattr(experiment, key) and experiment.protocol != protocol:
            raise ConfigError(f"'experiment.{key}' goes with the protocol '{protocol}'. Set 'experiment.protocol'.")
    if len(config.datasets) < 2 and experiment.protocol not in ("compare", "ablation"):
        raise ConfigError(f"The protocol '{experiment.protocol}' needs two datasets or more.")


def _check_compared_models(config: ExperimentConfig) -> None:
    if config.experiment.protocol == "compare" and not config.experiment.models:
        raise ConfigError("The protocol 'compare' needs one model or more in 'experiment.models'.")
    for name, entry in config.experiment.models.items():
        if not entry.model:
            raise ConfigError(f"'experiment.models.{name}' needs a 'model': a hub id or a folder.")
        if any(override.startswith("recipe=") for override in entry.overrides):
            raise ConfigError(f"'experiment.models.{name}' cannot have a recipe of its own. Set it for the experiment.")
        if with_overrides(config, entry.overrides).training.select_on:
            raise ConfigError(f"'experiment.models.{name}' cannot set 'training.select_on'.")
        require_datasets([*entry.train, *entry.test], config, f"experiment.models.{name}")


def _check_groups(config: ExperimentConfig) -> None:
    groups = config.experiment.left_out_together
    names = [name for group in groups for name in group]
    require_datasets(names, config, "experiment.left_out_together")
    if len(set(names)) < len(names) or not all(2 <= len(group) < len(config.datasets) for group in groups):
        raise ConfigError(
            "'experiment.left_out_together' is a list of groups, such as [[reddit, gab]]. A group has two datasets or "
            "more, but not all, and no dataset is named twice."
        )


def _as_overrides(given: Any) -> list[str]:
    """A variant is a mapping of settings, or the overrides themselves. JSON is also YAML."""
    if isinstance(given, Mapping):
        return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items()]
    overrides = given if isinstance(given, list) else [given]
    if not all(isinstance(override, str) for override in overrides):
        raise ConfigError("Write {key: value, key: value}, or [key=value, key=value].")
    return overrides


def _check_variant(variant: ExperimentConfig, config: ExperimentConfig) -> None:
    for key in ("seed", "split_seed", "split_file", "output"):
        if getattr(variant, key) != getattr(config, key):
            raise ConfigError(f"'{key}' can only be set for the whole experiment.")
    if variant.training.select_on or variant.experiment != config.experiment:
        raise ConfigError("The section 'experiment' and 'training.select_on' cannot be changed here.")
    for name in variant.datasets.keys() & config.datasets.keys():
        own, shared = variant.datasets[name], config.datasets[name]
        if (own.split, own.group) != (shared.split, shared.group):
            raise ConfigError(f"The split stays fixed, so 'split' and 'group' of '{name}' cannot be changed here.")
    if not variant.datasets.keys() & set(config.experiment.targets or config.datasets):
        raise ConfigError("It keeps none of the datasets that the experiment reports on.")


def _check_last_stage(stage: ExperimentConfig, config: ExperimentConfig) -> None:
    _check_variant(stage, config)
    if (stage.recipe, stage.model, stage.datasets) != (config.recipe, config.model, config.datasets):
        raise ConfigError("The last stage keeps the model and the data. Change only 'training' and 'trainer'.")


def _recipe_overrides(variant: ExperimentConfig, config: ExperimentConfig) -> list[str]:
    """Spell out what another recipe changes, since a loaded config has a value for every setting, and those win."""
    if variant.recipe == config.recipe:
        return []
    own, shared = asdict(variant), asdict(config)
    return [
        f"{section}.{key}={json.dumps(own[section].get(key))}"
        for recipe in (config.recipe, variant.recipe)
        for section, settings in RECIPES[recipe].items()
        for key in settings
        if own[section].get(key) != shared[section].get(key)
    ]
