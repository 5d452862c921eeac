"""The choice of the best weights."""

import math
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from mtlhate.console import log
from mtlhate.errors import TrainingError


def require_finite(module: LightningModule) -> None:
    """The weights are the same on every rank, so all of them stop together."""
    if not torch.stack([parameter.sum() for parameter in module.parameters()]).isfinite().all():
        raise TrainingError(
            f"The loss stopped being finite by step {module.global_step}. The usual cause is too high a "
            "training.learning_rate: lower it, or set trainer.precision=32-true, with a new 'output'."
        )


class SelectBest(Callback):
    """Keeps the weights with the highest validation macro-F1. They travel inside the resume checkpoint."""

    def __init__(self) -> None:
        self.score, self.step, self.validated = -math.inf, 0, -1
        self.weights: dict[str, torch.Tensor] = {}

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        require_finite(module)
        score, self.validated = float(trainer.callback_metrics["validation/macro_f1"]), trainer.global_step
        log.info("Step %d: validation macro-F1 %.4f", trainer.global_step, score)
        if score > self.score:
            self.score, self.step = score, trainer.global_step
            self.weights = {name: value.to("cpu", copy=True) for name, value in module.state_dict().items()}

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "step": self.step, "validated": self.validated, "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
