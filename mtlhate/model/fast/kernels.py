"""Triton kernels for a GPU: attention over packed short windows, and a residual sum with its layer norm.

Flash attention gives each window tiles of 128 tokens, which a post of 30 mostly leaves empty. Here a tile is a run of
packed tokens, whatever their windows, and it visits only the tokens of the windows that it touches.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

HEAD_SIZES = (16, 32, 64)
TILING = {"TILE": 64, "num_warps": 4, "num_stages": 1}


@torch.library.custom_op("mtlhate::attention", mutates_args=())
def attention(qkv: Tensor, owners: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
    """Map [tokens, 3, heads, size] to the mixed values, and to the log-sum-exp of each token's scores in each head."""
    tokens, _, heads, size = qkv.shape
    mixed, log_sums = _empty_outputs(qkv)
    grid = (triton.cdiv(tokens, TILING["TILE"]) * heads,)
    with torch.cuda.device_of(qkv):
        _forward[grid](qkv.contiguous(), owners, bounds, mixed, log_sums, tokens, heads, size, **TILING)
    return mixed, log_sums


@torch.library.custom_op("mtlhate::attention_backward", mutates_args=())
def _attention_backward(
    qkv: Tensor, owners: Tensor, bounds: Tensor, mixed: Tensor, log_sums: Tensor, upstream: Tensor
) -> Tensor:
    tokens, _, heads, size = qkv.shape
    gradient = qkv.new_empty(qkv.shape)
    saved = (qkv.contiguous(), owners, bounds, mixed, log_sums)
    grid = (triton.cdiv(tokens, TILING["TILE"]) * heads,)
    with torch.cuda.device_of(qkv):
        _backward[grid](*saved, upstream.contiguous(), gradient, tokens, heads, size, **TILING)
    return gradient


