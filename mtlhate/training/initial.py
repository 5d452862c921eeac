"""Where training starts: from a pretrained encoder and new heads, or from a saved model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from mtlhate.config import ModelConfig
from mtlhate.console import log
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ConfigError
from mtlhate.model.encoder import Encoder
from mtlhate.model.folder import Model
from mtlhate.model.heads import Heads
from mtlhate.model.pretrained import load_pretrained
from mtlhate.model.sharing import shareable
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.calibration import Calibration
from mtlhate.tasks.categories import HEAD, Categories


@dataclass
class Lineage:
    """What a model takes over from the one that it continues, besides the weights."""

    seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    training: dict[str, Any] = field(default_factory=dict)
    objective: dict[str, Tensor] = field(default_factory=dict)


def initial_model(
    tasks: Sequence[Task], categories: Sequence[str], settings: ModelConfig, trust_code: bool
) -> tuple[Encoder, Tokenizer, Heads, Lineage]:
    """Build the encoder and the heads that the settings ask for. Heads that will not train are frozen."""
    verdicts = settings.verdicts if any(task.problematic for task in tasks) else []
    shared = Categories({name: Calibration() for name in categories}, settings.policy or [])
    if settings.init:
        saved = Model.load(settings.init, trust_code and settings.trust_code, settings.dropout)
        encoder, tokenizer, heads = saved.encoder, saved.tokenizer, _continued_heads(saved, tasks, shared, settings)
        seeds = {name: saved.split_seed(name) for name in saved.training["datasets"]}
        lineage = Lineage(saved.seen, saved.training | {"seeds": seeds}, saved.objective)
    else:
        (encoder, tokenizer), lineage = load_pretrained(settings), Lineage()
        heads = Heads(tasks, verdicts, encoder.width, settings.head_layers, settings.head_width, shared)
    shared.check_policy()
    if "nch" in heads:  # it is fitted afterwards, on the frozen encoder
        heads["nch"].requires_grad_(False)
    return encoder, tokenizer, heads, lineage


def _continued_heads(saved: Model, tasks: Sequence[Task], categories: Categories, settings: ModelConfig) -> Heads:
    _refuse_other_settings(saved, settings)
    if not any(task.problematic for task in tasks) and saved.verdicts:
        raise ConfigError("To continue a model, one dataset needs 'problematic' labels, to calibrate its verdict on.")
    earlier = {task.name: task for task in saved.heads.tasks}
    trained = [_continued_task(earlier[task.name], task) if task.name in earlier else task for task in tasks]
    resting = [task for name, task in earlier.items() if name not in {task.name for task in tasks}]
    verdicts = settings.verdicts if any(task.problematic for task in tasks) else []
    if settings.categories:
        categories.calibrations |= saved.heads.categories.calibrations
    heads = Heads(
        [*trained, *resting], verdicts, saved.encoder.width, saved.heads.layers, saved.heads.width, categories
    )
    heads.update({key: head for key, head in saved.heads.items() if key in heads and key != HEAD})
    if HEAD in heads and HEAD in saved.heads:
        places = [list(categories.calibrations).index(name) for name in saved.heads.categories.calibrations]
        for new, old in zip(heads[HEAD].parameters(), saved.heads[HEAD].parameters(), strict=True):
            new.data[places] = old.data
    for task in resting:
        heads[task.key].requires_grad_(False)
    if resting:
        log.warning(
            "The heads of %s are kept, but do not train, so they may get worse as the encoder changes. "
            "To keep them sharp, list those datasets too.",
            labels.listing([task.name for task in resting]),
        )
    if "adapted" in saved.verdicts:
        log.warning(
            "The verdict that 'adapt' fitted is left out, as the encoder changes. Run 'adapt' again afterwards."
        )
    return heads


def _continued_task(earlier: Task, task: Task) -> Task:
    """The saved task, which fits the saved head, with its labels and their meaning as the dataset now has them."""
    same_kind = type(earlier).__qualname__ == type(task).__qualname__
    if not same_kind or labels.places(task.labels, earlier.labels) != list(range(len(earlier.labels))):
        raise ConfigError(
            f"The initial model's head for '{task.name}' is a {type(earlier).__name__} with the labels "
            f"{labels.listing(earlier.labels)}, but the dataset is a {type(task).__name__} with "
            f"{labels.listing(task.labels)}. Give the dataset another name to train a new head."
        )
    meaning = {name: getattr(task, name) for name in ("labels", "problematic", "parent", "parent_labels")}
    return replace(earlier, **meaning)


def _refuse_other_settings(saved: Model, settings: ModelConfig) -> None:
    """These come from the saved model, so a value that is neither its own nor the default would be ignored."""
    kept = {
        "encoder": saved.training.get("encoder"),
        "cleaning": saved.training.get("cleaning"),
        "window": saved.tokenizer.window,
        "pooling": saved.encoder.pooling,
        "head_layers": saved.heads.layers,
        "head_width": saved.heads.width,
    }
    for key, value in kept.items():
        if shareable(getattr(settings, key)) not in (shareable(value), getattr(ModelConfig, key)):
            raise ConfigError(f"With 'model.init', 'model.{key}' is that of the saved model. Remove it.")
