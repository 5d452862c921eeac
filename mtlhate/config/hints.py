"""The key that a user most likely meant, when a config has one that is misspelt or in the wrong section."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from mtlhate.config import schema

# The `trainer` section takes any argument of Lightning's Trainer, which is too slow to import for a hint.
USUAL_TRAINER_KEYS = (
    *("accelerator", "accumulate_grad_batches", "callbacks", "check_val_every_n_epoch", "deterministic", "devices"),
    *("gradient_clip_val", "limit_train_batches", "limit_val_batches", "log_every_n_steps", "logger", "max_epochs"),
    *("max_steps", "max_time", "min_epochs", "num_nodes", "precision", "strategy", "val_check_interval"),
)
OTHER_NAMES = {  # what other libraries call a setting
    "data_dir": ["data_root", "data_folder"],
    "datasets.NAME.label": ["label_column"],
    "datasets.NAME.path": ["file"],
    "datasets.NAME.text": ["text_column"],
    "model.encoder": ["backbone", "model_name", "model_name_or_path", "pretrained", "model.name", "model.path"],
    "model.lora.alpha": ["lora_alpha"],
    "model.lora.rank": ["r"],
    "model.lora.targets": ["target_modules"],
    "model.window": ["max_len", "max_length", "max_seq_length", "max_tokens"],
    "output": ["out", "out_dir", "output_dir", "save_dir"],
    "seed": ["random_seed", "random_state"],
    "trainer.accelerator": ["device"],
    "trainer.accumulate_grad_batches": ["gradient_accumulation_steps"],
    "trainer.devices": ["gpus", "num_gpus", "ranks"],
    "trainer.gradient_clip_val": ["max_grad_norm"],
    "trainer.max_epochs": ["epoch", "epochs", "n_epochs", "num_epochs", "num_train_epochs"],
    "trainer.max_steps": ["steps", "num_steps"],
    "trainer.precision": ["bf16", "fp16"],
    "training.batch_size": ["batch", "bs", "per_device_train_batch_size", "train_batch_size"],
    "training.head_learning_rate": ["head_lr"],
    "training.learning_rate": ["lr"],
    "training.schedule": ["lr_scheduler", "lr_scheduler_type"],
    "training.weight_decay": ["wd"],
}
SECTIONS: dict[str, Any] = {  # where two have a key of the same name, the first is suggested
    "": schema.Config,
    "model.": schema.ModelConfig,
    "training.": schema.TrainingConfig,
    "datasets.NAME.": schema.DatasetConfig,
    "model.lora.": schema.LoraConfig,
}
SLIP, ALIKE = 0.85, 0.7  # how similar two spellings are, by difflib's ratio


def key_hint(path: str, siblings: Iterable[str], value: Any = None) -> str:
    """Return a sentence that offers the right key for an unknown one, or else the keys of its section.

    Args:
        path: The unknown key with its sections, such as `training.max_epochs`.
        siblings: The keys that its section takes.
        value: Its value. The keys inside an unknown section can tell which section was meant.
    """
    siblings = list(siblings)
    meant = meant_key(path, siblings, value)
    return f"Did you mean '{meant}'?" if meant else f"Choose from: {', '.join(siblings)}."


def meant_key(path: str, siblings: Iterable[str] = (), value: Any = None) -> str | None:
    """Return the likeliest key. One in the same section is given by its bare name, and any other with its sections."""
    section, _, name = _plain(path).rpartition(".")
    own = {key: key for key in siblings}
    known = _places(at_top=not section, in_experiment="experiment" in own) | own
    renamed = {other: _relative(key, section) for key, others in OTHER_NAMES.items() for other in others}
    if meant := renamed.get(f"{section}.{name}") or known.get(name):
        return meant
    if not section and isinstance(value, Mapping) and len(value) == 1:
        inner = _plain(str(next(iter(value))))
        if meant := known.get(inner) or renamed.get(inner):
            return meant
    return _nearest(name, own, SLIP) or renamed.get(name) or _nearest(name, known, ALIKE)


def _places(at_top: bool, in_experiment: bool) -> dict[str, str]:
    """Return the full key for the bare name of each setting. W&B's, such as `name`, would mislead inside a section."""
    sections = dict(SECTIONS)
    if at_top:
        sections["wandb."] = schema.WandbConfig
    if in_experiment:
        sections["experiment."] = schema.ProtocolConfig
    places = {name: f"trainer.{name}" for name in USUAL_TRAINER_KEYS}
    for prefix, section in sections.items():
        for field in fields(section):
            places.setdefault(field.name, prefix + field.name)
    return places


def _plain(key: str) -> str:
    return key.lower().replace("-", "_")


def _relative(key: str, section: str) -> str:
    """Drop the sections of a key that lies in this one."""
    if section.startswith(("datasets.", "exclude.")):
        section = "datasets.NAME"
    return key.removeprefix(f"{section}.")


def _nearest(name: str, keys: Mapping[str, str], cutoff: float) -> str | None:
    matches = get_close_matches(name, keys, n=1, cutoff=cutoff)
    return keys[matches[0]] if matches else None
