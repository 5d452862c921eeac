import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, f1_score, roc_auc_score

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
    assert classification_metrics(truth * 0, predicted, list("abcde"))["macro_f1"] is None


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
    (passed, false_flags), (missed, caught) = confusion_matrix(truth[:30], scored["problematic"][:30])
    assert figures["by"]["group"]["early"] == pytest.approx(
        {
            "posts": 30,
            "accuracy": right[:30].mean(),
            "flag_rate": (false_flags + caught) / 30,
            "harmless": passed + false_flags,
            "false_positive_rate": false_flags / (passed + false_flags),
            "problematic": missed + caught,
            "recall": caught / (missed + caught),
        }
    )
    assert [error["text"] for error in figures["worst_errors"]] == table["text"][
        miss[~right].nlargest(3).index
    ].tolist()
    shown = cli("evaluate", run, tmp_path / "new.csv", "--by", "group").ok().out.partition("By group")[2]
    assert all(words in shown for words in ("early", "false-positive rate", "recall"))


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


def test_a_trained_dataset_is_not_mistaken_for_another_file_of_its_name(tmp_path, encoder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FORUM.to_csv("mine.csv", index=False)
    datasets = {"mine": {"path": "mine.csv", "text": "post", "problematic": ["hate"]}}
    cli("train", write_config(tmp_path, encoder, datasets=datasets), "trainer.max_steps=1").ok()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    other_posts, other_labels = FORUM.assign(post="So " + FORUM["post"]), FORUM.assign(label=np.roll(FORUM["label"], 7))
    for other in (other_posts, other_labels, FORUM[:100]):
        other.to_csv("mine.csv", index=False)
        assert "does not have the posts and labels" in cli("evaluate", "../run", "mine").error()
    FORUM[::-1].to_csv("mine.csv", index=False)
    again = cli("evaluate", "../run", "mine", "--json").json()
    assert again["confusion"] == metrics(tmp_path / "run")["test"]["mine"]["confusion"]
