"""The variants of an ablation, each held to the baseline's validation and test posts."""

import hashlib
import json
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from torch import nn

from mtlhate.config import ExperimentConfig, components
from mtlhate.config.experiment import BASELINE, blaming, with_overrides
from mtlhate.data import registry
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.data.splits import TEST, VALIDATION
from mtlhate.errors import ConfigError, suggest
from mtlhate.files import as_path, write_text
from mtlhate.research.experiments.runs import DatasetFacts, Study, read_datasets
from mtlhate.tasks.single_label import SingleLabelTask
from mtlhate.training.trainer import check_trainer

LEAST_SHARED = 0.9  # of the baseline's test posts; a variant with fewer is refused


@dataclass
class Variants:
    """A study for the baseline and for each variant, the datasets that they read, and what limits their comparison."""

    studies: dict[str, Study] = field(default_factory=dict)
    datasets: dict[str, DatasetFacts] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)


def plan_variants(study: Study) -> Variants:
    """Check and plan the variants of an ablation. This reads and splits the data of each one that changes it."""
    overrides: dict[str, list[str]] = {BASELINE: []} | study.config.experiment.variants
    configs = {name: with_overrides(study.config, own) for name, own in overrides.items()}
    baseline, planned = _split(configs[BASELINE]), Variants()
    for name, config in configs.items():
        with blaming(f"experiment.variants.{name}"):
            check_trainer(config)
            _require_known_datasets(config, study.config)
            _require_losses(config)
            config, versions = replace(config, split_seed=baseline.split_seed), study.versions
            if _data_settings(config) != _data_settings(configs[BASELINE]):
                config, caveats = _held_to(baseline, config, study.targets)
                planned.caveats += [f"The variant '{name}' {caveat}." for caveat in caveats]
            if _data_settings(config) != _data_settings(study.config):
                datasets = {dataset.name: DatasetFacts.of(dataset) for dataset in read_datasets(config)}
                planned.datasets = datasets | planned.datasets
                versions = {dataset: facts.version for dataset, facts in datasets.items()}
            own = planned.studies[name] = replace(study, config=config, versions=versions)
            if name != BASELINE and _training_of(own) == _training_of(planned.studies[BASELINE]):
                planned.caveats.append(f"The variant '{name}' changes nothing that is learned: it is the baseline.")
    return planned


def _require_known_datasets(variant: ExperimentConfig, config: ExperimentConfig) -> None:
    """A misspelt name would add a dataset, where it was meant to change one."""
    known = [*config.datasets, *registry.registered()]
    for name, entry in variant.datasets.items():
        if name not in known and not (entry.path or entry.huggingface or entry.module):
            raise ConfigError(f"Unknown dataset '{name}'. {suggest(name, known)} A dataset of your own needs a 'path'.")


def _require_losses(config: ExperimentConfig) -> None:
    """Find a wrong class or argument now, and not after the baseline has trained."""
    for name, entry in config.datasets.items():
        if entry.loss:
            components.build(entry.loss, nn.Module, f"the loss of '{name}'")


def _training_of(study: Study) -> str:
    return study.run(0, study.config.datasets).config.output


def _data_settings(config: ExperimentConfig) -> tuple[object, ...]:
    """All that can move a post to another split. The cleaning, for one, decides which posts are copies."""
    return config.datasets, config.exclude, config.data_dir, config.model


def _split(config: ExperimentConfig) -> MultiTaskDataModule:
    data = MultiTaskDataModule.from_config(config)
    data.split()
    return data


def _held_to(
    baseline: MultiTaskDataModule, config: ExperimentConfig, targets: list[str]
) -> tuple[ExperimentConfig, list[str]]:
    """Give a variant a split file if its own split differs from the baseline's, and say what differs even then."""
    data = _split(replace(config, split_file=None))
    shared = {name: dataset for name, dataset in baseline.datasets.items() if name in data.datasets}
    places = {name: _places(dataset, data.datasets[name]) for name, dataset in shared.items()}
    for name, dataset in shared.items():
        _require_shared(name, places[name][dataset.rows(TEST)] >= 0)
    wanted = {name: _held_out(dataset, places[name]) for name, dataset in shared.items()}
    natural = {name: _held_out(data.datasets[name], np.arange(len(data.datasets[name].posts))) for name in shared}
    config = replace(config, split_file=None if wanted == natural else _write_split_file(config, wanted))
    if config.split_file:
        data = _split(config)
    reported = [name for name in shared if name in targets]
    return config, [text for name in reported for text in _caveats(shared[name], data.datasets[name], places[name])]


def _places(dataset: DatasetModule, other: DatasetModule) -> np.ndarray:
    """Find each row in another reading of the dataset, or -1: by its text, or by its number if texts were rewritten."""

    def identities(texts: pd.Series) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([texts, texts.groupby(texts).cumcount()])

    places = identities(other.posts["text"]).get_indexer(identities(dataset.posts["text"]))
    is_rewritten = len(other.posts) == len(dataset.posts) and (places < 0).any()
    return np.arange(len(places)) if is_rewritten else places


def _held_out(dataset: DatasetModule, places: np.ndarray) -> dict[str, list[int]]:
    validation = np.flatnonzero(dataset.posts["split"] == VALIDATION)  # also those that another dataset tests on
    sides = {"validation": places[validation], "test": places[dataset.rows(TEST)]}
    return {side: sorted(rows[rows >= 0].tolist()) for side, rows in sides.items()}


def _write_split_file(config: ExperimentConfig, held_out: dict[str, dict[str, list[int]]]) -> str:
    content = json.dumps(held_out, sort_keys=True)
    path = as_path(config.experiment.runs) / "splits" / f"{hashlib.sha256(content.encode()).hexdigest()[:10]}.json"
    if not path.exists():
        write_text(path, content)
    return str(path)


def _require_shared(name: str, is_shared: np.ndarray) -> None:
    if is_shared.mean() < LEAST_SHARED:
        raise ConfigError(
            f"It has only {is_shared.sum():,} of the {len(is_shared):,} test posts of '{name}', too few to compare "
            "with the baseline. To train on other posts, add them as a dataset with another name."
        )


def _caveats(dataset: DatasetModule, other: DatasetModule, places: np.ndarray) -> list[str]:
    rows, caveats = dataset.rows(TEST), []
    is_shared = np.isin(places[rows], other.rows(TEST))
    _require_shared(dataset.name, is_shared)
    if not is_shared.all():
        caveats.append(f"lacks {(~is_shared).sum():,} of the {len(rows):,} test posts of '{dataset.name}'")
    if _answers(dataset, rows[is_shared]) != _answers(other, places[rows[is_shared]]):
        caveats.append(f"is tested against other labels of '{dataset.name}', so its score there means something else")
    return caveats


def _answers(dataset: DatasetModule, rows: np.ndarray) -> tuple[object, ...]:
    """What a score is measured against. For classes that is the likeliest one, so that votes equal their majority."""
    task = dataset.task
    truth = dataset.posts["label"].to_numpy() if isinstance(task, SingleLabelTask) else dataset.targets
    return task.main_metric, len(task.labels), truth[rows].tobytes()
