"""CUDA only: the encoder's training pass compiled, for large steps, or replayed as a graph, for small ones."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mtlhate.model.encoder import Encoder
from mtlhate.model.packing import FlashAttention, Pack, filled, round_up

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
        self.encoder, self.most_tokens = encoder, most_tokens
        self.graphs: dict[tuple[int, int], Any] = {}

    def __call__(self, posts: Sequence[np.ndarray]) -> Tensor:
        lengths = fixed_sizes(np.array([len(post) for post in posts]), self.encoder.window)
        shape = (int(lengths.sum()), len(lengths))
        if shape not in self.graphs and (len(self.graphs) == MOST_GRAPHS or shape[0] > self.most_tokens):
            return self.encoder(posts)
        tensors = tuple(vars(Pack.of(posts, lengths, self.encoder.device)).values())
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            if shape not in self.graphs:
                with torch.random.fork_rng([self.encoder.device]):  # capturing must not shift this step's dropout
                    samples = tuple(tensor.clone() for tensor in tensors)
                    graph = torch.cuda.make_graphed_callables(_Pass(self.encoder), samples, allow_unused_input=True)
                self.graphs[shape] = graph
            return self.graphs[shape](*tensors)[: len(posts)]
