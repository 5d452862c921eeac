import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from mtlhate import Detector, MtlhateError, audit, evaluate
from mtlhate.data import category_labels
from tests.support import CHAT, DATASETS, cli, metrics, write_config

CATEGORIES = {"hate": ["hate"], "abuse": ["abuse", "hate"], "insult": {"labels": ["abuse"], "unknown": ["hate"]}}
TEXTS = "Well now " + CHAT["message"]


@pytest.fixture(scope="module")
def model(tmp_path_factory, encoder):
    """Its policy is `abuse`, so its verdict differs from its category `hate`."""
    folder = tmp_path_factory.mktemp("categories")
    settings = {"model": {"policy": ["abuse"]}, "trainer": {"max_epochs": 10}, "training": {"learning_rate": 3e-3}}
    config = write_config(folder, encoder, datasets={"chat": DATASETS["chat"] | {"categories": CATEGORIES}}, **settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(category_labels, "MIN_TRAINING_POSTS", 5)
        patch.setattr(category_labels, "MIN_VALIDATION_POSTS", 1)
        cli("train", config).ok()
    return folder / "run"


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The same posts as stand-ins for Davidson and HateCheck."""
    monkeypatch.setenv("MTLHATE_DATA", str(tmp_path))
    for name in ("davidson", "hatecheck"):
        (tmp_path / name).mkdir()
    classes = CHAT["verdict"].map({"hate": 0, "abuse": 1, "neutral": 2})
    pd.DataFrame({"tweet": TEXTS, "class": classes}).to_csv(tmp_path / "davidson/labeled_data.csv")
    gold = classes.map({0: "hateful", 1: "non-hateful", 2: "non-hateful"})
    cases = pd.DataFrame({"test_case": TEXTS, "label_gold": gold, "functionality": "any", "target_ident": ""})
    cases.to_csv(tmp_path / "hatecheck/test_suite_cases.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "category", "labels"),
    [
        (["hatecheck"], "hate", ["hate"]),
        (["hatecheck", "--category", "problematic"], "problematic", ["hate"]),
        (["hatecheck", "--verdict", "policy"], "problematic", ["hate"]),
        (["davidson"], "abuse", ["hate", "abuse"]),
        (["davidson", "--problematic", "hate"], "hate", ["hate"]),
        (["davidson", "--problematic", "offensive"], "problematic", ["abuse"]),
        (["davidson", "--category", "hate"], "hate", ["hate"]),
        (["davidson", "--category", "hate", "--problematic", "offensive"], "hate", ["abuse"]),
    ],
)
def test_a_dataset_is_judged_by_the_category_that_it_labels_or_the_named_one(model, data, arguments, category, labels):
    result, detector = cli("evaluate", model, *arguments, "--json").json(), Detector.load(model, precision="fp32")
    scores, truth = detector.predict(TEXTS)[f"{category}_score"], CHAT["verdict"].isin(labels)
    threshold = detector.categories.get(category, detector.threshold)
    assert (result["verdict"]["category"], result["verdict"]["threshold"]) == (category, threshold)
    assert result["confusion"] == confusion_matrix(truth, scores >= threshold).tolist()
    assert result["verdict"]["auroc"] == pytest.approx(roc_auc_score(truth, scores))
    assert sum(result["sides"]["problematic"].values()) == truth.sum()


def test_an_audit_agrees_with_evaluate(model, data):
    audited, evaluated = audit(model, scale=0.01)["sets"]["hatecheck"], evaluate(model, "hatecheck")
    assert (audited["judged_by"], audited["by"]) == ("hate", evaluated["by"])
    assert "hatecheck: the category hate" in cli("evaluate", model, "hatecheck").ok().out


def test_rows_whose_labels_do_not_tell_the_category_are_left_out(model):
    result = evaluate(model, "chat", category="insult")
    assert result["sides"] == {"problematic": {"abuse": 45}, "harmless": {"neutral": 70}, "left out": {"hate": 40}}
    classes = metrics(model)["test"]["chat"]["classes"]
    judged = result["verdict"]["classes"]
    assert [judged[side]["posts"] for side in judged] == [classes[label]["posts"] for label in ("neutral", "abuse")]


def test_a_model_without_the_category_gives_its_verdict_unless_the_category_is_named(run, data):
    assert evaluate(run, "hatecheck")["verdict"]["category"] == "problematic"
    with pytest.raises(MtlhateError, match="no category 'hate'"):
        evaluate(run, "hatecheck", category="hate")


def test_each_categorys_thresholds_are_measured_against_its_own_labels_where_there_are_any(model, data):
    scored, is_hate = Detector.load(model, precision="fp32").predict(TEXTS), CHAT["verdict"] == "hate"
    columns = pd.DataFrame({"text": TEXTS, "Hate": is_hate, "rude": CHAT["verdict"] == "abuse"})
    for result in (evaluate(model, "davidson"), evaluate(model, columns, label_column=["Hate", "rude"])):
        tables = result["thresholds"]
        assert (tables["hate"]["against"], tables["insult"]["against"]) == ("own labels", "problematic labels")
        for name, truth in (("hate", is_hate), ("insult", CHAT["verdict"] != "neutral")):
            recalls = [(scored[f"{name}_score"][truth] >= row["threshold"]).mean() for row in tables[name]["rows"]]
            assert [row["recall"] for row in tables[name]["rows"]] == pytest.approx(recalls)
