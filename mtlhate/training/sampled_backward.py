"""A cheaper backward pass, through a sample of the windows that favours those with the most to teach."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.packing import Windows, lengths_of, to_device


def encode_with_sampled_backward(encoder: Encoder, share: float, windows: Windows) -> Tensor:
    """Return the encoder's vectors. Their backward pass goes through only about `share` of the tokens.

    The loss and the heads' gradients are exact. The encoder's gradient is right on average, since a window that is
    drawn with the probability p counts 1 / p times. The encoder must not have dropout.
    """
    weights = [weight for weight in encoder.parameters() if weight.requires_grad]
    return _SampledBackward.apply(encoder, share, windows, *weights)


def draw_windows(gradient_norms: np.ndarray, lengths: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the windows that are drawn, and the probability that each of them had.

    The gradient's variance is least where a probability follows the norm, over the root of the window's cost.
    """
    probabilities = _capped_probabilities(gradient_norms / np.sqrt(lengths), lengths, share * lengths.sum())
    marks = np.concatenate([[0], np.cumsum(probabilities)]) + torch.rand(()).item()
    drawn = np.flatnonzero(np.diff(np.floor(marks)))  # systematic sampling keeps the size of the sample steady
    return drawn, probabilities[drawn]


def _capped_probabilities(importance: np.ndarray, lengths: np.ndarray, budget: float) -> np.ndarray:
    """Scale the importances to probabilities of at most 1, such that `budget` tokens are drawn on average."""
    is_certain = np.zeros(len(lengths), bool)
    while (remaining := (importance * lengths)[~is_certain].sum()) > 0:
        scaled = importance * (budget - lengths[is_certain].sum()) / remaining
        if (scaled[~is_certain] < 1).all():
            return np.where(is_certain, 1, scaled)
        is_certain |= scaled >= 1
    return is_certain.astype(float)


class _SampledBackward(torch.autograd.Function):
    """Keeps no activations in the forward pass, and encodes the drawn windows again in the backward pass."""

    @staticmethod
    def forward(context: Any, encoder: Encoder, share: float, windows: Windows, *weights: Tensor) -> Tensor:
        device = encoder.device.type
        is_mixed, dtype = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
        context.autocast = torch.autocast(device, dtype, enabled=is_mixed, cache_enabled=False)
        context.inputs = encoder, share, windows, weights
        return encoder(windows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        encoder, share, windows, weights = context.inputs
        norms = gradient.double().norm(dim=1).cpu().numpy()
        if np.isfinite(norms).all():
            drawn, probabilities = draw_windows(norms, lengths_of(windows), share)
        else:  # the overflow must reach the weights, where fp16's loss scaling looks for it
            drawn, probabilities = np.arange(len(windows)), np.ones(len(windows))
        if not len(drawn):
            return None, None, None, *map(torch.zeros_like, weights)
        with torch.enable_grad(), context.autocast:
            vectors = encoder([windows[window] for window in drawn])
        factors = to_device((1 / probabilities[:, None]).astype(np.float32), gradient.device)
        scaled = gradient[to_device(drawn, gradient.device)] * factors
        return None, None, None, *torch.autograd.grad(vectors, weights, scaled, materialize_grads=True)
