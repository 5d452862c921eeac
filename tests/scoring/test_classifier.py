import json
import shutil

import pandas as pd
import pytest
import torch
import transformers
from sklearn.metrics import roc_auc_score

from mtlhate import MtlhateError, TransformersClassifier
from mtlhate.scoring.classifier import load_scorer
from tests.support import FORUM, cli, make_encoder

POSTS = [*FORUM["post"][:20], " ".join(FORUM["post"][:20])]
MULTI_LABEL = {"problem_type": "multi_label_classification"}


def make_classifier(folder, labels, family="bert", **settings):
    make_encoder(folder, family, id2label=dict(enumerate(labels)), initializer_range=0.5, **settings)
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(folder)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    return folder


def by_pipeline(folder, longest=48):
    answers = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")(
        POSTS, truncation=True, max_length=longest
    )
    return pd.DataFrame([{output["label"]: output["score"] for output in answer} for answer in answers])


def test_a_multi_label_classifier_gives_the_pipelines_scores_as_categories(tmp_path):
    folder = make_classifier(tmp_path, ["toxic", "obscene", "identity_hate", "female"], **MULTI_LABEL)
    expected, classifier = by_pipeline(folder), TransformersClassifier(folder)
    predicted = classifier.predict(POSTS)
    assert classifier.outputs["problematic"] == ["toxic", "identity_hate"]
    highest = expected[["toxic", "identity_hate"]].max(axis=1)
    assert predicted["problematic_score"].tolist() == pytest.approx(highest.tolist(), abs=1e-4)
    assert predicted["problematic"].tolist() == (highest >= 0.5).tolist()
    assert predicted["hate_score"].tolist() == pytest.approx(expected["identity_hate"].tolist(), abs=1e-4)
    assert predicted["categories"].str.contains("profanity").tolist() == (expected["obscene"] >= 0.5).tolist()
    named = TransformersClassifier(folder, flag_on=["female"]).predict(POSTS)
    assert named["problematic_score"].tolist() == pytest.approx(expected["female"].tolist(), abs=1e-4)
    assert "categories" not in named


@pytest.mark.parametrize(("family", "longest"), [("bert", 48), ("roberta", 47), ("distilbert", 48)])
def test_a_softmax_classifier_sums_its_problematic_classes(tmp_path, family, longest):
    folder = make_classifier(tmp_path, ["Hate Speech", "offensive", "NOT-HATE"], family)
    scores = TransformersClassifier(folder).predict(POSTS)["problematic_score"]
    assert scores.tolist() == pytest.approx((1 - by_pipeline(folder, longest)["NOT-HATE"]).tolist(), abs=1e-4)


def test_empty_posts_score_nothing_and_a_series_keeps_its_index(tmp_path):
    classifier = TransformersClassifier(make_classifier(tmp_path, ["toxic"]))
    predicted = classifier.predict(pd.Series([None, " ", "Hello"], index=[7, 3, 5]))
    assert (predicted["problematic_score"] > 0).to_dict() == {7: False, 3: False, 5: True}
    assert classifier.predict([]).empty


@pytest.mark.parametrize("labels", [["LABEL_0", "LABEL_1"], ["toxic", "neutral", "nasty"]])
def test_outputs_that_leave_doubt_must_be_named(tmp_path, labels):
    folder = make_classifier(tmp_path, labels)
    with pytest.raises(MtlhateError, match=f"--flag-on. It has: '{labels[0]}'"):
        load_scorer(folder)
    with pytest.raises(MtlhateError, match="has no output 'rude'"):
        load_scorer(folder, flag_on=["rude"])
    assert load_scorer(folder, flag_on=labels[-1:]).outputs == {"problematic": labels[-1:]}


def test_what_is_no_classifier_is_refused_and_no_code_of_its_own_runs(tmp_path, encoder, run):
    with pytest.raises(MtlhateError, match="nor a Transformers sequence classifier"):
        load_scorer(encoder)
    with pytest.raises(MtlhateError, match="--flag-on is for Transformers"):
        load_scorer(run, flag_on=["toxic"])
    folder = shutil.copytree(encoder, tmp_path / "custom")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(MtlhateError, match="brings its own code"):
        load_scorer(folder)
    assert not (tmp_path / "ran").exists()


def test_evaluate_measures_a_classifier_and_says_which_output_counts(tmp_path):
    folder = make_classifier(tmp_path / "model", ["LABEL_0", "LABEL_1"])
    truth = [row % 3 == 0 for row in range(len(POSTS))]
    pd.DataFrame({"text": POSTS, "label": truth}).to_csv(tmp_path / "posts.csv", index=False)
    assert "--flag-on" in cli("evaluate", folder, tmp_path / "posts.csv").error()
    result = cli("evaluate", folder, tmp_path / "posts.csv", "--flag-on", "LABEL_1", "--json")
    verdict, scores = result.json()["verdict"], by_pipeline(folder)["LABEL_1"]
    assert (verdict["name"], verdict["posts"]) == ("LABEL_1", len(POSTS))
    assert verdict["auroc"] == pytest.approx(roc_auc_score(truth, scores))
    assert verdict["accuracy"] == pytest.approx(((scores >= 0.5) == truth).mean())
    assert "these outputs count: 'LABEL_1'" in result.err
