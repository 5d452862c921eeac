"""The encoder made ready for scoring at one precision."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor, nn

from mtlhate.data.schedule import passes
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.attention import BF16_TOLERANCE, has_triton
from mtlhate.model.fast.blocks import PROJECTIONS, AddAndNorm, Dense, Step, add_and_norm
from mtlhate.model.fast.hardware import DTYPES, has_bf16, has_fp16, without_cudnn_attention
from mtlhate.model.fast.packing import Windows, lengths_of, to_device
from mtlhate.model.fast.products import CPU_TOKENS, Int8Product, float_product, int8_works
from mtlhate.model.fast.trials import passes_trial, random_tensors

Ranges = dict[str, Tensor]  # for each product, the largest size of each input channel

GPU_TOKENS = 32_768  # in one pass


def precisions(encoder: Encoder) -> list[str]:
    """Return the precisions that this encoder runs natively on its device, fastest first."""
    available = {
        "int8": encoder.packs and int8_works(encoder.device),
        "bf16": has_bf16(encoder.device),
        "fp16": has_fp16(encoder.device),
        "fp32": True,
    }
    return [name for name, works in available.items() if works]


class FrozenEncoder:
    """An encoder for inference, with its weights cast and packed once. int8 needs the model's measured `ranges`."""

    def __init__(
        self, encoder: Encoder, precision: str, ranges: Ranges | None = None, most_tokens: int = GPU_TOKENS
    ) -> None:
        self.precision, self.device, self._source = precision, encoder.device, encoder
        on_gpu = self.device.type == "cuda"
        self.tokens = min(most_tokens, GPU_TOKENS if on_gpu else CPU_TOKENS)

        def product(name: str, dense: Dense) -> Step:
            if precision != "int8":
                return float_product(dense, DTYPES[precision])
            assert ranges is not None
            bf16_attention = name.endswith("qkv") and has_bf16(self.device)
            dtype = torch.bfloat16 if bf16_attention else torch.float32
            return Int8Product(*dense.weights(), dense.gelu, ranges[name], dtype)

        residual = _best_gpu_residual(self.device) if on_gpu and precision == "bf16" else add_and_norm
        self.encoder = _with_products(encoder, product, residual)

    def __call__(self, windows: Windows) -> Tensor:
        """Return one vector for each of any number of windows, which are encoded in passes of bounded size."""
        parts = self.passes(windows)
        with self.arithmetic():
            vectors = [self.encoder([windows[index] for index in part.tolist()]) for part in parts]
            if not vectors:
                return torch.empty(0, self.encoder.width, device=self.device)
            ordered = torch.cat(vectors)[to_device(np.argsort(np.concatenate(parts)), self.device)]
        return self._without_overflows(ordered, windows) if self.precision == "fp16" else ordered

    def passes(self, windows: Windows) -> list[np.ndarray]:
        """Return the indices of the windows in each pass. Windows of about one length share a pass."""
        lengths = lengths_of(windows)
        order = np.argsort(lengths, kind="stable")
        return [order[part] for part in passes(lengths[order], self.tokens)]

    @contextmanager
    def arithmetic(self) -> Iterator[None]:
        """Compute in this encoder's precision, without gradients."""
        half = DTYPES[self.precision] if self.precision in ("bf16", "fp16") else None
        autocast = torch.autocast(self.device.type, half, enabled=half is not None)
        with torch.inference_mode(), autocast, without_cudnn_attention():
            yield

    @torch.inference_mode()
    def _without_overflows(self, vectors: Tensor, windows: Windows) -> Tensor:
        """Encode again in fp32 the windows in which a number passed the largest that fp16 holds."""
        if overflowed := (~vectors.isfinite().all(1)).nonzero()[:, 0].tolist():
            vectors[overflowed] = self._exact([windows[index] for index in overflowed])
        return vectors

    @cached_property
    def _exact(self) -> "FrozenEncoder":
        return FrozenEncoder(self._source, "fp32", most_tokens=self.tokens)


def measure_ranges(encoder: Encoder, windows: Windows) -> Ranges:
    """Return the largest size that each input channel of each product takes on these windows."""
    ranges: Ranges = {}

    def watched(name: str, dense: Dense) -> Step:
        product = float_product(dense, torch.float32)

        def step(inputs: Tensor) -> Tensor:
            sizes = inputs.abs().amax(0).cpu()
            ranges[name] = torch.maximum(sizes, ranges.get(name, sizes))
            return product(inputs)

        return step

    frozen = FrozenEncoder(encoder, "fp32")
    frozen.encoder = _with_products(encoder, watched, add_and_norm)
    frozen(windows)
    return ranges


@cache
def _best_gpu_residual(device: torch.device) -> AddAndNorm:
    """Triton's kernel also keeps the hidden states in bf16, which halves the memory traffic between products."""

    def fused(hidden: Tensor, update: Tensor, norm: nn.LayerNorm) -> Tensor:
        from mtlhate.model.fast import kernels

        return kernels.add_and_norm(hidden, update, norm)

    def trial() -> Iterator[tuple[Tensor, Tensor]]:
        hidden, update, weight, bias = random_tensors(device, (5, 48), (5, 48), (48,), (48,))
        norm = nn.LayerNorm(48)
        norm.weight, norm.bias = nn.Parameter(weight), nn.Parameter(bias)
        yield fused(hidden, update.bfloat16(), norm), add_and_norm(hidden, update, norm)

    return fused if has_triton() and passes_trial("The fused layer norm", trial, BF16_TOLERANCE) else add_and_norm


@torch.no_grad()
def _with_products(encoder: Encoder, make: Callable[[str, Dense], Step], residual: AddAndNorm) -> Encoder:
    """Return the same encoder and weights, in evaluation mode, with each residual and each plain product replaced."""
    twin = copy.copy(encoder.eval())
    if encoder.stack:
        blocks = []
        for index, block in enumerate(encoder.stack.blocks):
            layers = {name: getattr(block, name) for name in PROJECTIONS}
            products = {
                name: make(f"{index}.{name}", dense) for name, dense in layers.items() if not dense.has_adapters
            }
            blocks.append(replace(block, add_and_norm=residual, **products))  # type: ignore[arg-type]
        twin.stack = replace(encoder.stack, blocks=blocks)
    return twin
