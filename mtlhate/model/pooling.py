"""The mean of a window's token states.

A context, which is all that comes before a `separator` inside the window, stays out of the mean. The post's tokens
attend to it, but a harmless reply does not take on the words of a hateful parent.
"""

import torch
from torch import Tensor

from mtlhate.model.fast.packing import Pack


def packed_means(states: Tensor, pack: Pack, separator: int | None) -> Tensor:
    """Return a vector for each window of a pack, given the state of each of its tokens."""
    lengths = pack.bounds.diff()
    if separator is not None:
        ends_context = (pack.ids == separator) & (pack.positions < lengths[pack.owners] - 1)
        places = torch.where(ends_context, pack.positions, 0)
        starts = torch.zeros_like(lengths).scatter_reduce(0, pack.owners.long(), places, "amax")
        states = states.masked_fill((pack.positions < starts[pack.owners])[:, None], 0)
        lengths = lengths - starts
    sums = states.new_zeros(len(lengths), states.shape[1]).index_add(0, pack.owners, states)
    return sums / lengths.clamp(min=1)[:, None]


def padded_means(states: Tensor, ids: Tensor, mask: Tensor, separator: int | None) -> Tensor:
    """Return a vector for each row of a padded batch."""
    if separator is not None:
        positions = torch.arange(ids.shape[1], device=ids.device)
        ends_context = (ids == separator) & (positions < mask.sum(1, keepdim=True) - 1)
        starts = torch.where(ends_context, positions, 0).amax(1, keepdim=True)
        mask = mask.masked_fill(positions < starts, 0)
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
