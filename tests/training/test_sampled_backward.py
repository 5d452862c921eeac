"""The backward pass through a sample of the windows."""

import signal

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from mtlhate.training.sampled_backward import draw_windows, encode_with_sampled_backward
from tests.model.support import prepared, random_windows, relative_error, trainable
from tests.support import FAULTY, Process, assert_same_run, cli, metrics, on_ranks, write_config

SETTINGS = {"datasets": FAULTY, "training": {"backward_share": 0.4, "checkpoint_minutes": 0}}


def gradient(encoder, vectors, direction):
    parts = torch.autograd.grad(vectors, trainable(encoder), direction, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


@pytest.mark.parametrize("seed", range(20))
def test_the_sample_has_its_share_of_the_tokens_and_counts_every_window_once_on_average(seed):
    rng, _ = np.random.default_rng(seed), torch.manual_seed(seed)
    norms, lengths = rng.lognormal(size=30) * (rng.random(30) < 0.9), rng.integers(5, 64, 30)
    share, counts, tokens = rng.uniform(0.3, 0.6), np.zeros(30), 0
    for _ in range(2000):
        drawn, probabilities = draw_windows(norms, lengths, share)
        counts[drawn] += 1 / probabilities / 2000
        tokens += lengths[drawn].sum() / 2000
    assert tokens / lengths.sum() == pytest.approx(share, abs=0.01)
    assert not counts[norms == 0].any()
    assert np.abs(counts - 1) @ norms < 0.03 * norms.sum()


def test_the_vectors_are_exact_and_the_gradient_is_right_on_average(encoder):
    torch.manual_seed(0)
    encoder = prepared(encoder)
    windows = random_windows(encoder)
    direction = torch.randn(len(windows), encoder.width) * torch.rand(len(windows), 1)
    exact = gradient(encoder, encoder(windows), direction)
    assert torch.allclose(encode_with_sampled_backward(encoder, 0.5, windows), encoder(windows), atol=1e-6)
    draws = [gradient(encoder, encode_with_sampled_backward(encoder, 0.5, windows), direction) for _ in range(100)]
    assert relative_error(draws[0], exact) > 0.15
    assert relative_error(torch.stack(draws).mean(0), exact) < 0.05


def test_it_saves_arithmetic_and_is_exact_where_few_windows_have_a_gradient(encoder):
    encoder = prepared(encoder)
    windows = random_windows(encoder, count=40)
    direction = torch.randn(40, encoder.width) * (torch.arange(40) % 10 == 2)[:, None]
    with FlopCounterMode(display=False) as whole:
        exact = gradient(encoder, encoder(windows), direction)
    with FlopCounterMode(display=False) as sampled:
        found = gradient(encoder, encode_with_sampled_backward(encoder, 0.3, windows), direction)
    assert relative_error(found, exact) < 1e-4
    assert sampled.get_total_flops() < 0.6 * whole.get_total_flops()


@pytest.mark.parametrize(("value", "is_finite"), [(0.0, True), (torch.inf, False)])
def test_no_gradient_gives_zeros_and_an_overflow_reaches_the_weights(encoder, value, is_finite):
    encoder = prepared(encoder)
    windows = random_windows(encoder)
    direction = torch.zeros(len(windows), encoder.width)
    direction[3, 0] = value
    found = gradient(encoder, encode_with_sampled_backward(encoder, 0.3, windows), direction)
    assert bool(found.isfinite().all()) == bool((found == 0).all()) == is_finite


def test_a_run_resumes_exactly(tmp_path, encoder):
    config = write_config(tmp_path, encoder, **SETTINGS)
    assert "sampled backward pass" in cli("train", config, f"output={tmp_path}/unbroken").ok().err
    assert Process(tmp_path, "train", config, env={"FAULT": "SIGKILL:6"}).wait().status == -signal.SIGKILL
    cli("train", config).ok()
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_two_ranks_with_several_passes_learn_as_much_as_the_exact_gradient(tmp_path, encoder, run):
    longer = ["trainer.max_epochs=20", "training.learning_rate=3e-3", "training.checkpoint_minutes=10"]
    for result in on_ranks(2, write_config(tmp_path, encoder, **SETTINGS), *longer, "training.tokens_per_pass=200"):
        result.ok()
    assert metrics(tmp_path / "run")["mean_test_macro_f1"] > metrics(run)["mean_test_macro_f1"] - 0.1


def test_dropout_is_refused(tmp_path, encoder):
    config = write_config(tmp_path, encoder, **SETTINGS)
    assert "must be 1 with dropout" in cli("train", config, "model.dropout=0.1").error()
