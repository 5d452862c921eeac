"""Parallel heads: each rank computes the datasets in its own piece of a step."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from mtlhate.data.batches import Batch, token_counts
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.data.schedule import ByDataset, cut, split_slice
from mtlhate.errors import ConfigError
from mtlhate.training.metrics import is_log_step


class ParallelHeads(Callback):
    """Shares each step among the ranks by dataset, in pieces with equal numbers of tokens.

    Without it, the ranks take a step's posts in turn, whatever their lengths. With it, the posts are ordered by
    dataset and cut into one piece for each rank. Datasets and their heads are then computed side by side, and no rank
    waits for another that drew the long posts. The trained weights are the same either way. It also logs the speed,
    the learning rates, and how many posts of each dataset each rank took.

    Attributes:
        posts_per_second: The speed of all ranks together over the run so far, or None before the first step.

    Example:
        >>> Trainer(devices=4, strategy="ddp", callbacks=[ParallelHeads()]).fit(module, data)
    """

    _started: float

    def __init__(self) -> None:
        self._names: list[str] = []
        self._total_posts, self._total_seconds = 0.0, 0.0
        self._reset()

    @property
    def posts_per_second(self) -> float | None:
        return self._total_posts / self._total_seconds if self._total_seconds else None

    def share(self, step: ByDataset, lengths: Mapping[str, np.ndarray], rank: int, ranks: int) -> ByDataset:
        """Return one rank's rows of a step. Override this to share steps in another way.

        Args:
            step: Each dataset's rows in the step. Every row must go to exactly one rank.
            lengths: The number of tokens in each row of each dataset.
            rank: The number of the rank, from 0.
            ranks: How many ranks there are.
        """
        bounds = cut(np.concatenate([lengths[name][rows] for name, rows in step.items()]), ranks)
        parts = split_slice(slice(bounds[rank], bounds[rank + 1]), [len(rows) for rows in step.values()])
        return {name: rows[part] for (name, rows), part in zip(step.items(), parts, strict=True)}

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        data = getattr(trainer, "datamodule", None)
        if isinstance(data, MultiTaskDataModule):
            data.share, self._names = self.share, list(data.datasets)
            self._reset()
        elif stage == "fit":
            raise ConfigError("ParallelHeads needs the MultiTaskDataModule itself, as in trainer.fit(module, data).")

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Batch, index: int) -> None:
        self._started = self._started or time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Batch, index: int
    ) -> None:
        self._posts += [len(examples) for examples in batch.values()]
        self._tokens += token_counts(batch).sum()
        if is_log_step(trainer, trainer.global_step) or trainer.is_last_batch:
            self._log(trainer, module)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._log(trainer, module)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._log(trainer, module)

    def _reset(self) -> None:
        self._posts, self._tokens, self._started = np.zeros(len(self._names)), 0, 0.0

    def _log(self, trainer: Trainer, module: LightningModule) -> None:
        if not self._started:
            return
        if module.device.type == "cuda":
            torch.cuda.synchronize()
        own = [*self._posts, self._tokens, time.perf_counter() - self._started]
        gathered = trainer.strategy.all_gather(torch.tensor(own, dtype=torch.float32, device=module.device))
        table = gathered.view(trainer.world_size, -1).cpu().double().numpy()
        posts, tokens, seconds = table[:, :-2], table[:, -2], table[:, -1]
        self._total_posts += posts.sum()
        self._total_seconds += seconds.max()
        metrics = {"train/posts_per_second": posts.sum() / seconds.max()}
        for index, group in enumerate(trainer.optimizers[0].param_groups):
            metrics[f"learning_rate/{group.get('name', index)}"] = group["lr"]
        for rank in range(trainer.world_size) if trainer.world_size > 1 else ():
            metrics[f"rank{rank}/tokens"] = tokens[rank]
            metrics[f"rank{rank}/posts_per_second"] = posts[rank].sum() / seconds[rank]
            metrics |= {f"rank{rank}/{name}/posts": count for name, count in zip(self._names, posts[rank], strict=True)}
        for logger in trainer.loggers:
            logger.log_metrics(metrics, step=max(trainer.global_step - 1, 0))  # Lightning counts steps from 0
        self._reset()
