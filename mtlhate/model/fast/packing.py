"""Windows of tokens joined end to end, so that an encoder pass computes no padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Windows = Sequence[np.ndarray]  # the token ids of each window

MASKED = -30_000.0  # a logit that softmax ignores, and that fp16 can hold
FILLER_LENGTH = 64


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to the device without waiting for the device's earlier work."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def lengths_of(windows: Windows) -> np.ndarray:
    """Return the number of tokens in each window."""
    return np.fromiter(map(len, windows), np.int64, len(windows))


def round_up(sizes: np.ndarray, least: int, steps_per_doubling: int) -> np.ndarray:
    """Round up to a multiple of `least`, or of a larger step for larger sizes, so that few different sizes occur."""
    power_below = 2 ** np.log2(np.maximum(sizes - 1, 1)).astype(int)
    step = np.maximum(power_below // steps_per_doubling, least)
    return (sizes + step - 1) // step * step


def with_fillers(lengths: np.ndarray, tokens: int, window: int) -> np.ndarray:
    """Return these lengths, followed by those of filler windows that bring the total to `tokens`."""
    longest = min(window, FILLER_LENGTH)
    still_missing = np.arange(tokens - lengths.sum(), 0, -longest)
    return np.concatenate([lengths, np.minimum(still_missing, longest)])


def dropout(values: Tensor, rate: float) -> Tensor:
    """Apply dropout. On a CPU the random numbers cost most, so each 64-bit draw serves four values."""
    if not rate:
        return values
    if values.device.type != "cpu":
        return F.dropout(values, rate)
    draws = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    noise = draws.view(torch.int16)[: values.numel()].view(values.shape)
    keep = noise >= round(rate * 2**16) - 2**15
    return values * keep.to(values.dtype).mul_(1 / (1 - rate))


@dataclass
class Pack:
    """The windows of one pass. All four fields are views of one buffer, which reaches the device in one copy."""

    ids: Tensor
    positions: Tensor  # of each token in its window
    owners: Tensor  # the window of each token
    bounds: Tensor  # where each window starts, and the last one ends

    @classmethod
    def of(cls, windows: Windows, lengths: np.ndarray, device: torch.device) -> "Pack":
        """Pack the windows. `lengths` may go on past them, with the lengths of fillers."""
        return cls.in_buffer(cls.buffer(windows, lengths, device), int(lengths.sum()))

    @staticmethod
    def buffer(windows: Windows, lengths: np.ndarray, device: torch.device) -> Tensor:
        """Return the four fields end to end."""
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        owners = np.repeat(np.arange(len(lengths)), lengths)
        positions = np.arange(bounds[-1]) - bounds[owners]
        filler_ids = np.zeros(lengths[len(windows) :].sum(), np.int32)
        return to_device(np.concatenate([*windows, filler_ids, positions, owners, bounds], dtype=np.int32), device)

    @classmethod
    def in_buffer(cls, buffer: Tensor, tokens: int) -> "Pack":
        """View a buffer that holds this many tokens as a pack."""
        return cls(*buffer.split([tokens, tokens, tokens, len(buffer) - 3 * tokens]))
