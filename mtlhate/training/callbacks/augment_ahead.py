"""Augmentation in worker processes, some steps before the training needs it."""

from concurrent.futures import BrokenExecutor, Future
from typing import Any

import numpy as np
from pytorch_lightning import Callback

from mtlhate.data.augmentation import Changes
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.workers import Workers

STEPS = 16  # in one call of a worker


class AugmentAhead(Callback):
    """Hands each dataset's `Augmenter` its changed posts ready-made. The training is the same with or without it.

    Disguising, cleaning and tokenising a step's posts would otherwise take about as long as all the host's other work.

    Args:
        workers: The number of processes.
    """

    def __init__(self, workers: int) -> None:
        self.count = workers
        self._workers: Workers | None = None
        self._coming: dict[int, Future[dict[str, Changes]]] = {}

    def on_train_start(self, trainer: Any, module: Any) -> None:
        data, rank, ranks = trainer.datamodule, trainer.global_rank, trainer.world_size
        if data.settings.disguise_rate or data.settings.join_rate:
            self._workers = Workers(lambda first: _changes(data, range(first, first + STEPS), rank, ranks), self.count)
            self._first_step = trainer.global_step
            self._hand_over(trainer)

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if self._workers and (trainer.global_step - self._first_step) % STEPS == 0:
            self._hand_over(trainer)

    def on_train_end(self, *_: Any) -> None:
        if self._workers:
            self._workers.close()
        self._workers, self._coming = None, {}

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()

    def _hand_over(self, trainer: Any) -> None:
        assert self._workers
        step = trainer.global_step
        try:
            for first in range(step, step + (self.count + 1) * STEPS, STEPS):
                if first not in self._coming:
                    self._coming[first] = self._workers.submit(first)
            for name, changes in self._coming.pop(step).result().items():
                trainer.datamodule.augmenters[name].ready = changes
        except BrokenExecutor:  # a worker was killed, so the augmenters do the work themselves
            self.on_train_end()


def _changes(data: MultiTaskDataModule, steps: range, rank: int, ranks: int) -> dict[str, Changes]:
    changes: dict[str, Changes] = {name: {} for name in data.augmenters}
    for step in steps:
        rows: dict[str, np.ndarray] = data.schedule[step]
        if ranks > 1:
            rows = data.share(rows, data.lengths, rank, ranks)
        for name, augmenter in data.augmenters.items():
            changes[name] |= augmenter.changes(rows[name], epoch=step // data.schedule.steps)
    return changes
