import json
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml

import mtlhate
from mtlhate.data.batches import all_windows, post_slices
from tests.support import DATASETS, FORUM, cli, first_batch, make_encoder, metrics, weights, write_config


def test_a_run_learns_and_leaves_its_folder(run):
    assert {"config.yaml", "metrics.json", "last.ckpt", "model"} <= {path.name for path in run.iterdir()}
    assert {path.suffix for path in (run / "model").rglob("*.*")} == {".json", ".md", ".safetensors"}
    for figures in metrics(run)["test"].values():
        assert figures["macro_f1"] > 0.75
        assert list(figures["verdicts"]) == ["joint", "mean", "mv", "nch"]
    assert metrics(run)["data"]["forum"]["splits"] == {"train": 120, "validation": 15, "test": 15}


def test_the_saved_weights_are_those_of_the_best_epoch(tmp_path, encoder):
    config = write_config(tmp_path, encoder, training={"learning_rate": 0.02, "schedule": "constant"})
    result = cli("train", config, "trainer.max_epochs=12").ok()
    scores = [float(score) for score in re.findall(r"validation macro-F1 ([\d.]+)", result.err)]
    assert scores[-1] < max(scores), "this run is meant to get worse again"
    validation = metrics(tmp_path / "run")["validation"].values()
    assert np.mean([figures["macro_f1"] for figures in validation]) == pytest.approx(max(scores), abs=1e-4)
    assert "Test macro-F1" in result.out


def test_the_paper_recipe_is_the_paper(tmp_path, encoder):
    config = write_config(tmp_path, encoder, recipe="paper", training=None, trainer=None)
    mtlhate.train(config, "trainer.accelerator=cpu")
    run = tmp_path / "run"
    resolved = yaml.safe_load((run / "config.yaml").read_text())
    assert (resolved["trainer"]["max_epochs"], resolved["training"]["batch_size"]) == (10, 512)
    groups = torch.load(run / "last.ckpt")["optimizer_states"][0]["param_groups"]
    assert {(group["lr"], group["weight_decay"]) for group in groups} == {(2e-5, 0.0)}
    shapes = [
        tuple(value.shape) for name, value in sorted(weights(run).items()) if re.match("dataset:chat.*weight", name)
    ]
    assert shapes == [(512, 32), (512, 512), (3, 512)]
    manifest = json.loads((run / "model" / "detector.json").read_text())
    assert (manifest["pooling"], list(manifest["verdicts"])) == ("pooler", ["nch", "mv"])
    shouted, plain = mtlhate.Detector.load(run).predict(["YOU fool!!! 🌹", "you fool !"])["problematic_score"]
    assert shouted == plain


def test_the_paper_loss_is_the_sum_of_each_datasets_mean_over_oversampled_rows(tmp_path, encoder):
    module, batch = first_batch(write_config(tmp_path, encoder, recipe="paper", training=None))
    vectors = module.encoder(all_windows(batch)[0])
    expected = 0
    for task, posts in zip(module.tasks, post_slices(batch).values(), strict=True):
        classes = torch.from_numpy(batch[task.name].targets.values).argmax(1)
        assert len(set(classes.bincount().tolist())) == 1
        expected += F.cross_entropy(module.heads[task.key](vectors[posts]), classes)
    torch.testing.assert_close(module.objective(module.heads, vectors, batch)[0], expected)


def test_a_dataset_of_weight_zero_teaches_nothing(tmp_path, encoder):
    datasets = DATASETS | {"chat": DATASETS["chat"] | {"weight": 0}}
    module, batch = first_batch(write_config(tmp_path, encoder, datasets=datasets))
    vectors = module.encoder(all_windows(batch)[0]).detach().requires_grad_()
    module.objective(module.heads, vectors, batch)[0].backward()
    assert (vectors.grad.abs().sum(1) > 0).tolist() == [True] * len(batch["forum"]) + [False] * len(batch["chat"])


def test_dropout_applies_also_where_the_encoders_own_rates_are_zero(tmp_path):
    still = make_encoder(tmp_path / "still", hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    module, _ = first_batch(write_config(tmp_path, still, model={"dropout": 0.1}))
    assert not torch.equal(module(["a post"])["chat"], module(["a post"])["chat"])


@pytest.mark.parametrize("family", ["roberta", "distilbert", "modernbert", "deberta-v2"])
def test_other_encoders_train_save_and_score(tmp_path, family):
    config = write_config(tmp_path, make_encoder(tmp_path / "encoder", family), trainer={"precision": "bf16-mixed"})
    trained = mtlhate.train(config, "trainer.max_epochs=1")
    figures = mtlhate.evaluate(mtlhate.Detector.load(tmp_path / "run"), "chat")
    assert figures["confusion"] == trained["test"]["chat"]["confusion"]


@pytest.mark.parametrize("name", ["train", "v1.2", "joint"])
def test_one_dataset_alone_under_an_awkward_name(tmp_path, encoder, name):
    config = write_config(tmp_path, encoder, datasets={name: DATASETS["forum"]})
    assert list(mtlhate.train(config, "trainer.max_steps=2")["test"]) == [name]


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("datasets.forum.path=absent.csv", "absent.csv does not exist"),
        ("datasets.forum.text=body", "body"),
        ("datasets.davidson={}", "mtlhate datasets fetch davidson"),
        ("datasets.hateval={}", "hatespeech.di.unito.it"),
        ("datasets.davidsen={}", "Did you mean 'davidson'?"),
        ("model.encoder=/absent/encoder", "Cannot load the model '/absent/encoder'"),
        ("trainer.max_epoch=1", "Did you mean 'max_epochs'?"),
        ("trainer.max_epochs=many", "'trainer.max_epochs' cannot be 'many'"),
        ("trainer.accelerator=abacus", "abacus"),
        ("trainer.precision=bf16-true", "Choose from: 32-true"),
        ("trainer.plugins=[]", "cannot be set"),
    ],
)
def test_a_mistake_is_one_line_before_any_training(tmp_path, encoder, override, cause):
    result = cli("train", write_config(tmp_path, encoder), override)
    assert cause in result.error()
    assert len([line for line in result.err.splitlines() if not line.startswith("Read ")]) == 1
    assert not (tmp_path / "run").exists()


def test_a_dataset_with_one_class_is_refused(tmp_path, encoder):
    FORUM[FORUM["label"] == "hate"].to_csv(tmp_path / "one.csv")
    result = cli("train", write_config(tmp_path, encoder), f"datasets.forum.path={tmp_path}/one.csv")
    assert "only one class, 'hate'" in result.error()
