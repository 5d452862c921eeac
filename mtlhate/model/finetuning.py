"""Which of the encoder's weights train, and what their backward pass keeps in memory."""

import warnings
from typing import Any

from torch import nn
from transformers.pytorch_utils import Conv1D

from mtlhate.config import LoraConfig, TrainingConfig
from mtlhate.errors import ConfigError, suggest
from mtlhate.model.encoder import Encoder


def prepare_for_training(encoder: Encoder, lora: LoraConfig | None, settings: TrainingConfig) -> Encoder:
    """Return the encoder with the frozen weights, the adapters and the gradient checkpointing that are asked for."""
    model = encoder.model
    if settings.freeze_layers:
        _freeze_lower_layers(model, settings)
    if lora:
        _add_adapters(model, lora, settings.freeze_layers)
    if settings.gradient_checkpointing:
        _checkpoint_layers(model)
    model.get_input_embeddings().requires_grad_(not settings.freeze_embeddings)
    return Encoder(model, encoder.pooling, encoder.window, settings.gradient_checkpointing)


def _freeze_lower_layers(model: Any, settings: TrainingConfig) -> None:
    """Only the upper layers and the pooler go on training, since any other weight may feed the frozen layers.

    Autograd then neither keeps those layers' activations nor goes back through them.
    """
    layers, count = _layers(model), settings.freeze_layers
    if not settings.freeze_embeddings:
        raise ConfigError("'training.freeze_layers' freezes the embeddings too. Set training.freeze_embeddings=true.")
    if count > len(layers):
        raise ConfigError(f"'training.freeze_layers' is {count}, but the encoder has {len(layers)} layers.")
    above = nn.ModuleList([*layers[count:], getattr(model, "pooler", None) or nn.Identity()])
    for weight in set(model.parameters()) - set(above.parameters()):
        weight.requires_grad_(False)


def _add_adapters(model: Any, lora: LoraConfig, frozen_layers: int) -> None:
    """Wrap the linear parts of the layers that are not frozen. PEFT freezes every other weight."""
    import peft

    upper = set(_layers(model)[frozen_layers:].modules())
    linear = {name: part for name, part in model.named_modules() if part in upper and type(part) in (nn.Linear, Conv1D)}
    if not linear:
        raise ConfigError("'model.lora' has no layer to adapt. Lower training.freeze_layers.")
    kinds = {name: name.rpartition(".")[2] for name in linear}
    for target in set(lora.targets) - set(kinds.values()):
        choices = dict.fromkeys(kinds.values())
        raise ConfigError(f"'model.lora.targets' names no linear layer '{target}'. {suggest(target, choices)}")
    config = peft.LoraConfig(
        r=lora.rank,
        lora_alpha=lora.alpha,
        lora_dropout=lora.dropout,
        target_modules=[name for name, kind in kinds.items() if kind in lora.targets or not lora.targets],
        fan_in_fan_out=any(isinstance(part, Conv1D) for part in linear.values()),  # GPT-2's weights are transposed
    )
    peft.inject_adapter_in_model(config, model)


def _checkpoint_layers(model: Any) -> None:
    """This serves the model's own padded pass."""
    if not model.supports_gradient_checkpointing:
        raise ConfigError(f"An encoder of the family {model.config.model_type} has no gradient checkpointing.")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # early 5.x releases lack its new name
        model.gradient_checkpointing_enable({"use_reentrant": False})
    model.disable_input_require_grads()  # or the backward pass would go through the frozen layers too


def _layers(model: Any) -> nn.ModuleList:
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == model.config.num_hidden_layers:
            return module
    raise ConfigError(f"An encoder of the family {model.config.model_type} has no separate layers to freeze or adapt.")
