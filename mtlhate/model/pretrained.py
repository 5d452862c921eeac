"""The shared encoder, from pretrained weights."""

from typing import Any

import torch

from mtlhate import hub
from mtlhate.config import ModelConfig
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ConfigError
from mtlhate.model.encoder import Encoder

UNUSED_OUTPUTS = ("use_cache", "output_hidden_states", "output_attentions")


def load_pretrained(settings: ModelConfig) -> tuple[Encoder, Tokenizer]:
    """Load the encoder that the settings name, and its tokenizer."""
    tokenizer = Tokenizer.from_pretrained(settings)
    model = load_model(settings.encoder_path, settings.pooling, settings.dropout)
    return Encoder(model, settings.pooling, tokenizer.window), tokenizer


def load_model(name: str, pooling: str, dropout: float | None = None) -> Any:
    """Load a Transformers encoder or decoder in fp32. A `dropout` replaces each of its own rates."""
    import transformers  # slow to import, and scoring can do without it

    config = hub.load_config(name)
    if pooling == "pooler" and config.model_type != "bert":
        raise ConfigError(f"Only BERT has a pretrained pooler, and '{name}' is not BERT. Set model.pooling=first.")
    if dropout is not None:
        numbers = [key for key, value in config.to_dict().items() if type(value) in (int, float)]
        config.update({key: dropout for key in numbers if "dropout" in key or key.endswith("_pdrop")})
    config.update({key: False for key in UNUSED_OUTPUTS if getattr(config, key, False)})
    model = hub.load_weights(name, transformers.AutoModel, torch.float32, config, with_pooler=pooling == "pooler")
    if pooling == "first" and any(getattr(module, "is_causal", False) for module in model.modules()):
        raise ConfigError(f"'{name}' is a decoder, whose first token sees none of the post. Set model.pooling=mean.")
    if pooling != "pooler" and getattr(model, "pooler", None) is not None:
        model.pooler.requires_grad_(False)
    return model
