"""The callback that fits the training pass to its device."""

import math
from typing import Any

from pytorch_lightning import Callback, Trainer

from mtlhate.data.multitask import CombinedData
from mtlhate.data.splits import TRAIN
from mtlhate.model.fast.acceleration import accelerate, tokens_per_pass


class Accelerate(Callback):
    """Checks the encoder's fast paths, sizes its passes, and on a GPU compiles it or replays it as CUDA graphs."""

    def __init__(self, data: CombinedData) -> None:
        self.data = data

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        module.encoder.check()
        module.tokens_per_pass = module.settings.tokens_per_pass or tokens_per_pass(module.encoder)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if module.settings.accelerate == "never" or module.precision != "bf16" or not module.encoder.gpu_attention:
            return
        schedule, ranks = self.data.schedule, trainer.world_size
        step = self.data.sample(TRAIN, math.ceil(sum(map(len, schedule.rows)) / schedule.steps / ranks))
        steps = trainer.estimated_stepping_batches - trainer.global_step
        if module.settings.accelerate == "always":
            steps = math.inf
        module.encode = accelerate(module.encoder, step, steps, module.tokens_per_pass, ranks)
