"""CUDA only: the encoder's training pass compiled, for large steps, or replayed as a graph, for small ones."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mtlhate.console import log
from mtlhate.errors import first_line
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.packing import FlashAttention, Pack, filled, round_up

MOST_GRAPHS = 12  # each holds its own activations and gradients


def compiled(encoder: Encoder) -> Encoder:
    """The same encoder and weights. All layers share one compiled function, which serves any number of tokens."""
    assert encoder.stack
    forward = torch.compile(type(encoder.stack.blocks[0]).__call__, dynamic=True)
    twin = copy.copy(encoder)
    blocks: list[Any] = [forward.__get__(block) for block in encoder.stack.blocks]
    twin.stack = replace(encoder.stack, blocks=blocks)
    return twin


def fixed_sizes(lengths: np.ndarray, window: int) -> np.ndarray:
    """The lengths, then fillers and empty posts, so that few different numbers of tokens and of posts occur."""
    lengths = filled(lengths, int(round_up(lengths.sum(), 256, 8)), window)
    return np.pad(lengths, (0, int(round_up(np.array(len(lengths)), 64, 1)) - len(lengths)))


class _Pass(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, *tensors: Tensor) -> Tensor:
        pack = Pack(*tensors)
        return self.encoder.packed(pack, FlashAttention(pack.bounds, self.encoder.window))


class Graphed:
    """Forward and backward as one launch each, for passes of up to `most_tokens`.

    A replay overwrites the gradients of the last one, so a step that is cut into passes must have larger ones.
    """

    def __init__(self, encoder: Encoder, most_tokens: int) -> None:
        self.encoder, self.most_tokens, self.most_graphs = encoder, most_tokens, MOST_GRAPHS
        self.graphs: dict[tuple[int, int], Any] = {}

    def __call__(self, posts: Sequence[np.ndarray]) -> Tensor:
        lengths = fixed_sizes(np.array([len(post) for post in posts]), self.encoder.window)
        shape = (int(lengths.sum()), len(lengths))
        capture = shape not in self.graphs
        if capture and (len(self.graphs) >= self.most_graphs or shape[0] > self.most_tokens):
            return self.encoder(posts)
        tensors = tuple(vars(Pack.of(posts, lengths, self.encoder.device)).values())
        if capture:
            try:
                self.graphs[shape] = self._capture(tuple(tensor.clone() for tensor in tensors))
            except RuntimeError as error:  # out of memory, most likely
                log.warning("No more CUDA graphs are captured: %s", first_line(error))
                self.most_graphs = 0
                return self.encoder(posts)
        return self.graphs[shape](*tensors)[: len(posts)]

    def _capture(self, tensors: tuple[Tensor, ...]) -> Any:
        """The random state is forked, so that capturing does not shift this step's dropout."""
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False), torch.random.fork_rng([self.encoder.device]):
            return torch.cuda.make_graphed_callables(_Pass(self.encoder), tensors, allow_unused_input=True)
