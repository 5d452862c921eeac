"""Encoders and tokenizers from the Hugging Face hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from mtlhate.config import ModelConfig
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ConfigError, ModelError
from mtlhate.model.encoder import Encoder


@contextmanager
def quietly() -> Iterator[None]:
    """Transformers reports every pretraining head that an encoder leaves unused."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_pretrained(settings: ModelConfig) -> tuple[Encoder, Tokenizer]:
    name = str(Path(settings.encoder).expanduser()) if settings.encoder.startswith("~") else settings.encoder
    try:
        with quietly():
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            pretrained = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            backend = pretrained.backend_tokenizer
    except Exception as error:  # the hub's client has error types of its own for every cause
        raise ModelError(f"Cannot load the encoder '{name}': {str(error).strip().splitlines()[0]}") from error
    if backend.get_vocab_size() <= len(pretrained.all_special_ids):
        raise ModelError(f"The encoder '{name}' comes without its tokenizer's vocabulary.")
    if config.is_encoder_decoder:
        raise ModelError(f"'{name}' is an encoder-decoder model; 'model.encoder' needs an encoder such as BERT.")
    if settings.pooling == "pooler" and config.model_type != "bert":
        raise ConfigError(f"Only BERT has a pretrained pooler, and '{name}' is not BERT. Set model.pooling=first.")
    if settings.dropout is not None:
        config.update({key: settings.dropout for key, rate in config.to_dict().items() if "dropout" in key and rate})
    model = load_model(name, settings.pooling, config)
    reserved = getattr(getattr(model, "embeddings", None), "padding_idx", -1) + 1  # RoBERTa's first positions
    window = min(settings.window, getattr(config, "max_position_embeddings", settings.window) - reserved)
    return Encoder(model, settings.pooling, window), Tokenizer.for_vocabulary(backend, settings.cleaning, window)


def load_model(name: str, pooling: str, config: Any = None) -> Any:
    """In fp32, and without the hub's kernels, which Transformers would download on a GPU."""
    try:
        with quietly():
            model, report = transformers.AutoModel.from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                use_kernels=False,
                output_loading_info=True,
                trust_remote_code=False,
            )
    except Exception as error:
        raise ModelError(f"Cannot load the encoder '{name}': {str(error).strip().splitlines()[0]}") from error
    if missing := [key for key in report["missing_keys"] if pooling == "pooler" or not key.startswith("pooler.")]:
        raise ModelError(f"The encoder '{name}' lacks {len(missing)} of its weights, such as {min(missing)}.")
    if pooling != "pooler" and getattr(model, "pooler", None) is not None:
        model.pooler.requires_grad_(False)
    return model
