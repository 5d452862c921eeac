"""Language models from the hub or a folder, made ready for inference."""

from typing import Any

import torch
import transformers
from torch import nn

from mtlhate.errors import ConfigError
from mtlhate.files import as_path
from mtlhate.model.fast.blocks import Dense
from mtlhate.model.fast.frozen import float_product
from mtlhate.model.fast.hardware import has_bf16, has_onednn, keep_freed_memory, pick_device
from mtlhate.model.pretrained import load_config_and_tokenizer, load_weights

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
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
PLAIN_LAYERS = ("bert", "roberta", "xlm-roberta", "t5", "mt5", "llama", "mistral", "qwen2", "gpt_neox")


def is_encoder(config: Any) -> bool:
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    return masked and not config.is_encoder_decoder and not getattr(config, "is_decoder", False)


def load(name: str, device: str, precision: str, trust: bool) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    target = pick_device(device)
    if precision == "auto":
        precision = "bf16" if target.type == "cuda" and has_bf16(target) else "fp32"
    if precision not in DTYPES:
        raise ConfigError(f"The precision cannot be '{precision}'. Choose from: auto, {', '.join(DTYPES)}.")
    folder = as_path(name)
    source = str(folder) if (folder / "config.json").exists() else PRESETS.get(name.lower(), name)
    config, tokenizer = load_config_and_tokenizer(source, trust)
    kind = "ForSeq2SeqLM" if config.is_encoder_decoder else "" if is_encoder(config) else "ForCausalLM"
    model = load_weights(source, getattr(transformers, f"AutoModel{kind}"), DTYPES[precision], trust=trust)
    return _streamlined(model.requires_grad_(False).to(target)), tokenizer


def _streamlined(model: Any) -> Any:
    """The same mathematics in fused kernels, for families that only ever call their layers."""
    keep_freed_memory()
    packs = has_onednn(model.device) and (model.dtype == torch.float32 or has_bf16(model.device))
    for module in model.modules() if model.config.model_type in PLAIN_LAYERS else ():
        if type(module).__name__ == "NewGELUActivation":
            module.forward = nn.GELU("tanh").forward
        elif type(module) is nn.Linear and packs:
            module.forward = float_product(Dense(module), module.weight.dtype)  # type: ignore[assignment]
            module.weight = nn.Parameter(module.weight.new_empty(0), requires_grad=False)
    return model