def _empty_outputs(qkv: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
    tokens, _parts, heads, size = qkv.shape
    return qkv.new_empty(tokens, heads * size), qkv.new_empty(tokens, heads, dtype=torch.float32)


def _save_for_backward(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs, *output)


def _differentiate(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor, None, None]:
    return _attention_backward(*ctx.saved_tensors, upstream), None, None


attention.register_fake(_empty_outputs)
attention.register_autograd(_differentiate, setup_context=_save_for_backward)
_attention_backward.register_fake(lambda qkv, *_: qkv.new_empty(qkv.shape))


def add_and_norm(hidden: Tensor, update: Tensor, norm: nn.LayerNorm) -> Tensor:
    """Return `norm(hidden + update)`, computed in fp32 and stored in the type of `update`. It has no gradient."""
    tokens, width = update.shape
    result = update.new_empty(tokens, width)
    inputs = (hidden.contiguous(), update.contiguous(), norm.weight, norm.bias)
    with torch.cuda.device_of(update):
        _add_and_norm[(tokens,)](*inputs, result, norm.eps, width, triton.next_power_of_2(width), num_warps=2)
    return result


@triton.jit
def _add_and_norm(hidden, update, weight, bias, result, epsilon, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    real = columns < WIDTH
    cells = tl.program_id(0).to(tl.int64) * WIDTH + columns
    total = tl.load(hidden + cells, real, 0.0).to(tl.float32) + tl.load(update + cells, real, 0.0).to(tl.float32)
    centred = tl.where(real, total - tl.sum(total) / WIDTH, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred) / WIDTH + epsilon)
    tl.store(result + cells, normal * tl.load(weight + columns, real) + tl.load(bias + columns, real), real)


@triton.jit
def _own_tile(owners, bounds, tokens, HEADS: tl.constexpr, TILE: tl.constexpr):
    """Return this program's tokens, their windows, and the span of tokens that those windows cover."""
    first = tl.program_id(0) // HEADS * TILE
    last = tl.minimum(first + TILE, tokens) - 1
    rows = first + tl.arange(0, TILE)
    start = tl.load(bounds + tl.load(owners + first))
    end = tl.load(bounds + tl.load(owners + last) + 1)
    return rows, tl.load(owners + rows, rows < tokens, -1), start, end


@triton.jit
def _cells(rows, HEADS: tl.constexpr, SIZE: tl.constexpr):
    """Return the offsets of this program's head in those rows of a [rows, heads, size] tensor."""
    return (rows[:, None].to(tl.int64) * HEADS + tl.program_id(0) % HEADS) * SIZE + tl.arange(0, SIZE)[None, :]


@triton.jit
def _load(tensor, rows, real, HEADS: tl.constexpr, SIZE: tl.constexpr):
    return tl.load(tensor + _cells(rows, HEADS, SIZE), real[:, None], 0.0)


@triton.jit
def _forward(qkv, owners, bounds, mixed, log_sums, tokens, HEADS: tl.constexpr, SIZE: tl.constexpr, TILE: tl.constexpr):
    """Mix the values by an online softmax. A token's query, key and value are three rows of `qkv` in turn."""
    rows, windows, start, end = _own_tile(owners, bounds, tokens, HEADS, TILE)
    real = rows < tokens
    query = _load(qkv, 3 * rows, real, HEADS, SIZE)
    maximum = tl.full([TILE], -1e30, tl.float32)
    total = tl.zeros([TILE], tl.float32)
    mixture = tl.zeros([TILE, SIZE], tl.float32)
    for first in range(start, end, TILE):
        others = first + tl.arange(0, TILE)
        inside = others < end
        key = _load(qkv, 3 * others + 1, inside, HEADS, SIZE)
        value = _load(qkv, 3 * others + 2, inside, HEADS, SIZE)
        same_window = windows[:, None] == tl.load(owners + others, inside, -2)[None, :]
        scores = tl.where(same_window, tl.dot(query, tl.trans(key)) * SIZE**-0.5, -1e30)
        new_maximum = tl.maximum(maximum, tl.max(scores, 1))
        weights = tl.exp(scores - new_maximum[:, None])
        rescale = tl.exp(maximum - new_maximum)
        total = total * rescale + tl.sum(weights, 1)
        mixture = mixture * rescale[:, None] + tl.dot(weights.to(value.dtype), value)
        maximum = new_maximum
    tl.store(mixed + _cells(rows, HEADS, SIZE), mixture / total[:, None], real[:, None])
    tl.store(log_sums + rows * HEADS + tl.program_id(0) % HEADS, maximum + tl.log(total), real)


@triton.jit
def _load_saved(qkv, mixed, log_sums, upstream, rows, real, HEADS: tl.constexpr, SIZE: tl.constexpr):
    query = _load(qkv, 3 * rows, real, HEADS, SIZE)
    key = _load(qkv, 3 * rows + 1, real, HEADS, SIZE)
    value = _load(qkv, 3 * rows + 2, real, HEADS, SIZE)
    d_mixed = _load(upstream, rows, real, HEADS, SIZE)
    delta = tl.sum(_load(mixed, rows, real, HEADS, SIZE).to(tl.float32) * d_mixed.to(tl.float32), 1)
    return query, key, value, d_mixed, delta, tl.load(log_sums + rows * HEADS + tl.program_id(0) % HEADS, real, 0.0)


@triton.jit
def _backward(
    qkv,
    owners,
    bounds,
    mixed,
    log_sums,
    upstream,
    gradient,
    tokens,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    TILE: tl.constexpr,
):
    """Write all three gradients of one tile, so that no two programs add to one cell."""
    rows, windows, start, end = _own_tile(owners, bounds, tokens, HEADS, TILE)
    real = rows < tokens
    query, key, value, d_mixed, delta, log_sum = _load_saved(qkv, mixed, log_sums, upstream, rows, real, HEADS, SIZE)
    d_query = tl.zeros([TILE, SIZE], tl.float32)
    d_key = tl.zeros([TILE, SIZE], tl.float32)
    d_value = tl.zeros([TILE, SIZE], tl.float32)
    for first in range(start, end, TILE):
        others = first + tl.arange(0, TILE)
        inside = others < end
        their_query, their_key, their_value, their_d_mixed, their_delta, their_log_sum = _load_saved(
            qkv, mixed, log_sums, upstream, others, inside, HEADS, SIZE
        )
        same_window = windows[:, None] == tl.load(owners + others, inside, -2)[None, :]

        # This tile's queries against their keys.
        scores = tl.dot(query, tl.trans(their_key)) * SIZE**-0.5
        weights = tl.where(same_window, tl.exp(scores - log_sum[:, None]), 0.0)
        d_scores = weights * (tl.dot(d_mixed, tl.trans(their_value)) - delta[:, None])
        d_query += tl.dot(d_scores.to(query.dtype), their_key)

        # This tile's keys against their queries.
        scores = tl.dot(key, tl.trans(their_query)) * SIZE**-0.5
        weights = tl.where(same_window, tl.exp(scores - their_log_sum[None, :]), 0.0)
        d_value += tl.dot(weights.to(query.dtype), their_d_mixed)
        d_scores = weights * (tl.dot(value, tl.trans(their_d_mixed)) - their_delta[None, :])
        d_key += tl.dot(d_scores.to(query.dtype), their_query)
    tl.store(gradient + _cells(3 * rows, HEADS, SIZE), d_query * SIZE**-0.5, real[:, None])
    tl.store(gradient + _cells(3 * rows + 1, HEADS, SIZE), d_key * SIZE**-0.5, real[:, None])
    tl.store(gradient + _cells(3 * rows + 2, HEADS, SIZE), d_value, real[:, None])
