"""Models and tokenizers from the Hugging Face hub or a folder.

Transformers is imported where it is used, because scoring can do without it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub
import tokenizers
import torch

from mtlhate.errors import ModelError, first_line

MIN_WORDS = 10  # where its files are missing, Transformers makes up a tokenizer with a few
HUB_SECONDS = 15
LONGEST_TIMEOUT = 86_400  # with one of some weeks, which the environment may set, the hub's client cannot connect
HUB_ID = re.compile(r"(?P<owner>\w[\w.-]*)/\w[\w.-]*(@.+)?")  # a revision may follow the @


@contextmanager
def quietly() -> Iterator[None]:
    """Silence Transformers, which reports every pretraining head that an encoder leaves unused."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_config(name: str, trust: bool = False) -> Any:
    """Load a model's Transformers config."""
    import transformers

    with _loading(name, trust) as options:
        return transformers.AutoConfig.from_pretrained(name, **options)


def load_config_and_tokenizer(name: str, trust: bool = False) -> tuple[Any, Any]:
    """Load a model's config and its tokenizer, which must come with a vocabulary."""
    import transformers

    config = load_config(name, trust)
    with _loading(name, trust) as options:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        raise ModelError(
            f"The model '{name}' has only a slow tokenizer, {type(tokenizer).__name__}. "
            "Choose a model with a fast tokenizer, such as one that comes with a tokenizer.json."
        )
    if backend.get_vocab_size() - len(backend.get_added_tokens_decoder()) < MIN_WORDS:
        raise ModelError(f"The model '{name}' comes without its tokenizer's vocabulary.")
    return config, tokenizer


def load_weights(
    name: str, kind: Any, dtype: torch.dtype, config: Any = None, with_pooler: bool = False, trust: bool = False
) -> Any:
    """Load a model as the Transformers class `kind`, without the hub's kernels, which a GPU would download."""
    with _loading(name, trust) as options:
        adapters = {"local_files_only": options["local_files_only"]}  # with PEFT installed, it also looks for those
        model, report = kind.from_pretrained(
            name,
            config=config,
            dtype=dtype,
            use_kernels=False,
            output_loading_info=True,
            adapter_kwargs=adapters,
            **options,
        )
    if missing := [key for key in report["missing_keys"] if with_pooler or not key.startswith("pooler.")]:
        raise ModelError(f"The model '{name}' lacks {len(missing)} of its weights, such as {min(missing)}.")
    return model


def with_start_token(tokenizer: Any) -> tokenizers.Tokenizer:
    """Return the tokenizer's backend. One that adds no special token, as many decoders' do, gets one at the start.

    Otherwise an empty post would have no token to encode.
    """
    backend = tokenizer.backend_tokenizer
    if not backend.encode("").ids:
        start = ("start", next(iter(tokenizer.all_special_ids), 0))
        backend.post_processor = tokenizers.processors.TemplateProcessing("start $A", special_tokens=[start])
    return backend


def encoder_window(name: str, config: Any, wanted: int) -> int:
    """Return how many tokens an encoder reads at once: the wanted number, or as many as it has positions for."""
    import transformers

    if config.is_encoder_decoder:
        raise ModelError(f"'{name}' is an encoder-decoder model; 'model.encoder' needs an encoder or a decoder.")
    with _loading(name, trust=False), torch.device("meta"):
        embeddings = getattr(transformers.AutoModel.from_config(config, trust_remote_code=False), "embeddings", None)
    reserved = getattr(embeddings, "padding_idx", -1) + 1  # RoBERTa's first positions
    return min(wanted, getattr(config, "max_position_embeddings", wanted) - reserved)


def is_hub_id(name: str | Path) -> bool:
    """Return whether a name is `owner/model`. A path that begins with an existing folder is not, even if mistyped."""
    found = HUB_ID.fullmatch(name) if isinstance(name, str) else None
    return found is not None and not Path(found["owner"]).exists()


def has_file(name: str, file: str) -> bool:
    """Return whether a model on the hub has a file. Without a network, the cache answers."""
    repository, _, revision = name.partition("@")
    with _loading(repository, trust=False) as options:
        try:
            huggingface_hub.hf_hub_download(
                repository, file, revision=revision or None, local_files_only=options["local_files_only"]
            )
        except huggingface_hub.errors.GatedRepoError:  # a kind of the last one below
            raise
        except (huggingface_hub.errors.EntryNotFoundError, huggingface_hub.errors.RepositoryNotFoundError):
            return False
    return True


def download(name: str, patterns: list[str]) -> Path:
    """Return the folder in the cache that holds these files of a model on the hub."""
    repository, _, revision = name.partition("@")
    with _loading(repository, trust=False) as options:
        folder = huggingface_hub.snapshot_download(
            repository, revision=revision or None, allow_patterns=patterns, local_files_only=options["local_files_only"]
        )
    return Path(folder)


@contextmanager
def _loading(name: str, trust: bool) -> Iterator[dict[str, bool]]:
    """Give the options for `from_pretrained`, and explain its errors."""
    settings = huggingface_hub.constants
    settings.HF_HUB_ETAG_TIMEOUT = min(settings.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
    try:
        with quietly():
            yield {"trust_remote_code": trust, "local_files_only": Path(name).exists() or not _hub_answers()}
    except Exception as error:  # the hub's client has error types of its own for every cause
        if any(isinstance(cause, huggingface_hub.errors.GatedRepoError) for cause in (error, error.__cause__)):
            page = f"{huggingface_hub.constants.ENDPOINT}/{name}"
            raise ModelError(f"'{name}' is gated. Ask for access at {page} and run 'hf auth login'.") from error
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
