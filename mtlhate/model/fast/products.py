"""Matrix products on fixed weights, for scoring. The fused ones are private operators, so each is tried first."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mtlhate.model.fast.blocks import Dense, Step
from mtlhate.model.fast.hardware import has_bf16, has_int8, has_onednn
from mtlhate.model.fast.trials import passes_trial, random_tensors

Product = Callable[[Tensor, Tensor | None, bool], Step]  # from a weight, a bias, and whether GELU follows

CPU_TOKENS = 1536  # in one pass, which should stay in the cache
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 0.02, torch.int8: 0.03}


def float_product(dense: Dense, dtype: torch.dtype) -> Step:
    """Return the layer as the fastest product that works on its device, with its weights cast once."""
    weight, bias = dense.weights()
    product = _best_float_product(weight.device, dtype)
    return product(weight.detach().to(dtype), None if bias is None else bias.detach().to(dtype), dense.gelu)


class Int8Product:
    """A layer in int8. Outsized input channels are smoothed against the weights, and each token has its own scale.

    `ranges` holds the largest size of each input channel, and `dtype` is that of the outputs.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, gelu: bool, ranges: Tensor, dtype: torch.dtype) -> None:
        self.smoothing = (weight.abs().amax(0).clamp(min=1e-4) / ranges.clamp(min=1e-4)).sqrt()
        weight = weight / self.smoothing
        scales = _weight_scales(weight)
        packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().to(torch.int8), None)
        self.weight = (packed, scales, torch.zeros(len(weight), dtype=torch.int64))
        self.bias = torch.zeros(len(weight)) if bias is None else bias.detach()
        # Added to a float, this leaves the rounded value + 128 in its lowest byte. A scalar would not be vectorised.
        self.rounder = torch.full_like(ranges, 1.5 * 2**23 + 128)
        self.gelu, self.dtype = gelu, dtype

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs * self.smoothing
        scales = torch.maximum(inputs.amax(1, keepdim=True), -inputs.amin(1, keepdim=True)).clamp_(min=1e-8).div_(127)
        codes = torch.addcmul(self.rounder, inputs, scales.reciprocal(), out=inputs).view(torch.int32).to(torch.uint8)
        nothing_fused: tuple[Any, ...] = (None, 1.0, 0, torch.float32, "none", [], "")
        outputs = torch.ops.onednn.qlinear_pointwise(codes, 1.0, 128, *self.weight, *nothing_fused)
        torch.addcmul(self.bias, outputs, scales, out=outputs)
        return (torch.ops.aten.gelu_(outputs) if self.gelu else outputs).to(self.dtype)


def _weight_scales(weight: Tensor) -> Tensor:
    """AVX2 adds two neighbouring products in 16 bits, so the sum of their weights must fit in int8 too.

    That costs a fraction of a bit, where the usual remedy of 7-bit weights costs a whole one. CPUs with VNNI have no
    such limit, but take the same scales, so that what was measured on one CPU holds on any other.
    """
    neighbours = weight[:, :-1:2] + weight[:, 1::2]
    return torch.cat([weight, neighbours], 1).abs().amax(1).clamp(min=1e-8) / 127


@cache
def int8_works(device: torch.device) -> bool:
    """Return whether the device has int8 instructions, and torch's operators for them give the right results."""

    def product(weight: Tensor, bias: Tensor | None, gelu: bool) -> Step:
        return Int8Product(weight, bias, gelu, torch.ones(weight.shape[1]), torch.float32)

    return has_int8(device) and _works("The int8 product", product, device, torch.float32, TOLERANCES[torch.int8])


@cache
def _best_float_product(device: torch.device, dtype: torch.dtype) -> Product:
    native = dtype == torch.float32 or (dtype == torch.bfloat16 and has_bf16(device))
    if native and has_onednn(device):
        fused = _onednn_product
    elif native and device.type == "cuda" and dtype == torch.bfloat16:
        fused = _cublas_product
    else:
        return _plain_product
    return fused if _works("The fused product", fused, device, dtype, TOLERANCES[dtype]) else _plain_product


def _plain_product(weight: Tensor, bias: Tensor | None, gelu: bool) -> Step:
    activation = F.gelu if gelu else torch.nn.Identity()
    return lambda inputs: activation(F.linear(inputs.to(weight.dtype), weight, bias))


def _onednn_product(weight: Tensor, bias: Tensor | None, gelu: bool) -> Step:
    """GELU is fused, and on AMD's Zen 5 cores fp32 is twice as fast as through `F.linear`."""
    packed, dtype = torch.ops.mkldnn._reorder_linear_weight(weight, CPU_TOKENS), weight.dtype
    activation: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs.to(dtype), packed, bias, *activation)


def _cublas_product(weight: Tensor, bias: Tensor | None, gelu: bool) -> Step:
    """GELU is fused. cuBLAS takes its tanh form, which differs from the exact one by under 0.0005."""
    if not gelu or bias is None:
        return _plain_product(weight, bias, gelu)
    return lambda inputs: torch._addmm_activation(bias, inputs.to(weight.dtype), weight.T, use_gelu=True)


def _works(name: str, product: Product, device: torch.device, dtype: torch.dtype, tolerance: float) -> bool:
    def trial() -> Iterator[tuple[Tensor, Tensor]]:
        inputs, weight, bias = random_tensors(device, (24, 64), (32, 64), (32,))
        weight = weight / 8  # so that the outputs fall where GELU bends
        for gelu in (False, True):
            fast = product(weight.to(dtype), bias.to(dtype), gelu)
            yield fast(inputs), _plain_product(weight, bias, gelu)(inputs)

    with torch.autocast(device.type, enabled=False):
        return passes_trial(name, trial, tolerance)
