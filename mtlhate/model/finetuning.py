"""Which of the encoder's weights train."""

from typing import Any

from torch import nn

from mtlhate.config import TrainingConfig
from mtlhate.errors import ConfigError
from mtlhate.model.encoder import Encoder


def prepare_for_training(encoder: Encoder, settings: TrainingConfig) -> None:
    """Freeze the weights that the settings keep as they are."""
    if settings.freeze_layers:
        if not settings.freeze_embeddings:
            raise ConfigError(
                "'training.freeze_layers' freezes the embeddings too. Set training.freeze_embeddings=true."
            )
        _freeze_lower_layers(encoder.model, settings.freeze_layers)
    encoder.model.get_input_embeddings().requires_grad_(not settings.freeze_embeddings)


def _freeze_lower_layers(model: Any, count: int) -> None:
    """Only the upper layers and the pooler go on training, since any other weight may feed the frozen layers.

    Autograd then neither keeps those layers' activations nor goes back through them.
    """
    layers = _layers(model)
    if count > len(layers):
        raise ConfigError(f"'training.freeze_layers' is {count}, but the encoder has {len(layers)} layers.")
    above = nn.ModuleList([*layers[count:], getattr(model, "pooler", None) or nn.Identity()])
    for weight in set(model.parameters()) - set(above.parameters()):
        weight.requires_grad_(False)


def _layers(model: Any) -> nn.ModuleList:
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == model.config.num_hidden_layers:
            return module
    raise ConfigError(f"An encoder of the family {model.config.model_type} has no separate layers to freeze.")
