"""The callback that fits the training pass to its device."""

import math
from typing import Any

from pytorch_lightning import Callback

from mtlhate.console import log
from mtlhate.data.splits import TRAIN
from mtlhate.model.fast.acceleration import accelerate, fast_paths
from mtlhate.model.fast.attention import FlashAttention, TiledAttention

KERNELS = {FlashAttention: "flash attention", TiledAttention: "tiled attention"}


class Accelerate(Callback):
    """On a GPU in bf16, compiles the encoder or replays its pass as CUDA graphs, where the job is long enough.

    The fast pass is first compared with the plain one, and is given up if it differs. `training.accelerate` steers it.

    Example:
        >>> Trainer(precision="bf16-mixed", callbacks=[Accelerate()]).fit(module, data)
    """

    def on_train_start(self, trainer: Any, module: Any) -> None:
        is_plain = not module.objective.reads_tokens and module.settings.backward_share == 1
        is_wanted = is_plain and module.settings.accelerate != "never"
        if is_wanted and module.number_format == "bf16" and module.encoder.gpu_attention:
            self._accelerate(trainer, module)
        log.info("Fast paths: %s.", ", ".join(self.in_use(module)) or "none")

    def in_use(self, module: Any) -> list[str]:
        """Name the fast paths that the module's training pass has now."""
        encoder, paths = module.encoder, []
        if encoder.packs:
            paths.append("no padding")
        if encoder.gpu_attention and module.number_format != "fp32":
            paths.append(KERNELS[encoder.gpu_attention])
        if module.settings.backward_share < 1:
            paths.append("sampled backward pass")
        return paths + fast_paths(encoder, module.encode)

    def _accelerate(self, trainer: Any, module: Any) -> None:
        data = trainer.datamodule
        step = data.sample(TRAIN, math.ceil(data.posts_per_step / trainer.world_size))
        steps = trainer.estimated_stepping_batches - trainer.global_step
        if module.settings.accelerate == "always":
            steps = math.inf
        module.encode = accelerate(module.encoder, step, steps, module.tokens_per_pass, trainer.world_size)
