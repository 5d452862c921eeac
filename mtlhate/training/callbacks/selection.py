"""The choice of the best weights, and the guard against weights that are not finite."""

import math
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from mtlhate.console import log
from mtlhate.errors import TrainingError
from mtlhate.training.metrics import is_log_step


def require_finite(module: LightningModule) -> None:
    """Stop if a weight is not finite. The weights are the same on every rank, so all of them stop together."""
    if not torch.stack([parameter.sum() for parameter in module.parameters()]).isfinite().all():
        raise TrainingError(
            f"The loss stopped being finite by step {module.global_step}. The usual cause is too high a "
            "training.learning_rate: lower it, or set trainer.precision=32-true, with a new 'output'."
        )


class SelectBest(Callback):
    """Keeps the weights with the highest `validation/score`, and stops a run whose weights are no longer finite.

    The best weights stay in memory, and travel inside every checkpoint.

    Args:
        restore: Whether the module gets the best weights back when `fit` ends.

    Example:
        >>> Trainer(max_epochs=5, callbacks=[SelectBest()]).fit(module, data)
    """

    def __init__(self, restore: bool = True) -> None:
        self.restores = restore
        self.score, self.step, self.validated = -math.inf, 0, -1
        self.weights: dict[str, torch.Tensor] = {}

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *arguments: Any) -> None:
        if is_log_step(trainer, trainer.global_step) and not trainer.callback_metrics["train/loss"].isfinite():
            require_finite(module)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        require_finite(module)
        metrics, self.validated = trainer.callback_metrics, trainer.global_step
        score = float(metrics["validation/score"])
        name = "macro-F1" if metrics.get("validation/macro_f1") == score else "score"
        log.info("Step %d: validation %s %.4f", trainer.global_step, name, score)
        if score > self.score:
            self.score, self.step = score, trainer.global_step
            self.weights = {name: value.to("cpu", copy=True) for name, value in module.state_dict().items()}

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.restores:
            self.restore(module)

    def restore(self, module: LightningModule) -> None:
        """Give the module the best weights, if there has been a validation."""
        if self.weights:
            module.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "step": self.step, "validated": self.validated, "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
