"""Run folders as earlier releases wrote them, each with its model. Their encoder is tiny and all but random."""

import json
import shutil

import pytest

from mtlhate import Detector
from mtlhate.config import load_experiment
from mtlhate.model import folder
from mtlhate.protocols.runs import Study
from mtlhate.training import run_folder
from tests.support import DEMO, ROOT, cli, metrics

STORED = ROOT / "tests" / "stored"


@pytest.fixture(params=range(1, max(folder.FORMAT, run_folder.FORMAT) + 1))
def stored(request, tmp_path, monkeypatch):
    shutil.copytree(STORED / f"format-{request.param}", tmp_path / "run")
    shutil.copytree(tmp_path / "run" / "model" / "encoder", tmp_path / "encoder")
    shutil.copytree(STORED / "tokenizer", tmp_path / "encoder", dirs_exist_ok=True)
    shutil.copy(DEMO / "chat.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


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


def test_an_experiments_runs_keep_their_names():
    study = Study(load_experiment({"datasets": ["davidson", "fox"]}), {"davidson": "1", "fox": "2"})
    assert study.run(0, ["fox"], left_out=["davidson"]).folder.name == "without-davidson-seed0-ac9a95c1a4"
