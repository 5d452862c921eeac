"""Fits the training step to its device: the size of a pass, and on a GPU, compiled layers or CUDA graphs."""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from mtlhate.model.encoder import Encoder

CPU_TOKENS = 4096
BYTES_PER_ACTIVATION = 64  # for each token, layer and unit of width, with room for attention in fp32


def tokens_per_pass(encoder: Encoder) -> int:
    """As many as fit in a third of a GPU's memory."""
    if encoder.device.type != "cuda":
        return CPU_TOKENS
    per_token = BYTES_PER_ACTIVATION * encoder.width * encoder.model.config.num_hidden_layers
    return max(torch.cuda.get_device_properties(encoder.device).total_memory // 3 // per_token, encoder.window)


class Accelerate(Callback):
    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        module.encoder.check()
        module.tokens_per_pass = module.settings.tokens_per_pass or tokens_per_pass(module.encoder)
