"""Frozen layers, LoRA and gradient checkpointing, on each family of encoder and on decoders."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from mtlhate.errors import ConfigError
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.merging import as_saved
from tests.model.support import load, prepared, random_windows, relative_error, separately, trainable
from tests.support import FAMILIES, make_decoder, make_encoder


@pytest.fixture(scope="module", params=[*FAMILIES, "llama", "gpt2"])
def backbone(request, tmp_path_factory):
    folder, family = tmp_path_factory.mktemp("backbone"), request.param
    if family not in FAMILIES:
        return make_decoder(folder, family)
    relative_positions = {"relative_attention": True, "pos_att_type": ["c2p"]} if family == "deberta-v2" else {}
    return make_encoder(folder, family, **relative_positions)


def backward_operations(encoder):
    loss = encoder(random_windows(encoder))[:, ::2].square().sum()
    with FlopCounterMode(display=False) as counter:
        loss.backward()
    return counter.get_total_flops()


@pytest.mark.parametrize("checkpointing", [False, True])
def test_frozen_layers_cost_no_backward_pass(backbone, checkpointing):
    whole, upper = (prepared(backbone, freeze_layers=count, gradient_checkpointing=checkpointing) for count in (0, 1))
    operations = backward_operations(upper), backward_operations(whole)
    assert 0 < operations[0] < 0.55 * operations[1]
    expected = dict(whole.named_parameters())
    for name, weight in upper.named_parameters():
        assert weight.requires_grad == (".1." in name and expected[name].requires_grad), name
        if weight.requires_grad:
            torch.testing.assert_close(weight.grad, expected[name].grad)


def test_adapters_count_in_training_in_scoring_and_once_merged(backbone):
    encoder, plain = prepared(backbone, lora={"rank": 4}), load(backbone)
    encoder.check()
    assert encoder.packs == plain.packs
    assert all("lora_" in name for name, weight in encoder.named_parameters() if weight.requires_grad)
    windows = random_windows(encoder)
    together, apart = encoder(windows), separately(encoder, windows)
    assert relative_error(plain(windows), apart) > 0.01
    direction = torch.randn_like(apart)
    gradients = [torch.autograd.grad(vectors, trainable(encoder), direction) for vectors in (together, apart)]
    torch.testing.assert_close(*gradients, atol=5e-4, rtol=1e-3)

    merged = as_saved(encoder, encoder.device)
    assert merged.state_dict().keys() == plain.state_dict().keys()
    for encode in (encoder, FrozenEncoder(encoder, "fp32"), merged):
        assert relative_error(encode(windows), apart) < 1e-5


def test_checkpointing_keeps_less_and_gives_the_same_gradients_under_dropout(backbone):
    def kept_bytes_and_gradients(checkpointing):
        encoder, kept = prepared(backbone, dropout=0.1, gradient_checkpointing=checkpointing), []
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor) or tensor, lambda same: same):
            loss = encoder(random_windows(encoder))[:, ::2].square().sum()
        return sum(tensor.nbytes for tensor in kept), torch.autograd.grad(loss, trainable(encoder))

    (all_bytes, expected), (kept_bytes, gradients) = map(kept_bytes_and_gradients, (False, True))
    assert kept_bytes < all_bytes / 3
    torch.testing.assert_close(gradients, expected)


def test_checkpointed_adapters_are_recomputed_in_the_precision_of_their_first_pass(encoder):
    def gradients(checkpointing):
        torch.manual_seed(0)
        model = prepared(encoder, lora={"dropout": 0.2}, gradient_checkpointing=checkpointing)
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            loss = model(random_windows(model))[:, ::2].square().sum()
        return torch.autograd.grad(loss, trainable(model))

    torch.testing.assert_close(gradients(True), gradients(False))


def test_adapters_go_to_the_named_targets_above_the_frozen_layers(encoder):
    encoder = prepared(encoder, lora={"rank": 3, "targets": ["value"]}, freeze_layers=1)
    shapes = {name: tuple(weight.shape) for name, weight in encoder.model.named_parameters() if weight.requires_grad}
    value = "encoder.layer.1.attention.self.value"
    assert shapes == {f"{value}.lora_A.default.weight": (3, 32), f"{value}.lora_B.default.weight": (32, 3)}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"freeze_layers": 3}, "has 2 layers"),
        ({"freeze_layers": 1, "freeze_embeddings": False}, "embeddings too"),
        ({"freeze_layers": 2, "lora": {}}, "no layer to adapt"),
        ({"lora": {"targets": ["query", "valeu"]}}, "Did you mean 'value'"),
    ],
)
def test_what_cannot_be_done_is_refused(encoder, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        prepared(encoder, **settings)


def test_a_decoder_is_not_pooled_by_its_first_token(tmp_path):
    with pytest.raises(ConfigError, match="is a decoder"):
        load(make_decoder(tmp_path), pooling="first")
