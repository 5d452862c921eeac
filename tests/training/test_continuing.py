"""`model.init`."""

import numpy as np
import pytest
import torch

import mtlhate
from mtlhate import Detector
from tests.support import CHAT, DATASETS, DEMO, cli, metrics, weights, write_config

REPORTS = {"path": str(DEMO / "reports.jsonl"), "text": "body", "label": "action", "problematic": ["remove"]}


@pytest.fixture
def config(tmp_path, run):
    datasets = {"reports": REPORTS, "chat": DATASETS["chat"]}
    return write_config(tmp_path, "", model=None, datasets=datasets), f"model.init={run}"


def test_it_starts_from_the_saved_encoder_and_heads_and_adds_a_head(config, run, tmp_path):
    result = cli("train", *config, "training.learning_rate=0", "training.head_learning_rate=0").ok()
    assert "The heads of forum are kept, but do not train" in result.err
    before, after = weights(run), weights(tmp_path / "run")
    kept = [name for name in before if not name.startswith("nch")]
    torch.testing.assert_close([after[name] for name in kept], [before[name] for name in kept], atol=0, rtol=0)
    assert "reports_label" in Detector.load(tmp_path / "run").predict(["a post"], heads=True)


def test_what_the_first_model_saw_is_never_tested_on(config, run, tmp_path):
    CHAT.assign(side=np.resize(["train", "train", "validation", "test"], len(CHAT))).to_csv(tmp_path / "chat.csv")
    moved = [f"datasets.chat.path={tmp_path}/chat.csv", "datasets.chat.split=side"]
    trained = mtlhate.train(*config, "seed=3", *moved)
    assert trained["data"]["chat"]["dropped"]["seen by the initial model"] > 25
    first, second = (Detector.load(folder).model.seen for folder in (run, tmp_path / "run"))
    assert set(first) < set(second)
    assert mtlhate.evaluate(tmp_path / "run", "chat")["confusion"] == trained["test"]["chat"]["confusion"]
    assert mtlhate.evaluate(tmp_path / "run", "forum")["posts"] == metrics(run)["test"]["forum"]["posts"]


def test_another_seed_keeps_the_first_models_test_split(config, run):
    trained = mtlhate.train(*config, "seed=3", "trainer.max_steps=1")
    assert trained["test"]["chat"]["posts"] == metrics(run)["test"]["chat"]["posts"]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["datasets.chat.labels={abuse: hate}", "datasets.chat.problematic=[hate]"], "another name"),
        (["datasets.chat.head=torch.nn.Linear"], "built with another 'head'"),
        (["model.pooling=first"], "'model.pooling' is that of the saved model"),
        (["model.encoder=google-bert/bert-base-uncased"], "'model.encoder' is that of the saved model"),
        (["model.init=absent"], "not a model folder"),
    ],
)
def test_what_does_not_fit_the_saved_model_is_refused(config, overrides, cause):
    assert cause in cli("train", *config, *overrides).error()
