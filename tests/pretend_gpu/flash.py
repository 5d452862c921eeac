"""CPU kernels for torch's two flash-attention operators, with the CUDA kernels' main checks on their arguments."""

from contextlib import contextmanager

import torch


@contextmanager
def flash_on_cpu():
    """Register the kernels. Autograd and the compiler keep torch's own rules for these operators."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_flash_attention_forward", forward, "CPU")
        library.impl("_flash_attention_backward", backward, "CPU")
        yield


@torch.autocast("cpu", enabled=False)
def forward(query, key, value, bounds, _bounds, longest, _longest, rate, _causal, _debug, **options):
    weights = attention_weights(query, key, bounds, longest, options)
    seeds = torch.randint(2**40, (2,)) if rate else torch.zeros(2, dtype=torch.int64)
    mixed = torch.einsum("hqk,khd->qhd", weights * dropout_mask(weights.shape, rate, seeds), value.float())
    log_sums, unused = torch.zeros(weights.shape[:2]), torch.empty((), dtype=torch.uint64)
    return torch.empty_like(query).copy_(mixed), log_sums, seeds.view(torch.uint64), unused, query.new_empty(0)


@torch.autocast("cpu", enabled=False)
def backward(upstream, query, key, value, _mixed, _log_sums, bounds, _bounds, longest, _longest, *rest, **options):
    rate, _causal, seeds, _unused = rest
    weights = attention_weights(query, key, bounds, longest, options)
    mask = dropout_mask(weights.shape, rate, seeds.view(torch.int64))
    d_weights = torch.einsum("qhd,khd->hqk", upstream.float(), value.float()) * mask
    d_scores = weights * (d_weights - (weights * d_weights).sum(-1, keepdim=True)) * query.shape[-1] ** -0.5
    return (
        torch.empty_like(query).copy_(torch.einsum("hqk,khd->qhd", d_scores, key.float())),
        torch.empty_like(key).copy_(torch.einsum("hqk,qhd->khd", d_scores, query.float())),
        torch.empty_like(value).copy_(torch.einsum("hqk,qhd->khd", weights * mask, upstream.float())),
    )


def attention_weights(query, key, bounds, longest, options):
    assert query.dtype == key.dtype and query.dtype in (torch.bfloat16, torch.float16)
    assert query.stride(-1) == 1 and query.shape[-1] % 8 == 0
    assert bounds.dtype == torch.int32 and bounds.is_contiguous()
    assert bounds[-1] == len(query) and bounds.diff().max() <= longest
    tokens = torch.arange(len(query))
    windows = torch.searchsorted(bounds, tokens, right=True)
    seen = windows[:, None] == windows
    if options.get("window_size_left") is not None:
        behind = tokens[:, None] - tokens
        seen &= (behind <= options["window_size_left"]) & (-behind <= options["window_size_right"])
    scores = torch.einsum("qhd,khd->hqk", query.float(), key.float()) * query.shape[-1] ** -0.5
    return scores.masked_fill(~seen, -torch.inf).softmax(-1)


def dropout_mask(shape, rate, seeds):
    if not rate:
        return 1.0
    noise = torch.rand(shape, generator=torch.Generator().manual_seed(int(seeds[0])))
    return (noise >= rate) / (1 - rate)
