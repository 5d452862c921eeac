"""The shared encoder: windows of tokens in, and a vector for each window or for each token out."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mtlhate.console import log
from mtlhate.model.fast.attention import Attention, BucketAttention, FlashAttention, best_gpu_attention
from mtlhate.model.fast.blocks import Stack, stack_of
from mtlhate.model.fast.hardware import has_bf16, keep_freed_memory, without_cudnn_attention
from mtlhate.model.fast.layout import Layout
from mtlhate.model.fast.packing import Pack, Windows, lengths_of, round_up, to_device, with_fillers
from mtlhate.model.fast.trials import passes_trial
from mtlhate.model.pooling import packed_means, padded_means


class Encoder(nn.Module):
    """Runs a Transformers model without padding where its family is known, and padded by length group elsewhere.

    A model whose modules are later wrapped, replaced or hooked is padded too, so that its own forward pass runs.

    Args:
        model: The Transformers model, which keeps the weights. It is a stock one, apart from any LoRA adapters.
        pooling: How token states become one vector: "mean", "first", or BERT's "pooler".
        window: The largest number of tokens in a window.
        is_checkpointed: Whether the packed pass runs each layer again in the backward pass, to save memory.

    Example:
        >>> encoder = Encoder(transformers.AutoModel.from_pretrained(name), "mean", window=512)
        >>> encoder.check()
        >>> vectors = encoder([np.array([101, 7592, 102]), np.array([101, 2748, 999, 102])])
    """

    def __init__(self, model: Any, pooling: str, window: int, is_checkpointed: bool = False) -> None:
        super().__init__()
        keep_freed_memory()
        self.model, self.pooling, self.window = model, pooling, window
        self.stack: Stack | None = stack_of(model)
        self.layout = Layout(model)
        self.has_adapters = hasattr(model, "peft_config")
        self.is_checkpointed = is_checkpointed
        self.gpu_attention: type[FlashAttention] | None = None
        self.separator: int | None = None  # the token that ends a context, in a model that reads one

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return self.model.get_input_embeddings().weight.device

    @property
    def width(self) -> int:
        """The size of a vector."""
        return self.model.config.hidden_size

    @property
    def depth(self) -> int:
        """The number of layers."""
        return self.model.config.num_hidden_layers

    @property
    def packs(self) -> bool:
        """Whether the packed pass can stand for the model as it is now."""
        return self.stack is not None and self.layout.matches(self.model)

    def forward(self, windows: Windows) -> Tensor:
        """Return one pooled vector for each window of token ids, as [windows, width] in fp32."""
        if not self.packs:
            return torch.stack(self._by_length(windows, self.padded))
        return self.packed(*self._pack(windows))[: len(windows)]

    def token_states(self, windows: Windows) -> Tensor:
        """Return the last layer's state of every token, with the windows end to end, as [tokens, width] in fp32."""
        if not self.packs:
            rows = self._by_length(windows, self._padded_states)
            return torch.cat([row[: len(window)] for row, window in zip(rows, windows, strict=True)])
        return self._packed_states(*self._pack(windows))[: lengths_of(windows).sum()]

    def pool(self, states: Tensor, windows: Windows) -> Tensor:
        """Return what `forward` does, given the windows' `token_states`. So one pass can serve both."""
        pack = Pack.of(windows, lengths_of(windows), self.device)
        if self.pooling != "mean":
            return self._pool_first(states[pack.bounds[:-1]])
        return packed_means(states, pack, self.separator)

    def packed(self, pack: Pack, attend: Attention) -> Tensor:
        """Return one pooled vector for each window of a pack, its fillers included."""
        if self.pooling != "mean":
            first_tokens = pack.bounds[:-1].clamp(max=len(pack.ids) - 1)
            return self._pool_first(self._packed_states(pack, attend, keep=first_tokens))
        return packed_means(self._packed_states(pack, attend), pack, self.separator)

    def padded(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Return pooled vectors by the model's own forward pass. This is the reference, and what is exported."""
        states = self._padded_states(ids, mask)
        if self.pooling != "mean":
            return self._pool_first(states[:, 0])
        return padded_means(states, ids, mask, self.separator)

    def check(self) -> None:
        """Compare the packed pass and the GPU's kernels with the plain ones on this device, and drop what differs."""
        self.gpu_attention = None
        if self.stack and not self.packs:
            log.warning("A module of the encoder is wrapped, replaced or hooked, so its own padded pass is used.")
            self.stack = None
        if self.stack is None:
            return
        blocks, was_training = self.stack.blocks, self.training
        reaches = {block.reach for block in blocks}
        self.eval()
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            if not passes_trial("The packed pass", lambda: self._beside_padded(reaches), tolerance=1e-3):
                self.stack = None
        self.train(was_training)
        if self.stack and self.device.type == "cuda" and has_bf16(self.device):
            heads = blocks[0].heads
            self.gpu_attention = best_gpu_attention(self.device, heads, self.width // heads, reaches)

    def random_windows(self, lengths: Sequence[int]) -> Windows:
        """Return fixed windows of ordinary tokens with these lengths, on which two passes can be compared."""
        vocabulary, rng = self.model.config.vocab_size, np.random.default_rng(0)
        return [rng.integers(vocabulary // 2, vocabulary * 3 // 4, min(length, self.window)) for length in lengths]

    def _beside_padded(self, reaches: set[int | None]) -> Iterator[tuple[Tensor, Tensor]]:
        windows = self.random_windows([5, 11, 3, max(reach or 0 for reach in reaches) + 7])
        yield self(windows), torch.stack([self._by_length([window], self.padded)[0] for window in windows])

    def _pack(self, windows: Windows) -> tuple[Pack, Attention]:
        lengths, device = lengths_of(windows), self.device
        lengths = with_fillers(lengths, int(round_up(lengths.sum(), 8, 16)), self.window)  # kernels are built per size
        pack = Pack.of(windows, lengths, device)
        if self.gpu_attention and device.type == "cuda" and torch.is_autocast_enabled("cuda"):
            return pack, self.gpu_attention(pack, int(round_up(lengths.max(), 128, 1)))
        return pack, BucketAttention(lengths, device)

    def _packed_states(self, pack: Pack, attend: Attention, keep: Tensor | None = None) -> Tensor:
        """With `keep`, the last layer finishes only those tokens."""
        assert self.stack
        blocks: Sequence[Callable[..., Tensor]] = self.stack.blocks
        if self.is_checkpointed and self.training:
            blocks = [partial(checkpoint, block, use_reentrant=False) for block in blocks]
        *lower, last = blocks
        hidden = self.stack.embed(pack)
        for block in lower:
            hidden = block(hidden, pack, attend, None, self.training)
        return self.stack.finish(last(hidden, pack, attend, keep, self.training)).float()

    def _padded_states(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()

    def _pool_first(self, first: Tensor) -> Tensor:
        if self.pooling != "pooler":
            return first
        with torch.autocast(first.device.type, enabled=False):
            return self.model.pooler(first[:, None])

    def _by_length(self, windows: Windows, encode: Callable[[Tensor, Tensor], Tensor]) -> list[Tensor]:
        """Encode windows of about one length as one padded batch, and return each window's row in the given order."""
        lengths = lengths_of(windows)
        widths = np.minimum(round_up(lengths, 8, 2), self.window)
        rows: dict[int, Tensor] = {}
        for width in np.unique(widths):
            group = np.flatnonzero(widths == width).tolist()
            mask = np.arange(width) < lengths[group, None]
            ids = np.full(mask.shape, self.model.config.pad_token_id or 0)
            ids[mask] = np.concatenate([windows[index] for index in group])
            with without_cudnn_attention():
                batch = encode(to_device(ids, self.device), to_device(mask.astype(np.int64), self.device))
            rows.update(zip(group, batch.unbind(), strict=True))
        return [rows[index] for index in range(len(windows))]
