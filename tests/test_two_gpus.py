"""Work that two GPUs share. Without two, as in `make test`, the same tests run on two CPU processes."""

import time
from functools import partial

import pandas as pd
import pytest
import torch

from mtlhate import Detector, score_file
from mtlhate.scoring import bulk
from tests.support import FAULTY, FORUM, cli, metrics, on_ranks, weights, write_config

HAS_TWO = torch.cuda.device_count() >= 2
DEVICES = ["cuda:0", "cuda:1"] if HAS_TWO else ["cpu", "cpu"]
TRAINER = {"accelerator": "gpu" if HAS_TWO else "cpu"}


def test_two_ranks_train_as_one_after_one_of_them_has_failed(tmp_path, encoder):
    config = write_config(tmp_path, encoder, datasets=FAULTY, trainer=TRAINER, training={"checkpoint_minutes": 0})
    assert all(result.status for result in on_ranks(2, config, env={"FAULT": "crash:4:1"}))  # each within a minute
    first, _ = (result.ok() for result in on_ranks(2, config))
    assert "Resuming" in first.err
    cli("train", config, "trainer.devices=1", f"output={tmp_path}/one").ok()
    torch.testing.assert_close(weights(tmp_path / "run"), weights(tmp_path / "one"), atol=2e-3, rtol=0)


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"] if HAS_TWO else ["32-true"])
def test_two_ranks_learn_with_dropout_and_every_fast_path(tmp_path, encoder, precision):
    trainer = TRAINER | {"precision": precision, "max_epochs": 20}
    training = {"learning_rate": 3e-3, "accelerate": "always"}
    config = write_config(tmp_path, encoder, trainer=trainer, training=training, model={"dropout": 0.1})
    for result in on_ranks(2, config, seconds=150):
        result.ok()
    hardware = metrics(tmp_path / "run")["hardware"]
    assert hardware["ranks"] == 2
    assert ("compiled layers" in hardware["fast_paths"]) == (precision == "bf16-mixed")
    flagged = Detector.load(tmp_path / "run").predict(FORUM["post"])["problematic"]
    assert (flagged == (FORUM["label"] == "hate")).mean() > 0.85


def load_in_a_helper(run, ledger):
    """Small parts, and a note of each that this process scores."""
    detector = Detector.load(run, device=DEVICES[1], precision="fp32")
    bulk.CHUNK, score = 10, detector.score
    detector.score = lambda *arguments: ledger.touch() or score(*arguments)
    return detector


def test_two_devices_share_a_file_with_workers_of_their_own(run, tmp_path, monkeypatch):
    ledger, detector = tmp_path / "ledger", Detector.load(run, device=DEVICES[0], precision="fp32")
    FORUM.to_csv(tmp_path / "posts.csv", index=False)
    expected, score = detector.predict(FORUM["post"]), detector.score

    def once_the_helper_scores(*arguments):
        deadline = time.monotonic() + 90
        while not ledger.exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return score(*arguments)

    monkeypatch.setattr(bulk, "CHUNK", 10)
    monkeypatch.setattr(detector, "score", once_the_helper_scores)
    helpers = [partial(load_in_a_helper, run, ledger)]
    score_file(detector, tmp_path / "posts.csv", tmp_path / "out.csv", text_column="post", workers=2, helpers=helpers)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv")[list(expected)], expected, atol=1e-4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ledger", "out.csv", "posts.csv"]
