"""Models and tokenizers from the Hugging Face hub or a folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers

from mtlhate.config import ModelConfig
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ConfigError, ModelError, first_line
from mtlhate.model.encoder import Encoder

T = TypeVar("T")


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
    def load(**options: bool) -> tuple[Any, Any]:
        config = transformers.AutoConfig.from_pretrained(name, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        if tokenizer.backend_tokenizer.get_vocab_size() <= len(tokenizer.all_special_ids):
            raise ModelError("it comes without its tokenizer's vocabulary.")
        return config, tokenizer

    return _cache_first(name, load, trust)


def load_weights(
    name: str, kind: Any, dtype: torch.dtype, config: Any = None, with_pooler: bool = False, trust: bool = False
) -> Any:
    """Without the hub's kernels, which Transformers would download on a GPU."""
    load = partial(kind.from_pretrained, name, config=config, dtype=dtype, use_kernels=False, output_loading_info=True)
    model, report = _cache_first(name, load, trust)
    if missing := [key for key in report["missing_keys"] if with_pooler or not key.startswith("pooler.")]:
        raise ModelError(f"The model '{name}' lacks {len(missing)} of its weights, such as {min(missing)}.")
    return model


def _cache_first(name: str, load: Callable[..., T], trust: bool) -> T:
    """The hub is asked only for what its cache lacks. Without a network, each question costs half a minute."""
    try:
        with quietly():
            if not Path(name).exists():
                with suppress(OSError, ValueError, ModelError):
                    return load(trust_remote_code=trust, local_files_only=True)
            return load(trust_remote_code=trust)
    except Exception as error:  # the hub's client has error types of its own for every cause
        if "trust_remote_code" in str(error):
            raise ModelError(f"'{name}' brings its own code. Only 'zeroshot --trust-remote-code' runs that.") from error
        raise ModelError(f"Cannot load the model '{name}': {first_line(error)}") from error
