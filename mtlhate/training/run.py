"""One training run, from a config to a model folder and its metrics."""

import copy
import math
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import CSVLogger, Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import SIGTERMException

from mtlhate.config import Config, ModelConfig, load_config
from mtlhate.config.loading import Source
from mtlhate.console import log, stage
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.data.splits import TRAIN
from mtlhate.data.targets import describe_sides
from mtlhate.errors import ConfigError, Interrupted, TrainingError, is_out_of_memory
from mtlhate.files import as_path, read_json, require_writable
from mtlhate.model.fast.devices import device_name
from mtlhate.model.fast.packing import lengths_of
from mtlhate.tasks import labels
from mtlhate.tasks.metrics import mean_of_known
from mtlhate.tasks.spans import SpanTask
from mtlhate.training.callbacks.acceleration import Accelerate
from mtlhate.training.callbacks.augment_ahead import AugmentAhead
from mtlhate.training.callbacks.parallel_heads import ParallelHeads
from mtlhate.training.callbacks.resume import ResumeCheckpoint
from mtlhate.training.callbacks.selection import SelectBest
from mtlhate.training.callbacks.watch import INTERFACE, LOST_CONTACT, RankWatch
from mtlhate.training.epochs import planned_epochs
from mtlhate.training.launch import Launch, Work, plan_launch
from mtlhate.training.metrics import summarise
from mtlhate.training.module import MultiTaskModule
from mtlhate.training.postprocessing import Outcome, finish
from mtlhate.training.run_folder import RunFolder
from mtlhate.training.tracking import check_tracking, log_results, tracked
from mtlhate.training.trainer import (
    build_trainer,
    check_trainer,
    named_callbacks,
    named_loggers,
    quiet_lightning,
    training_device,
)
from mtlhate.workers import usable_cores

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
AUGMENTING_WORKERS = 2


def train(
    config: Source,
    *overrides: str,
    callbacks: Sequence[Callback] = (),
    logger: Logger | Sequence[Logger] = (),
    frames: Mapping[str, pd.DataFrame] | None = None,
) -> dict[str, Any]:
    """Train a detector, or resume its training, and write its run folder.

    Args:
        config: The path of a YAML file, or a dict with the same keys.
        *overrides: Settings of the form `key=value`, which win over the config's.
        callbacks: Lightning callbacks, besides those that the config names.
        logger: One or more Lightning loggers, besides those that the config names.
        frames: A DataFrame for each dataset of the config that has no `path`.

    Returns:
        What `metrics.json` holds. Every rank gets it, once the model is saved.

    Example:
        >>> metrics = mtlhate.train("job.yaml", "seed=1", callbacks=[EarlyStopping("validation/score", mode="max")])
    """
    loggers = [logger] if isinstance(logger, Logger) else list(logger or ())
    return run_training(load_config(config, overrides), callbacks, loggers, frames)


