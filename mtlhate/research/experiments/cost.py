"""A rough estimate of a training's time, before any has run."""

import math
import time
from collections.abc import Mapping

import torch

from mtlhate.config import Config
from mtlhate.model.fast.devices import pick_device
from mtlhate.model.fast.hardware import DTYPES, fastest_float
from mtlhate.model.pretrained import load_pretrained
from mtlhate.training.epochs import planned_epochs

CHARACTERS_PER_TOKEN = 4
EFFICIENCY = 0.4  # a run's share of the device's speed at matrix products, evaluation included


def training_posts(config: Config, rows: Mapping[str, int]) -> int:
    """Estimate the posts that a run trains on over all epochs, not counting oversampled repeats."""
    sizes = [min(int(0.8 * rows[name]), config.training.most_posts or rows[name]) for name in config.datasets]
    steps = math.ceil((max if config.training.batch_of == "largest" else sum)(sizes) / config.posts_per_step)
    epochs = planned_epochs(config, steps) or math.inf
    if (most := config.trainer.get("max_steps", -1)) != -1:
        epochs = min(epochs, most / steps)
    return round(epochs * sum(sizes))


def seconds_per_post(config: Config, characters: float) -> float:
    """Estimate the time to train on a post of this length, from the device's speed at a matrix product."""
    encoder, _ = load_pretrained(config.model)
    weights = sum(weight.numel() for name, weight in encoder.named_parameters() if "embeddings" not in name)
    device = pick_device(config.device)
    size = 8192 if device.type == "cuda" else 1024
    matrix = torch.ones(size, size, device=device, dtype=DTYPES[fastest_float(device)])
    times = []
    for _ in range(3):
        started = time.perf_counter()
        float((matrix @ matrix)[0, 0])
        times.append(time.perf_counter() - started)
    return 3 * weights * characters / CHARACTERS_PER_TOKEN * min(times) / size**3 / EFFICIENCY
