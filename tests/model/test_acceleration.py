"""The start-up check of compiled layers and CUDA graphs, with wrong fast paths planted in it."""

import copy
import math
from dataclasses import replace
from functools import partial

import pytest
import torch

from mtlhate.model.fast import acceleration
from mtlhate.model.fast.acceleration import accelerate, agrees, compiled
from mtlhate.model.fast.attention import FlashAttention
from mtlhate.model.fast.packing import Pack, lengths_of
from tests.model.support import load, random_windows, relative_error, separately, trainable
from tests.pretend_gpu import any_gpu, flash_on_cpu
from tests.support import make_encoder


def with_scaled_gradient(values, scale):
    return values.detach() + (values - values.detach()) * scale


def ignores_new_inputs(encoder):
    seen = []

    def encode(windows):
        seen.append(windows)
        return encoder(seen[0])

    return encode


def doubles_gradients(encoder):
    return lambda windows: with_scaled_gradient(encoder(windows), 2)


def zeroes_query_and_key_gradients(encoder):
    def values_only(product, hidden):
        query_key, value = product(hidden).tensor_split([2 * encoder.width], 1)
        return torch.cat([query_key.detach(), value], 1)

    twin = copy.copy(encoder)
    blocks = [replace(block, qkv=partial(values_only, block.qkv)) for block in encoder.stack.blocks]
    twin.stack = replace(encoder.stack, blocks=blocks)
    return twin


def gives_no_gradients(encoder):
    return lambda windows: encoder(windows).detach()


def gives_nan(encoder):
    return lambda windows: encoder(windows) * math.nan


FAULTS = [ignores_new_inputs, doubles_gradients, zeroes_query_and_key_gradients, gives_no_gradients, gives_nan]


@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_the_check_passes_a_right_pass_and_leaves_no_trace(encoder, dropout):
    encoder = load(encoder, dropout=dropout).train()
    random_state = torch.get_rng_state()
    for seed in range(5):
        assert agrees(partial(separately, encoder), encoder, random_windows(encoder, seed))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(weight.grad is None for weight in encoder.parameters())


@pytest.mark.parametrize("dropout", [0.0, 0.1])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_check_fails_a_wrong_pass(encoder, fault, dropout):
    encoder = load(encoder, dropout=dropout).train()
    assert not agrees(fault(encoder), encoder, random_windows(encoder))


@pytest.mark.parametrize("fault", [lambda encoder: encoder.forward, *FAULTS[:3]])
def test_training_falls_back_from_a_wrong_pass_only(encoder, fault, monkeypatch):
    planted = []
    monkeypatch.setattr(acceleration, "Graphed", lambda encoder, _: planted.append(fault(encoder)) or planted[0])
    with any_gpu():
        encoder = load(encoder, dropout=0.0).cuda().train()
        encoder.check()
        encode = accelerate(encoder, random_windows(encoder), steps=1000, most_tokens=4096)
    assert encode == (encoder.forward if fault in FAULTS else planted[0].__call__)


@pytest.mark.parametrize(("family", "dropout"), [("bert", 0.0), ("modernbert", None)])
def test_one_trace_serves_every_layer_and_size(tmp_path, monkeypatch, family, dropout):
    """This runs the compiler's front end, which needs no GPU."""
    encoder = load(make_encoder(tmp_path, family), dropout=dropout).train()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    fast = compiled(encoder)
    for seed, stance in enumerate(["default", "fail_on_recompile"]):
        windows = random_windows(encoder, seed, count=9 + seed)
        pack = Pack.of(windows, lengths_of(windows), encoder.device)
        with flash_on_cpu(), torch.compiler.set_stance(stance):
            with torch.autocast("cpu", torch.bfloat16):
                vectors = fast.packed(pack, FlashAttention(pack, encoder.window))
            torch.autograd.grad(vectors.sum(), trainable(encoder))
        assert relative_error(vectors, encoder(windows)) < 0.03
