"""Early exit: a window that is plainly harmless after some layer skips the layers above it."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.fast.packing import Windows, lengths_of, to_device
from mtlhate.model.pooling import packed_means

UNITS = 64


class Exit(nn.Module):
    """From a window's mean state after one layer, it guesses the encoder's vector and the risk of trusting that guess.

    The risk is a log-odds. It is high where some score of the whole model may be near its threshold, or over it.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre, self.spread = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self.hidden, self.vector, self.risk = nn.Linear(width, UNITS), nn.Linear(UNITS, width), nn.Linear(UNITS, 1)

    def forward(self, means: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast("cpu", enabled=False):
            hidden = F.gelu(self.hidden((means - self.centre) / self.spread))
            return self.vector(hidden), self.risk(hidden)[:, 0]


class Exits(nn.Module):
    """An exit after each layer of an encoder but its last. A window takes the first whose risk is under the cutoff."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Exit(encoder.width) for _ in range(encoder.depth - 1))
        self.cutoff = nn.Buffer(torch.tensor(-torch.inf))

    def encode(self, frozen: FrozenEncoder, windows: Windows) -> tuple[Tensor, np.ndarray]:
        """Return each window's vector, and the number of layers that it went through."""
        vectors, depths = torch.empty(len(windows), frozen.encoder.width), np.empty(len(windows), np.int64)
        with frozen.arithmetic():
            for part in frozen.passes(windows):
                vectors[part], depths[part] = self._one_pass(frozen.encoder, [windows[index] for index in part])
        return vectors, depths

    def _one_pass(self, encoder: Encoder, windows: Windows) -> tuple[Tensor, np.ndarray]:
        assert encoder.stack
        vectors, depths = torch.empty(len(windows), encoder.width), np.full(len(windows), encoder.depth)
        going, lengths = np.arange(len(windows)), lengths_of(windows)
        has_context = np.array([encoder.separator in window[:-1] for window in windows])  # these take no exit
        pack, attend = encoder._pack(windows)
        hidden = encoder.stack.embed(pack)
        *lower, last = encoder.stack.blocks
        for depth, (block, way_out) in enumerate(zip(lower, self.layers, strict=True), start=1):
            hidden = block(hidden, pack, attend, None, False)
            guesses, risks = way_out(packed_means(hidden.float(), pack, None)[: len(going)])
            leaves = (risks < self.cutoff).numpy() & ~has_context[going]
            if not leaves.any():
                continue
            vectors[going[leaves]], depths[going[leaves]] = guesses[leaves], depth
            if leaves.all():
                return vectors, depths
            kept_tokens = np.flatnonzero(np.repeat(~leaves, lengths[going]))
            going = going[~leaves]
            pack, attend = encoder._pack([windows[index] for index in going])
            with_fillers = np.resize(kept_tokens, len(pack.ids))
            hidden = hidden.index_select(0, to_device(with_fillers, hidden.device))
        states = encoder.stack.finish(last(hidden, pack, attend, None, False)).float()
        vectors[going.tolist()] = packed_means(states, pack, encoder.separator)[: len(going)]
        return vectors, depths


def can_exit(encoder: Encoder) -> bool:
    """Return whether an encoder can take exits as it is now. On a GPU, each exit would make the host wait."""
    return encoder.device.type == "cpu" and encoder.pooling == "mean" and encoder.packs and encoder.depth > 1


def layer_means(frozen: FrozenEncoder, windows: Windows) -> Tensor:
    """Return what each exit reads and then the encoder's vector, as [layers, windows, width]."""
    encoder = frozen.encoder
    assert encoder.stack
    means = torch.empty(encoder.depth, len(windows), encoder.width)
    with frozen.arithmetic():
        for part in frozen.passes(windows):
            pack, attend = encoder._pack([windows[index] for index in part])
            hidden = encoder.stack.embed(pack)
            for depth, block in enumerate(encoder.stack.blocks, start=1):
                hidden = block(hidden, pack, attend, None, False)
                states = encoder.stack.finish(hidden) if depth == encoder.depth else hidden
                means[depth - 1, part] = packed_means(states.float(), pack, encoder.separator)[: len(part)]
    return means
