"""The parts of the benchmark that stand in for a GPU, or that must not fail when one is at hand."""

import json
import subprocess
import sys
import time

from experiments.bench import gpu, host, turns, workloads
from tests.support import FORUM


def contender(folder, monkeypatch, seconds_to_warm):
    """A real process that takes its turn as a contender does, and hands in the rate 1,000."""
    code = f"import runpy, time; t = runpy.run_path({json.dumps(turns.__file__)}); time.sleep({seconds_to_warm})"
    command, start = [sys.executable, "-c", f"{code}; t['wait_for_turn'](); t['end_turn'](1000)"], subprocess.Popen
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", lambda _, **options: start(command, **options))
        return turns.Contender(folder, "training", "any")


def test_a_peer_that_compiles_for_too_long_gives_way_to_an_uncompiled_one(tmp_path, monkeypatch):
    ours, slow = contender(tmp_path / "ours", monkeypatch, 0), contender(tmp_path / "slow", monkeypatch, 600)
    race = gpu.Race("Training", None, ours, slow, lambda: contender(tmp_path / "reserve", monkeypatch, 0))
    ours.wait_until_warm(time.monotonic() + 30)
    lines, finished = gpu.run_races([race], deadline=time.monotonic())
    assert finished
    assert lines[-1].startswith("| Training (the peer is not compiled) | 1,000 | 1,000 |")
    assert gpu.WARM_UP_SECONDS + gpu.RESERVE_SECONDS + 8 * gpu.TURN_SECONDS < 8 * 60


def test_the_hosts_work_is_measured(run, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_as_on_the_command_line", lambda: None)
    encoder = workloads.random_encoder(tmp_path / "encoder", workloads.TINY)
    posts = workloads.write_splits(workloads.random_posts(400), tmp_path / "steps.parquet", 256, 64, 64)
    assert 0.1 < host.step(posts, str(encoder), 2, 4, "plain", 0, str(tmp_path))["milliseconds"] < 100
    FORUM.rename(columns={"post": "text"}).to_parquet(posts := tmp_path / "raw.parquet")
    assert host.preparation(run, posts, tmp_path)["rate"] > 100
    assert host.feeding(run, posts, "csv", tmp_path)["rate"] > 100
