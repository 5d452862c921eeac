"""Frozen layers, on each family of encoder."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from mtlhate.config import TrainingConfig
from mtlhate.errors import ConfigError
from mtlhate.model.finetuning import prepare_for_training
from tests.model.support import load, random_windows, trainable
from tests.support import FAMILIES, make_encoder


def prepared(folder, **settings):
    encoder = load(folder).train()
    prepare_for_training(encoder, TrainingConfig(**settings))
    return encoder


def backward_operations(encoder):
    loss = encoder(random_windows(encoder)).square().sum()
    with FlopCounterMode(display=False) as counter:
        loss.backward()
    return counter.get_total_flops()


@pytest.mark.parametrize("family", FAMILIES)
def test_frozen_layers_cost_no_backward_pass(tmp_path, family):
    relative_positions = {"relative_attention": True} if family == "deberta-v2" else {}
    folder = make_encoder(tmp_path, family, **relative_positions)
    whole, upper = prepared(folder), prepared(folder, freeze_layers=1)
    assert 0 < backward_operations(upper) <= backward_operations(whole) / 2
    expected = dict(whole.named_parameters())
    for name, weight in upper.named_parameters():
        assert weight.requires_grad == (".1." in name and expected[name].requires_grad), name
        if weight.requires_grad:
            torch.testing.assert_close(weight.grad, expected[name].grad)


def test_every_layer_can_be_frozen(encoder):
    assert not trainable(prepared(encoder, freeze_layers=2))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"freeze_layers": 3}, "has 2 layers"), ({"freeze_layers": 1, "freeze_embeddings": False}, "embeddings too")],
)
def test_freezing_that_cannot_be_done_is_refused(encoder, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        prepared(encoder, **settings)
