"""The encoder as a model folder holds it: a stock Transformers model, with any adapters merged into its weights."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from mtlhate import hub
from mtlhate.errors import ModelError
from mtlhate.model.encoder import Encoder

TOLERANCE = 1e-3


@torch.no_grad()
def as_saved(encoder: Encoder, device: torch.device) -> Encoder:
    """Return the encoder on this device, or a stock copy of one that was changed, which then waits on the CPU."""
    if encoder.layout.matches(encoder.model) and not encoder.has_adapters:
        return encoder.to(device)
    encoder.cpu().eval()
    model: Any = encoder.layout.model  # `encoder.model` may by now be a wrapper around it
    with hub.quietly():
        weights = model.state_dict() | _merged_weights(model)
        stock = type(model).from_pretrained(None, config=model.config, state_dict=weights, dtype=torch.float32)
    merged = Encoder(stock, encoder.pooling, encoder.window).eval()
    merged.separator = encoder.separator
    windows = encoder.random_windows([5, 11, encoder.window])
    expected = encoder(windows)
    if not (merged(windows) - expected).norm() <= TOLERANCE * expected.norm():
        raise ModelError(
            "The encoder has a layer or a hook that changes its results, and that a model folder cannot hold. Fold it "
            "into the encoder's own weights or remove it, and save again. PEFT's adapters are merged for you."
        )
    merged.to(device).check()
    return merged


def _merged_weights(model: nn.Module) -> dict[str, Tensor]:
    """Each of PEFT's layers is merged in a copy, since unmerging would not give back the same weights."""
    weights: dict[str, Tensor] = {}
    for name, layer in model.named_modules():
        if hasattr(layer, "get_base_layer"):
            merged: Any = copy.deepcopy(layer)
            merged.merge()
            weights |= merged.get_base_layer().state_dict(prefix=f"{name}.")
    return weights
