"""What only a GPU can show. `make gpu-check` runs these."""

import numpy as np
import pytest
import torch

from mtlhate import Detector
from mtlhate.config import ModelConfig
from mtlhate.model.fast.graphs import Graphed, compiled
from mtlhate.model.pretrained import load_pretrained
from mtlhate.training.callbacks.acceleration import agrees
from tests.support import FAULTY, FORUM, Process, cli, make_encoder, weights, write_config

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
ON_GPU = {"accelerator": "gpu", "devices": 1, "precision": "bf16-mixed"}


def on_gpu(folder, family="bert"):
    encoder = load_pretrained(ModelConfig(str(make_encoder(folder, family))))[0].cuda().train()
    encoder.check()
    return encoder


def random_posts(seed, count=32):
    random = np.random.default_rng(seed)
    return [random.integers(5, 200, length) for length in random.integers(2, 40, count)]


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "distilbert", "modernbert"])
def test_packed_equals_padded(tmp_path, family):
    encoder = on_gpu(tmp_path, family)
    assert encoder.flash
    assert agrees(lambda posts: encoder._by_length(posts, np.array([len(p) for p in posts])), encoder, random_posts(0))


@pytest.mark.parametrize("compile_first", [False, True])
def test_graphed_equals_eager_on_posts_that_it_was_not_captured_with(tmp_path, compile_first):
    encoder = on_gpu(tmp_path)
    graphed = Graphed(compiled(encoder) if compile_first else encoder, most_tokens=4096)
    assert all(agrees(graphed, encoder, random_posts(seed, 16 + 4 * seed)) for seed in range(8))
    assert 1 < len(graphed.graphs) < 8


def test_a_graphed_run_resumes_and_its_model_scores_on_a_cpu(tmp_path, encoder):
    config = write_config(tmp_path, encoder, datasets=FAULTY, trainer=ON_GPU | {"max_epochs": 40})
    assert "failed" not in cli("train", config, f"output={tmp_path}/whole").ok().err
    assert Process(tmp_path, "train", config, env={"FAULT": "SIGTERM:13"}).wait().status == 143
    cli("train", config).ok()
    torch.testing.assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), atol=0.02, rtol=0)
    cpu, gpu = (Detector.load(tmp_path / "run", device=device).predict(FORUM["post"]) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cpu["problematic_score"], gpu["problematic_score"], atol=1e-3)
    assert (cpu["problematic"] == (FORUM["label"] == "hate")).mean() > 0.9
