"""Models and tokenizers from the Hugging Face hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

from mtlhate.config import ModelConfig
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ConfigError, ModelError, first_line
from mtlhate.files import as_path
from mtlhate.model.encoder import Encoder

LEAST_WORDS = 10  # where its files are missing, Transformers makes up a tokenizer with a few
HUB_SECONDS = 15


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
    name = str(as_path(settings.encoder)) if settings.encoder.startswith("~") else settings.encoder
    config, tokenizer = load_config_and_tokenizer(name)
    if config.is_encoder_decoder:
        raise ModelError(f"'{name}' is an encoder-decoder model; 'model.encoder' needs an encoder such as BERT.")
    if settings.pooling == "pooler" and config.model_type != "bert":
        raise ConfigError(f"Only BERT has a pretrained pooler, and '{name}' is not BERT. Set model.pooling=first.")
    if settings.dropout is not None:
        config.update({key: settings.dropout for key, rate in config.to_dict().items() if "dropout" in key and rate})
    model = load_model(name, settings.pooling, config)
    reserved = getattr(getattr(model, "embeddings", None), "padding_idx", -1) + 1  # RoBERTa's first positions
    window = min(settings.window, getattr(config, "max_position_embeddings", settings.window) - reserved)
    encoder = Encoder(model, settings.pooling, window)
    return encoder, Tokenizer.for_vocabulary(tokenizer.backend_tokenizer, settings.cleaning, window)


def load_model(name: str, pooling: str, config: Any = None) -> Any:
    model = load_weights(name, transformers.AutoModel, torch.float32, config, with_pooler=pooling == "pooler")
    if pooling != "pooler" and getattr(model, "pooler", None) is not None:
        model.pooler.requires_grad_(False)
    return model


def load_config_and_tokenizer(name: str, trust: bool = False) -> tuple[Any, Any]:
    with _loading(name, trust) as options:
        config = transformers.AutoConfig.from_pretrained(name, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        backend = tokenizer.backend_tokenizer
    if backend.get_vocab_size() - len(backend.get_added_tokens_decoder()) < LEAST_WORDS:
        raise ModelError(f"The model '{name}' comes without its tokenizer's vocabulary.")
    return config, tokenizer


def load_weights(
    name: str, kind: Any, dtype: torch.dtype, config: Any = None, with_pooler: bool = False, trust: bool = False
) -> Any:
    """Without the hub's kernels, which Transformers would download on a GPU."""
    with _loading(name, trust) as options:
        model, report = kind.from_pretrained(
            name, config=config, dtype=dtype, use_kernels=False, output_loading_info=True, **options
        )
    if missing := [key for key in report["missing_keys"] if with_pooler or not key.startswith("pooler.")]:
        raise ModelError(f"The model '{name}' lacks {len(missing)} of its weights, such as {min(missing)}.")
    return model


@contextmanager
def _loading(name: str, trust: bool) -> Iterator[dict[str, bool]]:
    """Gives the options for `from_pretrained`, and explains its errors."""
    try:
        with quietly():
            yield {"trust_remote_code": trust, "local_files_only": Path(name).exists() or not _hub_answers()}
    except Exception as error:  # the hub's client has error types of its own for every cause
        if "trust_remote_code" in str(error):
            raise ModelError(f"'{name}' brings its own code. Only 'zeroshot --trust-remote-code' runs that.") from error
        raise ModelError(f"Cannot load the model '{name}': {first_line(error)}") from error


@cache
def _hub_answers() -> bool:
    """Asked once. Without a network, the hub's client would spend half a minute on each file before using its cache."""
    try:
        huggingface_hub.get_session().head(huggingface_hub.constants.ENDPOINT, timeout=HUB_SECONDS)
    except Exception:
        return False
    return True
