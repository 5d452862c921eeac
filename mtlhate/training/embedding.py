"""Every post of a split through the trained encoder, once, shared out among the ranks."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from mtlhate.console import progress
from mtlhate.data.multitask import CombinedData
from mtlhate.model.fast.frozen import FrozenEncoder


@dataclass
class Embedded:
    vectors: Tensor  # for each window
    windows: np.ndarray  # the rest is for each post
    tasks: np.ndarray
    labels: np.ndarray
    rows: np.ndarray
    problematic: np.ndarray
    judged: np.ndarray  # whether its dataset has a say in verdicts

    def first_windows(self) -> Tensor:
        return self.vectors[np.cumsum(self.windows) - self.windows]


def embed(encode: FrozenEncoder, data: CombinedData, split: int, title: str) -> Embedded | None:
    """Every rank takes part; the first gets the result, in an order that does not depend on the number of ranks."""
    ranks, first = (dist.get_world_size(), dist.get_rank() == 0) if dist.is_initialized() else (1, True)
    pieces: list[tuple[Tensor, np.ndarray]] = []
    with progress() as bars:
        bar = bars.add_task(title, total=sum(len(module.rows(split)) for module in data.modules), visible=first)
        for parts, _, _ in data.every_row(split):
            batch = data.join(parts)
            facts = np.stack([batch.window_counts(), batch.tasks, batch.labels, batch.rows])
            gathered = [(encode(batch.flat_windows()).cpu(), facts)] * ranks
            if ranks > 1:
                dist.all_gather_object(gathered, gathered[0])
            if first:
                pieces += gathered
            bars.advance(bar, sum(facts.shape[1] for _, facts in gathered))
    if not first:
        return None
    windows, tasks, labels, rows = np.concatenate([facts for _, facts in pieces], axis=1)
    order = np.lexsort((rows, tasks))
    vectors = torch.cat([vectors for vectors, _ in pieces])[np.lexsort(np.repeat([rows, tasks], windows, axis=1))]
    flags = [module.task.flags for module in data.modules]
    problematic = np.array([flags[task][label] for task, label in zip(tasks, labels, strict=True)])
    judged = np.array([not module.task.parent for module in data.modules])[tasks]
    return Embedded(vectors, *(values[order] for values in (windows, tasks, labels, rows, problematic, judged)))
