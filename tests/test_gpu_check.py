"""The parts of the benchmark that stand in for a GPU, or that must not fail when one is at hand."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest
import torch
from packaging.requirements import Requirement

from experiments.bench import gpu, gpu_packages, host, turns, workloads
from tests.pretend_gpu import any_gpu_in_this_process
from tests.support import FORUM, ROOT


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
    lines, finished = gpu.run_races([race], gpu.CHECK, deadline=time.monotonic())
    assert finished
    assert lines[-1].startswith("| Training (the peer is not compiled) | 1,000 | 1,000 |")
    assert gpu.CHECK.warm_up_seconds + gpu.CHECK.reserve_seconds + 8 * gpu.CHECK.turn_seconds < 8 * 60


def test_a_contender_ends_when_its_race_is_called_off(tmp_path, monkeypatch):
    waiting = contender(tmp_path / "ours", monkeypatch, 0)
    waiting.wait_until_warm(time.monotonic() + 30)
    shutil.rmtree(waiting.folder)
    assert waiting.process.wait(30) == 1


def test_a_contender_sees_one_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    monkeypatch.setattr(subprocess, "Popen", lambda _, env, **__: env)
    assert turns.Contender(tmp_path / "peer", "training", "any").process["CUDA_VISIBLE_DEVICES"] == "2"


class TurnOver(Exception):
    pass


class InThisProcess:
    """A contender that runs at once, which spares it the imports."""

    is_warm = True

    def __init__(self, folder, kind, name, **arguments):
        folder.mkdir()
        arguments = json.loads(json.dumps(arguments | {"folder": folder}, default=str))
        module = import_module(f"experiments.bench.{kind}")
        with mock.patch.object(module, "end_turn", side_effect=TurnOver) as end_turn, pytest.raises(TurnOver):
            module.CONTENDERS[name](**arguments)
        (self.rate,) = end_turn.call_args.args

    def wait_until_warm(self, deadline):
        pass

    def take_turn(self, seconds):
        return self.rate


def rehearse():
    """A quick form of `make gpu-rehearsal`, without the CUDA tests, which run on the pretend GPU anyway."""
    any_gpu_in_this_process()
    assert all((ROOT / file).exists() for file in [gpu.TWO_GPU_TESTS, *gpu.TESTS])
    gpu.Contender, gpu.pytest_command = InThisProcess, lambda plan: ["true"]
    sys.exit(0 if gpu.check(Path(sys.argv[1]), gpu.REHEARSAL) else 1)


def test_every_race_runs_without_the_unneeded_packages(tmp_path):
    command = [sys.executable, "-c", "from tests.test_gpu_check import rehearse; rehearse()", tmp_path / "result.md"]
    offline = {"HF_HUB_OFFLINE": "1", "USE_HUB_KERNELS": "0", "WANDB_MODE": "disabled"}
    subprocess.run(command, cwd=ROOT, env=os.environ | offline | {"PYTHONPATH": "tests/pretend_gpu/site:."}, check=True)
    assert len(re.findall(r"\| [\d,]+ \| [\d,]+ \| [\d,]* \|\n", (tmp_path / "result.md").read_text())) == 4


def test_the_tests_result_is_kept_when_a_race_cannot_start(tmp_path, monkeypatch):
    monkeypatch.setattr(workloads, "random_encoder", None)
    monkeypatch.setattr(gpu, "pytest_command", lambda plan: ["echo", "3 passed"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a GPU")
    assert not gpu.check(result := tmp_path / "result.md", gpu.REHEARSAL)
    assert "TypeError" in result.read_text()
    assert "3 passed" in result.read_text()


def test_the_missing_packages_are_named_together():
    assert gpu_packages.missing(gpu_packages.needed()) == []
    wanted = map(Requirement, ["pandas", "absent-b>=1", "absent-a", "absent-c; python_version < '3'"])
    assert gpu_packages.missing(list(wanted)) == ["absent-a", "absent-b"]
    assert gpu_packages.outdated(list(map(Requirement, ["pandas>=1", "numpy>=99", "absent"]))) == ["numpy>=99"]


def test_the_hosts_work_is_measured(run, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_as_on_the_command_line", lambda: None)
    encoder = workloads.random_encoder(tmp_path / "encoder", workloads.TINY)
    posts = workloads.write_splits(workloads.random_posts(400), tmp_path / "steps.parquet", 256, 64, 64)
    assert 0.1 < host.step(posts, str(encoder), 2, 4, "plain", 0, str(tmp_path))["milliseconds"] < 100
    FORUM.rename(columns={"post": "text"}).to_parquet(posts := tmp_path / "raw.parquet")
    assert host.preparation(run, posts, tmp_path)["rate"] > 100
    assert host.feeding(run, posts, "csv", tmp_path)["rate"] > 100
