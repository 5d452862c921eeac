"""Language models from the hub or a folder, made ready for inference."""

from typing import Any

import torch
import transformers
from torch import nn

from mtlhate.errors import ConfigError, ModelError
from mtlhate.files import as_path
from mtlhate.hub import load_config_and_tokenizer, load_weights
from mtlhate.model.fast.blocks import Dense
from mtlhate.model.fast.devices import pick_device
from mtlhate.model.fast.hardware import DTYPES, fastest_float, has_bf16, has_onednn, keep_freed_memory
from mtlhate.model.fast.products import float_product

PRESETS = {
    "falcon": "tiiuae/falcon-7b-instruct",
    "redpajama": "togethercomputer/RedPajama-INCITE-7B-Instruct",
    "mpt": "mosaicml/mpt-7b-instruct",
    "llama2": "meta-llama/Llama-2-7b-chat-hf",
    "t0": "bigscience/T0_3B",
    "flan-t5": "google/flan-t5-large",
    "hatebert": "GroNLP/hateBERT",
    "fbert": "diptanu/fBERT",
}
WITHDRAWN = {PRESETS["mpt"]}  # They are gone from the hub, but a copy in the user's cache may still load.
FUSABLE_FAMILIES = ("bert", "roberta", "xlm-roberta", "t5", "mt5", "llama", "mistral", "qwen2", "gpt_neox")


def is_encoder(config: Any) -> bool:
    """Tell whether a model is an encoder such as BERT, which cannot be prompted."""
    is_masked_lm = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    return is_masked_lm and not config.is_encoder_decoder and not getattr(config, "is_decoder", False)


def load_language_model(name: str, device: str, precision: str, trust_remote_code: bool) -> tuple[Any, Any]:
    """Load a model and its tokenizer from a folder, a preset or a hub id, in that order of preference."""
    target = pick_device(device)
    dtype = _dtype(precision, target)
    folder = as_path(name)
    source = str(folder) if (folder / "config.json").exists() else PRESETS.get(name.lower(), name)
    try:
        config, tokenizer = load_config_and_tokenizer(source, trust_remote_code)
    except ModelError as error:
        if source in WITHDRAWN:
            remedy = "Name a folder with your own copy of it, or another model."
            raise ModelError(f"'{source}' has been withdrawn from the Hugging Face hub. {remedy}") from error
        raise
    model = load_weights(source, _auto_class(config), dtype, trust=trust_remote_code)
    model = model.requires_grad_(False).to(target)
    keep_freed_memory()
    if config.model_type in FUSABLE_FAMILIES:
        _fuse_layers(model)
    return model, tokenizer


def _dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        precision = fastest_float(device) if device.type == "cuda" else "fp32"
    if precision not in DTYPES:
        raise ConfigError(f"The precision cannot be '{precision}'. Choose from: auto, {', '.join(DTYPES)}.")
    return DTYPES[precision]


def _auto_class(config: Any) -> Any:
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    if is_encoder(config):
        return transformers.AutoModel
    return transformers.AutoModelForCausalLM


def _fuse_layers(model: Any) -> None:
    """Do the same mathematics in fused kernels. The model must call its layers, and never read their weights."""
    can_prepack = has_onednn(model.device) and (model.dtype == torch.float32 or has_bf16(model.device))
    for module in model.modules():
        if type(module).__name__ == "NewGELUActivation":
            module.forward = nn.GELU("tanh").forward
        elif type(module) is nn.Linear and can_prepack:
            module.forward = float_product(Dense(module), module.weight.dtype)  # type: ignore[assignment]
            module.weight = nn.Parameter(module.weight.new_empty(0), requires_grad=False)
