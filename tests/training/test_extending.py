"""The guide's examples, and what must hold for any part that a user plugs in."""

import json
import pickle
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import yaml
from safetensors.torch import load_file

import mtlhate
from mtlhate import Detector, FocalLoss, MtlhateError, MultiTaskDataModule, MultiTaskModule, Sampler
from tests.support import (
    CHAT,
    DATASETS,
    DEMO,
    FAULTY,
    FORUM,
    Process,
    assert_same_run,
    cli,
    commands,
    metrics,
    on_ranks,
    weights,
    write_config,
    write_examples,
)

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def lay_out_the_guide(folder, encoder):
    write_examples("extending.md", folder)
    CHAT.rename(columns={"message": "body", "verdict": "decision"}).to_csv(folder / "tickets.csv")
    pd.DataFrame({"text": FORUM["post"], "stars": np.where(FORUM["label"] == "hate", 5, 2)}).to_csv(
        folder / "ratings.csv"
    )
    wiki = {"text": CHAT["message"], "toxic": CHAT["verdict"] != "neutral", "threat": CHAT["verdict"] == "hate"}
    pd.DataFrame(wiki).to_csv(folder / "wiki.csv")
    FORUM.rename(columns={"post": "text"}).to_csv(folder / "posts.csv", index=False)
    for path in folder.glob("*.yaml"):
        config = yaml.safe_load(path.read_text())
        config.setdefault("model", {"encoder": str(encoder)})
        config["trainer"] = {"max_epochs": 3, "accelerator": "cpu", "precision": "32-true"} | config.get("trainer", {})
        path.write_text(yaml.safe_dump(config | {"wandb": {"mode": "disabled"}}, sort_keys=False))
    script = folder / "from_frames.py"
    script.write_text(script.read_text().replace(DEFAULT_ENCODER, str(encoder)))


