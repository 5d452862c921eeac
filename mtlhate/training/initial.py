"""Where training starts: from a pretrained encoder and new heads, or from a saved model."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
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
from mtlhate.tasks.multilabel import MultiLabelTask
from mtlhate.tasks.spans import SpanTask


@dataclass
class Lineage:
    """What a model has besides its weights from earlier training: its own, and that of a model that it continues."""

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
        lineage = Lineage(saved.seen, saved.training, saved.objective)
    else:
        (encoder, tokenizer), lineage = load_pretrained(settings), Lineage()
        heads = Heads(tasks, verdicts, encoder.width, settings.head_layers, settings.head_width, shared)
    shared.check_policy()
    encoder.separator = tokenizer.separator if heads.reads_context else None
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
    if changed := _changed_options(earlier, task):
        raise ConfigError(
            f"The initial model's head for '{task.name}' was built with another '{changed[0]}'. Remove that setting, "
            "or give the dataset another name to train a new head."
        )
    meaning = {name: getattr(task, name) for name in ("labels", "problematic", "parent", "parent_labels")}
    return replace(earlier, **meaning, reads_context=task.reads_context)


def _changed_options(earlier: Task, task: Task) -> list[str]:
    """The options that the dataset sets to other values than the saved head has."""

    def head_of(task: Task) -> Any:  # a file's path differs, as the saved model has its own copy
        return task.head and (task.head["class_path"].rpartition(":")[2], task.head["init_args"])

    changed = ["head"] if task.head and head_of(task) != head_of(earlier) else []
    if type(task).fit in (
        Task.fit,
        MultiLabelTask.fit,
        SpanTask.fit,
    ):  # or its fields may have been learned from the new data
        for option in fields(task)[len(fields(Task)) :]:
            default = option.default if option.default_factory is MISSING else option.default_factory()
            if getattr(task, option.name) not in (getattr(earlier, option.name), default):
                changed.append(option.name)
    return changed


def _refuse_other_settings(saved: Model, settings: ModelConfig) -> None:
    """These come from the saved model, so a value that is neither its own nor the default would be ignored."""
    kept = {
        "encoder": saved.training.get("encoder"),
        "cleaning": saved.training.get("cleaning"),
        "window": saved.tokenizer.window,
        "by_sentence": bool(saved.tokenizer.sentence_ends),
        "pooling": saved.encoder.pooling,
        "head_layers": saved.heads.layers,
        "head_width": saved.heads.width,
    }
    for key, value in kept.items():
        if shareable(getattr(settings, key)) not in (shareable(value), getattr(ModelConfig, key)):
            raise ConfigError(f"With 'model.init', 'model.{key}' is that of the saved model. Remove it.")
