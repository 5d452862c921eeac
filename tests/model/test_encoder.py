import numpy as np
import pytest
import torch

from mtlhate.errors import ConfigError, ModelError
from mtlhate.model.fast.attention import BucketAttention
from mtlhate.model.fast.frozen import FrozenEncoder, measure_ranges, precisions
from mtlhate.model.fast.graphs import fixed_sizes
from mtlhate.model.fast.packing import Pack, dropout
from tests.model.support import load, random_windows, relative_error, separately, trainable
from tests.support import FAMILIES, make_encoder


@pytest.mark.parametrize(
    ("family", "pooling"), [*((f, p) for f in FAMILIES for p in ("mean", "first")), ("bert", "pooler")]
)
def test_one_pass_gives_the_vectors_and_gradients_of_separate_encoding(tmp_path, family, pooling):
    encoder = load(make_encoder(tmp_path, family), pooling=pooling)
    encoder.check()
    assert (encoder.stack is None) == (family == "deberta-v2")
    windows, weights = random_windows(encoder), trainable(encoder)
    together, apart = encoder(windows), separately(encoder, windows)
    torch.testing.assert_close(together, apart, atol=1e-5, rtol=1e-4)
    direction = torch.randn_like(apart)
    gradients = [torch.autograd.grad(vectors, weights, direction) for vectors in (together, apart)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_token_states_are_those_of_the_padded_model(tmp_path, family):
    encoder = load(make_encoder(tmp_path, family), pooling="first")
    windows, weights = random_windows(encoder), trainable(encoder)
    ids = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(window) for window in windows], batch_first=True)
    expected = encoder.model(input_ids=ids, attention_mask=(ids != 0).long()).last_hidden_state[ids != 0]
    states = encoder.token_states(windows)
    torch.testing.assert_close(states, expected, atol=1e-5, rtol=1e-4)
    direction = torch.randn_like(expected) / 8
    gradients = [torch.autograd.grad(found, weights, direction) for found in (states, expected)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("change", [{"hidden_act": "relu"}, {"is_decoder": True}])
def test_the_start_up_check_falls_back_to_padding(tmp_path, change):
    encoder = load(make_encoder(tmp_path, **change))
    encoder.check()
    assert encoder.stack is None
    windows = random_windows(encoder)
    torch.testing.assert_close(encoder(windows), separately(encoder, windows), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "modernbert", "deberta-v2"])
def test_every_precision_is_close_to_separate_encoding(tmp_path, family):
    encoder = load(make_encoder(tmp_path, family))
    windows = random_windows(encoder)
    expected, ranges = separately(encoder, windows), measure_ranges(encoder, random_windows(encoder, seed=1))
    for precision in precisions(encoder):
        error = relative_error(FrozenEncoder(encoder, precision, ranges)(windows), expected)
        assert error < (1e-5 if precision == "fp32" else 0.03), precision


def test_the_fixed_sizes_for_cuda_graphs_are_few_and_change_nothing(encoder):
    encoder = load(encoder)
    steps = [np.random.default_rng(seed).integers(3, 48, 32) for seed in range(200)]
    assert len({(sizes.sum(), len(sizes)) for sizes in (fixed_sizes(step, 48) for step in steps)}) <= 3
    windows = random_windows(encoder)
    lengths = fixed_sizes(np.array([len(window) for window in windows]), encoder.window)
    vectors = encoder.packed(
        Pack.of(windows, lengths, encoder.device), BucketAttention(lengths[lengths > 0], encoder.device)
    )
    torch.testing.assert_close(vectors[: len(windows)], encoder(windows))
    assert vectors.isfinite().all()


def test_dropout_drops_at_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(999, 333), 0.1)
    assert float((dropped == 0).float().mean()) == pytest.approx(0.1, abs=0.003)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.003)


def test_the_encoders_own_dropout_is_on_in_training_unless_it_is_set_to_zero(encoder):
    for rate, varies in ((None, True), (0.0, False)):
        model = load(encoder, dropout=rate).train()
        windows = random_windows(model)
        assert torch.equal(model(windows), model(windows)) != varies


def test_only_bert_has_a_pooler(tmp_path):
    with pytest.raises(ConfigError, match="Only BERT"):
        load(make_encoder(tmp_path, "roberta"), pooling="pooler")


def test_an_encoder_without_its_tokenizer_is_refused(tmp_path):
    for file in make_encoder(tmp_path).glob("tokenizer*"):
        file.unlink()
    with pytest.raises(ModelError, match="tokenizer"):
        load(tmp_path)
