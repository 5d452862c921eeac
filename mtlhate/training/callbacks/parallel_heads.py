"""Parallel heads: each rank computes the datasets in its piece of the step (see `Schedule`); this shows the split."""

import time
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer

from mtlhate.data.multitask import Batch
from mtlhate.training.callbacks.selection import require_finite
from mtlhate.training.module import MultiTaskModule


class ParallelHeads(Callback):
    """Logs each dataset's loss, which rank took how much of which dataset, and the speed of each rank and of all."""

    _started: float
    _losses: Any

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.total_posts, self.total_seconds = 0.0, 0.0
        self._reset()

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, index: int) -> None:
        self._started = self._started or time.perf_counter()

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Batch, index: int) -> None:
        self._posts += np.bincount(batch.tasks, minlength=len(self.names))
        self._tokens += sum(len(windows[0]) for windows in batch.windows)
        self._losses = self._losses + outputs["losses"]
        if trainer.global_step % trainer.log_every_n_steps == 0 or trainer.is_last_batch:
            self._log(trainer, module)

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        self._log(trainer, module)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._log(trainer, module)

    def _reset(self) -> None:
        self._posts, self._tokens, self._started = np.zeros(len(self.names)), 0, 0.0
        self._losses = 0.0

    def _log(self, trainer: Trainer, module: MultiTaskModule) -> None:
        if not self._started:
            return
        own = [*self._losses.tolist(), *self._posts, self._tokens, time.perf_counter() - self._started]
        gathered = trainer.strategy.all_gather(torch.tensor(own, dtype=torch.float32, device=module.device))
        table = gathered.view(trainer.world_size, -1).cpu().double().numpy()
        losses, posts = np.split(table[:, :-2], 2, axis=1)
        tokens, seconds = table[:, -2], table[:, -1]
        if not np.isfinite(losses).all():
            require_finite(module)
        self.total_posts += posts.sum()
        self.total_seconds += seconds.max()
        metrics = {"train/posts_per_second": posts.sum() / seconds.max()}
        for name, loss, count in zip(self.names, losses.sum(0), posts.sum(0), strict=True):
            if count:
                metrics[f"train/{name}/loss"] = loss / count
        for group in trainer.optimizers[0].param_groups:
            metrics[f"learning_rate/{group['name']}"] = group["lr"]
        for rank in range(trainer.world_size if trainer.world_size > 1 else 0):
            metrics[f"rank{rank}/tokens"] = tokens[rank]
            metrics[f"rank{rank}/posts_per_second"] = posts[rank].sum() / seconds[rank]
            metrics |= {f"rank{rank}/{name}/posts": count for name, count in zip(self.names, posts[rank], strict=True)}
        for logger in trainer.loggers:
            logger.log_metrics(metrics, step=trainer.global_step)
        self._reset()
