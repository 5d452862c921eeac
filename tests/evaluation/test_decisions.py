"""Thresholds, the expected precision, the report, and the comparison of two models."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.metrics import f1_score, precision_score, recall_score

from mtlhate import Detector, MtlhateError, TransformersClassifier, evaluate, train
from mtlhate.evaluation.thresholds import at_prevalence
from tests.scoring.test_classifier import make_classifier
from tests.support import DEMO, FORUM, cli, write_config

REPORTS = pd.read_json(DEMO / "reports.jsonl", lines=True)
POSTS = pd.DataFrame({"text": REPORTS["body"], "label": (REPORTS["action"] == "remove") ^ (REPORTS.index % 7 == 0)})


@pytest.fixture(scope="module")
def other(tmp_path_factory, encoder):
    """It has seen some of the posts, and tells copies by another cleaning than `run` does."""
    folder = tmp_path_factory.mktemp("other")
    REPORTS[:60].to_csv(folder / "reports.csv")
    datasets = {"reports": {"path": str(folder / "reports.csv"), "text": "body", "label": "action"}}
    datasets["reports"]["problematic"] = ["remove"]
    train(write_config(folder, encoder, datasets=datasets, model={"cleaning": "paper"}), "trainer.max_steps=2")
    return folder / "run"


def test_each_threshold_has_its_rates_and_those_of_traffic_with_that_prevalence(run):
    """Ten copies of each harmless post make such traffic."""
    traffic = pd.concat([POSTS, *[POSTS[~POSTS["label"]]] * 9])
    detector = Detector.load(run, precision="fp32")
    result = evaluate(detector, POSTS, prevalence=traffic["label"].mean())
    scores, rows = detector.predict(POSTS["text"])["problematic_score"], result["thresholds"]["problematic"]["rows"]
    for row in [row for row in rows if row["flagged"]]:
        flagged = scores >= row["threshold"]
        assert row["precision"] == pytest.approx(precision_score(POSTS["label"], flagged))
        assert row["recall"] == pytest.approx(recall_score(POSTS["label"], flagged))
        assert row["expected_precision"] == pytest.approx(precision_score(traffic["label"], flagged[traffic.index]))
        assert row["expected_flag_rate"] == pytest.approx(flagged[traffic.index].mean())
    (own,) = [row for row in rows if row["own"]]
    assert own["threshold"] == detector.threshold
    assert own["precision"] > own["expected_precision"] == pytest.approx(result["at_prevalence"]["precision"])


def test_the_interval_of_the_expected_precision_holds():
    rng, truly = np.random.default_rng(0), 0.02 * 0.8 / (0.02 * 0.8 + 0.98 * 0.02)
    samples = zip(rng.binomial(300, 0.02, 200), rng.binomial(100, 0.8, 200), strict=True)
    intervals = [at_prevalence([[300 - f, f], [100 - c, c]], 0.02)["precision_interval"] for f, c in samples]
    assert 0.9 < np.mean([low <= truly <= high for low, high in intervals]) < 0.99
    assert at_prevalence([[50, 0], [10, 40]], 0.02)["precision_interval"][0] < 0.3, "50 posts prove little"
    assert at_prevalence([[50, 0], [50, 0]], 0.02)["precision"] is None


def test_the_report_keeps_posts_as_text(run, other, tmp_path):
    posts = POSTS.assign(text=POSTS["text"] + " <script>alert(1)</script>", group="<b>")
    posts.to_csv(tmp_path / "posts.csv")
    options = ["-o", tmp_path / "report.html", "--prevalence", "0.02", "--against", other, "--by", "group"]
    shown = cli("evaluate", run, tmp_path / "posts.csv", *options).ok().out
    result = cli("evaluate", run, tmp_path / "posts.csv", *options[2:], "--json").json()
    precision, page = result["at_prevalence"]["precision"], (tmp_path / "report.html").read_text()
    assert all(words in shown for words in ("If 2% of your posts", f"{precision:.3f}", "McNemar", "Where the first is"))
    assert all(words in page for words in (f"{precision:.1%} of its flags", "&lt;script&gt;", "Worst errors", "<img"))
    assert "<script" not in page and "<th><b>" not in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prevalence": 2}, "such as 0.02 for 2%"),
        ({"prevalence": float("nan")}, "between 0 and 1"),
        ({"prevalence": 0.1, "dataset": POSTS[POSTS["label"]]}, "both harmless and problematic"),
        ({"output": "posts.csv"}, "ends in .html"),
        ({"against": "./nowhere"}, "not a model folder"),
    ],
)
def test_bad_options_are_refused(run, options, cause):
    with pytest.raises(MtlhateError, match=cause):
        evaluate(run, **{"dataset": POSTS} | options)


def test_two_models_are_compared_on_the_posts_that_neither_has_seen(run, other):
    posts = pd.concat([POSTS, pd.DataFrame({"text": FORUM["post"], "label": FORUM["label"] == "hate"})])
    seen = [evaluate(model, posts)["left_out"]["seen in training"] for model in (run, other)]
    result, reverse = evaluate(run, posts, against=other), evaluate(other, posts, against=run)
    assert min(seen) > 40
    assert result["posts"] == result["against"]["posts"] == len(posts) - sum(seen)
    assert result["verdict"] == reverse["against"]["verdict"]
    assert result["comparison"]["difference"] == -reverse["comparison"]["difference"]
    held_out = evaluate(other, "reports")["posts"]
    assert evaluate(run, "reports", against=other)["posts"] == held_out


def test_the_paired_test_and_the_changed_posts_with_a_classifier_on_either_side(run, tmp_path):
    folder = make_classifier(tmp_path / "classifier", ["LABEL_0", "LABEL_1"])
    classifier, truth = TransformersClassifier(folder, flag_on=["LABEL_1"]), POSTS["label"]
    ours, theirs = (model.predict(POSTS["text"])["problematic"] for model in (Detector.load(run), classifier))
    better, worse = (((ours != theirs) & (flagged == truth)).sum() for flagged in (ours, theirs))
    comparison = evaluate(run, POSTS, against=classifier)["comparison"]
    assert (comparison["better"], comparison["worse"]) == (better, worse)
    assert comparison["p_value"] == pytest.approx(2 * binom.cdf(min(better, worse), better + worse, 0.5))
    assert {post["text"]: post["better"] for post in comparison["changed"]} == dict(
        zip(POSTS["text"][ours != theirs], (ours == truth)[ours != theirs], strict=True)
    )

    def difference(rows):
        return np.subtract(*(f1_score(truth[rows], flagged[rows], average="macro") for flagged in (ours, theirs)))

    resamples = np.random.default_rng(1).integers(len(POSTS), size=(200, len(POSTS)))
    assert comparison["difference"] == pytest.approx(difference(POSTS.index))
    assert comparison["interval"] == pytest.approx(np.quantile([*map(difference, resamples)], [0.025, 0.975]), abs=0.04)

    POSTS.to_csv(file := tmp_path / "posts.csv")
    assert "with --against-flag-on" in cli("evaluate", run, file, "--against", folder).error()
    reverse = cli("evaluate", folder, file, "--flag-on", "LABEL_1", "--against", run, "--json").json()["comparison"]
    assert (reverse["better"], reverse["worse"]) == (worse, better)


def test_a_model_does_not_differ_from_itself(run):
    comparison = evaluate(run, POSTS, against=run)["comparison"]
    assert (comparison["p_value"], comparison["interval"], comparison["changed"]) == (1, [0, 0], [])
