"""The encoder made ready for scoring at one precision."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mtlhate.data.schedule import passes
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.blocks import PROJECTIONS, Dense, Step
from mtlhate.model.fast.hardware import has_bf16, has_int8, has_onednn

Ranges = dict[str, Tensor]  # for each product, the largest size of each input channel

CPU_TOKENS, GPU_TOKENS = 1536, 32_768  # in one pass; a CPU's should stay in its cache


def precisions(encoder: Encoder) -> list[str]:
    """Those that this device runs natively, fastest first."""
    int8 = encoder.stack is not None and has_int8(encoder.device)
    return ["int8"] * int8 + ["bf16"] * has_bf16(encoder.device) + ["fp32"]


class FrozenEncoder:
    def __init__(
        self, encoder: Encoder, precision: str, ranges: Ranges | None = None, most_tokens: int = GPU_TOKENS
    ) -> None:
        self.precision, self.device = precision, encoder.device
        self.tokens = min(most_tokens, GPU_TOKENS if self.device.type == "cuda" else CPU_TOKENS)
        dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        if precision == "int8":
            assert ranges is not None
            attention = torch.bfloat16 if has_bf16(self.device) else dtype
            self.encoder = _with_products(
                encoder, lambda name, dense: Int8Product(dense, ranges[name], attention if "qkv" in name else dtype)
            )
        else:
            self.encoder = _with_products(encoder, lambda _, dense: float_product(dense, dtype))

    @torch.inference_mode()
    def __call__(self, windows: Sequence[np.ndarray]) -> Tensor:
        """Any number of windows, in passes of bounded size."""
        lengths = np.fromiter(map(len, windows), np.int64, len(windows))
        order = np.argsort(lengths, kind="stable")
        vectors = [torch.empty(0, self.encoder.width, device=self.device)]
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            for part in passes(lengths[order], self.tokens):
                vectors.append(self.encoder([windows[index] for index in order[part]]))
        return torch.cat(vectors)[np.argsort(order)]


def measure_ranges(encoder: Encoder, windows: Sequence[np.ndarray]) -> Ranges:
    ranges: Ranges = {}

    def watched(name: str, dense: Dense) -> Step:
        product = float_product(dense, torch.float32)

        def step(inputs: Tensor) -> Tensor:
            sizes = inputs.abs().amax(0).cpu()
            ranges[name] = torch.maximum(sizes, ranges.get(name, sizes))
            return product(inputs)

        return step

    frozen = FrozenEncoder(encoder, "fp32")
    frozen.encoder = _with_products(encoder, watched)
    frozen(windows)
    return ranges


class Int8Product:
    """Outsized input channels are evened out against the weights; then each token is scaled on its own."""

    def __init__(self, dense: Dense, ranges: Tensor, dtype: torch.dtype) -> None:
        weight, bias = dense.weights()
        self.evening = (weight.abs().amax(0).clamp(min=1e-4) / ranges.clamp(min=1e-4)).sqrt()
        weight = weight / self.evening
        scales = weight.abs().amax(1).clamp(min=1e-8) / 127
        packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().to(torch.int8), None)
        self.weight = (packed, scales, torch.zeros(len(weight), dtype=torch.int64))
        self.bias = torch.zeros(len(weight)) if bias is None else bias.detach()
        # Added to a float, this leaves the rounded value + 128 in its lowest byte. A scalar would not be vectorised.
        self.rounder = torch.full_like(ranges, 1.5 * 2**23 + 128)
        self.gelu, self.dtype = dense.gelu, dtype

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs * self.evening
        scales = torch.maximum(inputs.amax(1, keepdim=True), -inputs.amin(1, keepdim=True)).clamp_(min=1e-8).div_(127)
        codes = torch.addcmul(self.rounder, inputs, scales.reciprocal(), out=inputs).view(torch.int32).to(torch.uint8)
        plain: tuple[Any, ...] = (None, 1.0, 0, torch.float32, "none", [], "")
        outputs = torch.ops.onednn.qlinear_pointwise(codes, 1.0, 128, *self.weight, *plain)
        torch.addcmul(self.bias, outputs, scales, out=outputs)
        return (torch.ops.aten.gelu_(outputs) if self.gelu else outputs).to(self.dtype)


def float_product(dense: Dense, dtype: torch.dtype) -> Step:
    weight, bias = (part if part is None else part.detach().to(dtype) for part in dense.weights())
    assert weight is not None
    if has_onednn(weight.device):  # GELU is fused, and on AMD's cores fp32 is twice as fast as through `F.linear`
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, CPU_TOKENS)
        after: tuple[Any, ...] = ("gelu", [], "none") if dense.gelu else ("none", [], "")
        return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs.to(dtype), packed, bias, *after)
    activation = F.gelu if dense.gelu else torch.nn.Identity()
    return lambda inputs: activation(F.linear(inputs, weight, bias))


@torch.no_grad()
def _with_products(encoder: Encoder, make: Callable[[str, Dense], Step]) -> Encoder:
    """The same encoder and weights, in evaluation mode, with each matrix product replaced."""
    twin = copy.copy(encoder.eval())
    if encoder.stack:
        blocks = [
            replace(block, **{name: make(f"{index}.{name}", getattr(block, name)) for name in PROJECTIONS})  # type: ignore[arg-type]
            for index, block in enumerate(encoder.stack.blocks)
        ]
        twin.stack = replace(encoder.stack, blocks=blocks)
    return twin
