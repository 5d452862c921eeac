"""All datasets as one DataModule: a loader for each, joined step by step."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities import CombinedLoader
from scipy.linalg import block_diag

from mtlhate.config import Config
from mtlhate.data.dataset import DatasetModule, Rows
from mtlhate.data.schedule import Schedule, oversampled
from mtlhate.data.splits import TRAIN, VALIDATION
from mtlhate.data.tokenizer import Tokenizer

EVALUATION_POSTS = 512  # for each rank and step


@dataclass
class Batch:
    """One rank's share of a step, ordered by dataset."""

    windows: list[list[np.ndarray]]  # for each post
    tasks: np.ndarray
    labels: np.ndarray
    rows: np.ndarray
    shares: np.ndarray  # each post's label, over the classes of all datasets side by side

    def flat_windows(self) -> list[np.ndarray]:
        return [window for windows in self.windows for window in windows]

    def window_counts(self) -> np.ndarray:
        return np.array([len(windows) for windows in self.windows], np.int64)


@dataclass
class StepSampler:
    """One dataset's rows for each step from `first_step()` on. Lightning stops it after an epoch's length."""

    schedule: Schedule
    dataset: int
    rank: int
    ranks: int
    first_step: Callable[[], int] | None

    def __len__(self) -> int:
        return self.schedule.steps

    def __iter__(self) -> Iterator[np.ndarray]:
        for step in count(self.first_step()) if self.first_step else range(len(self)):
            yield self.schedule.share(step, self.rank, self.ranks)[self.dataset]


class CombinedData(LightningDataModule):
    def __init__(self, modules: Sequence[DatasetModule], tokenizer: Tokenizer, config: Config) -> None:
        super().__init__()
        self.modules, self.tokenizer = modules, tokenizer
        specials = tokenizer.window - tokenizer.room
        self.lengths = [np.minimum(module.tokens.lengths, tokenizer.room) + specials for module in modules]
        rows = [module.rows(TRAIN) for module in modules]
        if config.training.oversample:
            random = np.random.default_rng(config.seed)
            rows = [oversampled(part, module.targets, random) for part, module in zip(rows, modules, strict=True)]
        posts = (max if config.training.batch_of == "largest" else sum)(map(len, rows))
        self.schedule = Schedule(rows, self.lengths, math.ceil(posts / config.posts_per_step), config.seed)

    def train_dataloader(self) -> CombinedLoader:
        return self._combine(self.schedule, lambda: self.trainer.global_step if self.trainer else 0)

    def val_dataloader(self) -> CombinedLoader:
        return self.every_row(VALIDATION)

    def every_row(self, split: int) -> CombinedLoader:
        """Each row of a split exactly once across the ranks, in as many steps on every rank."""
        rows = [module.rows(split) for module in self.modules]
        steps = math.ceil(sum(map(len, rows)) / (EVALUATION_POSTS * self._rank()[1]))
        return self._combine(Schedule(rows, self.lengths, steps, seed=None), None)

    def sample(self, split: int, count: int) -> list[np.ndarray]:
        """The first windows of up to `count` posts, taken evenly from a split."""
        posts = np.concatenate(
            [np.stack([np.full_like(m.rows(split), i), m.rows(split)], 1) for i, m in enumerate(self.modules)]
        )
        chosen = posts[np.linspace(0, len(posts) - 1, min(count, len(posts))).round().astype(int)]
        return [self.tokenizer.windows(self.modules[index].tokens[row])[0] for index, row in chosen.tolist()]

    def join(self, parts: dict[str, Rows]) -> Batch:
        return Batch(
            windows=[self.tokenizer.windows(ids) for part in parts.values() for ids in part.ids],
            tasks=np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts.values()]),
            labels=np.concatenate([part.labels for part in parts.values()]),
            rows=np.concatenate([part.rows for part in parts.values()]),
            shares=block_diag(*(part.shares for part in parts.values())),
        )

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Batch:
        return self.join(batch)  # stays on the host: the encoder moves each pass as one block

    def _rank(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _combine(self, schedule: Schedule, first_step: Callable[[], int] | None) -> CombinedLoader:
        loaders = {
            module.name: module.dataloader(StepSampler(schedule, index, *self._rank(), first_step))
            for index, module in enumerate(self.modules)
        }
        return CombinedLoader(loaders, "min_size")  # all have one length, so none is cut
