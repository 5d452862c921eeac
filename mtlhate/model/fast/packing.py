"""Posts joined end to end, and attention that stays inside each post."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

MASKED = -30_000.0


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for the device's earlier work."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def round_up(sizes: np.ndarray, least: int, steps_per_doubling: int) -> np.ndarray:
    """To a multiple of `least`, or of a larger step for larger sizes, so that few different sizes occur."""
    step = np.maximum(2 ** np.log2(np.maximum(sizes - 1, 1)).astype(int) // steps_per_doubling, least)
    return -(-sizes // step) * step


def filled(lengths: np.ndarray, tokens: int, window: int) -> np.ndarray:
    """These lengths, then those of filler posts that bring the total to `tokens`."""
    longest = min(window, 64)
    return np.concatenate([lengths, np.minimum(np.arange(tokens - lengths.sum(), 0, -longest), longest)])


def dropout(values: Tensor, rate: float) -> Tensor:
    """On a CPU random numbers are the dear part, so each 64-bit draw serves four values."""
    if not rate or values.device.type != "cpu":
        return F.dropout(values, rate) if rate else values
    noise = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    keep = noise[: values.numel()].view(values.shape) >= round(rate * 2**16) - 2**15
    return values * keep.to(values.dtype).mul_(1 / (1 - rate))


@dataclass
class Pack:
    ids: Tensor
    positions: Tensor  # of each token in its post
    owners: Tensor  # the post of each token
    bounds: Tensor  # where each post starts, and the last one ends

    @classmethod
    def of(cls, posts: Sequence[np.ndarray], lengths: np.ndarray, device: torch.device) -> "Pack":
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        owners = np.repeat(np.arange(len(lengths)), lengths)
        filler = np.zeros(lengths[len(posts) :].sum(), np.int32)
        tokens = np.stack([np.concatenate([*posts, filler]), np.arange(bounds[-1]) - bounds[owners], owners])
        ids, positions, owned = to_device(tokens, device)
        return cls(ids, positions, owned, to_device(bounds.astype(np.int32), device))


class Attention(Protocol):
    def __call__(self, qkv: Tensor, rate: float, reach: int | None) -> Tensor:
        """[tokens, 3, heads, size] to [tokens, heads * size]. A token sees `reach` tokens to each side, or all."""


@dataclass
class FlashAttention:
    """CUDA's variable-length kernel, in bf16. The public `varlen_attn` has no dropout, hence the operator."""

    bounds: Tensor
    longest: int

    def __call__(self, qkv: Tensor, rate: float, reach: int | None) -> Tensor:
        window = {} if reach is None else {"window_size_left": reach, "window_size_right": reach}
        return torch.ops.aten._flash_attention_forward(
            *qkv.unbind(1), self.bounds, self.bounds, self.longest, self.longest, rate, False, False, **window
        )[0].flatten(1)


class BucketAttention:
    """For any device: posts of about one length attend as one small batch. Only this step sees padding.

    A post's bucket depends on its own length alone, so its result does not depend on its neighbours.
    """

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        widths = round_up(lengths, 16, 2)
        order = np.argsort(widths, kind="stable")
        post = np.repeat(order, widths[order])
        place = np.arange(len(post)) - np.repeat(np.cumsum(widths[order]) - widths[order], widths[order])
        real = place < lengths[post]
        token = (np.cumsum(lengths) - lengths)[post] + place * real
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


def _attend(qkv: Tensor, mask: Tensor, rate: float, reach: int | None) -> Tensor:
    posts, width = len(mask), mask.shape[-1]
    if reach is not None and width > reach + 1:
        places = torch.arange(width, device=mask.device)
        mask = mask + MASKED * ((places - places[:, None]).abs() > reach)
    qkv, mask = qkv.unflatten(0, (posts, width)).permute(2, 0, 3, 1, 4), mask.to(qkv.dtype)
    if qkv.device.type == "cpu" and (qkv.dtype == torch.bfloat16 or rate):  # the fused kernel is slow at these
        query, key, value = qkv.contiguous()
        scores = torch.add(mask, query @ key.mT, alpha=query.shape[-1] ** -0.5)
        mixed = dropout(scores.softmax(-1), rate) @ value
    else:
        query, key, value = qkv
        mixed = F.scaled_dot_product_attention(query, key, value, mask, rate)
    return mixed.transpose(1, 2).reshape(posts * width, -1)
