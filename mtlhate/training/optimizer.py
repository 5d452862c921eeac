"""AdamW, and its learning rate over the run."""

from typing import Any

import torch
from torch import nn

from mtlhate.config import TrainingConfig

WARMUP = 0.06


def adamw(encoder: nn.Module, heads: nn.Module, settings: TrainingConfig, fused: bool) -> torch.optim.AdamW:
    shared, own = ([weight for weight in part.parameters() if weight.requires_grad] for part in (encoder, heads))
    groups: list[dict[str, Any]] = [
        {"name": "encoder", "params": [w for w in shared if w.ndim > 1], "weight_decay": settings.weight_decay},
        {"name": "norms", "params": [w for w in shared if w.ndim <= 1]},
        {"name": "heads", "params": own, "lr": settings.head_learning_rate or settings.learning_rate},
    ]
    return torch.optim.AdamW(groups, settings.learning_rate or 0.0, weight_decay=0.0, fused=fused)


def schedule(optimizer: torch.optim.Optimizer, kind: str, steps: float) -> torch.optim.lr_scheduler.LambdaLR:
    def linear(step: int) -> float:
        return min((step + 1) / max(WARMUP * steps, 1), (steps - step) / ((1 - WARMUP) * steps), 1.0)

    return torch.optim.lr_scheduler.LambdaLR(optimizer, linear if kind == "linear" else lambda _: 1.0)
