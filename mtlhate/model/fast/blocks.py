"""The layers of the supported encoders, run over packed tokens on the weights of their Transformers model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtlhate.model.fast.packing import Attention, Pack, dropout

Step = Callable[[Tensor], Tensor]
PROJECTIONS = ("qkv", "out", "up", "down")


class Dense:
    """One or more linear layers on the same input as a single product, and GELU after it if asked."""

    def __init__(self, *layers: nn.Linear, gelu: bool = False) -> None:
        self.layers, self.gelu = layers, gelu

    def weights(self) -> tuple[Tensor, Tensor | None]:
        if len(self.layers) == 1:
            return self.layers[0].weight, self.layers[0].bias
        return torch.cat([layer.weight for layer in self.layers]), torch.cat([layer.bias for layer in self.layers])

    def __call__(self, inputs: Tensor) -> Tensor:
        outputs = F.linear(inputs, *self.weights())
        return F.gelu(outputs) if self.gelu else outputs


@dataclass
class Block:
    """BERT's layer: normalised after each residual."""

    qkv: Step
    out: Step
    up: Step
    down: Step
    first_norm: nn.Module
    second_norm: nn.Module
    heads: int
    attention_dropout: float
    out_dropout: float
    down_dropout: float

    def __call__(self, hidden: Tensor, pack: Pack, attend: Attention, keep: Tensor | None, training: bool) -> Tensor:
        """With `keep`, only those tokens go on after attention."""
        mixed = attend(self.qkv(hidden).unflatten(1, (3, self.heads, -1)), self.attention_dropout * training, None)
        if keep is not None:
            hidden, mixed = hidden[keep], mixed[keep]
        hidden = self.first_norm(hidden + dropout(self.out(mixed), self.out_dropout * training))
        return self.second_norm(hidden + dropout(self.down(self.up(hidden)), self.down_dropout * training))


@dataclass
class ModernBlock(Block):
    """ModernBERT's layer: normalised first, with rotary positions, a sliding window and a gated feed-forward."""

    angles: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
    reach: int | None

    def __call__(self, hidden: Tensor, pack: Pack, attend: Attention, keep: Tensor | None, training: bool) -> Tensor:
        query_key, value = self.qkv(self.first_norm(hidden)).unflatten(1, (3, self.heads, -1)).split([2, 1], 1)
        cos, sin = (part[0, :, None, None] for part in self.angles(hidden, pack.positions[None]))
        low, high = query_key.chunk(2, -1)
        turned = (query_key * cos + torch.cat([-high, low], -1) * sin).to(value.dtype)
        mixed = attend(torch.cat([turned, value], 1), self.attention_dropout * training, self.reach)
        if keep is not None:
            hidden, mixed = hidden[keep], mixed[keep]
        hidden = hidden + dropout(self.out(mixed), self.out_dropout * training)
        inner, gate = self.up(self.second_norm(hidden)).chunk(2, -1)
        return hidden + self.down(dropout(F.gelu(inner) * gate, self.down_dropout * training))


@dataclass
class Stack:
    embed: Callable[[Pack], Tensor]
    blocks: list[Block]
    finish: Step = nn.Identity()  # noqa: RUF009


def stack_of(model: Any) -> Stack | None:
    """None for an encoder that has no packed form here."""
    match model.config.model_type:
        case "bert":
            return _bert(model, first_position=0)
        case "roberta" | "xlm-roberta":
            return _bert(model, first_position=model.config.pad_token_id + 1)
        case "distilbert":
            return _distilbert(model)
        case "modernbert":
            return _modernbert(model)
    return None


def _query_key_value(query: nn.Linear, key: nn.Linear, value: nn.Linear) -> Dense:
    key.bias.requires_grad_(False)  # softmax cancels it, so its gradient is rounding noise, which Adam would blow up
    return Dense(query, key, value)


def _bert(model: Any, first_position: int) -> Stack:
    config = model.config
    blocks = [
        Block(
            _query_key_value(layer.attention.self.query, layer.attention.self.key, layer.attention.self.value),
            Dense(layer.attention.output.dense),
            Dense(layer.intermediate.dense, gelu=True),
            Dense(layer.output.dense),
            layer.attention.output.LayerNorm,
            layer.output.LayerNorm,
            config.num_attention_heads,
            config.attention_probs_dropout_prob,
            config.hidden_dropout_prob,
            config.hidden_dropout_prob,
        )
        for layer in model.encoder.layer
    ]
    return Stack(partial(_embed_bert, model.embeddings, first_position), blocks)


def _distilbert(model: Any) -> Stack:
    blocks = [
        Block(
            _query_key_value(layer.attention.q_lin, layer.attention.k_lin, layer.attention.v_lin),
            Dense(layer.attention.out_lin),
            Dense(layer.ffn.lin1, gelu=True),
            Dense(layer.ffn.lin2),
            layer.sa_layer_norm,
            layer.output_layer_norm,
            model.config.n_heads,
            model.config.attention_dropout,
            0.0,
            model.config.dropout,
        )
        for layer in model.transformer.layer
    ]
    return Stack(partial(_embed_distilbert, model.embeddings), blocks)


def _modernbert(model: Any) -> Stack:
    config = model.config
    blocks: list[Block] = [
        ModernBlock(
            Dense(layer.attn.Wqkv),
            Dense(layer.attn.Wo),
            Dense(layer.mlp.Wi),
            Dense(layer.mlp.Wo),
            layer.attn_norm,
            layer.mlp_norm,
            config.num_attention_heads,
            config.attention_dropout,
            config.attention_dropout,
            config.mlp_dropout,
            partial(model.rotary_emb, layer_type=kind),
            config.local_attention // 2 if kind == "sliding_attention" else None,
        )
        for layer, kind in zip(model.layers, config.layer_types, strict=True)
    ]
    return Stack(partial(_embed_modernbert, model.embeddings), blocks, model.final_norm)


def _embed_bert(embeddings: nn.Module, first_position: int, pack: Pack) -> Tensor:
    ids, positions = pack.ids[None], pack.positions[None] + first_position
    return embeddings(input_ids=ids, position_ids=positions, token_type_ids=torch.zeros_like(ids))[0]


def _embed_distilbert(embeddings: nn.Module, pack: Pack) -> Tensor:
    return embeddings(pack.ids[None], position_ids=pack.positions[None])[0]


def _embed_modernbert(embeddings: nn.Module, pack: Pack) -> Tensor:
    return embeddings(input_ids=pack.ids)
