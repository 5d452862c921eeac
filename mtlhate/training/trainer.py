"""Lightning's Trainer, set up from the `trainer` section."""

import inspect
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint, ProgressBar, RichProgressBar
from pytorch_lightning.loggers import Logger

from mtlhate.config import Config, components
from mtlhate.config.hints import key_hint
from mtlhate.console import console
from mtlhate.errors import ConfigError, first_line
from mtlhate.files import as_path
from mtlhate.model.fast.devices import pick_device, require_usable
from mtlhate.model.fast.hardware import fastest_float
from mtlhate.training.callbacks.resume import AtomicCheckpointIO
from mtlhate.training.callbacks.steps import ReportSteps
from mtlhate.training.consistency import PRECISIONS
from mtlhate.training.launch import Launch

RESERVED = {"plugins", "use_distributed_sampler", "enable_checkpointing", "default_root_dir"}
RESERVED |= {"gradient_clip_algorithm", "overfit_batches", "barebones", "fast_dev_run", "enable_autolog_hparams"}
NUMBERS: dict[str, tuple[Any, int]] = {  # that our own code reads: their types and least values
    "accumulate_grad_batches": (int, 1),
    "gradient_clip_val": (int | float, 0),
    "log_every_n_steps": (int, 1),
    "max_epochs": (int, 1),
    "max_steps": (int, 1),
    "val_check_interval": (int | float, 0),
}
LOG_EVERY_N_STEPS = 20


def check_trainer(config: Config) -> None:
    """Find a bad `trainer` section before any data is read."""
    known = set(inspect.signature(Trainer.__init__).parameters) - {"self"} - RESERVED
    for key in config.trainer.keys() - known:
        if key in RESERVED:
            raise ConfigError(f"'trainer.{key}' cannot be set: mtlhate takes care of that itself.")
        raise ConfigError(f"Unknown key 'trainer.{key}'. {key_hint(f'trainer.{key}', sorted(known))}")
    for key, (kind, least) in NUMBERS.items():
        value = config.trainer.get(key)
        if value is not None and not (isinstance(value, kind) and value >= least):
            raise ConfigError(f"'trainer.{key}' cannot be {value!r}.")


def training_device(config: Config) -> torch.device:
    """Return the kind of device that the config asks for, or by default the GPU where there is one."""
    accelerator = str(config.trainer.get("accelerator", "auto"))
    if accelerator == "auto":  # Lightning would also pick Apple's MPS
        return pick_device()
    require_usable(kind := "cuda" if accelerator == "gpu" else accelerator)
    if kind == "cuda" and not torch.cuda.is_available():
        raise ConfigError(f"'trainer.accelerator' is {accelerator}, but there is no CUDA GPU here.")
    return torch.device(kind)


def named_callbacks(config: Config) -> list[Callback]:
    """Create the callbacks that `trainer.callbacks` names."""
    return _named(config, "callbacks", Callback)


def named_loggers(config: Config) -> list[Logger]:
    """Create the loggers that `trainer.logger` names."""
    return _named(config, "logger", Logger)


def _named(config: Config, key: str, base: Any) -> list[Any]:
    given, where = config.trainer.get(key) or [], f"trainer.{key}"
    entries = given if isinstance(given, list) else [given]
    return [components.build(components.as_component(entry, where), base, f"'{where}'") for entry in entries]


def build_trainer(
    config: Config, callbacks: list[Callback], steps_per_epoch: int, device: torch.device, launch: Launch
) -> Trainer:
    """Build the Trainer of a run, without loggers: those may start only once the run has its folder to itself."""
    given = {k: v for k, v in config.trainer.items() if k not in ("accumulate_grad_batches", "callbacks", "logger")}
    for callback in callbacks:
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:  # or each resume would start a new one
            callback.dirpath = str(as_path(config.output).resolve() / "checkpoints")
    has_own_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    options: dict[str, Any] = {
        "precision": {ours: theirs for theirs, ours in PRECISIONS.items()}[fastest_float(device)],
        "enable_progress_bar": console.is_terminal or has_own_bar,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "log_every_n_steps": min(LOG_EVERY_N_STEPS, steps_per_epoch),
    }
    options |= launch.options | given | {"accelerator": device.type}
    if options["enable_progress_bar"] and not has_own_bar:
        callbacks = [*callbacks, RichProgressBar(console_kwargs={"stderr": True})]
    plugins: list[Any] = [AtomicCheckpointIO()]
    if launch.environment:
        plugins.append(launch.environment)
    try:
        trainer = Trainer(
            **options,
            callbacks=[*callbacks, ReportSteps()],
            plugins=plugins,
            logger=False,
            enable_autolog_hparams=False,
            use_distributed_sampler=False,
            default_root_dir=config.output,
        )
    except Exception as error:  # Lightning has several types for a bad argument
        raise ConfigError(f"Bad 'trainer' setting: {first_line(error)}") from error
    if trainer.precision not in PRECISIONS:
        raise ConfigError(f"'trainer.precision' cannot be {trainer.precision}. Choose from: {', '.join(PRECISIONS)}.")
    if type(trainer.strategy).__name__ not in ("SingleDeviceStrategy", "DDPStrategy") or _spawns(trainer):
        raise ConfigError("Several devices need 'trainer.strategy=ddp', from a script or the command line.")
    launch.check(trainer)
    return trainer


def _spawns(trainer: Trainer) -> bool:
    return getattr(trainer.strategy, "_start_method", "popen") != "popen"


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Its hints about workers, loggers and synchronisation do not apply to our loaders and metrics."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(pytorch_lightning|lightning_fabric|torchmetrics)\.")
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
