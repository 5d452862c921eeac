"""A saved BERT or RoBERTa without Transformers, whose model classes take longer to import than a short job to run."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from mtlhate.files import read_json
from mtlhate.model.encoder import Encoder

FAMILIES = ("bert", "roberta", "xlm-roberta")
PLAIN = {"hidden_act": "gelu", "is_decoder": False, "position_embedding_type": "absolute"}


class BareEncoder(Encoder):
    """An encoder that has only the packed pass. It scores on a CPU, but cannot be trained, saved or exported."""

    def check(self) -> None:
        """There is no padded pass to compare with. `load_bare` takes only the settings for which the two agree."""


def load_bare(folder: Path, pooling: str, window: int) -> BareEncoder | None:
    """Load the encoder of a model folder, or return None for one that needs Transformers."""
    settings, file = read_json(folder / "config.json"), folder / "model.safetensors"
    is_plain = all(settings.get(key, usual) == usual for key, usual in PLAIN.items())
    if not (is_plain and settings["model_type"] in FAMILIES and pooling != "pooler" and file.is_file()):
        return None
    model = BareBert(SimpleNamespace(**settings))
    weights = {name: values.float() for name, values in safetensors.torch.load_file(file).items()}
    if not model.state_dict().keys() <= weights.keys():
        return None
    model.load_state_dict(weights, strict=False, assign=True)
    return BareEncoder(model, pooling, window).eval()


class BareBert(nn.Module):
    """The weights of BERT or RoBERTa, under the names that Transformers gives them."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config, self.embeddings = config, Embeddings(config)
        self.encoder = nn.ModuleDict({"layer": nn.ModuleList(_layer(config) for _ in range(config.num_hidden_layers))})

    def get_input_embeddings(self) -> nn.Embedding:
        """Return the table of word embeddings."""
        return self.embeddings.word_embeddings


class Embeddings(nn.Module):
    """The normalised sum of a token's three embeddings."""

    def __init__(self, config: Any) -> None:
        super().__init__()

        def table(rows: int) -> nn.Embedding:
            return nn.Embedding.from_pretrained(torch.empty(rows, config.hidden_size))

        self.word_embeddings = table(config.vocab_size)
        self.position_embeddings = table(config.max_position_embeddings)
        self.token_type_embeddings = table(config.type_vocab_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)

    def forward(self, input_ids: Tensor, position_ids: Tensor, token_type_ids: Tensor) -> Tensor:
        words = self.word_embeddings(input_ids) + self.token_type_embeddings(token_type_ids)
        return self.LayerNorm(words + self.position_embeddings(position_ids))


def _layer(config: Any) -> nn.Module:
    width, inner = config.hidden_size, config.intermediate_size

    def output(inputs: int) -> nn.Module:
        norm = nn.LayerNorm(width, config.layer_norm_eps)
        return nn.ModuleDict({"dense": _empty_linear(inputs, width), "LayerNorm": norm})

    projections = nn.ModuleDict({name: _empty_linear(width, width) for name in ("query", "key", "value")})
    attention = nn.ModuleDict({"self": projections, "output": output(width)})
    intermediate = nn.ModuleDict({"dense": _empty_linear(width, inner)})
    return nn.ModuleDict({"attention": attention, "intermediate": intermediate, "output": output(inner)})


def _empty_linear(inputs: int, outputs: int) -> nn.Linear:
    """Drawing first weights is slow. So is doing that on the meta device, which imports SymPy."""
    layer = nn.Linear(1, 1)
    layer.weight, layer.bias = nn.Parameter(torch.empty(outputs, inputs)), nn.Parameter(torch.empty(outputs))
    return layer
