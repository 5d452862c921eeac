"""What each dataset's labels imply for the shared categories: yes, no or unknown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config.schema import VERDICTS
from mtlhate.console import log
from mtlhate.errors import ConfigError
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.categories import BUILT_IN, KINDS_OF_ABUSE, TARGET
from mtlhate.tasks.multilabel import MultiLabelTask
from mtlhate.tasks.single_label import SingleLabelTask

MIN_TRAINING_POSTS, MIN_VALIDATION_POSTS = 50, 5  # that a category needs on each side
MAX_GROUPS = 100
RESERVED = {"problematic", "policy", "adapted", *VERDICTS}  # `<name>_score` is taken


def parse_rules(declared: Any, dataset: str) -> dict[str, tuple[list[str], list[str]]]:
    """Return, for each declared category, the labels that mean yes and those that leave it unknown."""
    where = f"datasets.{dataset}.categories"
    if not isinstance(declared, Mapping):
        raise ConfigError(f"'{where}' must map each category to its labels, such as {{hate: [racism, sexism]}}.")
    rules = {}
    for name, rule in declared.items():
        if not re.fullmatch(r"[a-z][a-z0-9_]*", str(name)) or name in RESERVED or name.startswith(TARGET):
            raise ConfigError(f"'{where}' cannot have a category '{name}'. Choose another name, in lower case.")
        rule = rule if isinstance(rule, Mapping) else {"labels": rule}
        if rule.keys() - {"labels", "unknown"}:
            raise ConfigError(f"'{where}.{name}' must be a list of labels, or have the keys 'labels' and 'unknown'.")
        rules[name] = labels.listed(rule.get("labels")), labels.listed(rule.get("unknown"))
    return rules


def implied_categories(
    task: Task, targets: np.ndarray, rules: Mapping[str, tuple[list[str], list[str]]]
) -> dict[str, np.ndarray]:
    """Return each row's probability of each category that the rules speak of, with NaN where it is unknown."""
    if rules and not isinstance(task, SingleLabelTask | MultiLabelTask):
        raise ConfigError(f"Dataset '{task.name}' has 'categories', which need a single-label or multi-label task.")
    implied = {}
    for name, (yes, unknown) in rules.items():
        applies, undecided = _probability(task, targets, yes), _probability(task, targets, unknown)
        if isinstance(task, SingleLabelTask):  # votes for an undecided class are set aside
            implied[name] = np.where(undecided > 0.5, np.nan, applies / np.maximum(1 - undecided, 0.5))
        else:
            implied[name] = np.where((applies >= 0.5) | (undecided < 0.5), applies, np.nan)
    if "abuse" in implied:
        ruled_out = np.where(implied["abuse"] == 0, 0, np.nan)
        for name in KINDS_OF_ABUSE:
            own = implied.get(name, ruled_out)
            implied[name] = np.where(np.isnan(own), ruled_out, own)
    return {name: values.clip(0, 1).astype(np.float32) for name, values in implied.items()}


def targeted_groups(cells: pd.Series, dataset: str) -> dict[str, np.ndarray]:
    """Return, for each group that the cells list between commas, which rows attack it. An empty cell is unknown."""
    listed = cells.str.casefold().str.strip().str.replace(r"\s*,\s*", ",", regex=True)
    if listed.str.split(",").explode().nunique() > MAX_GROUPS:
        raise ConfigError(f"Dataset '{dataset}' names over {MAX_GROUPS} targeted groups. Is 'target' the right column?")
    groups = listed.str.get_dummies(",").astype(np.float32).where(listed != "")
    return {TARGET + group: values.to_numpy() for group, values in groups.items() if group}


def choose_categories(training: Sequence[pd.DataFrame], validation: Sequence[pd.DataFrame]) -> list[str]:
    """Return the categories with enough posts on each side, given each dataset's labels for them in two splits."""
    names = list(dict.fromkeys(name for table in training for name in table))
    chosen = []
    for name in sorted(names, key=lambda name: (BUILT_IN.index(name) if name in BUILT_IN else len(BUILT_IN), name)):
        in_training, in_validation = _sides(training, name), _sides(validation, name)
        if min(in_training) >= MIN_TRAINING_POSTS and min(in_validation) >= MIN_VALIDATION_POSTS:
            chosen.append(name)
        elif in_training[0] and not name.startswith(TARGET):
            log.info("The category '%s' is left out: %d training posts are in it, and %d are not", name, *in_training)
    return [name for name in chosen if "hate" in chosen or not name.startswith(TARGET)]


def _probability(task: Task, targets: np.ndarray, wanted: list[str]) -> np.ndarray:
    """The probability that one of the wanted labels applies. Those that do not occur never apply."""
    present = [task.labels[place] for place in labels.places(wanted, task.labels) if place >= 0]
    if not present:
        return np.where(np.isnan(targets).all(1), np.nan, 0)
    return replace(task, problematic=present).verdict_targets(targets)


def _sides(tables: Sequence[pd.DataFrame], name: str) -> tuple[int, int]:
    values = pd.concat([table[name] for table in tables if name in table])
    return int((values >= 0.5).sum()), int((values < 0.5).sum())
