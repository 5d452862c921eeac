"""What a report says of the model, the data and the settings behind its figures."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

import mtlhate
from mtlhate.config import DatasetConfig, ExperimentConfig
from mtlhate.config.loading import load_either
from mtlhate.research.experiments.runs import DatasetFacts
from mtlhate.training.run_folder import essentials

SHOWN_ELSEWHERE = (
    *("datasets.", "exclude.", "seed=", "split_seed=", "model.encoder=", "model.init="),
    *("experiment.protocol=", "experiment.seeds=", "experiment.runs=", "experiment.variants.", "experiment.models."),
)
GAINS = {
    "rest": "a dataset's score when all datasets train, less its score when all but the added one do",
    "target": "a dataset's score when it trains with the added one, less its score when it trains alone",
}


def describe(config: ExperimentConfig) -> dict[str, str]:
    """Return a line each for the model, the settings, the seeds and the split."""
    experiment = config.experiment
    compared = ", ".join(dict.fromkeys(entry.model for entry in experiment.models.values()))
    recipe = load_either({"recipe": config.recipe, "datasets": list(config.datasets)})
    changed = _changes(essentials(asdict(config)), essentials(asdict(recipe)))
    return {
        "Model": compared or (f"continued from {config.model.init}" if config.model.init else config.model.encoder),
        "Recipe": config.recipe,
        "Other settings": ", ".join(line for line in changed if not line.startswith(SHOWN_ELSEWHERE)) or "none",
        "Seeds": ", ".join(map(str, experiment.seeds)),
        "Split": _split(config),
        "Software": f"mtlhate {mtlhate.__version__}",
    }


def describe_variants(config: ExperimentConfig) -> dict[str, str]:
    """Return what sets each variant or compared model apart, or how a dataset's gain is measured."""
    lines = {name: ", ".join(overrides) or "no change" for name, overrides in config.experiment.variants.items()}
    lines = {name: re.sub(r'"([\w.+-]+)"', r"\1", line) for name, line in lines.items()}  # as YAML needs no quotes
    if config.experiment.protocol == "contribution":
        lines["Gain"] = GAINS[config.experiment.added_to]
    for name, entry in config.experiment.models.items():
        training = f"trained on {', '.join(entry.train)}" if entry.train else f"zero-shot, {entry.precision} precision"
        lines[name] = ", ".join([entry.model, training, *entry.overrides])
    return lines


def describe_data(config: ExperimentConfig, datasets: Mapping[str, DatasetFacts]) -> pd.DataFrame:
    """Return a row for each dataset that any run reads."""
    targets = config.experiment.targets or config.datasets
    rows = {}
    for name, facts in datasets.items():
        role = "kept out" if name in config.exclude else "reported" if name in targets else "only trains"
        settings = ", ".join(_changes(asdict(facts.settings), asdict(DatasetConfig())))
        rows[name] = {
            "role": role,
            "rows": facts.rows,
            "main metric": facts.metric,
            "digest": facts.version,
            "settings": settings or "built-in",
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _split(config: ExperimentConfig) -> str:
    if config.split_seed is not None:
        rule = f"fixed, with seed {config.split_seed}"
    else:
        rule = "that of the initial model" if config.model.init else "drawn anew with each seed"
    return f"from {config.split_file}, and for other datasets {rule}" if config.split_file else rule


def _changes(settings: Mapping[str, Any], defaults: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and isinstance(defaults.get(key), Mapping):
            yield from _changes(value, defaults[key], f"{prefix}{key}.")
        elif value != defaults.get(key):
            yield f"{prefix}{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
