"""Training posts in disguise or among harmless text, so that the model learns that neither changes a label."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mtlhate.data.batches import Collator, Examples
from mtlhate.data.disguises import DISGUISES
from mtlhate.data.splits import TRAIN
from mtlhate.tasks.spans import SpanTask

Changes = dict[tuple[int, int, str], list[np.ndarray]]  # the new windows of posts, by epoch, row and text


@dataclass
class Augmenter:
    """Changes some of one dataset's training posts. The change depends only on the seed, the epoch and the row.

    A changed post loses its context, from which the model also learns to do without one.

    Args:
        collator: The dataset's collator, which has its texts and token ids.
        disguise_rate: The share of posts that are disguised.
        join_rate: The share of posts that are joined with harmless ones.
        seed: Numbers that differ for each run and dataset.
    """

    collator: Collator
    disguise_rate: float
    join_rate: float
    seed: tuple[int, ...]
    ready: Changes = field(default_factory=dict, init=False)  # what another process has worked out ahead
    _draws: tuple[int, np.ndarray] = field(default=(-1, np.empty(0)), init=False)

    @cached_property
    def harmless_rows(self) -> np.ndarray:
        """The training rows that may surround another post. Being the dataset's own, they are harmless by its rules."""
        dataset = self.collator.dataset
        rows = dataset.rows(TRAIN)
        rows = rows[dataset.task.verdict_targets(dataset.targets[rows]) == 0]
        strata = dataset.posts["label"].to_numpy()[rows]  # of several harmless labels, the commonest says the least
        return rows[strata == np.bincount(strata, minlength=1).argmax()]

    def __call__(self, examples: Examples, epoch: int) -> None:
        """Replace the windows of the chosen posts."""
        for post in self._chosen(epoch)[examples.rows].any(1).nonzero()[0].tolist():
            if len(examples.windows[post]) == 1:
                key = (epoch, int(examples.rows[post]), examples.texts[post])
                ids = self.collator.tokenizer.post_ids(examples.windows[post][0])
                examples.windows[post] = self.ready.get(key) or self._changed(*key, ids)

    def changes(self, rows: np.ndarray, epoch: int) -> Changes:
        """Return what a call will make of these rows, for `ready`."""
        tokens = self.collator.tokens
        rows = rows[self._chosen(epoch)[rows].any(1) & (tokens.lengths[rows] <= self.collator.tokenizer.room)]
        posts = zip(rows.tolist(), self.collator.dataset.texts(rows), strict=True)
        return {(epoch, row, text): self._changed(epoch, row, text, tokens[row]) for row, text in posts}

    def _changed(self, epoch: int, row: int, text: str, ids: np.ndarray) -> list[np.ndarray]:
        tokenizer, rng = self.collator.tokenizer, np.random.default_rng([*self.seed, epoch, row])
        is_disguised, is_joined = self._chosen(epoch)[row]
        if is_disguised:
            disguise = list(DISGUISES.values())[rng.integers(len(DISGUISES))]
            ids = tokenizer([disguise(text, rng)])[0]
        if is_joined and len(self.harmless_rows) and len(ids) < tokenizer.room:
            ids = self._surrounded(ids, int(rng.integers(1, tokenizer.room - len(ids) + 1)), rng)
        return tokenizer.windows(ids)

    def _chosen(self, epoch: int) -> np.ndarray:
        """For each row of the dataset, whether it is disguised and whether it is joined in this epoch."""
        if self._draws[0] != epoch:
            rng = np.random.default_rng([*self.seed, epoch])
            draws = rng.random((len(self.collator.tokens.lengths), 2), np.float32)
            has_spans = isinstance(self.collator.dataset.task, SpanTask)  # whose offsets any change would break
            self._draws = (epoch, draws < ([0, 0] if has_spans else [self.disguise_rate, self.join_rate]))
        return self._draws[1]

    def _surrounded(self, ids: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Put `count` harmless tokens around a post. The outermost posts are cut, as at the edges of a window."""
        before = int(np.clip(rng.uniform(-0.25, 1.25), 0, 1) * count)  # a third of the time, all on one side
        after = count - before
        start, end = self._harmless_tokens(before, rng), self._harmless_tokens(after, rng)
        return np.concatenate([start[len(start) - before :], ids, end[:after]])

    def _harmless_tokens(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Whole harmless posts, end to end, with at least `count` tokens."""
        posts = [np.empty(0, np.int32)]
        while sum(map(len, posts)) < count:
            posts.append(self.collator.tokens[self.harmless_rows[rng.integers(len(self.harmless_rows))]])
        return np.concatenate(posts)
