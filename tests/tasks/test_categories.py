"""Shared categories, from what labels imply to the columns of a prediction."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import mtlhate
from mtlhate import Detector, FrameDataset, MtlhateError
from mtlhate.data import category_labels
from tests.support import CHAT, DATASETS, FORUM, cli, commands, metrics, weights, write_config, write_examples

NAN = np.nan
GROUPS = FORUM["post"].str.extract("(Tivvian|Grendlish|Zorblin)")[0].where(FORUM["label"] == "hate")
CATEGORIES = {"hate": ["hate"], "abuse": ["abuse", "hate"], "insult": {"labels": ["abuse"], "unknown": ["hate"]}}


@pytest.fixture(scope="module")
def categorised(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("categorised")
    FORUM.assign(whom=GROUPS.where(GROUPS == "Tivvian", "other").where(FORUM["label"] == "hate")).to_csv(
        folder / "f.csv"
    )
    forum = {"path": str(folder / "f.csv"), "categories": {"hate": ["hate"]}, "target": "whom"}
    datasets = {"forum": DATASETS["forum"] | forum, "chat": DATASETS["chat"] | {"categories": CATEGORIES}}
    settings = {
        "model": {"policy": ["hate", "abuse"]},
        "trainer": {"max_epochs": 15},
        "training": {"learning_rate": 3e-3},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(category_labels, "MIN_TRAINING_POSTS", 5)
        patch.setattr(category_labels, "MIN_VALIDATION_POSTS", 1)
        assert (
            "Categories, on all test splits"
            in cli("train", write_config(folder, encoder, datasets=datasets, **settings)).ok().out
        )
    return folder / "run"


def implied(frame, **settings):
    dataset = FrameDataset("a", frame.assign(text=[f"post {n}" for n in range(len(frame))]), **settings)
    dataset.load()
    return dataset.category_targets()


def test_a_label_means_yes_no_or_unknown_and_what_is_no_abuse_is_no_threat():
    found = implied(pd.DataFrame({"label": ["hate", "abuse", "neutral", ""]}), categories=CATEGORIES)
    expected = {
        "hate": [1, 0, 0, NAN],
        "abuse": [1, 1, 0, NAN],
        "insult": [NAN, 1, 0, NAN],
        "threat": [NAN, NAN, 0, NAN],
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, dtype=np.float32))


def test_votes_and_several_labels_imply_categories_too():
    votes = pd.DataFrame({"hate": [1, 3, 0], "abuse": [1, 1, 0], "neutral": [2, 0, 4]})
    found = implied(votes, votes=list(votes), categories=CATEGORIES)
    np.testing.assert_allclose(found[["abuse", "insult"]], [[0.5, 1 / 3], [1, NAN], [0, 0]], rtol=1e-6)
    flags = pd.DataFrame({"rude": [1, 0, 0, None], "vile": [1, 1, 0, 0]})
    rules = {"insult": {"labels": ["rude"], "unknown": ["vile"]}}
    np.testing.assert_equal(
        implied(flags, task="multilabel", label=list(flags), categories=rules)["insult"].to_numpy(), [1, NAN, 0, NAN]
    )


def test_each_category_is_learned_from_the_posts_where_it_is_known(categorised):
    learned = metrics(categorised)["categories"]
    assert list(learned) == ["hate", "abuse", "insult", "target_other", "target_tivvian"]
    assert set(Detector.load(categorised).categories.values()) == {0.5}, "there are too few posts to tune on"
    scored, kind = Detector.load(categorised).predict(CHAT["message"]), CHAT["verdict"]
    assert roc_auc_score(kind == "hate", scored["hate_score"]) > 0.8
    assert roc_auc_score(kind != "neutral", scored["abuse_score"]) > 0.8
    assert roc_auc_score(kind[kind != "hate"] == "abuse", scored["insult_score"][kind != "hate"]) > 0.8


@pytest.mark.parametrize("policy", [(), ["insult"], ["hate", "insult"]])
def test_a_post_is_problematic_exactly_where_a_category_of_the_policy_applies(categorised, policy):
    detector = Detector.load(categorised, policy=policy)
    scored = detector.predict([*CHAT["message"], *FORUM["post"], ""])
    applies = pd.DataFrame({name: scored[f"{name}_score"] >= least for name, least in detector.categories.items()})
    assert scored["categories"].tolist() == [", ".join(row.index[row]) for _, row in applies.iterrows()]
    assert scored["problematic"].equals(applies[list(policy or ["hate", "abuse"])].any(axis=1))
    assert 0 < scored["problematic"].mean() < 1
    assert scored["target"].ne("").any()
    assert scored["target"][~applies["hate"]].eq("").all()
    if len(policy) == 1:
        np.testing.assert_allclose(scored["problematic_score"], scored["insult_score"], atol=1e-5)


def test_the_export_has_each_categorys_score(categorised, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    mtlhate.export(categorised, tmp_path / "onnx")
    detector, names = Detector.load(categorised), ["problematic_score", "hate_score", "insult_score"]
    ids = np.array(detector.prepare(["you fool"]).windows, np.int64)
    session = onnxruntime.InferenceSession(tmp_path / "onnx" / "model.onnx")
    exported = session.run(names, {"input_ids": ids, "attention_mask": np.ones_like(ids)})
    assert np.ravel(exported) == pytest.approx(detector.predict("you fool").loc[0, names].tolist(), abs=1e-4)


def test_a_continued_model_keeps_categories_that_its_new_data_lacks(categorised, tmp_path):
    config = write_config(tmp_path, "", model=None, datasets={"chat": DATASETS["chat"]})
    mtlhate.train(config, f"model.init={categorised}", "model.policy=[insult]", "trainer.max_steps=2")
    assert Detector.load(tmp_path / "run").categories == Detector.load(categorised).categories
    assert weights(tmp_path / "run")["category_logits.weight"].equal(weights(categorised)["category_logits.weight"])


def test_the_guide_and_a_category_with_too_few_posts(tmp_path, encoder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_examples("categories.md", tmp_path)
    tickets = pd.concat([CHAT, CHAT.assign(message="so " + CHAT["message"])])
    tickets.rename(columns={"message": "body", "verdict": "decision"}).to_csv("tickets.csv")
    FORUM.to_csv("posts.csv", index=False)
    train, predict = commands("categories.md")
    rare = "datasets.tickets.categories.threat={labels: [hate], unknown: [abuse]}"
    monkeypatch.setattr(category_labels, "MIN_TRAINING_POSTS", 70)
    result = cli(*train, f"model.encoder={encoder}", "trainer.max_steps=2", "wandb.mode=disabled", rare).ok()
    assert "The category 'threat' is left out: 64 training posts" in result.err
    cli(*predict).ok()
    assert list(pd.read_csv("scored.csv"))[-3:] == ["abuse_score", "off_topic_score", "categories"]
    assert "no such category. Did you mean 'abuse'?" in cli(*predict, "--policy", "abuze").error()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"categories": ["hate"]}, "must map each category"),
        ({"categories": {"joint": ["hate"]}}, "Choose another name"),
        ({"categories": {"hate": {"yes": ["hate"]}}}, "'labels' and 'unknown'"),
        ({"categories": {"hate": ["hat"]}}, "'hat' in 'categories.hate' does not occur"),
        ({"target": "post"}, "Is 'target' the right column"),
    ],
)
def test_a_wrong_declaration_is_refused(tmp_path, encoder, settings, cause):
    with pytest.raises(MtlhateError, match=cause):
        mtlhate.train(write_config(tmp_path, encoder, datasets={"forum": DATASETS["forum"] | settings}))


def test_slack_lowers_the_thresholds_of_the_policy_alone_and_gives_up_no_more_than_it_says(tmp_path, encoder):
    rng = np.random.default_rng(0)
    roses = rng.integers(0, 8, 2500)
    texts = [
        " ".join(rng.permutation([*["rose"] * count, *rng.choice(list("abcdefghij"), 12 - count)])) for count in roses
    ]
    posts = pd.DataFrame({"text": texts, "label": np.where(roses + rng.normal(0, 1.5, 2500) > 4, "bad", "fine")})
    datasets = {"noisy": {"problematic": ["bad"], "categories": {"rude": ["bad"], "loud": ["bad"]}}}
    config = write_config(tmp_path, encoder, datasets=datasets, model={"policy": ["rude"]}, trainer={"max_epochs": 1})
    tight, slack = (
        mtlhate.train(
            config, f"output={tmp_path}/{slack}", f"training.threshold_slack={slack}", frames={"noisy": posts}
        )
        for slack in (0, 0.05)
    )
    assert slack["categories"]["rude"]["threshold"] < tight["categories"]["rude"]["threshold"]
    assert slack["categories"]["loud"] == tight["categories"]["loud"]
    before, after = (run["validation"]["noisy"]["verdicts"]["policy"]["macro_f1"] for run in (tight, slack))
    assert before - 0.05 <= after < before
