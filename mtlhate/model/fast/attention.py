"""Attention over packed tokens that stays inside each window."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mtlhate.model.fast.packing import MASKED, Pack, dropout, round_up, to_device
from mtlhate.model.fast.trials import passes_trial, random_tensors

BF16_TOLERANCE = 0.03


class Attention(Protocol):
    """Attention for the windows of one pack."""

    def __call__(self, qkv: Tensor, rate: float, reach: int | None) -> Tensor:
        """Map [tokens, 3, heads, size] to [tokens, heads * size], with dropout at `rate`.

        A token sees `reach` tokens to each side, or without a reach its whole window.
        """


class BucketAttention:
    """The plain form, for any device: windows of about one length attend as one padded batch.

    A window's bucket depends on its own length alone, so its result does not depend on its neighbours.
    """

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        widths = round_up(lengths, 16, 2)
        order = np.argsort(widths, kind="stable")
        window = np.repeat(order, widths[order])
        position = np.arange(len(window)) - np.repeat(np.cumsum(widths[order]) - widths[order], widths[order])
        real = position < lengths[window]
        token = (np.cumsum(lengths) - lengths)[window] + np.where(real, position, 0)
        slot = np.empty(lengths.sum(), np.int64)
        slot[token[real]] = np.flatnonzero(real)
        self.token_of_slot, self.slot_of_token = to_device(token, device), to_device(slot, device)
        sizes, counts = np.unique(widths, return_counts=True)
        self.slots = (sizes * counts).tolist()
        masks = to_device(np.where(real, 0, MASKED).astype(np.float32), device).split(self.slots)
        self.masks = [mask.view(-1, 1, 1, size) for mask, size in zip(masks, sizes.tolist(), strict=True)]

    def __call__(self, qkv: Tensor, rate: float, reach: int | None) -> Tensor:
        buckets = qkv.index_select(0, self.token_of_slot).split(self.slots)
        mixed = [_attend(bucket, mask, rate, reach) for bucket, mask in zip(buckets, self.masks, strict=True)]
        return torch.cat(mixed).index_select(0, self.slot_of_token)


@dataclass
class FlashAttention:
    """CUDA's variable-length kernel, in half precision. It is a private operator: `varlen_attn` has no dropout."""

    pack: Pack
    longest: int

    def __call__(self, qkv: Tensor, rate: float, reach: int | None) -> Tensor:
        bounds = self.pack.bounds
        sliding = {} if reach is None else {"window_size_left": reach, "window_size_right": reach}
        mixed, *_ = torch.ops.aten._flash_attention_forward(
            *qkv.unbind(1), bounds, bounds, self.longest, self.longest, rate, False, False, **sliding
        )
        return mixed.flatten(1)


class TiledAttention(FlashAttention):
    """Our Triton kernel, in which short windows share a tile. It leaves dropout and sliding windows to flash."""

    def __call__(self, qkv: Tensor, rate: float, reach: int | None) -> Tensor:
        from mtlhate.model.fast import kernels

        if rate or reach is not None or qkv.shape[-1] not in kernels.HEAD_SIZES:
            return super().__call__(qkv, rate, reach)
        return kernels.attention(qkv, self.pack.owners, self.pack.bounds)[0]


def has_triton() -> bool:
    """Return whether Triton is installed, as it is with torch's CUDA builds for Linux."""
    return find_spec("triton") is not None


def best_gpu_attention(
    device: torch.device, heads: int, size: int, reaches: set[int | None]
) -> type[FlashAttention] | None:
    """Return the fastest kernel that gives the plain form's outputs and gradients for heads of this shape, if any."""
    best = None
    for kernel in [FlashAttention, TiledAttention] if has_triton() else [FlashAttention]:
        trial = partial(_beside_plain_attention, kernel, device, heads, size, reaches)
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
            if not passes_trial(kernel.__name__, trial, BF16_TOLERANCE):
                break
        best = kernel
    return best


def _beside_plain_attention(
    kernel: type[FlashAttention], device: torch.device, heads: int, size: int, reaches: set[int | None]
) -> Iterator[tuple[Tensor, Tensor]]:
    lengths = np.array([5, 150, 1, 36])
    tokens = int(lengths.sum())
    fast, plain = kernel(Pack.of([], lengths, device), int(lengths.max())), BucketAttention(lengths, device)
    qkv, upstream = random_tensors(device, (tokens, 3, heads, size), (tokens, heads * size))
    qkv.requires_grad_()
    for reach in reaches:
        outputs = fast(qkv.bfloat16(), 0.0, reach).float(), plain(qkv, 0.0, reach)
        yield outputs
        gradients = [torch.autograd.grad(output, qkv, upstream)[0].unbind(1) for output in outputs]
        yield from zip(*gradients, strict=True)


def _attend(qkv: Tensor, mask: Tensor, rate: float, reach: int | None) -> Tensor:
    windows, width = len(mask), mask.shape[-1]
    if reach is not None and width > reach + 1:
        positions = torch.arange(width, device=mask.device)
        mask = torch.where((positions - positions[:, None]).abs() > reach, mask + MASKED, mask)
    qkv = qkv.unflatten(0, (windows, width)).permute(2, 0, 3, 1, 4)
    mask = mask.to(qkv.dtype)
    if qkv.device.type == "cpu" and (qkv.dtype == torch.bfloat16 or rate):  # the fused kernel is slow at these
        query, key, value = qkv.contiguous()
        scores = torch.add(mask, query @ key.mT, alpha=query.shape[-1] ** -0.5)
        mixed = dropout(scores.softmax(-1), rate) @ value
    else:
        query, key, value = qkv
        mixed = F.scaled_dot_product_attention(query, key, value, mask, rate)
    return mixed.transpose(1, 2).reshape(windows * width, -1)
