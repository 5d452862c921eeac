"""Tiny encoders, random windows, and the reference that every fast path must equal."""

import numpy as np
import torch

from mtlhate.config import LoraConfig, ModelConfig, TrainingConfig
from mtlhate.model.finetuning import prepare_for_training
from mtlhate.model.pretrained import load_pretrained


def load(folder, **settings):
    return load_pretrained(ModelConfig(str(folder), **settings))[0]


def prepared(folder, lora=None, dropout=0.0, **training):
    """An encoder as training has it. Its adapters are given an effect, which new ones do not have."""
    lora = None if lora is None else LoraConfig(**lora)
    encoder = prepare_for_training(load(folder, dropout=dropout), lora, TrainingConfig(**training)).train()
    for name, weight in encoder.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.02)
    return encoder


def random_windows(encoder, seed=0, count=14):
    """The first two are the shortest and the longest that there can be."""
    rng = np.random.default_rng(seed)
    return [rng.integers(5, 200, length) for length in [1, encoder.window, *rng.integers(2, encoder.window, count - 2)]]


def separately(encoder, windows):
    batches = [torch.from_numpy(window)[None].to(encoder.device) for window in windows]
    return torch.cat([encoder.padded(ids, torch.ones_like(ids)) for ids in batches])


def trainable(encoder):
    return [weight for weight in encoder.parameters() if weight.requires_grad]


def relative_error(found, expected):
    return float(((found - expected).norm() / expected.norm()).detach())
