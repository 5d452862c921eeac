"""Run folders as earlier releases wrote them, each with its model. Their encoder is tiny and all but random."""

import json
import shutil

import pytest
import torch

from mtlhate import Detector
from mtlhate.config import load_experiment
from mtlhate.model import folder
from mtlhate.research.experiments.runs import Study
from mtlhate.training import run_folder
from tests.support import DEMO, ROOT, cli, metrics

STORED = ROOT / "tests" / "stored"


def restore(name, folder, monkeypatch):
    shutil.copytree(STORED / name, folder / "run")
    shutil.copytree(STORED / name.removesuffix("-unfinished") / "model" / "encoder", folder / "encoder")
    shutil.copytree(STORED / "tokenizer", folder / "encoder", dirs_exist_ok=True)
    shutil.copy(DEMO / "chat.csv", folder)
    monkeypatch.chdir(folder)
    return folder / "run"


@pytest.fixture(params=range(1, max(folder.FORMAT, run_folder.FORMAT) + 1))
def stored(request, tmp_path, monkeypatch):
    return restore(f"format-{request.param}", tmp_path, monkeypatch)


def assert_same_scores(run):
    expected = json.loads((run / "expected.json").read_text())
    scored = Detector.load(run).predict(expected.pop("text"), heads=True)
    assert scored[list(expected)].to_dict("list") == {name: pytest.approx(p, abs=1e-5) for name, p in expected.items()}


def test_a_stored_model_gives_its_scores(stored):
    assert_same_scores(stored)
    assert cli("evaluate", stored, "chat", "--json").json()["confusion"] == metrics(stored)["test"]["chat"]["confusion"]


def test_a_stored_run_is_known_as_finished_and_resumes_when_it_is_not(stored):
    assert "nothing to do" in cli("train", stored / "config.yaml").ok().err
    (stored / "metrics.json").unlink()
    assert "Resuming" in cli("train", stored / "config.yaml").ok().err
    assert_same_scores(stored)


def test_a_run_that_format_2_left_in_mid_epoch_ends_as_it_would_have(tmp_path, monkeypatch):
    run = restore("format-2-unfinished", tmp_path, monkeypatch)
    assert "Resuming" in cli("train", run / "config.yaml").ok().err
    assert_same_scores(run)
    resumed, unbroken = (torch.load(run / name) for name in ("last.ckpt", "unbroken.ckpt"))
    assert resumed["global_step"] == unbroken["global_step"]
    torch.testing.assert_close(resumed["state_dict"], unbroken["state_dict"], atol=1e-4, rtol=0)


def test_an_experiments_runs_keep_their_names():
    study = Study(load_experiment({"recipe": "plain", "datasets": ["davidson", "fox"]}), {"davidson": "1", "fox": "2"})
    assert study.run(0, ["fox"], left_out=["davidson"]).folder.name == "without-davidson-seed0-ac9a95c1a4"
    study.config.split_seed = 0
    assert study.run(0, ["fox"], left_out=["davidson"]).folder.name == "without-davidson-seed0-ac9a95c1a4"
