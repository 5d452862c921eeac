"""Which rows make each step, and which rank takes them: a pure function of seed and step number."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np


def cut(lengths: np.ndarray, pieces: int) -> np.ndarray:
    """Bounds that cut a run of posts into pieces as equal in tokens as whole posts allow."""
    middles = np.cumsum(lengths) - lengths / 2
    return np.searchsorted(middles, np.linspace(0, lengths.sum(), pieces + 1))


def passes(lengths: np.ndarray, budget: int) -> list[slice]:
    """Cut a run of posts into the fewest equal pieces of about `budget` tokens at most."""
    bounds = np.unique(cut(lengths, math.ceil(lengths.sum() / budget)))
    return [slice(start, end) for start, end in itertools.pairwise(bounds)]


def oversampled(rows: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Every row, and random repeats that bring each class up to the largest."""
    classes = [rows[labels[rows] == label] for label in np.unique(labels[rows])]
    largest = max(map(len, classes))
    return np.concatenate([rows, *(random.choice(members, largest - len(members)) for members in classes)])


class Schedule:
    """Spreads one pass over each dataset evenly across `steps` steps. With a seed, each epoch is shuffled anew."""

    def __init__(self, rows: Sequence[np.ndarray], lengths: Sequence[np.ndarray], steps: int, seed: int | None) -> None:
        self.rows, self.lengths, self.steps, self.seed = rows, lengths, steps, seed
        self._order = lru_cache(maxsize=1)(self._shuffle)
        self.share = lru_cache(maxsize=1)(self._share)  # every dataset's loader asks for the same step

    def _shuffle(self, epoch: int) -> Sequence[np.ndarray]:
        if self.seed is None:
            return self.rows
        random = np.random.default_rng([self.seed, epoch])
        return [random.permutation(rows) for rows in self.rows]

    def _share(self, step: int, rank: int = 0, ranks: int = 1) -> list[np.ndarray]:
        """This rank's rows of each dataset. The step's rows, ordered by dataset, are cut into one piece a rank."""
        epoch, place = divmod(step, self.steps)
        parts = []
        for index, rows in enumerate(self._order(epoch)):
            phase = self.steps * index // len(self.rows)  # keeps small datasets from all falling on the same steps
            start, end = ((len(rows) * edge + phase) // self.steps for edge in (place, place + 1))
            parts.append(rows[start:end])
        bounds = cut(np.concatenate([lengths[rows] for lengths, rows in zip(self.lengths, parts, strict=True)]), ranks)
        offsets = np.cumsum([0, *map(len, parts)])
        return [
            rows[slice(*np.maximum(bounds[rank : rank + 2] - at, 0))] for rows, at in zip(parts, offsets, strict=False)
        ]