def run_training(
    config: Config,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
    frames: Mapping[str, pd.DataFrame] | None = None,
    alone: bool = False,
) -> dict[str, Any]:
    """Do what `train` does, for a config that is loaded. With `alone`, it never shares the run with other processes."""
    config = copy.deepcopy(config)
    check_trainer(config)
    device = training_device(config)
    check_tracking(config.wandb)
    folder = RunFolder(as_path(config.output))
    if not folder.finished:
        require_writable(folder.record)
    config = folder.as_started(config)
    callbacks = [*named_callbacks(config), *callbacks]
    # Every rank reads the same data, so only the first reports on it.
    log.disabled = not alone and rank_zero_only.rank > 0  # type: ignore[attr-defined]
    module, data = _build(config, frames)
    module.logs_every_step = bool(callbacks)
    best, parallel = _own(SelectBest(), callbacks), _own(ParallelHeads(), callbacks)
    best.restores = False
    accelerate = _own(Accelerate(), callbacks)
    if device.type == "cuda" and (workers := min(usable_cores() - 1, AUGMENTING_WORKERS)):
        _own(AugmentAhead(workers), callbacks)
    callbacks.insert(0, watch := RankWatch())
    callbacks.append(ResumeCheckpoint(folder.checkpoint, config.training.checkpoint_minutes))

    with ExitStack() as stack:
        stack.enter_context(quiet_lightning())
        gpus = torch.cuda.device_count() if device.type == "cuda" else 0
        launch = plan_launch(config.trainer, gpus, _work(config, module, data), alone)
        trainer = build_trainer(config, callbacks, data.schedule.steps, device, launch)
        log.disabled = not trainer.is_global_zero
        stack.enter_context(watch.reporting_failure())
        stack.enter_context(_explained(trainer))
        _connect_started_ranks(trainer, watch)
        if trainer.is_global_zero and not folder.finished:
            stack.enter_context(folder.locked())
        folder.check(config, data)
        if folder.finished:
            folder.require_model()
            log.info("The run in %s is finished; there is nothing to do.", folder.path)
            return watch.share(read_json(folder.metrics))

        resume = folder.checkpoint if folder.checkpoint.exists() else None
        _require_readable(data, config, may_refuse=not resume)
        _announce(data, resume)
        hardware = _announce_hardware(trainer, launch)
        trainer.loggers = [CSVLogger(folder.path, "logs", flush_logs_every_n_steps=1), *named_loggers(config), *loggers]
        tracker = None
        if trainer.is_global_zero:
            tracker = stack.enter_context(tracked(config, folder.path, folder.begin(config, data)))
            for logger in trainer.loggers:
                logger.log_hyperparams(dict(module.hparams))
            trainer.loggers += [tracker] if tracker else []

        stack.enter_context(watch.reporting_failure())  # once more, since W&B can take minutes to finish
        _fit(trainer, module, data, best, resume)
        hardware["fast_paths"] = accelerate.in_use(module)
        metrics = {"posts_per_second": parallel.posts_per_second, "hardware": hardware}
        if outcome := finish(module, data, config.wandb.log_errors):
            metrics = _run_metrics(outcome, module, data, best) | metrics
            folder.save(outcome.model, metrics)
            if tracker:
                log_results(tracker, config.wandb, metrics, folder.model, outcome.errors)
    return watch.share(metrics)


@stage("Preparing the data and the encoder")
def _build(config: Config, frames: Mapping[str, pd.DataFrame] | None) -> tuple[MultiTaskModule, MultiTaskDataModule]:
    """Build the module and its data, and write the settings that depend on them into the config."""
    # The module splits a large step into passes by itself, so accumulating is the same as a larger batch.
    whole_steps = replace(config, training=replace(config.training, batch_size=config.posts_per_step))
    data = MultiTaskDataModule.from_config(whole_steps, frames=frames)
    module = MultiTaskModule.from_config(whole_steps, data)
    config.training.learning_rate = module.settings.learning_rate
    if epochs := planned_epochs(config, data.schedule.steps):
        config.trainer["max_epochs"] = epochs
    return module, data


def _work(config: Config, module: MultiTaskModule, data: MultiTaskDataModule) -> Work:
    step = data.sample(TRAIN, math.ceil(data.posts_per_step))
    by_epochs = (config.trainer.get("max_epochs") or math.inf) * data.schedule.steps
    steps = min(by_epochs, config.trainer.get("max_steps") or math.inf)
    return Work(int(lengths_of(step).sum()), module.encoder.width, steps)


def _connect_started_ranks(trainer: Any, watch: RankWatch) -> None:
    """Ranks that run already meet at once, so that they learn if the first one is refused its folder or W&B."""
    if trainer.world_size == 1:
        return
    started_by_fit = isinstance(trainer.strategy.cluster_environment, LightningEnvironment)
    if torch.distributed.is_initialized() or not started_by_fit:
        trainer.strategy.setup_environment()
        watch.start(trainer)


def _own(default: Any, callbacks: list[Callback]) -> Any:
    """Return the user's callback of the same class if there is one, or else add this one."""
    for callback in callbacks:
        if isinstance(callback, type(default)):
            return callback
    callbacks.insert(0, default)
    return default


