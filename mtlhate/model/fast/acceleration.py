"""Fits the training pass to its device: its size, and on a GPU, compiled layers and CUDA graphs."""

import copy
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mtlhate.console import log
from mtlhate.errors import first_line
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.graphs import Graphed
from mtlhate.model.fast.packing import Windows, lengths_of
from mtlhate.model.fast.trials import random_tensors

Encode = Callable[[Windows], Tensor]

CPU_TOKENS = 4096
BYTES_PER_ACTIVATION = 64  # for each token, layer and unit of width
GRAPH_STEPS = 200  # a shorter job would not earn back the capturing,
COMPILE_TOKENS = 100_000_000  # nor a smaller one the compiling
ROUNDING = 0.03  # the relative error that any fast pass may have,
VECTOR_NOISE, GRADIENT_NOISE = 1.5, 2.0  # on top of this many times the plain bf16 pass's own
NORM_TOLERANCE = 0.4


def tokens_per_pass(encoder: Encoder) -> int:
    """Return the default size of a training pass. On a GPU, that is as many tokens as fit in a third of its memory."""
    if encoder.device.type != "cuda":
        return CPU_TOKENS
    bytes_per_token = BYTES_PER_ACTIVATION * encoder.width * encoder.model.config.num_hidden_layers
    return max(torch.cuda.get_device_properties(encoder.device).total_memory // 3 // bytes_per_token, encoder.window)


def accelerate(encoder: Encoder, step: Windows, steps: float, most_tokens: int, ranks: int = 1) -> Encode:
    """Return the fastest bf16 training pass that pays off in this job and agrees with the plain pass.

    Args:
        encoder: The encoder, already checked on its device.
        step: The windows of a typical step of one rank. The fast pass is checked on them.
        steps: The number of steps to come. `math.inf` asks for every fast path that the job allows.
        most_tokens: The size of the largest pass.
        ranks: The number of processes. Only a single one can use CUDA graphs.
    """
    if encoder.gpu_attention is None or not any(weight.requires_grad for weight in encoder.parameters()):
        return encoder.forward
    token_counts = lengths_of(step).cumsum()
    tokens, graph_tokens = int(token_counts[-1]), most_tokens // 2
    first_pass = step[: max(int(token_counts.searchsorted(most_tokens)), 1)]

    fast: Any = encoder
    paths = []
    if tokens * steps >= COMPILE_TOKENS:
        fast = compiled(fast)
        paths.append("compiled layers")
    if ranks == 1 and tokens <= graph_tokens and steps >= GRAPH_STEPS and not encoder.is_checkpointed:
        fast = Graphed(fast, graph_tokens)
        paths.append("CUDA graphs")
    if fast is not encoder and not agrees(fast, encoder, first_pass):
        log.warning("Training goes on without %s, which failed the start-up check.", " or ".join(paths))
        return encoder.forward
    return fast.__call__


def fast_paths(encoder: Encoder, encode: Encode) -> list[str]:
    """Name what a pass that `accelerate` returned has beyond the encoder's own."""
    outer = getattr(encode, "__self__", encode)
    inner = outer.encoder if isinstance(outer, Graphed) else outer
    used = {
        "compiled layers": isinstance(inner, Encoder) and inner.stack is not encoder.stack,
        "CUDA graphs": isinstance(outer, Graphed) and outer.most_tokens > 0,
    }
    return [name for name, is_used in used.items() if is_used]


def gradient_holders(encode: Encode, parameters: list[Tensor]) -> list[Tensor]:
    """Return as few tensors as hold the gradients of these parameters, after a backward pass through `encode`."""
    runner = getattr(encode, "__self__", encode)
    return runner.joined(parameters) if isinstance(runner, Graphed) else parameters


def compiled(encoder: Encoder) -> Encoder:
    """Return the same encoder and weights, with one compiled function for all layers and any number of tokens."""
    assert encoder.stack
    forward = torch.compile(type(encoder.stack.blocks[0]).__call__, dynamic=True)
    forward = torch._dynamo.config.patch(optimize_ddp=False)(forward)  # or DDP would cut it up, unlike the checked one
    twin = copy.copy(encoder)
    blocks: list[Any] = [forward.__get__(block) for block in encoder.stack.blocks]
    twin.stack = replace(encoder.stack, blocks=blocks)
    return twin


def agrees(fast: Encode, encoder: Encoder, windows: Windows) -> bool:
    """Return whether `fast` gives the plain pass's vectors and gradients, within bf16's rounding and dropout's noise.

    The windows are given in two orders, so that a pass which replays its first inputs fails. Gradients are compared
    for each kind of matrix, because those of queries and keys are too small to show in the total.
    """
    plain = copy.copy(encoder)
    plain.gpu_attention = None
    try:
        with torch.random.fork_rng([encoder.device] if encoder.device.type == "cuda" else []):
            for ordered in (windows, windows[::-1]):
                exact = _vectors_and_gradients(plain, encoder, ordered, seed=0, bf16=False)
                noisy = _vectors_and_gradients(plain, encoder, ordered, seed=1, bf16=True)
                found = _vectors_and_gradients(fast, encoder, ordered, seed=2, bf16=True)
                for name in exact:
                    noise_factor = VECTOR_NOISE if name == "vectors" else GRADIENT_NOISE
                    if not _is_close(found[name], exact[name], noisy[name], noise_factor):
                        return False
    except Exception as error:  # the compiler and the driver raise many types
        log.warning("Acceleration failed: %s", first_line(error))
        return False
    finally:
        encoder.zero_grad()
    return True


def _vectors_and_gradients(
    encode: Encode, encoder: Encoder, windows: Windows, seed: int, bf16: bool
) -> dict[str, Tensor]:
    torch.manual_seed(seed)
    encoder.zero_grad()
    with torch.autocast(encoder.device.type, torch.bfloat16, enabled=bf16, cache_enabled=False):  # as Lightning does
        vectors = encode(windows)
    vectors.backward(random_tensors(encoder.device, vectors.shape)[0])
    kinds = defaultdict(list, vectors=[vectors.detach().flatten()])
    for name, weight in encoder.named_parameters():
        if weight.requires_grad:
            gradient = torch.zeros_like(weight) if weight.grad is None else weight.grad
            is_layer_matrix = weight.ndim > 1 and "embeddings" not in name
            kinds[re.sub(r"\d+", "", name) if is_layer_matrix else "other weights"].append(gradient.flatten())
    return {name: torch.cat(parts) for name, parts in kinds.items()}


def _is_close(found: Tensor, exact: Tensor, noisy: Tensor, noise_factor: float) -> bool:
    """Dropout can hide a wrong scale in the error, but not in the norm."""
    allowed_error = ROUNDING * exact.norm() + noise_factor * (noisy - exact).norm()
    allowed_change = NORM_TOLERANCE * exact.norm() + (noisy.norm() - exact.norm()).abs()
    return bool((found - exact).norm() <= allowed_error and (found.norm() - exact.norm()).abs() <= allowed_change)
