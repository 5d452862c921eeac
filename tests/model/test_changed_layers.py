"""A user's own changes to the encoder's modules, which the packed pass must not go past."""

import pytest
import torch
from torch import nn

from mtlhate.errors import ModelError
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.merging import as_saved
from tests.model.support import load, random_windows, relative_error, separately

CHANGES = {
    "wrapped": lambda layer: setattr(layer.output, "dense", nn.Sequential(layer.output.dense, nn.Tanh())),
    "replaced": lambda layer: setattr(layer.intermediate, "intermediate_act_fn", nn.Sigmoid()),
    "hooked": lambda layer: layer.attention.register_forward_hook(lambda _, inputs, out: (out[0].flip(2), *out[1:])),
    "hooked before": lambda layer: layer.attention.self.query.register_forward_pre_hook(lambda _, inputs: -inputs[0]),
    "patched": lambda layer: setattr(layer.attention.self.value, "forward", torch.tanh),
    "parametrised": lambda layer: nn.utils.parametrize.register_parametrization(
        layer.output.dense, "weight", nn.ReLU()
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_after_the_start_up_check_counts_and_is_never_lost_in_saving(encoder, change):
    encoder = load(encoder)
    encoder.check()
    windows, frozen = random_windows(encoder), FrozenEncoder(encoder, "fp32")
    before = encoder(windows)
    CHANGES[change](encoder.model.encoder.layer[0])
    expected = separately(encoder, windows)
    assert relative_error(before, expected) > 0.01
    for encode in (encoder, frozen, FrozenEncoder(encoder, "fp32")):
        assert relative_error(encode(windows), expected) < 1e-5
    with pytest.raises(ModelError, match="a model folder cannot hold"):
        as_saved(encoder, encoder.device)


def test_a_hook_that_only_watches_is_called_and_neither_stops_saving_nor_lasts(encoder):
    encoder, seen = load(encoder), []
    windows = random_windows(encoder)
    with encoder.model.encoder.layer[0].output.dense.register_full_backward_hook(lambda *call: seen.append(call)):
        encoder(windows).sum().backward()
        assert relative_error(as_saved(encoder, encoder.device)(windows), encoder(windows)) < 1e-5
    assert seen
    assert encoder.packs