def _fit(
    trainer: Trainer, module: MultiTaskModule, data: MultiTaskDataModule, best: SelectBest, resume: Path | None
) -> None:
    try:
        trainer.fit(module, data, ckpt_path=resume)
    except Interrupted:
        trainer.strategy.barrier()  # a rank that left early would get the first one killed while it still writes
        raise
    if best.validated != trainer.global_step:  # it ended in mid-epoch
        trainer.validate(module, data, verbose=False)
    best.restore(module)
    trainer.optimizers = []  # frees their state
    module.zero_grad()


def _run_metrics(
    outcome: Outcome, module: MultiTaskModule, data: MultiTaskDataModule, best: SelectBest
) -> dict[str, Any]:
    selected = [task for task in module.tasks if task.name in (module.settings.select_on or data.datasets)]
    macro_f1 = summarise(selected, outcome.metrics["validation"]).get("macro_f1")
    return {
        "mean_test_macro_f1": mean_of_known(own.get("macro_f1") for own in outcome.metrics["test"].values()),
        "best": {"step": best.step, "macro_f1": macro_f1, "score": best.score if best.weights else None},
        **outcome.metrics,
        "data": {name: dataset.summary() for name, dataset in data.datasets.items()},
    }


def _require_readable(data: MultiTaskDataModule, config: Config, may_refuse: bool) -> None:
    """Refuse data in a script that the default encoder cannot read. One that the user chose only gets a warning."""
    for name, dataset in data.datasets.items():
        sample = dataset.posts["text"].iloc[:: len(dataset.posts) // 200 + 1]
        if sample.map(data.tokenizer.alphabet.cannot_read).mean() > 0.5:
            problem = f"{name} is in a script that this encoder cannot read. Set model.encoder={MULTILINGUAL}"
            if may_refuse and config.model.encoder == ModelConfig.encoder:
                raise ConfigError(problem)
            log.warning("%s", problem)


def _announce(data: MultiTaskDataModule, resume: Path | None) -> None:
    for name, dataset in data.datasets.items():
        summary = dataset.summary()
        sizes = ", ".join(f"{count:,} {side}" for side, count in summary["splits"].items())
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in summary["dropped"].items())
        log.info("%s: %s", name, describe_sides(summary["sides"]))
        if renamed := summary.get("renamed"):
            log.info("%s: renamed %s", name, labels.listing([f"{old} to {new}" for old, new in renamed.items()]))
        if loss := dataset.settings.loss:
            log.info("%s: the loss is %s", name, loss["class_path"])
        log.info("%s: %s; dropped: %s", name, sizes, dropped or "none")
        if not dataset.task.problematic:
            log.info("%s: no problematic labels, so it has no say in the verdict", name)
        long = int((data.tokens[name].lengths[dataset.rows(TRAIN)] > data.tokenizer.room).sum())
        if long and not isinstance(dataset.task, SpanTask):
            window = "first" if data.settings.long_posts == "first" else "most problematic"
            log.info("%s: %d long posts train on their %s window", name, long, window)
    if data.categories:
        log.info("Categories: %s", ", ".join(data.categories))
    log.info(f"Resuming from {resume}" if resume else f"Training, {data.schedule.steps:,} steps an epoch")


def _announce_hardware(trainer: Trainer, launch: Launch) -> dict[str, Any]:
    device, ranks = device_name(trainer.strategy.root_device), trainer.world_size
    log.info("Device: %s. Number format: %s. Ranks: %d (%s).", device, trainer.precision, ranks, launch.reason)
    return {"device": device, "precision": trainer.precision, "ranks": ranks, "reason_for_ranks": launch.reason}


@contextmanager
def _explained(trainer: Any) -> Iterator[None]:
    try:
        yield
    except SIGTERMException:  # came just before the first step; left alone, it would exit with status 0
        raise Interrupted("Stopped. The same command resumes.", signal.SIGTERM) from None
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            budget = trainer.lightning_module.tokens_per_pass
            raise TrainingError(
                f"Out of memory. Lower training.tokens_per_pass (now {budget}); the result stays the same, and the "
                "run resumes."
            ) from error
        if isinstance(error, torch.distributed.DistError) or "gloo" in str(error).lower():
            advice = "" if trainer.global_step else f" If this happens at every start: {INTERFACE}"
            raise TrainingError(LOST_CONTACT + advice) from error
        raise