@pytest.fixture(scope="module")
def guide(tmp_path_factory, encoder):
    """A folder in which the guide's commands have run."""
    folder = tmp_path_factory.mktemp("guide")
    lay_out_the_guide(folder, encoder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for command in commands("extending.md"):
            cli(*command).ok()
    return folder


@pytest.fixture
def desk(guide, monkeypatch):
    monkeypatch.chdir(guide)
    return guide


def test_the_guides_scripts(desk):
    assert {"problematic", "tickets_label", "ratings_value"} < set(runpy.run_path("own_trainer.py")["scored"])
    assert runpy.run_path("from_frames.py")["module"].global_step == 4


def test_a_configs_callbacks_and_loggers_take_part(desk):
    history = pd.read_csv("my-logs/lightning_logs/version_0/metrics.csv")
    assert 1 < history["validation/macro_f1"].count() < 10


def test_a_model_with_only_a_custom_loss_loads_without_trusting_code(desk):
    assert "wiki_p_threat" in Detector.load("runs/costly").predict(["The bus was late again."], heads=True)


def test_every_custom_part_trains_and_is_saved(desk):
    learned = load_file("runs/ideas/model/objective.safetensors")
    assert abs(learned["losses.dataset:tickets.log_temperature"] - np.log(2)) > 1e-3
    assert learned["weighting.log_variances"].abs().min() > 1e-3
    assert weights(desk / "runs/ideas")["dataset:tickets.layers.0.weight"].shape == (64, 32)
    assert set(pd.read_csv("graded.csv")["ratings_grade"]) <= {1, 2, 3, 4, 5}
    measured = cli("evaluate", "runs/ideas", "ratings", "--trust-code", "--json").json()
    assert measured["accuracy"] == metrics(desk / "runs/ideas")["test"]["ratings"]["accuracy"]


def test_a_moved_model_brings_its_code_and_runs_it_only_when_asked(desk, tmp_path, monkeypatch):
    expected = pd.read_csv("graded.csv")
    model = shutil.copytree("runs/ideas/model", tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    for file in model.glob("code/*.py"):
        file.write_text(f"open('ran', 'w').close()\n{file.read_text()}")
    for command in (["predict", model, desk / "posts.csv", "-o", "out.csv"], ["export", model, "-o", "onnx"]):
        assert "--trust-code" in cli(*command).error()
    assert "trust_code" in cli("train", desk / "more.yaml", f"model.init={model}", *on_disk(desk)).error()
    assert not Path("ran").exists()
    scored = Detector.load(model, trust_code=True).predict(expected["text"], heads=True)
    np.testing.assert_allclose(scored["problematic_score"], expected["problematic_score"], atol=1e-6)


def on_disk(desk):
    return [f"datasets.{name}.path={desk}/{name}.csv" for name in ("tickets", "ratings")]


def test_a_task_that_only_a_datasets_stored_settings_name_is_never_run(run, tmp_path, monkeypatch):
    monkeypatch.chdir(DEMO)
    model = shutil.copytree(run / "model", tmp_path / "model")
    (tmp_path / "trap.py").write_text("raise SystemExit('ran')")
    manifest = json.loads((model / "detector.json").read_text())
    manifest["training"]["datasets"]["chat"]["task"] = {"class_path": f"{tmp_path}/trap.py:Trap", "init_args": {}}
    (model / "detector.json").write_text(json.dumps(manifest))
    assert mtlhate.evaluate(model, "chat")["confusion"] == metrics(run)["test"]["chat"]["confusion"]


def test_a_checkpoint_rebuilds_custom_parts_only_when_asked(desk):
    with pytest.raises(MtlhateError, match="trust_code"):
        MultiTaskModule.load_from_checkpoint("runs/ideas/last.ckpt")
    module = MultiTaskModule.load_from_checkpoint("runs/ideas/last.ckpt", trust_code=True)
    assert module.objective.weighting.log_variances.abs().min() > 1e-3


def test_custom_parts_resume_exactly_and_train_the_same_on_two_ranks(desk, tmp_path, encoder):
    ideas = yaml.safe_load(Path("ideas.yaml").read_text().replace("ideas.py", str(desk / "ideas.py")))
    datasets = {name: entry | {"path": str(desk / entry["path"])} for name, entry in ideas["datasets"].items()}
    training = ideas["training"] | {"checkpoint_minutes": 0, "batch_size": 64}
    config = write_config(tmp_path, encoder, datasets=datasets | {"forum": FAULTY["forum"]}, training=training)
    cli("train", config, f"output={tmp_path}/whole").ok()

    assert Process(tmp_path, "train", config, env={"FAULT": "SIGKILL:4"}).wait().status == -signal.SIGKILL
    cli("train", config).ok()
    assert_same_run(tmp_path / "run", tmp_path / "whole")

    for result in on_ranks(2, config, f"output={tmp_path}/two"):
        result.ok()
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "whole"), atol=1e-5, rtol=0)


def test_classes_from_a_file_reach_a_spawned_process(desk):
    module = MultiTaskModule.from_config("ideas.yaml", MultiTaskDataModule.from_config("ideas.yaml"))
    receive = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer).tasks[1]).__name__)"
    sent = pickle.dumps(module)
    assert subprocess.run([sys.executable, "-c", receive], input=sent, capture_output=True).stdout == b"OrdinalTask\n"


def test_an_early_stop_holds_when_the_run_resumes(tmp_path, encoder):
    stop = {"class_path": "pytorch_lightning.callbacks.EarlyStopping"}
    stop["init_args"] = {"monitor": "validation/macro_f1", "mode": "max", "min_delta": 1, "patience": 1}
    config = write_config(tmp_path, encoder, trainer={"max_epochs": 9, "callbacks": [stop]})
    for _ in range(2):
        cli("train", config).ok()
        (tmp_path / "run" / "metrics.json").unlink()
        assert torch.load(tmp_path / "run" / "last.ckpt")["global_step"] == 16


