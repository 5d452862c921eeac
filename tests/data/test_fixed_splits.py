import json

import numpy as np
import pytest

import mtlhate
from mtlhate import MtlhateError, MultiTaskDataModule
from mtlhate.data.splits import TEST, TRAIN, VALIDATION
from tests.support import CHAT, CORPORA, cli, needs_corpora, write_config


def split(config, *overrides):
    data = MultiTaskDataModule.from_config(config, *overrides)
    data.split()
    return data.datasets


def rows(config, *overrides):
    chat = split(config, *overrides)["chat"]
    return [chat.rows(side).tolist() for side in (TRAIN, VALIDATION, TEST)]


@pytest.fixture
def config(tmp_path, encoder):
    return write_config(tmp_path, encoder)


def test_the_split_seed_alone_decides_the_split(config):
    assert rows(config, "seed=1", "split_seed=0") == rows(config) != rows(config, "seed=1")
    assert rows(config, "split_seed=1") == rows(config, "seed=1")


def test_a_model_is_continued_only_on_its_own_split(config, run):
    assert rows(config, f"model.init={run}", "seed=1", "split_seed=0") == rows(config)
    with pytest.raises(MtlhateError, match="Set split_seed=0"):
        split(config, f"model.init={run}", "split_seed=1")


def test_a_split_file_wins_over_the_seed_and_keeps_copies_out_of_training(config, tmp_path):
    CHAT.iloc[[*range(len(CHAT)), 0, 20]].to_csv(tmp_path / "copies.csv")
    given = {"validation": list(range(10, 20)), "test": [*range(10), len(CHAT), len(CHAT) + 1]}
    (tmp_path / "split.json").write_text(json.dumps({"chat": given}))
    options = [f"split_file={tmp_path}/split.json", f"datasets.chat.path={tmp_path}/copies.csv", "seed=3"]
    train, validation, test = rows(config, *options)
    assert (validation, test) == (given["validation"], given["test"])
    assert min(train) == 21


def test_evaluate_judges_a_model_on_the_test_rows_of_its_split_file(config, tmp_path):
    given = {"validation": list(range(40, 60)), "test": list(range(40))}
    (tmp_path / "split.json").write_text(json.dumps({"chat": given}))
    trained = mtlhate.train(config, f"split_file={tmp_path}/split.json", f"output={tmp_path}/run")["test"]["chat"]
    found = mtlhate.evaluate(tmp_path / "run", "chat")
    assert (found["posts"], found["confusion"]) == (40, trained["confusion"])
    assert str(tmp_path) not in (tmp_path / "run" / "model" / "detector.json").read_text()


def test_a_split_file_may_name_other_datasets_but_not_in_silence(config, tmp_path):
    (tmp_path / "split.json").write_text(json.dumps({"chatt": {"validation": [0], "test": [1]}}))
    config.write_text(f"{config.read_text()}split_file: {tmp_path}/split.json")
    assert "'chatt', which is no dataset of this run" in cli("datasets", "check", config).ok().err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        ([1], "must map the names"),
        *(({"chat": {"validation": [0], "test": test}}, "row numbers") for test in ([0], [-1], [999], [1.0], [], 1)),
        ({"chat": {"test": [1]}}, "'validation' and 'test'"),
    ],
)
def test_a_bad_split_file_is_refused(config, tmp_path, content, cause):
    if content:
        (tmp_path / "split.json").write_text(json.dumps(content))
    with pytest.raises(MtlhateError, match=cause):
        split(config, f"split_file={tmp_path}/split.json")


@needs_corpora
def test_davidsons_votes_are_soft_labels_with_the_same_majority():
    plain, voted = (
        MultiTaskDataModule({"davidson": entry}, data_dir=CORPORA).datasets["davidson"]
        for entry in ({}, {"votes": ["hate", "offensive", "neither"]})
    )
    plain.load()
    voted.load()
    assert voted.task == plain.task
    assert np.array_equal(voted.posts["label"], plain.posts["label"])
    assert (voted.targets.max(1) < 1).mean() > 0.25
