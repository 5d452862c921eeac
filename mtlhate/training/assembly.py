"""From a config to the module and data that Lightning trains."""

import math

import torch

from mtlhate.config import Config
from mtlhate.data import registry
from mtlhate.data.joint_splits import link, split_together
from mtlhate.data.multitask import CombinedData
from mtlhate.data.splits import sample_training
from mtlhate.errors import ConfigError
from mtlhate.files import as_path
from mtlhate.model.encoder import Encoder
from mtlhate.model.heads import Heads
from mtlhate.model.pretrained import load_pretrained
from mtlhate.training.module import MultiTaskModule
from mtlhate.training.objective import Objective

EPOCHS, MOST_EPOCHS, LEAST_STEPS = 2, 20, 200


def build(config: Config) -> tuple[MultiTaskModule, CombinedData]:
    """Also fills in the config's automatic settings."""
    torch.manual_seed(config.seed)
    datasets, excluded = (registry.load_all(part, config.data_dir) for part in (config.datasets, config.exclude))
    if suite := next((dataset for dataset in datasets if dataset.test_only), None):
        remedy = suite.instructions or "List it under 'exclude' instead."
        raise ConfigError(f"'{suite.name}' is a test suite, with no posts to train on. {remedy}")
    link(datasets)
    encoder, tokenizer = load_pretrained(config.model)
    for dataset in [*datasets, *excluded]:
        dataset.tokenize(tokenizer, as_path(config.cache_dir))
    split_together(datasets, config.seed, excluded)
    settings, model = config.training, config.model
    if settings.most_posts:
        for dataset in datasets:
            sample_training(dataset.posts, settings.most_posts, config.seed)
    data = CombinedData(datasets, tokenizer, config)
    _resolve(config, encoder, data)
    heads = Heads([d.task for d in datasets], model.verdicts, encoder.width, model.head_layers, model.head_width)
    if "nch" in heads:
        heads["nch"].requires_grad_(False)
    encoder.model.get_input_embeddings().requires_grad_(not settings.freeze_embeddings)
    return MultiTaskModule(encoder, heads, Objective(data, settings), config).train(), data


def _resolve(config: Config, encoder: Encoder, data: CombinedData) -> None:
    """Settle the settings that depend on the encoder's size or on the amount of data."""
    if config.training.learning_rate is None:
        size = encoder.width * encoder.model.config.num_hidden_layers
        config.training.learning_rate = min(float(f"{2e-4 * 384 * 6 / size:.2g}"), 1e-3)
    if epochs := planned_epochs(config, data.schedule.steps):
        config.trainer["max_epochs"] = epochs


def planned_epochs(config: Config, steps_an_epoch: int) -> int | None:
    """None where only `max_steps` ends the run."""
    if config.trainer.get("max_epochs") or config.trainer.get("max_steps", -1) != -1:
        return config.trainer.get("max_epochs")
    return min(max(EPOCHS, math.ceil(LEAST_STEPS / steps_an_epoch)), MOST_EPOCHS)
