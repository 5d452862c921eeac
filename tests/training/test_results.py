"""What a finished run says about itself, and what its model folder gives away."""

import shutil

import numpy as np
import pytest

import mtlhate
from mtlhate import MtlhateError
from mtlhate.training.chance import chance_warning
from tests.support import CHAT, DATASETS, FAULTY, FORUM, ROOT, cli, metrics, write_config

LOSS = """
import torch

class Own(torch.nn.CrossEntropyLoss):
    def __init__(self, notes):
        super().__init__()
"""


def assert_no_local_paths(folder, *roots):
    for file in [file for file in folder.rglob("*") if file.is_file()]:
        assert not [root for root in roots if str(root).encode() in file.read_bytes()], file


def test_a_model_folder_holds_no_local_path_but_its_run_folder_finds_the_files(tmp_path, encoder, monkeypatch):
    (tmp_path / "own.py").write_text(LOSS)
    loss = {"class_path": f"{tmp_path}/own.py:Own", "init_args": {"notes": f"{tmp_path}/notes.txt"}}
    datasets = FAULTY | {"chat": DATASETS["chat"] | {"loss": loss, "path": {"train": DATASETS["chat"]["path"]}}}
    mtlhate.train(write_config(tmp_path, encoder, datasets=datasets, trainer={"max_epochs": 1}))
    more = {"model": {"init": str(tmp_path / "run")}, "datasets": {"chat": DATASETS["chat"]}}
    mtlhate.train(write_config(tmp_path / "more", encoder, trainer={"max_epochs": 1}, **more))
    monkeypatch.chdir(tmp_path)
    for run in (tmp_path / "run", tmp_path / "more" / "run"):
        assert_no_local_paths(run / "model", tmp_path.parent, ROOT)
        assert cli("evaluate", run / "model", "forum", "--trust-code", "--json").json()["posts"] == 15
        assert cli("evaluate", run, "chat", "--json").json()["confusion"] == metrics(run)["test"]["chat"]["confusion"]

    shutil.copytree(run / "model", "shared")
    assert "give the model's run folder" in cli("evaluate", "shared", "chat").error()
    shutil.copy(DATASETS["chat"]["path"], ".")
    assert cli("evaluate", "shared", "chat", "--json").json()["confusion"] == metrics(run)["test"]["chat"]["confusion"]


@pytest.mark.parametrize("lost", ["model", "model/heads.safetensors", "model/encoder/model.safetensors"])
def test_a_finished_run_does_not_claim_a_model_that_is_gone(run, tmp_path, lost):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / lost).rename(tmp_path / "elsewhere")
    arguments = ["train", run.parent / "job.yaml", f"output={copy}"]
    assert "its model is gone or incomplete" in cli(*arguments).error()
    if lost == "model":
        (copy / "metrics.json").unlink()
        assert "Resuming" in cli(*arguments).ok().err
        assert metrics(copy)["test"] == metrics(run)["test"]


def test_a_model_that_is_no_better_than_chance_says_so(tmp_path, encoder):
    CHAT.assign(verdict=np.random.default_rng(0).permutation(CHAT["verdict"])).to_csv(tmp_path / "noise.csv")
    datasets = {"noise": DATASETS["chat"] | {"path": str(tmp_path / "noise.csv")}}
    result = cli("train", write_config(tmp_path, encoder, datasets=datasets)).ok()
    warning = "not clearly better than chance: the head for 'noise', the verdict on 'noise'."
    assert warning in result.err
    assert warning in (tmp_path / "run" / "model" / "README.md").read_text()


@pytest.mark.parametrize(
    ("measured", "warns"),
    [
        ({"macro_f1_interval": [0.4, 0.6], "classes": {name: {"posts": 9} for name in "abc"}}, False),
        ({"macro_f1_interval": [0.4, 0.6], "classes": {name: {"posts": 9} for name in "ab"}}, True),
        ({"auroc": 0.55}, True),
        ({"auroc": 0.7}, False),
        ({"pearson": None}, True),
        ({"pearson": 0.1}, True),
        ({"pearson": 0.4}, False),
    ],
)
def test_chance_depends_on_the_kind_of_task(measured, warns):
    assert bool(chance_warning({"own": measured | {"posts": 100, "verdicts": {}}}, None)) == warns


def test_the_log_confirms_renamed_labels_and_a_loss(tmp_path, encoder):
    chat = DATASETS["chat"] | {"labels": {"abuse": "bad", "hate": "bad"}, "problematic": ["bad"], "loss": "focal"}
    log = cli("train", write_config(tmp_path, encoder, datasets={"chat": chat}), "trainer.max_steps=1").ok().err
    assert "chat: renamed abuse to bad, hate to bad" in log
    assert "chat: the loss is focal" in log


@pytest.mark.parametrize("frames", [None, FORUM])
def test_a_forgotten_or_unnamed_frame_is_explained(tmp_path, encoder, frames):
    config = write_config(tmp_path, encoder, datasets={"mine": {"text": "post", "problematic": ["hate"]}})
    with pytest.raises(MtlhateError, match=r"frames=\{'mine': frame\}"):
        mtlhate.train(config, frames=frames)


def test_a_run_without_a_model_is_called_unfinished(run, tmp_path):
    shutil.copy(run / "run.json", tmp_path)
    with pytest.raises(MtlhateError, match="has no model yet"):
        mtlhate.Detector.load(tmp_path)
