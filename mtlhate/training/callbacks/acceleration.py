"""Fits the training step to its device: the size of a pass, and on a GPU, compiled layers or CUDA graphs."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from mtlhate.console import log
from mtlhate.data.multitask import CombinedData
from mtlhate.data.splits import TRAIN
from mtlhate.errors import first_line
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.graphs import Graphed, compiled

Encode = Callable[[Sequence[np.ndarray]], Tensor]

CPU_TOKENS = 4096
BYTES_PER_ACTIVATION = 64  # for each token, layer and unit of width
LAUNCH_BOUND_TOKENS = 4096  # in a smaller step a GPU mostly waits for its kernels to be launched
GRAPH_STEPS = 200  # a shorter job would not earn back the capturing,
COMPILE_TOKENS = 100_000_000  # nor a smaller one the compiling
GRAPHS_PER_PASS = 8  # graphs are used where this many steps would fit in one pass


def tokens_per_pass(encoder: Encoder) -> int:
    """On a GPU, as many as fit in a third of its memory."""
    if encoder.device.type != "cuda":
        return CPU_TOKENS
    per_token = BYTES_PER_ACTIVATION * encoder.width * encoder.model.config.num_hidden_layers
    return max(torch.cuda.get_device_properties(encoder.device).total_memory // 3 // per_token, encoder.window)


def agrees(fast: Encode, encoder: Encoder, posts: list[np.ndarray]) -> bool:
    """Whether `fast` gives the plain pass's vectors and gradients, to within bf16's rounding and dropout's noise."""
    weights = [weight for weight in encoder.parameters() if weight.requires_grad]

    def run(encode: Encode, seed: int) -> Tensor:
        torch.manual_seed(seed)
        with torch.autocast(encoder.device.type, torch.bfloat16, cache_enabled=False):  # as Lightning does
            vectors = encode(posts)
        gradients = torch.autograd.grad(vectors[:, ::2].square().mean(), weights, materialize_grads=True)
        return torch.cat(
            [part / part.norm() for part in (vectors.detach().flatten(), torch.cat([g.flatten() for g in gradients]))]
        )

    try:
        expected = run(encoder, 0)
        return bool((run(fast, 0) - expected).norm() <= 0.1 + 1.5 * (run(encoder, 1) - expected).norm())
    except Exception as error:  # the compiler and the driver raise many types
        log.warning("Acceleration failed: %s", first_line(error))
        return False


class Accelerate(Callback):
    def __init__(self, data: CombinedData) -> None:
        self.data = data

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        module.encoder.check()
        module.tokens_per_pass = module.settings.tokens_per_pass or tokens_per_pass(module.encoder)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        encoder, schedule = module.encoder, self.data.schedule
        if module.settings.accelerate == "never" or not encoder.flash or module.precision != "bf16":
            return
        epoch = sum(lengths[rows].sum() for lengths, rows in zip(schedule.lengths, schedule.rows, strict=True))
        tokens = epoch / schedule.steps / trainer.world_size
        steps = trainer.estimated_stepping_batches - trainer.global_step
        if module.settings.accelerate == "always":
            steps = math.inf
        fast: Any = compiled(encoder) if tokens * steps >= COMPILE_TOKENS else encoder
        small = tokens <= min(LAUNCH_BOUND_TOKENS, module.tokens_per_pass / GRAPHS_PER_PASS)
        if small and steps >= GRAPH_STEPS and trainer.world_size == 1:
            fast = Graphed(fast, most_tokens=module.tokens_per_pass // 4)
        if fast is encoder:
            return
        if agrees(fast, encoder, self.data.sample(TRAIN, 32)):
            module.encode = fast.__call__
        else:
            log.warning("The accelerated pass failed its check against the plain one, which is used instead.")