def test_train_takes_callbacks_loggers_and_frames_and_keeps_the_loss_history(tmp_path, encoder):
    datasets = {"forum": {"text": "post", "problematic": ["hate"]}}
    checkpoint = pl.callbacks.ModelCheckpoint(monitor="validation/score", mode="max")
    logger = pl.loggers.CSVLogger(tmp_path, "mine")
    config = write_config(tmp_path, encoder, datasets=datasets)
    mtlhate.train(config, callbacks=[checkpoint], logger=logger, frames={"forum": FORUM})
    assert Path(checkpoint.best_model_path).parent == tmp_path / "run" / "checkpoints"
    for folder in (tmp_path / "mine", tmp_path / "run" / "logs"):
        history = pd.read_csv(folder / "version_0" / "metrics.csv")
        assert history[["train/loss", "train/forum/loss", "validation/macro_f1"]].count().tolist() == [2, 2, 2]


@pytest.mark.parametrize("multilabel", [False, True])
def test_focal_loss_is_cross_entropy_that_discounts_easy_posts(multilabel):
    logits, targets = torch.tensor([[4.0, -4.0], [-1.0, 1.0]]), torch.tensor([[1.0, 0.0], [1.0, 0.0]])
    task = (mtlhate.MultiLabelTask if multilabel else mtlhate.SingleLabelTask)(name="a", labels=["x", "y"])
    losses = []
    for criterion in (task.default_loss(), FocalLoss(0), FocalLoss(2)):
        task.configure_loss(criterion)
        losses.append(task.loss(criterion, logits, targets).sum(1))
    torch.testing.assert_close(losses[1], losses[0])
    right = task.predict(logits)[:, 0]
    torch.testing.assert_close(losses[2], losses[0] * (1 - right) ** 2)


def test_uncertainty_weighting_settles_where_the_weight_is_inverse_to_the_loss():
    weighting = mtlhate.UncertaintyWeighting(["easy", "noisy"])
    optimizer = torch.optim.SGD(weighting.parameters(), 0.5)
    for _ in range(100):
        optimizer.zero_grad()
        (weighting("easy", torch.tensor([0.25])) + weighting("noisy", torch.tensor([2.0]))).backward()
        optimizer.step()
    assert torch.exp(-weighting.log_variances).tolist() == pytest.approx([2, 0.25], abs=1e-3)


class Mean(torch.nn.Module):
    def forward(self, logits, targets):
        return torch.nn.functional.cross_entropy(logits, targets)


class Peeking(Sampler):
    def __call__(self, rows, targets, epoch, rng):
        return {name: np.arange(len(targets[name])) for name in rows}


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("datasets.chat.loss=focl", "Did you mean 'focal'?"),
        ("datasets.chat.task=multi_label", "Did you mean 'multilabel'?"),
        ("datasets.chat.loss={class_path: focal, init_args: {gama: 1}}", "gama"),
        ("datasets.chat.loss={class_path: focal, gamma: 1}", "init_args"),
        ("datasets.chat.head=absent.py:Head", "absent.py"),
        (f"datasets.chat.loss={__name__}:Mean", "must not reduce over the posts"),
        (f"training.sampler={__name__}:Peeking", "only among its training rows"),
        ("trainer.callbacks=[torch.nn.Linear]", "not a subclass of Callback"),
    ],
)
def test_a_wrong_plug_in_is_a_clear_error(tmp_path, encoder, override, cause):
    assert cause in cli("train", write_config(tmp_path, encoder), override).error()


def test_a_loss_object_must_be_given_again_to_load_a_checkpoint(tmp_path, encoder):
    config = write_config(tmp_path, encoder, datasets=DATASETS)
    data = MultiTaskDataModule.from_config(config)
    module = MultiTaskModule.from_config(config, data, losses={"chat": torch.nn.CrossEntropyLoss(label_smoothing=0.1)})
    trainer = pl.Trainer(max_steps=2, accelerator="cpu", default_root_dir=tmp_path, enable_progress_bar=False)
    trainer.fit(module, data)
    trainer.save_checkpoint(path := tmp_path / "two.ckpt")
    with pytest.raises(MtlhateError, match="the loss of 'chat', which was an object"):
        MultiTaskModule.load_from_checkpoint(path)
    again = MultiTaskModule.load_from_checkpoint(path, losses={"chat": FocalLoss()})
    torch.testing.assert_close(again.state_dict(), module.state_dict())
