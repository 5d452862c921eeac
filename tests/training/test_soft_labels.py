import numpy as np
import pandas as pd
import pytest

from mtlhate import Detector
from mtlhate.config import DatasetConfig
from mtlhate.data import registry
from mtlhate.tables import reading
from tests.support import CHAT, FORUM, cli, write_config

HATEFUL = (FORUM["label"] == "hate").to_numpy()


def solid(folder, level, distant, answers):
    (home := folder / "offenseval2020" / "en").mkdir(parents=True, exist_ok=True)
    test = pd.DataFrame({"id": [f"A{n}" for n in range(12)], "tweet": CHAT["message"][:12]})
    test.to_csv(home / f"test_{level}_tweets.tsv", sep="\t", index=False)
    test.assign(tweet=np.resize(answers, 12)).to_csv(home / f"test_{level}_labels.csv", index=False, header=False)
    if distant is not None:
        pd.DataFrame(distant).to_csv(home / f"task_{level}_distant.tsv", sep="\t", index_label="id")
    return folder


def test_a_head_learns_the_distant_means_and_not_their_rounding(tmp_path, encoder):
    data = solid(
        tmp_path, "a", {"text": FORUM["post"], "average": np.where(HATEFUL, 0.7, 0.2), "std": 0.1}, ["OFF", "NOT"]
    )
    settings = {"trainer": {"max_epochs": 25}, "training": {"learning_rate": 3e-3, "class_balance": 0}}
    config = write_config(tmp_path, encoder, datasets=["offenseval2020_en_a"], data_dir=str(data), **settings)
    cli("train", config, "trainer.check_val_every_n_epoch=25").ok()
    chances = Detector.load(tmp_path / "run").predict(FORUM["post"], heads=True)["offenseval2020_en_a_p_OFF"]
    assert chances.groupby(HATEFUL).median().tolist() == pytest.approx([0.2, 0.7], abs=0.05)


@pytest.mark.parametrize("spooled", [False, True])
def test_level_c_and_the_confidence_filter(tmp_path, monkeypatch, spooled):
    monkeypatch.setattr(reading, "SPOOL_BYTES", 0 if spooled else 1 << 30)
    numbers = [[0.9, 0.3, 0.3, 0.1, 0.5, 0.5], [0.2, 0.4, 0.1, 0, 0, 0], [0, 0, 0.8, 0, 0, 0.3], [0.9, "x", 0, 0, 0, 0]]
    columns = [f"{kind}_{label}" for kind in ("AVG_CONF", "CONF_STD") for label in ("IND", "GRP", "OTH")]
    solid(tmp_path, "c", pd.DataFrame(numbers, columns=columns).assign(TWEET=FORUM["post"][:4]), ["IND", "GRP", "OTH"])
    dataset = registry.create("offenseval2020_en_c", DatasetConfig(most_deviation=0.2), tmp_path)
    dataset.load()
    assert dataset.posts["dropped"][:5].tolist() == ["", *["uncertain label"] * 2, "unreadable confidence", ""]
    assert dataset.posts["text"][:4].tolist() == FORUM["post"][:4].tolist()
    assert dict(zip(dataset.task.labels, dataset.targets[0], strict=True)) == pytest.approx(
        {"IND": 0.6, "GRP": 0.2, "OTH": 0.2}
    )


def test_an_evaluation_does_not_even_read_the_distant_labels(tmp_path, run):
    solid(tmp_path, "a", {"average": [0.9], "std": 0.1}, ["OFF", "NOT"])
    figures = cli("evaluate", run, "offenseval2020_en_a", "--data-dir", tmp_path, "--json").json()
    assert figures["posts"] + figures["left_out"].get("seen in training", 0) == 12


def test_without_solid_there_is_only_a_test_set(tmp_path, encoder):
    data = solid(tmp_path, "a", None, ["OFF", "NOT"])
    config = write_config(tmp_path, encoder, datasets=["offenseval2020_en_a"], data_dir=str(data))
    assert "task_a_distant.tsv" in cli("train", config).error()
