import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from mtlhate import Detector
from mtlhate.evaluation.metrics import classification
from tests.support import DEMO, FORUM, cli, metrics

REPORTS = pd.read_json(DEMO / "reports.jsonl", lines=True)


@pytest.mark.parametrize("seed", range(10))
def test_f1_is_scikit_learns(seed):
    truth, predicted = np.random.default_rng(seed).integers(0, 4, (2, 3 + seed))
    figures = classification(truth, predicted, list("abcde"))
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
