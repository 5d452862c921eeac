import numpy as np
import pandas as pd
import pytest

from mtlhate import Detector, MultiTaskDataModule
from mtlhate.config import DatasetConfig
from mtlhate.data import registry, splits
from tests.support import CHAT, FORUM, check, cli, first_batch, metrics, write_config

LEVELS = pd.DataFrame(
    {
        "text": CHAT["message"],
        "a": CHAT["verdict"].map({"neutral": "NOT", "abuse": "OFF", "hate": "OFF"}),
        "b": CHAT["verdict"].map({"neutral": "NULL", "abuse": "UNT", "hate": "TIN"}),
        "c": np.where(CHAT["verdict"] == "hate", np.where(CHAT.index % 2, "IND", "GRP"), ""),
    }
)


def declared(folder):
    LEVELS.to_csv(path := folder / "levels.csv", index=False)
    return {
        "c": {"path": str(path), "label": "c", "parent": "b", "parent_labels": ["tin"]},
        "a": {"path": str(path), "label": "a", "problematic": ["OFF"]},
        "b": {"path": str(path), "label": "b", "parent": "a", "labels": {"NULL": None}},
    }


@pytest.fixture(scope="module")
def tree(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("tree")
    settings = {"model": {"verdicts": ["joint", "mean", "mv", "nch"]}, "training": {"learning_rate": 3e-3}}
    cli("train", write_config(folder, encoder, datasets=declared(folder), trainer={"max_epochs": 8}, **settings)).ok()
    return folder / "run"


@pytest.mark.parametrize("seed", range(3))
def test_a_post_lies_in_one_split_at_every_level(tmp_path, encoder, seed):
    data = MultiTaskDataModule.from_config(write_config(tmp_path, encoder, datasets=declared(tmp_path), seed=seed))
    data.setup()
    used = pd.concat([splits.kept(dataset.posts, "text", "split") for dataset in data.datasets.values()])
    assert len(used) == len(CHAT) + 85 + 40
    assert used.groupby("text")["split"].nunique().max() == 1


def test_a_rare_class_at_the_lowest_level_splits_with_any_seed(tmp_path):
    levels = declared(tmp_path)
    LEVELS.assign(c=LEVELS["c"].mask(LEVELS["c"].ne("").cumsum().le(3) & LEVELS["c"].ne(""), "OTH")).to_csv(
        levels["c"]["path"]
    )
    for seed in range(8):
        datasets = [registry.create(name, DatasetConfig(**entry), tmp_path) for name, entry in levels.items()]
        assert sum(check(datasets, seed=seed)["c"]["splits"].values()) == 40


def test_heads_give_a_consistent_path(tree):
    detector = Detector.load(tree)
    detector.model.verdicts["joint"].threshold = detector.predict(CHAT["message"])["problematic_score"].quantile(0.7)
    scored = detector.predict([*CHAT["message"], *FORUM["post"], ""], heads=True)
    paths = {"/".join(row.dropna()) for _, row in scored[["a_label", "b_label", "c_label"]].iterrows()}
    assert {"", "NOT", "OFF/UNT"} < paths <= {"", "NOT", "OFF/UNT", "OFF/TIN/IND", "OFF/TIN/GRP"}
    assert scored[~scored["problematic"]].filter(regex="^[bc]_").isna().all(axis=None)


def test_lower_levels_have_no_say_in_the_verdict(tree, tmp_path, encoder):
    scored = Detector.load(tree).predict(CHAT["message"], heads=True)
    assert scored["mean_score"].corr(scored["a_p_OFF"], "spearman") == pytest.approx(1, abs=1e-4)
    assert metrics(tree)["test"]["b"]["verdicts"] == {}
    _, batch = first_batch(write_config(tmp_path, encoder, datasets=declared(tmp_path)))
    assert [name for name, posts in batch.items() if not np.isnan(posts.shared["joint"].values).all()] == ["a"]


@pytest.mark.parametrize("level", "abc")
def test_evaluate_agrees_with_training_at_each_level(tree, level):
    assert cli("evaluate", tree, level, "--json").json()["confusion"] == metrics(tree)["test"][level]["confusion"]
    assert f"the head of {level}" in cli("evaluate", tree, level).ok().out


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("datasets.b.parent=z", "add that one"),
        ("datasets.b.parent=c", "circle"),
        ("datasets.c.parent_labels=null", "needs 'parent_labels'"),
        ("datasets.c.parent_labels=[TON]", "'TON'"),
        ("datasets.b.problematic=[TIN]", "no say in verdicts"),
        ("datasets.a.least_confidence=0.7", "no soft labels"),
    ],
)
def test_a_bad_hierarchy(tmp_path, encoder, override, cause):
    assert cause in cli("train", write_config(tmp_path, encoder, datasets=declared(tmp_path)), override).error()
