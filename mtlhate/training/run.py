"""One training run, from a config to a model folder and its figures."""

import copy
import math
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from pytorch_lightning.utilities.exceptions import SIGTERMException

from mtlhate.config import Config, load_config
from mtlhate.console import log
from mtlhate.data import registry
from mtlhate.data.combined import CombinedData
from mtlhate.data.dataset import split_together
from mtlhate.data.splits import TRAIN
from mtlhate.errors import ConfigError, Interrupted, TrainingError
from mtlhate.files import read_json, remove, write_json
from mtlhate.model.encoder import Encoder
from mtlhate.model.heads import Heads
from mtlhate.model.pretrained import load_pretrained
from mtlhate.training.acceleration import Accelerate
from mtlhate.training.checkpoints import ResumeCheckpoint
from mtlhate.training.finishing import finish
from mtlhate.training.module import MultiTaskModule
from mtlhate.training.objective import Objective
from mtlhate.training.parallel import ParallelHeads
from mtlhate.training.run_folder import RunFolder
from mtlhate.training.selection import SelectBest
from mtlhate.training.tracking import log_results, require_key, tracked
from mtlhate.training.trainer import build_trainer, check_trainer, quiet_lightning

EPOCHS, MOST_EPOCHS, LEAST_STEPS = 2, 20, 200


def train(config: Config | Mapping[str, Any] | str | Path, *overrides: str) -> dict[str, Any] | None:
    """Train, or resume, and return what `metrics.json` holds. Ranks other than the first return None."""
    config = copy.deepcopy(config) if isinstance(config, Config) else load_config(config, overrides)
    check_trainer(config)
    require_key(config.wandb)
    torch.manual_seed(config.seed)
    module, data = build(config)
    summaries = {dataset.name: dataset.summary() for dataset in data.modules}
    contents = {d.name: {"rows_read": len(d.posts), "checksum": d.checksum()} for d in data.modules}

    folder = RunFolder(Path(config.output).expanduser())
    best, parallel = SelectBest(), ParallelHeads(list(config.datasets))
    checkpoint = ResumeCheckpoint(folder.checkpoint, config.training.checkpoint_minutes)
    callbacks = [best, checkpoint, Accelerate(data), parallel]
    with ExitStack() as stack:
        stack.enter_context(quiet_lightning())
        trainer = build_trainer(config, callbacks)
        writes = trainer.is_global_zero
        log.disabled = not writes
        if writes and not folder.finished:
            stack.enter_context(folder.locked())
        folder.check(config, contents)
        if folder.finished:
            log.info("The run in %s is finished; there is nothing to do.", folder.path)
            return read_json(folder.metrics) if writes else None
        resume = folder.checkpoint if folder.checkpoint.exists() else None
        _announce(data, resume)
        with (
            _explained(trainer),
            tracked(config, folder.path, folder.begin(config, contents) if writes else None) as logger,
        ):
            trainer.logger = logger
            trainer.fit(module, data, ckpt_path=resume)
            if best.validated != trainer.global_step:
                trainer.validate(module, data, verbose=False)
            module.load_state_dict(best.weights or module.state_dict())
            trainer.optimizers = []  # frees their state
            if not (outcome := finish(module, data, config)):
                return None
            metrics = {
                "mean_test_macro_f1": fmean(figures["macro_f1"] for figures in outcome.figures["test"].values()),
                "best": {"step": best.step, "macro_f1": best.score if best.weights else None},
                "posts_per_second": parallel.total_posts / parallel.total_seconds if parallel.total_seconds else None,
                **outcome.figures,
                "data": summaries,
            }
            remove(folder.model)  # left by a job that was killed just before its end
            outcome.model.save(folder.model)
            if logger:
                log_results(logger, config.wandb, metrics, folder.model, outcome.errors)
            write_json(folder.metrics, metrics)
    return metrics


def build(config: Config) -> tuple[MultiTaskModule, CombinedData]:
    datasets, excluded = (registry.load_all(part, config.data_dir) for part in (config.datasets, config.exclude))
    if suites := [dataset.name for dataset in datasets if dataset.test_only]:
        raise ConfigError(f"'{suites[0]}' is a test suite, and is never trained on. List it under 'exclude' instead.")
    encoder, tokenizer = load_pretrained(config.model)
    for dataset in [*datasets, *excluded]:
        dataset.tokenize(tokenizer, Path(config.cache_dir).expanduser())
    split_together(datasets, config.seed, excluded)
    settings, model = config.training, config.model
    data = CombinedData(datasets, tokenizer, config)
    _resolve(config, encoder, data)
    heads = Heads([d.task for d in datasets], model.verdicts, encoder.width, model.head_layers, model.head_width)
    if "nch" in heads:
        heads["nch"].requires_grad_(False)
    encoder.model.get_input_embeddings().requires_grad_(not settings.freeze_embeddings)
    clip = config.trainer.get("gradient_clip_val")
    return MultiTaskModule(encoder, heads, Objective(data, settings), settings, config.seed, clip).train(), data


def _resolve(config: Config, encoder: Encoder, data: CombinedData) -> None:
    """Settle the settings that depend on the encoder's size or on the amount of data."""
    if config.training.learning_rate is None:
        size = encoder.width * encoder.model.config.num_hidden_layers
        config.training.learning_rate = min(float(f"{2e-4 * 384 * 6 / size:.2g}"), 1e-3)
    if epochs := planned_epochs(config, data.schedule.steps):
        config.trainer["max_epochs"] = epochs


def planned_epochs(config: Config, steps_an_epoch: int) -> int | None:
    """None where only `max_steps` ends the run."""
    if config.trainer.get("max_epochs") or config.trainer.get("max_steps", -1) != -1:
        return config.trainer.get("max_epochs")
    return min(max(EPOCHS, math.ceil(LEAST_STEPS / steps_an_epoch)), MOST_EPOCHS)


def _announce(data: CombinedData, resume: Path | None) -> None:
    for dataset in data.modules:
        summary = dataset.summary()
        sizes = ", ".join(f"{count:,} {side}" for side, count in summary["splits"].items())
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in summary["dropped"].items())
        log.info("%s: %s; dropped: %s", dataset.name, sizes, dropped or "none")
        if long := int((dataset.tokens.lengths[dataset.rows(TRAIN)] > data.tokenizer.room).sum()):
            log.info("%s: %d long posts train on their first %d tokens", dataset.name, long, data.tokenizer.window)
    log.info(f"Resuming from {resume}" if resume else f"Training, {data.schedule.steps:,} steps an epoch")


@contextmanager
def _explained(trainer: Any) -> Iterator[None]:
    try:
        yield
    except SIGTERMException:  # came just before the first step; left alone, it would exit with status 0
        raise Interrupted("Stopped. The same command resumes.", signal.SIGTERM) from None
    except Interrupted:
        trainer.strategy.barrier()  # a rank that left early would get the first one killed while it still writes
        raise
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
            budget = trainer.lightning_module.tokens_per_pass
            raise TrainingError(
                f"Out of memory. Lower training.tokens_per_pass (now {budget}); the result stays the same, and the "
                "run resumes."
            ) from error
        if isinstance(error, torch.distributed.DistError) or "gloo" in str(error):
            raise TrainingError("Lost contact with another rank. The same command resumes the run.") from error
        raise
