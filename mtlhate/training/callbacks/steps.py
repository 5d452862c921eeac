"""The count of steps, for the lines of progress that stand in for a bar where stderr is no terminal."""

import math
from contextlib import ExitStack

from pytorch_lightning import Callback, LightningModule, Trainer

from mtlhate.console import stage


class ReportSteps(Callback):
    """Makes training a `stage` that tells how many steps are done. It adds no work to a step."""

    def __init__(self) -> None:
        self._training = ExitStack()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        steps = trainer.estimated_stepping_batches
        total = f" of {steps:,}" if 0 < steps < math.inf else ""
        self._training.enter_context(stage(lambda: f"Training: {trainer.global_step:,}{total} steps done"))

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._training.close()

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self._training.close()
