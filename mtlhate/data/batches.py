"""What the LightningModule gets: each dataset's posts as token windows, with the targets of each head."""

from dataclasses import dataclass, field

import numpy as np

from mtlhate.data.cache import TokenCache
from mtlhate.data.dataset import DatasetModule, Rows
from mtlhate.data.located import LocatedPost
from mtlhate.data.schedule import passes, split_slice
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.tasks.spans import SpanTask, spans_in
from mtlhate.tasks.verdicts import JOINT


@dataclass
class Targets:
    """What one head should predict for some posts, and how much each target counts in the loss."""

    values: np.ndarray
    weights: np.ndarray

    def __getitem__(self, posts: slice | np.ndarray) -> "Targets":
        return Targets(self.values[posts], self.weights[posts])


@dataclass
class Examples:
    """One dataset's part of a batch.

    A post's weight depends on its own labels alone, so the loss of a step is the same however it is shared out.
    """

    rows: np.ndarray
    texts: list[str]
    windows: list[list[np.ndarray]]  # the token ids of each window of each post
    targets: Targets  # for the dataset's own head
    shared: dict[str, Targets]  # for each head that all datasets train
    scale: float  # multiplies each post's loss: the dataset's weight, over its mean number of posts a step
    token_targets: list[list[np.ndarray]] = field(default_factory=list)  # for spans, in the shape of `windows`

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, posts: slice) -> "Examples":
        shared = {head: targets[posts] for head, targets in self.shared.items()}
        own = self.rows[posts], self.texts[posts], self.windows[posts], self.targets[posts]
        return Examples(*own, shared, self.scale, self.token_targets[posts])


Batch = dict[str, Examples]  # one rank's share of a step, by dataset


def keep_first_windows(batch: Batch, tokenizer: Tokenizer) -> None:
    """Cut each long post to as much of its start as one window holds, unless its tokens have targets."""
    for examples in batch.values():
        for post, windows in enumerate(examples.windows):
            if len(windows) > 1 and not examples.token_targets:
                examples.windows[post] = [tokenizer.first_window(tokenizer([examples.texts[post]])[0])]


def limit_windows(batch: Batch, limit: int) -> None:
    """Keep at most `limit` windows of each post, spread evenly from its first one on."""
    for examples in batch.values():
        for post, windows in enumerate(examples.windows):
            if len(windows) > limit:
                places = np.linspace(0, len(windows) - 1, limit, dtype=int)
                examples.windows[post] = [windows[place] for place in places]
                if examples.token_targets:
                    examples.token_targets[post] = [examples.token_targets[post][place] for place in places]


def token_counts(batch: Batch) -> np.ndarray:
    """Return the number of tokens in all the windows of each post."""
    return np.array([sum(map(len, windows)) for examples in batch.values() for windows in examples.windows], np.int64)


def all_windows(batch: Batch) -> tuple[list[np.ndarray], np.ndarray]:
    """Return every window of every post, and the number of windows of each post."""
    posts = [windows for examples in batch.values() for windows in examples.windows]
    return [window for windows in posts for window in windows], np.array([len(windows) for windows in posts], np.int64)


def post_slices(batch: Batch) -> dict[str, slice]:
    """Return where each dataset's posts lie among all the posts of a batch."""
    return _end_to_end({name: len(examples) for name, examples in batch.items()})


def token_slices(batch: Batch) -> dict[str, slice]:
    """Return where each dataset's tokens lie among those of `all_windows`."""
    return _end_to_end({name: int(token_counts({name: examples}).sum()) for name, examples in batch.items()})


def _end_to_end(sizes: dict[str, int]) -> dict[str, slice]:
    slices, start = {}, 0
    for name, size in sizes.items():
        slices[name] = slice(start, start + size)
        start += size
    return slices


def split_into_passes(batch: Batch, max_tokens: int) -> list[Batch]:
    """Cut a batch into the fewest equal parts of about `max_tokens` at most."""
    lengths = token_counts(batch)
    if lengths.sum() <= max_tokens:
        return [batch]
    sizes = [len(examples) for examples in batch.values()]
    return [
        {name: batch[name][part] for name, part in zip(batch, split_slice(whole, sizes), strict=True)}
        for whole in passes(lengths, max_tokens)
    ]


@dataclass
class Collator:
    """Turns a dataset's `Rows` into `Examples`."""

    dataset: DatasetModule
    tokenizer: Tokenizer
    tokens: TokenCache
    scale: float = 1.0
    contexts: TokenCache | None = None
    weights: np.ndarray = field(init=False)
    shared: dict[str, Targets] = field(init=False)

    def weigh(self, training_rows: np.ndarray, class_balance: float) -> None:
        """Settle the weight of every target from the rows of an epoch."""
        task, targets = self.dataset.task, self.dataset.targets
        self.weights = task.loss_weights(targets, targets[training_rows], class_balance)
        problematic = task.verdict_targets(targets)
        sides = np.stack([1 - problematic, problematic], axis=1)
        judged_rows = training_rows[~np.isnan(problematic[training_rows])]
        self.shared = {"joint": Targets(sides, JOINT.loss_weights(sides, sides[judged_rows], class_balance))}

    def __call__(self, batch: Rows) -> Examples:
        rows = batch.rows
        shared = {head: targets[rows] for head, targets in self.shared.items()}
        windows = [self.tokenizer.windows(ids) for ids in self._token_ids(batch)]
        if self.contexts:
            windows = list(map(self.tokenizer.with_context, windows, map(self.contexts.__getitem__, rows.tolist())))
        examples = Examples(rows, batch.texts, windows, Targets(batch.targets, self.weights[rows]), shared, self.scale)
        if isinstance(self.dataset.task, SpanTask):
            located = (LocatedPost.of(text, self.tokenizer) for text in batch.texts)
            examples.token_targets = list(
                map(LocatedPost.token_targets, located, map(spans_in, batch.targets), windows)
            )
        return examples

    def _token_ids(self, batch: Rows) -> list[np.ndarray]:
        """Take the ids from the cache, except for texts that the dataset's `__getitem__` has changed."""
        ids = [self.tokens[row] for row in batch.rows.tolist()]
        originals = self.dataset.texts(batch.rows)
        changed = [post for post, text in enumerate(batch.texts) if text != originals[post]]
        if changed:
            for post, new in zip(changed, self.tokenizer([batch.texts[post] for post in changed]), strict=True):
                ids[post] = new
        return ids
