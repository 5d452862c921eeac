"""The shared encoder: posts in, one vector a post out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mtlhate.console import log
from mtlhate.errors import first_line
from mtlhate.model.fast.blocks import Stack, stack_of
from mtlhate.model.fast.hardware import has_bf16, keep_freed_memory
from mtlhate.model.fast.packing import Attention, BucketAttention, FlashAttention, Pack, filled, round_up, to_device


class Encoder(nn.Module):
    """Runs a Transformers model without padding where `blocks` knows it, and padded by length group elsewhere."""

    def __init__(self, model: Any, pooling: str, window: int) -> None:
        super().__init__()
        keep_freed_memory()
        self.model, self.pooling, self.window = model, pooling, window
        self.stack: Stack | None = stack_of(model)
        self.flash = False

    @property
    def device(self) -> torch.device:
        return self.model.get_input_embeddings().weight.device

    @property
    def width(self) -> int:
        return self.model.config.hidden_size

    def forward(self, posts: Sequence[np.ndarray]) -> Tensor:
        lengths = np.fromiter(map(len, posts), np.int64, len(posts))
        if self.stack is None:
            return self._by_length(posts, lengths)
        lengths = filled(lengths, int(round_up(lengths.sum(), 8, 16)), self.window)  # kernels are built per size
        pack = Pack.of(posts, lengths, self.device)
        if self.flash and torch.is_autocast_enabled("cuda"):
            return self.packed(pack, FlashAttention(pack.bounds, int(round_up(lengths.max(), 128, 1))))[: len(posts)]
        return self.packed(pack, BucketAttention(lengths, self.device))[: len(posts)]

    def packed(self, pack: Pack, attend: Attention) -> Tensor:
        assert self.stack
        hidden = self.stack.embed(pack)
        first = None if self.pooling == "mean" else pack.bounds[:-1].clamp(max=len(hidden) - 1)
        for block in self.stack.blocks:
            hidden = block(hidden, pack, attend, first if block is self.stack.blocks[-1] else None, self.training)
        hidden = self.stack.finish(hidden).float()
        if first is not None:
            return self._pool_first(hidden)
        lengths = pack.bounds.diff().clamp(min=1)
        return hidden.new_zeros(len(lengths), self.width).index_add(0, pack.owners, hidden) / lengths[:, None]

    def padded(self, ids: Tensor, mask: Tensor) -> Tensor:
        """The model's own forward pass: the reference for `packed`, and what is exported."""
        hidden = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        if self.pooling == "mean":
            return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return self._pool_first(hidden[:, 0])

    def check(self) -> None:
        """Compare the packed pass with separate encoding on this device, and give up whatever differs."""
        if self.stack is None:
            return
        vocabulary = self.model.get_input_embeddings().num_embeddings
        reach = max(getattr(block, "reach", None) or 0 for block in self.stack.blocks)
        lengths = np.minimum([5, 11, 3, reach + 7], self.window)
        posts = [
            np.random.default_rng(length).integers(vocabulary // 2, vocabulary * 3 // 4, length) for length in lengths
        ]
        was_training = self.training
        self.eval()
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            separate = torch.cat([self._by_length([post], np.array([len(post)])) for post in posts])
            if not self._gives(posts, separate, tolerance=1e-3):
                log.warning("This encoder differs when packed, so its posts are padded instead.")
                self.stack = None
            elif self.device.type == "cuda" and has_bf16(self.device):
                self.flash = True
                with torch.autocast("cuda", torch.bfloat16):
                    self.flash = self._gives(posts, separate, tolerance=5e-2)
        self.train(was_training)

    def _gives(self, posts: list[np.ndarray], expected: Tensor, tolerance: float) -> bool:
        try:
            return bool((self(posts) - expected).norm() <= tolerance * expected.norm())
        except (RuntimeError, TypeError) as error:
            log.warning("A fast kernel is not usable here: %s", first_line(error))
            return False

    def _pool_first(self, first: Tensor) -> Tensor:
        if self.pooling != "pooler":
            return first
        with torch.autocast(first.device.type, enabled=False):
            return self.model.pooler(first[:, None])

    def _by_length(self, posts: Sequence[np.ndarray], lengths: np.ndarray) -> Tensor:
        widths = np.minimum(round_up(lengths, 8, 2), self.window)
        groups = [np.flatnonzero(widths == width) for width in np.unique(widths)]
        vectors = []
        for group in groups:
            mask = np.arange(widths[group[0]]) < lengths[group, None]
            ids = np.full(mask.shape, self.model.config.pad_token_id or 0)
            ids[mask] = np.concatenate([posts[index] for index in group.tolist()])
            vectors.append(self.padded(to_device(ids, self.device), to_device(mask.astype(np.int64), self.device)))
        return torch.cat(vectors)[to_device(np.argsort(np.concatenate(groups)), self.device)]
