"""A stock Transformers classifier whose logits are a detector's calibrated log-odds.

BERT's classifier reads the first token, and can take neither a mean nor a maximum. So layers are added to the encoder:

- Attention with no queries and keys weighs all tokens alike, which gives their mean.
- A feed-forward block holds one stage of `LinearHeads`. On large inputs, GELU is ReLU.
- All values are `QUIET`: so far under LayerNorm's epsilon that it only scales them, and so small that tanh is linear.
- Each block's output is `LOUD` beside its input, so the residual connection is lost in fp32's rounding.

The scales are powers of two, so they cost no precision. They lie within the range of fp32 and bf16, but not of fp16.
"""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from mtlhate.errors import ModelError
from mtlhate.model.encoder import Encoder
from mtlhate.scoring.portable.linear_heads import USE_ONNX, LinearHeads

QUIET, LOUD = 2.0**-60, 2.0**24


@dataclass(frozen=True)
class Family:
    """Where a family of encoders keeps the modules that are written to."""

    layers: str = "encoder.layer"
    value: str = "attention.self.value"
    attended: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    inner: str = "intermediate.dense"
    outer: str = "output.dense"
    output_norm: str = "output.LayerNorm"
    pooler: str = "classifier.dense"
    classifier: str = "classifier.out_proj"
    pooler_gain: float = 2.0  # f(x) - f(-x) is 2x for tanh near zero, and x for ReLU


FAMILIES = {
    "bert": Family(pooler="bert.pooler.dense", classifier="classifier"),
    "roberta": Family(),
    "xlm-roberta": Family(),
    "distilbert": Family(
        layers="transformer.layer",
        value="attention.v_lin",
        attended="attention.out_lin",
        attention_norm="sa_layer_norm",
        inner="ffn.lin1",
        outer="ffn.lin2",
        output_norm="output_layer_norm",
        pooler="pre_classifier",
        classifier="classifier",
        pooler_gain=1.0,
    ),
}


def stock_classifier(encoder: Encoder, heads: LinearHeads, labels: list[str]) -> Any:
    """Build the classifier, or refuse a model that no stock architecture can hold."""
    config = copy.deepcopy(encoder.model.config)
    config.id2label, config.problem_type = dict(enumerate(labels)), "multi_label_classification"
    config.label2id = {label: index for index, label in enumerate(labels)}
    if config.model_type == "modernbert":
        return _with_modernberts_head(encoder, heads, config)
    if config.model_type not in FAMILIES:
        known = ", ".join([*FAMILIES, "modernbert"])
        raise ModelError(f"This export knows the encoders {known}, but not '{config.model_type}'. {USE_ONNX}")
    if encoder.pooling == "pooler":
        return _with_berts_head(encoder, heads, config)
    return _with_added_layers(encoder, heads, config, FAMILIES[config.model_type])


def _with_berts_head(encoder: Encoder, heads: LinearHeads, config: Any) -> Any:
    if heads.candidates > 1:
        raise ModelError(f"With BERT's pooler, a Transformers classifier holds a policy of one category. {USE_ONNX}")
    model = _around(encoder, config)
    _write(model.classifier, heads.weight, heads.bias)
    return model


def _with_modernberts_head(encoder: Encoder, heads: LinearHeads, config: Any) -> Any:
    """ModernBERT's classifier can take the mean itself, and its head has room for one stage."""
    (inner, outer), *further = heads.stages()
    if further:
        raise ModelError(f"With ModernBERT, a Transformers classifier holds a policy of two categories. {USE_ONNX}")
    config.classifier_pooling = "mean" if encoder.pooling == "mean" else "cls"
    config.classifier_activation, config.classifier_bias = "relu", True
    model = _around(encoder, config)
    _write(model.head.dense, inner @ heads.weight * QUIET, inner @ heads.bias * QUIET)
    _scale_by(model.head.norm, 1 / QUIET)
    unused = -outer.sum(1, keepdim=True)  # reads what the norm has subtracted from every unit
    _write(model.classifier, torch.cat([outer, unused], dim=1))
    return model


def _with_added_layers(encoder: Encoder, heads: LinearHeads, config: Any, family: Family) -> Any:
    stages, depth = heads.stages(), config.num_hidden_layers
    config.num_hidden_layers += len(stages)
    model = _around(encoder, config)
    layers = model.base_model.get_submodule(family.layers)

    # The encoder's last scale and shift move into the heads, so that its states have a mean of zero.
    last_norm = layers[depth - 1].get_submodule(family.output_norm)
    weight, bias = heads.weight * last_norm.weight, heads.bias + heads.weight @ last_norm.bias
    last_norm.weight.fill_(QUIET)
    last_norm.bias.zero_()

    for layer, (inner, outer) in zip(layers[depth:], stages, strict=True):
        _write_attention(layer, family, takes_mean=encoder.pooling == "mean")
        _write(layer.get_submodule(family.inner), inner @ weight * (LOUD / QUIET), inner @ bias * LOUD)
        _write(layer.get_submodule(family.outer), torch.cat([outer, -outer]) * QUIET)
        _scale_by(layer.get_submodule(family.output_norm), 1 / LOUD)
        weight, bias = torch.eye(len(outer)), torch.zeros(len(outer))

    labels = torch.eye(config.num_labels)
    _write(model.get_submodule(family.pooler), torch.cat([labels, -labels]) / (QUIET * LOUD))
    _write(model.get_submodule(family.classifier), torch.cat([labels, -labels], dim=1) * (LOUD / family.pooler_gain))
    return model


def _write_attention(layer: nn.Module, family: Family, takes_mean: bool) -> None:
    """Give every token the mean of all, or else leave each as it is."""
    norm = layer.get_submodule(family.attention_norm)
    _scale_by(norm, 1 / LOUD if takes_mean else 1)
    if takes_mean:
        identity = torch.eye(len(norm.weight))  # type: ignore[arg-type]
        _write(layer.get_submodule(family.value), identity * LOUD)
        _write(layer.get_submodule(family.attended), identity)


def _around(encoder: Encoder, config: Any) -> Any:
    """A classifier with the encoder's weights, and zeros in all others."""
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter.zero_()
    model.base_model.load_state_dict(encoder.model.state_dict(), strict=False)
    return model


def _write(linear: Any, weight: Tensor, bias: Tensor | None = None) -> None:
    """Make the first inputs and outputs of a linear layer hold a map, and zero the others."""
    rows, columns = weight.shape
    if rows > linear.out_features or columns > linear.in_features:
        raise ModelError(f"This encoder is too narrow to hold the scores of so many categories. {USE_ONNX}")
    linear.weight.zero_()[:rows, :columns] = weight
    linear.bias.zero_()[:rows] = 0 if bias is None else bias


def _scale_by(norm: Any, factor: float) -> None:
    """Make a LayerNorm multiply quiet values by a factor, after it has subtracted their mean."""
    norm.weight.fill_(math.sqrt(norm.eps) * factor)
