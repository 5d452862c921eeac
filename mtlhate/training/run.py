"""One training run, from a config to a model folder and its figures."""

import copy
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from pytorch_lightning.utilities.exceptions import SIGTERMException

from mtlhate.config import Config, ModelConfig, load_config
from mtlhate.config.loading import Source
from mtlhate.console import log
from mtlhate.data.multitask import CombinedData
from mtlhate.data.splits import TRAIN
from mtlhate.errors import ConfigError, Interrupted, TrainingError, is_out_of_memory
from mtlhate.files import as_path, read_json, remove, require_writable, write_json
from mtlhate.training.assembly import build
from mtlhate.training.callbacks.acceleration import Accelerate
from mtlhate.training.callbacks.parallel_heads import ParallelHeads
from mtlhate.training.callbacks.resume import ResumeCheckpoint
from mtlhate.training.callbacks.selection import SelectBest
from mtlhate.training.postprocessing import finish
from mtlhate.training.run_folder import RunFolder
from mtlhate.training.tracking import log_results, require_key, tracked
from mtlhate.training.trainer import build_trainer, check_trainer, quiet_lightning

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def train(config: Source, *overrides: str) -> dict[str, Any] | None:
    """Train, or resume, and return what `metrics.json` holds. Ranks other than the first return None."""
    return carry_out(load_config(config, overrides))


def carry_out(config: Config) -> dict[str, Any] | None:
    config = copy.deepcopy(config)
    check_trainer(config)
    require_key(config.wandb)
    folder = RunFolder(as_path(config.output))
    if not folder.finished:
        require_writable(folder.record)
    module, data = build(config)
    contents = {d.name: {"rows_read": len(d.posts), "checksum": d.checksum()} for d in data.modules}
    best, parallel = SelectBest(), ParallelHeads(list(config.datasets))
    checkpoint = ResumeCheckpoint(folder.checkpoint, config.training.checkpoint_minutes)

    with ExitStack() as stack:
        stack.enter_context(quiet_lightning())
        trainer = build_trainer(config, [best, checkpoint, Accelerate(data), parallel])
        writes = trainer.is_global_zero
        log.disabled = not writes
        if writes and not folder.finished:
            stack.enter_context(folder.locked())
        folder.check(config, contents)
        if folder.finished:
            log.info("The run in %s is finished; there is nothing to do.", folder.path)
            return read_json(folder.metrics) if writes else None

        resume = folder.checkpoint if folder.checkpoint.exists() else None
        _require_readable(data, config, may_refuse=not resume)
        _announce(data, resume)
        stack.enter_context(_explained(trainer))
        logger = stack.enter_context(tracked(config, folder.path, folder.begin(config, contents))) if writes else None
        trainer.logger = logger
        trainer.fit(module, data, ckpt_path=resume)
        if best.validated != trainer.global_step:  # `max_steps` ended it in mid-epoch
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
            "data": {dataset.name: dataset.summary() for dataset in data.modules},
        }
        remove(folder.model)  # left by a job that was killed just before its end
        outcome.model.save(folder.model)
        if logger:
            log_results(logger, config.wandb, metrics, folder.model, outcome.errors)
        write_json(folder.metrics, metrics)
    return metrics


def _require_readable(data: CombinedData, config: Config, may_refuse: bool) -> None:
    """An encoder that the user chose only gets a warning."""
    for dataset in data.modules:
        sample = dataset.posts["text"].iloc[:: len(dataset.posts) // 200 + 1]
        if sample.map(data.tokenizer.alphabet.cannot_read).mean() > 0.5:
            problem = f"{dataset.name} is in a script that this encoder cannot read. Set model.encoder={MULTILINGUAL}"
            if may_refuse and config.model.encoder == ModelConfig.encoder:
                raise ConfigError(problem)
            log.warning("%s", problem)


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
        if is_out_of_memory(error):
            budget = trainer.lightning_module.tokens_per_pass
            raise TrainingError(
                f"Out of memory. Lower training.tokens_per_pass (now {budget}); the result stays the same, and the "
                "run resumes."
            ) from error
        if isinstance(error, torch.distributed.DistError) or "gloo" in str(error):
            raise TrainingError("Lost contact with another rank. The same command resumes the run.") from error
        raise
