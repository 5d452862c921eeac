import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from mtlhate import Detector, train
from mtlhate.tasks.metrics import calibration_error, classification_metrics
from tests.support import CORPORA, DEMO, FORUM, cli, metrics, needs_corpora, write_config

REPORTS = pd.read_json(DEMO / "reports.jsonl", lines=True)


@pytest.mark.parametrize("seed", range(10))
def test_f1_is_scikit_learns(seed):
    truth, predicted = np.random.default_rng(seed).integers(0, 4, (2, 3 + seed))
    figures = classification_metrics(truth, predicted, list("abcde"))
    for average in ("macro", "micro", "weighted"):
        assert figures[f"{average}_f1"] == pytest.approx(f1_score(truth, predicted, average=average))


def test_a_trained_dataset_is_judged_on_its_test_split(run):
    figures, trained = cli("evaluate", run, "chat", "--json").json(), metrics(run)["test"]["chat"]
    assert (figures["macro_f1"], figures["confusion"]) == (trained["macro_f1"], trained["confusion"])
    assert figures["verdict"]["macro_f1"] == trained["verdicts"]["joint"]["macro_f1"]
    assert f"{trained['macro_f1']:.3f}" in cli("evaluate", run, "chat").ok().out


def test_posts_seen_in_training_are_never_scored_even_in_disguise(run, tmp_path):
    FORUM.assign(post="RT @someone: " + FORUM["post"].str.upper() + " https://example.org").to_csv(
        tmp_path / "again.csv"
    )
    figures = cli("evaluate", run, tmp_path / "again.csv", "--json").json()
    assert (figures["posts"], figures["left_out"]) == (15, {"seen in training": 135})


def test_a_new_file_is_judged_by_the_verdict(run):
    options = ["--label-column", "action", "--json"]
    assert "--problematic. Found: keep, remove" in cli("evaluate", run, DEMO / "reports.jsonl", *options).error()
    assert "does not occur" in cli("evaluate", run, DEMO / "reports.jsonl", *options, "--problematic", "ban").error()
    figures = cli("evaluate", run, DEMO / "reports.jsonl", *options, "--problematic", "remove").json()
    flagged = Detector.load(run).predict(REPORTS["body"])["problematic"]
    assert figures["macro_f1"] == pytest.approx(f1_score(REPORTS["action"] == "remove", flagged, average="macro"))


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("TRUE", "false"), ("Abuse", "none"), ("hate", "neutral")])
def test_labels_that_leave_no_doubt_need_no_option(run, tmp_path, yes, no):
    labels = REPORTS["action"].map({"remove": yes, "keep": no})
    pd.DataFrame({"text": REPORTS["body"], "label": labels}).to_csv(tmp_path / "new.csv")
    figures = cli("evaluate", run, tmp_path / "new.csv", "--json").json()
    assert figures["classes"]["problematic"]["posts"] == (labels == yes).sum()


def test_nothing_left_to_evaluate_is_an_error(run, tmp_path):
    FORUM[1:2].to_csv(tmp_path / "seen.csv")
    assert "1 seen in training" in cli("evaluate", run, tmp_path / "seen.csv").error()


def test_an_unknown_dataset_is_named(run):
    assert "Did you mean 'davidson'?" in cli("evaluate", run, "davidsen").error()


def test_ranking_calibration_breakdown_and_worst_errors(run, tmp_path):
    truth = (REPORTS["action"] == "remove") ^ (REPORTS.index % 10 == 0)
    table = pd.DataFrame(
        {"text": REPORTS["body"], "label": truth, "group": np.where(REPORTS.index < 30, "early", "late")}
    )
    table.to_csv(tmp_path / "new.csv")
    figures = cli("evaluate", run, tmp_path / "new.csv", "--by", "group", "--errors", "3", "--json").json()
    scored = Detector.load(run).predict(table["text"])
    right, miss = scored["problematic"] == truth, (scored["problematic_score"] - truth).abs()
    assert figures["verdict"]["auroc"] == pytest.approx(roc_auc_score(truth, scored["problematic_score"]))
    assert figures["by"]["group"]["early"] == {"posts": 30, "accuracy": pytest.approx(right[:30].mean())}
    assert [error["text"] for error in figures["worst_errors"]] == table["text"][
        miss[~right].nlargest(3).index
    ].tolist()
    assert "early" in cli("evaluate", run, tmp_path / "new.csv", "--by", "group").ok().out


def test_calibration_error_and_the_bootstrap_interval():
    truth = np.arange(1000) % 10 < 7
    assert calibration_error(truth, np.full(1000, 0.95)) == pytest.approx(0.25)
    predicted = truth ^ (np.arange(1000) % 7 == 0)
    draws = np.random.default_rng(1).integers(1000, size=(300, 1000))
    expected = np.quantile([f1_score(truth[rows], predicted[rows], average="macro") for rows in draws], [0.025, 0.975])
    assert classification_metrics(truth, predicted, "ab")["macro_f1_interval"] == pytest.approx(expected, abs=0.006)


@needs_corpora
def test_hatecheck_is_broken_down_and_never_trained_on(run, tmp_path, encoder):
    figures = cli("evaluate", run, "hatecheck", "--data-dir", CORPORA, "--json").json()
    assert (figures["posts"], len(figures["by"]["functionality"]), len(figures["by"]["target"])) == (3728, 29, 8)
    config = write_config(tmp_path, encoder, datasets=["hatecheck"], data_dir=str(CORPORA))
    assert "is a test suite" in cli("train", config).error()


def test_a_label_that_means_otherwise_to_the_model_is_not_guessed(tmp_path, encoder):
    FORUM.assign(label=(FORUM["label"] == "none").astype(int)).to_csv(tmp_path / "reversed.csv")
    datasets = {"reversed": {"path": tmp_path / "reversed.csv", "text": "post", "problematic": [0]}}
    config = {"output": tmp_path / "run", "model": {"encoder": encoder}, "datasets": datasets}
    train(config, "trainer.max_steps=1", "wandb.mode=disabled")
    assert "--problematic" in cli("evaluate", tmp_path / "run", tmp_path / "reversed.csv").error()
