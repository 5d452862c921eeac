"""AdamW, and its learning rate over the run."""

import math
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from mtlhate.config import TrainingConfig
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.acceleration import Encode, gradient_holders

WARMUP = 0.06
MINILM_RATE, MINILM_SIZE, MAX_RATE = 2e-4, 384 * 6, 1e-3
ADAPTER_FACTOR = 10


def default_learning_rate(encoder: Encoder) -> float:
    """Return a rate that is inverse to the encoder's width times its depth, and higher for adapters."""
    rate = MINILM_RATE * MINILM_SIZE / (encoder.width * encoder.model.config.num_hidden_layers)
    if encoder.has_adapters:
        rate *= ADAPTER_FACTOR
    return min(float(f"{rate:.2g}"), MAX_RATE)


def head_learning_rate(settings: TrainingConfig) -> float:
    """Return the rate of the heads, which is the encoder's where they have none of their own."""
    rate = settings.learning_rate if settings.head_learning_rate is None else settings.head_learning_rate
    return rate or 0.0


def adamw(
    encoder: nn.Module, heads: nn.Module, objective: nn.Module, settings: TrainingConfig, fused: bool
) -> torch.optim.AdamW:
    """Build the optimiser. Only the encoder's matrices decay, and the objective's parameters train as the heads do."""
    shared = _trainable(encoder)
    groups: list[dict[str, Any]] = [
        {"name": "encoder", "params": [w for w in shared if w.ndim > 1], "weight_decay": settings.weight_decay},
        {"name": "norms", "params": [w for w in shared if w.ndim <= 1]},
        {"name": "heads", "params": _trainable(heads) + _trainable(objective), "lr": head_learning_rate(settings)},
    ]
    return torch.optim.AdamW(groups, settings.learning_rate or 0.0, weight_decay=0.0, fused=fused, foreach=not fused)


def clip_gradients(optimizer: torch.optim.Optimizer, encode: Encode, limit: float, by_value: bool) -> None:
    """Clip the norm of all gradients together, or each value, after a backward pass through `encode`."""
    clip: Any = nn.utils.clip_grad_value_ if by_value else nn.utils.clip_grad_norm_
    parameters = [weight for group in optimizer.param_groups for weight in group["params"]]
    clip(gradient_holders(encode, parameters), limit, foreach=True)


def learning_rate_schedule(optimizer: torch.optim.Optimizer, kind: str, steps: float) -> LambdaLR:
    """Build the schedule for a run of `steps` steps. A run without an end keeps a constant rate."""
    return LambdaLR(optimizer, partial(_linear, steps) if kind == "linear" and math.isfinite(steps) else _constant)


def _linear(steps: float, step: int) -> float:
    warming = (step + 1) / max(WARMUP * steps, 1)
    decaying = (steps - step) / ((1 - WARMUP) * max(steps, 1))
    return min(warming, decaying, 1.0)


def _constant(step: int) -> float:
    return 1.0


def _trainable(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]
