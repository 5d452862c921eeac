"""The encoder's training pass as CUDA graphs. Launching its kernels one by one takes longer than running them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor

from mtlhate.console import log
from mtlhate.errors import first_line
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.packing import Pack, Windows, lengths_of, round_up, with_fillers

MOST_GRAPHS = 64


def fixed_sizes(lengths: np.ndarray, window: int) -> np.ndarray:
    """Add fillers and then empty windows to these lengths, so that few different numbers of either occur."""
    lengths = with_fillers(lengths, int(round_up(lengths.sum(), 256, 32)), window)
    count = int(round_up(np.array(len(lengths)), 64, 2))
    return np.pad(lengths, (0, count - len(lengths)))


@dataclass
class Capture:
    """The two graphs for one size of pass, and the tensors that they read and write."""

    forward: torch.cuda.CUDAGraph
    backward: torch.cuda.CUDAGraph
    inputs: Tensor
    vectors: Tensor
    upstream: Tensor


class Graphed:
    """Runs a bf16 pass of up to `most_tokens` in one launch, and its backward pass in another.

    The backward pass adds to each weight's `grad` by itself, so hooks on the weights, such as DDP's, do not see it.
    A pass that no graph can serve goes to the encoder.
    """

    def __init__(self, encoder: Encoder, most_tokens: int) -> None:
        self.encoder, self.most_tokens = encoder, most_tokens
        self.graphs: dict[tuple[int, int], Capture] = {}
        self._parameters = list(encoder.parameters())
        self._trainable = [weight.requires_grad for weight in self._parameters]
        self._weights = [weight for weight in self._parameters if weight.requires_grad]
        sizes = [weight.numel() for weight in self._weights]
        self._flat_gradient = torch.empty(sum(sizes), device=encoder.device)
        parts = self._flat_gradient.split(sizes)
        self._gradients = [part.view_as(weight) for part, weight in zip(parts, self._weights, strict=True)]
        self._gradient_ids = set(map(id, self._gradients))
        self._all_weights = self._flat_gradient.detach()  # stands for them where only `grad` is read
        self._all_weights.grad = self._flat_gradient
        self._anchor = torch.zeros((), device=encoder.device, requires_grad=True)  # makes autograd call `_Replay`
        # All graphs keep their activations in one pool, so only one pass at a time can await its backward pass.
        self._awaiting_backward: WeakSet[Any] = WeakSet()

    def __call__(self, windows: Windows) -> Tensor:
        """Return one vector a window, as the encoder does."""
        lengths = fixed_sizes(lengths_of(windows), self.encoder.window)
        tokens = int(lengths.sum())
        size = (tokens, len(lengths))
        if not self._can_serve(size):
            return self._without_graph(windows)
        inputs = Pack.buffer(windows, lengths, self.encoder.device)
        if size not in self.graphs and not self._add_graphs(size, inputs):
            return self.encoder(windows)
        return _Replay.apply(self._anchor, self, self.graphs[size], inputs)[: len(windows)]

    def joined(self, parameters: list[Tensor]) -> list[Tensor]:
        """Return tensors that hold the same gradients as `parameters`, with the encoder's in one if a graph wrote them.

        Clipping then reads and scales one tensor instead of hundreds.
        """
        others = [weight for weight in parameters if id(weight.grad) not in self._gradient_ids]
        is_whole = len(parameters) - len(others) == len(self._weights)
        return [self._all_weights, *others] if is_whole else parameters

    @cached_property
    def _pool_and_stream(self) -> tuple[Any, torch.cuda.Stream]:
        return torch.cuda.graph_pool_handle(), torch.cuda.Stream(self.encoder.device)

    def _can_serve(self, size: tuple[int, int]) -> bool:
        as_captured = self.encoder.packs and self._trainable == [weight.requires_grad for weight in self._parameters]
        has_room = size[0] <= self.most_tokens and (size in self.graphs or len(self.graphs) < MOST_GRAPHS)
        return as_captured and has_room and torch.is_grad_enabled() and not self._awaiting_backward

    def _without_graph(self, windows: Windows) -> Tensor:
        """Such a pass cannot use the memory that the graphs hold, so they make way if it runs out."""
        try:
            return self.encoder(windows)
        except torch.OutOfMemoryError as error:
            if not self.graphs:
                raise
            self._give_up(error)
        return self.encoder(windows)

    def _give_up(self, error: RuntimeError) -> None:
        log.warning("Training goes on without CUDA graphs: %s", first_line(error))
        self.most_tokens = 0
        self.graphs.clear()

    def _add_graphs(self, size: tuple[int, int], inputs: Tensor) -> bool:
        try:
            with torch.random.fork_rng([self.encoder.device]):  # or capturing would shift this step's dropout
                self.graphs[size] = self._capture(inputs.clone(), size[0])
        except RuntimeError as error:  # out of memory, most likely, so the other graphs give theirs back
            self._give_up(error)
        return size in self.graphs

    def _capture(self, inputs: Tensor, tokens: int) -> Capture:
        assert self.encoder.gpu_attention
        pack = Pack.in_buffer(inputs, tokens)
        attend = self.encoder.gpu_attention(pack, self.encoder.window)
        upstream = torch.zeros(len(pack.bounds) - 1, self.encoder.width, device=inputs.device)

        def encode() -> Tensor:
            with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
                return self.encoder.packed(pack, attend)

        def differentiate(vectors: Tensor) -> list[Tensor]:
            with torch.autocast("cuda", enabled=False):
                gradients = torch.autograd.grad(vectors, self._weights, upstream, materialize_grads=True)
            return [gradient.flatten() for gradient in gradients]

        pool, stream = self._pool_and_stream
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            differentiate(encode())  # kernels are compiled and tuned at their first use, which a graph cannot hold
        forward, backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(forward, pool, stream, "thread_local"):
            vectors = encode()
        with torch.cuda.graph(backward, pool, stream, "thread_local"):
            torch.cat(differentiate(vectors), out=self._flat_gradient)
        return Capture(forward, backward, inputs, vectors.detach(), upstream)

    def _replay_backward(self, capture: Capture) -> None:
        """Replay the backward graph, and add what earlier passes of this step left in `grad`."""
        earlier = [weight.grad if weight.grad is None else weight.grad.clone() for weight in self._weights]
        capture.backward.replay()
        for weight, gradient, before in zip(self._weights, self._gradients, earlier, strict=True):
            weight.grad = gradient if before is None else gradient.add_(before)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, anchor: Tensor, graphed: Graphed, capture: Capture, inputs: Tensor) -> Tensor:
        ctx.graphed, ctx.capture = graphed, capture
        graphed._awaiting_backward.add(ctx)
        capture.inputs.copy_(inputs)
        capture.forward.replay()
        return capture.vectors.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, ...]:
        if ctx not in ctx.graphed._awaiting_backward:
            raise RuntimeError("A CUDA graph allows one backward pass a step. Set training.accelerate=never.")
        ctx.graphed._awaiting_backward.remove(ctx)
        ctx.capture.upstream.copy_(upstream)
        ctx.graphed._replay_backward(ctx.capture)
        return None, None, None, None
