"""Every post of a split through the trained encoder, once, shared out among the ranks."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
import torch.distributed as dist
from torch import Tensor

from mtlhate.console import progress
from mtlhate.data.batches import all_windows
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.heads import Heads
from mtlhate.scoring.spans import score_words
from mtlhate.tasks.spans import SpanTask
from mtlhate.tasks.windows import first_windows


@dataclass
class Embedded:
    """The encoder's vectors for one dataset's posts in a split, in the order of their rows."""

    vectors: Tensor  # for each window
    window_counts: np.ndarray  # the rest is for each post
    rows: np.ndarray
    targets: np.ndarray
    verdict_targets: np.ndarray  # the probability that it is problematic, or NaN
    categories: pd.DataFrame  # the same for each category that its dataset speaks of
    spans: dict[str, np.ndarray] = field(
        default_factory=dict
    )  # the span heads' predictions, if its task is one of them

    @property
    def judged(self) -> np.ndarray:
        """Marks the posts whose labels say whether they are problematic."""
        return ~np.isnan(self.verdict_targets)

    @property
    def truth(self) -> np.ndarray:
        """For each judged post, whether it is problematic."""
        return self.verdict_targets[self.judged] >= 0.5

    def judged_vectors(self) -> Tensor:
        """Return the vector of the first window of each judged post."""
        return self.vectors[first_windows(self.window_counts)[self.judged]]


def embed(encode: FrozenEncoder, data: MultiTaskDataModule, split: int, title: str) -> dict[str, Embedded]:
    """Embed a split. Every rank takes part; the first gets the result, which does not depend on their number."""
    ranks, is_first = (data.trainer.world_size, data.trainer.is_global_zero) if data.trainer else (1, True)
    pieces: list[tuple[Tensor, np.ndarray]] = []
    with progress() as bars:
        total = sum(len(dataset.rows(split)) for dataset in data.datasets.values())
        bar = bars.add_task(title, total=total, visible=is_first)
        for batch, _, _ in data.every_row(split):
            windows, window_counts = all_windows(batch)
            owners = np.repeat(np.arange(len(batch)), [len(examples) for examples in batch.values()])
            rows = np.concatenate([examples.rows for examples in batch.values()])
            gathered = [(encode(windows).cpu(), np.stack([window_counts, owners, rows]))] * ranks
            if ranks > 1:
                dist.all_gather_object(gathered, gathered[0])
            if is_first:
                pieces += gathered
            bars.advance(bar, sum(posts.shape[1] for _, posts in gathered))
    return _by_dataset(pieces, data) if is_first else {}


def add_spans(embedded: Mapping[str, Embedded], encode: FrozenEncoder, heads: Heads, data: MultiTaskDataModule) -> None:
    """Add the predictions for the datasets with spans, which the vectors cannot give."""
    for name, posts in embedded.items():
        if isinstance((dataset := data.datasets[name]).task, SpanTask):
            contexts = dataset.posts["context"].iloc[posts.rows].tolist() if "context" in dataset.posts else []
            posts.spans = score_words(encode, heads, data.tokenizer, dataset.texts(posts.rows), contexts)


def _by_dataset(pieces: list[tuple[Tensor, np.ndarray]], data: MultiTaskDataModule) -> dict[str, Embedded]:
    vectors = torch.cat([vectors for vectors, _ in pieces])
    window_counts, owners, rows = np.concatenate([posts for _, posts in pieces], axis=1)
    window_owners, window_rows = np.repeat([owners, rows], window_counts, axis=1)
    embedded = {}
    for index, (name, dataset) in enumerate(data.datasets.items()):
        posts, windows = _in_order(owners == index, rows), _in_order(window_owners == index, window_rows)
        targets = dataset.targets[rows[posts]]
        verdict_targets = dataset.task.verdict_targets(targets)
        categories = dataset.category_targets().iloc[rows[posts]]
        embedded[name] = Embedded(
            vectors[windows], window_counts[posts], rows[posts], targets, verdict_targets, categories
        )
    return embedded


def _in_order(chosen: np.ndarray, rows: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(chosen)
    return places[np.argsort(rows[places], kind="stable")]
