"""Which rows make each step, and which rank takes them. Both are pure functions of the seed and the step number."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from torch.utils.data import DistributedSampler

ByDataset = dict[str, np.ndarray]
Share = Callable[[ByDataset, Mapping[str, np.ndarray], int, int], ByDataset]


class Sampler:
    """Chooses the rows of each epoch and their order. By itself it takes every training row once, shuffled.

    Each dataset's rows are then spread evenly over the epoch's steps. The first epoch sets the number of steps.

    Example:
        >>> class SameSize(Sampler):
        ...     def __call__(self, rows, targets, epoch, rng):
        ...         return {name: rng.choice(numbers, 1000) for name, numbers in rows.items()}
    """

    def __call__(self, rows: ByDataset, targets: ByDataset, epoch: int, rng: np.random.Generator) -> ByDataset:
        """Return each dataset's rows for an epoch. Keep no state, and draw only from `rng`, so that a run can resume.

        Args:
            rows: The numbers of each dataset's training rows.
            targets: Each dataset's targets, indexed by row number.
            epoch: The number of the epoch, from 0.
            rng: A generator that is seeded by the run's seed and the epoch.
        """
        return {name: rng.permutation(numbers) for name, numbers in rows.items()}


class Schedule:
    """Spreads each dataset's rows of an epoch evenly over `steps` steps."""

    def __init__(self, rows_of_epoch: Callable[[int], ByDataset], steps: int) -> None:
        self.rows_of_epoch, self.steps = rows_of_epoch, steps
        self._epoch: tuple[int, ByDataset] = (-1, {})

    def __getitem__(self, step: int) -> ByDataset:
        """Return each dataset's rows in a step, which is counted from the start of the run."""
        epoch, place = divmod(step, self.steps)
        if self._epoch[0] != epoch:
            self._epoch = (epoch, self.rows_of_epoch(epoch))
        parts, orders = {}, self._epoch[1]
        for index, (name, rows) in enumerate(orders.items()):
            phase = self.steps * index // len(orders)  # keeps small datasets from all falling on the same steps
            start, end = ((len(rows) * edge + phase) // self.steps for edge in (place, place + 1))
            parts[name] = rows[start:end]
        return parts


class StepSampler(DistributedSampler[np.ndarray]):
    """One dataset's rows for each step that `steps` gives.

    The rows are already this rank's. Being a `DistributedSampler` keeps Lightning from sharing them out again.
    """

    def __init__(
        self, dataset: str, rows_of_step: Callable[[int], ByDataset], steps: Callable[[], Iterator[int]], length: int
    ) -> None:
        self.name, self.rows_of_step, self.steps, self.length = dataset, rows_of_step, steps, length
        self.shuffle = False

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[np.ndarray]:
        for step in self.steps():
            yield self.rows_of_step(step)[self.name]


def share_in_turn(step: ByDataset, lengths: Mapping[str, np.ndarray], rank: int, ranks: int) -> ByDataset:
    """Deal a step's rows out to the ranks in turn, and return this rank's."""
    starts = np.cumsum([0, *map(len, step.values())])
    return {
        name: rows[(rank - start) % ranks :: ranks] for (name, rows), start in zip(step.items(), starts, strict=False)
    }


def cut(lengths: np.ndarray, pieces: int) -> np.ndarray:
    """Return the bounds that cut a run of posts into pieces as equal in tokens as whole posts allow."""
    middles = np.cumsum(lengths) - lengths / 2
    return np.searchsorted(middles, np.linspace(0, lengths.sum(), pieces + 1))


def passes(lengths: np.ndarray, budget: int) -> list[slice]:
    """Cut a run of posts into the fewest equal pieces of about `budget` tokens at most."""
    bounds = np.unique(cut(lengths, math.ceil(lengths.sum() / budget)))
    return [slice(start, end) for start, end in itertools.pairwise(bounds)]


def split_slice(whole: slice, sizes: list[int]) -> list[slice]:
    """Given a slice of several runs of posts laid end to end, return the part of each run that it covers."""
    starts = itertools.accumulate(sizes[:-1], initial=0)
    return [slice(max(whole.start - start, 0), max(whole.stop - start, 0)) for start in starts]


def oversampled(rows: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return every row, and random repeats that bring each class up to the largest."""
    members = [rows[classes[rows] == label] for label in np.unique(classes[rows])]
    largest = max(map(len, members))
    return np.concatenate([rows, *(rng.choice(own, largest - len(own)) for own in members)])
