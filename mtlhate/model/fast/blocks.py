"""The layers of the supported encoders, run over packed tokens on the weights of their Transformers model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtlhate.model.fast.attention import Attention
from mtlhate.model.fast.packing import Pack, dropout

Step = Callable[[Tensor], Tensor]
AddAndNorm = Callable[[Tensor, Tensor, nn.LayerNorm], Tensor]
PROJECTIONS = ("qkv", "out", "up", "down")


class Dense:
    """Runs one or more linear layers on the same input as a single product, with GELU after it if asked.

    Where one of them is wrapped in an adapter, each layer is called by itself.
    """

    def __init__(self, *layers: nn.Linear, gelu: bool = False) -> None:
        self.layers, self.gelu = layers, gelu
        self.has_adapters = any(type(layer) is not nn.Linear for layer in layers)

    def weights(self) -> tuple[Tensor, Tensor | None]:
        """Return the weight and the bias of the single product, which leave out any adapter."""
        if len(self.layers) == 1:
            return self.layers[0].weight, self.layers[0].bias
        return torch.cat([layer.weight for layer in self.layers]), torch.cat([layer.bias for layer in self.layers])

    def __call__(self, inputs: Tensor) -> Tensor:
        if self.has_adapters:
            outputs = torch.cat([layer(inputs) for layer in self.layers], -1)
        else:
            outputs = F.linear(inputs, *self.weights())
        return F.gelu(outputs) if self.gelu else outputs


def add_and_norm(hidden: Tensor, update: Tensor, norm: nn.LayerNorm) -> Tensor:
    """Add a sublayer's update to the hidden states, and normalise the sum."""
    return norm(hidden + update)


@dataclass(kw_only=True)
class Block:
    """BERT's layer, which normalises after each residual sum."""

    qkv: Step
    out: Step
    up: Step
    down: Step
    first_norm: nn.LayerNorm
    second_norm: nn.LayerNorm
    heads: int
    attention_dropout: float
    out_dropout: float
    down_dropout: float
    reach: int | None = None  # of a sliding window, in tokens to each side
    add_and_norm: AddAndNorm = add_and_norm

    def __call__(self, hidden: Tensor, pack: Pack, attend: Attention, keep: Tensor | None, training: bool) -> Tensor:
        """Return the next hidden states. With `keep`, only those tokens go on after attention."""
        attention_rate, out_rate, down_rate = self._dropout_rates(training)
        mixed = attend(self.qkv(hidden).unflatten(1, (3, self.heads, -1)), attention_rate, self.reach)
        if keep is not None:
            hidden, mixed = hidden[keep], mixed[keep]
        hidden = self.add_and_norm(hidden, dropout(self.out(mixed), out_rate), self.first_norm)
        return self.add_and_norm(hidden, dropout(self.down(self.up(hidden)), down_rate), self.second_norm)

    def _dropout_rates(self, training: bool) -> tuple[float, float, float]:
        if not training:
            return 0.0, 0.0, 0.0
        return self.attention_dropout, self.out_dropout, self.down_dropout


@dataclass(kw_only=True)
class ModernBlock(Block):
    """ModernBERT's layer, which normalises first, and has rotary positions and a gated feed-forward."""

    angles: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

    def __call__(self, hidden: Tensor, pack: Pack, attend: Attention, keep: Tensor | None, training: bool) -> Tensor:
        attention_rate, out_rate, down_rate = self._dropout_rates(training)
        query_key, value = self.qkv(self.first_norm(hidden)).unflatten(1, (3, self.heads, -1)).split([2, 1], 1)
        cos, sin = (part[0, :, None, None] for part in self.angles(hidden, pack.positions[None]))
        low, high = query_key.chunk(2, -1)
        rotated = (query_key * cos + torch.cat([-high, low], -1) * sin).to(value.dtype)
        mixed = attend(torch.cat([rotated, value], 1), attention_rate, self.reach)
        if keep is not None:
            hidden, mixed = hidden[keep], mixed[keep]
        hidden = hidden + dropout(self.out(mixed), out_rate)
        inner, gate = self.up(self.second_norm(hidden)).chunk(2, -1)
        return hidden + self.down(dropout(F.gelu(inner) * gate, down_rate))


@dataclass
class Stack:
    """A whole encoder over packed tokens: its embeddings, its layers, and any norm after the last."""

    embed: Callable[[Pack], Tensor]
    blocks: list[Block]
    finish: Step = nn.Identity()  # noqa: RUF009


def stack_of(model: Any) -> Stack | None:
    """Return the model's packed form, or None for a family that has none here."""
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
            qkv=_query_key_value(layer.attention.self.query, layer.attention.self.key, layer.attention.self.value),
            out=Dense(layer.attention.output.dense),
            up=Dense(layer.intermediate.dense, gelu=True),
            down=Dense(layer.output.dense),
            first_norm=layer.attention.output.LayerNorm,
            second_norm=layer.output.LayerNorm,
            heads=config.num_attention_heads,
            attention_dropout=config.attention_probs_dropout_prob,
            out_dropout=config.hidden_dropout_prob,
            down_dropout=config.hidden_dropout_prob,
        )
        for layer in model.encoder.layer
    ]
    return Stack(partial(_embed_bert, model.embeddings, first_position), blocks)


def _distilbert(model: Any) -> Stack:
    blocks = [
        Block(
            qkv=_query_key_value(layer.attention.q_lin, layer.attention.k_lin, layer.attention.v_lin),
            out=Dense(layer.attention.out_lin),
            up=Dense(layer.ffn.lin1, gelu=True),
            down=Dense(layer.ffn.lin2),
            first_norm=layer.sa_layer_norm,
            second_norm=layer.output_layer_norm,
            heads=model.config.n_heads,
            attention_dropout=model.config.attention_dropout,
            out_dropout=0.0,
            down_dropout=model.config.dropout,
        )
        for layer in model.transformer.layer
    ]
    return Stack(partial(_embed_distilbert, model.embeddings), blocks)


def _modernbert(model: Any) -> Stack:
    config = model.config
    blocks: list[Block] = [
        ModernBlock(
            qkv=Dense(layer.attn.Wqkv),
            out=Dense(layer.attn.Wo),
            up=Dense(layer.mlp.Wi),
            down=Dense(layer.mlp.Wo),
            first_norm=layer.attn_norm,
            second_norm=layer.mlp_norm,
            heads=config.num_attention_heads,
            attention_dropout=config.attention_dropout,
            out_dropout=config.attention_dropout,
            down_dropout=config.mlp_dropout,
            angles=partial(model.rotary_emb, layer_type=kind),
            reach=config.local_attention // 2 if kind == "sliding_attention" else None,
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
