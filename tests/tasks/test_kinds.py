"""Multi-label, regression, voted and auxiliary datasets, from their files to their columns."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import pearsonr
from sklearn.metrics import f1_score, roc_auc_score

import mtlhate
from mtlhate import Detector, FrameDataset, MtlhateError, MultiLabelTask, MultiTaskDataModule, MultiTaskModule
from tests.support import CHAT, DATASETS, FORUM, cli, metrics, write_config

KIND = CHAT["verdict"]
WIKI = pd.DataFrame(
    {
        "comment": CHAT["message"],
        "toxic": np.where(KIND != "neutral", "Yes", "no"),
        "hate": (KIND == "hate").astype("Int64").mask(CHAT.index % 4 == 0),
    }
)
RATINGS = pd.concat(  # a row for each of two raters
    [
        pd.DataFrame({"text": FORUM["post"], "rudeness": np.where(FORUM["label"] == "hate", 80, 20) + bias})
        for bias in (-10, 10)
    ]
)
VOTED = pd.DataFrame({"text": "so " + CHAT["message"]} | {k: 1 + 5 * (k == KIND) for k in ("hate", "abuse", "neutral")})
ENTRIES = {
    "wiki": {"text": "comment", "task": "multilabel", "label": ["toxic", "hate"], "problematic": ["toxic"]},
    "ratings": {"task": "regression", "label": "rudeness"},
    "voted": {"votes": ["hate", "abuse", "neutral"], "problematic": ["hate", "abuse"]},
}
FRAMES = {"wiki": WIKI, "ratings": RATINGS, "voted": VOTED}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("mixed")
    datasets = {"topic": DATASETS["forum"] | {"problematic": None, "auxiliary": True}}
    for name, frame in FRAMES.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
        datasets[name] = ENTRIES[name] | {"path": str(folder / f"{name}.csv")}
    training = {"learning_rate": 3e-3, "class_balance": 0, "batch_size": 64, "join_rate": 0, "disguise_rate": 0}
    settings = {"training": training, "trainer": {"max_epochs": 25}, "wandb": {"mode": "offline", "log_errors": 3}}
    result = cli("train", write_config(folder, encoder, datasets=datasets, **settings)).ok()
    assert all(word in result.out for word in ("pearson", "auroc", "threshold"))
    return folder / "run"


def test_every_kind_learns_and_has_its_metrics(mixed):
    test = metrics(mixed)["test"]
    assert (
        min(test["wiki"]["auroc"], test["wiki"]["macro_f1"], test["ratings"]["pearson"], test["voted"]["macro_f1"])
        > 0.7
    )
    assert [name for name, own in test.items() if own["verdicts"]] == ["wiki", "voted"]


def test_a_file_is_scored_with_every_head(mixed, tmp_path):
    pd.DataFrame({"text": [*CHAT["message"], ""]}).to_json(tmp_path / "posts.jsonl", orient="records", lines=True)
    cli("predict", mixed, tmp_path / "posts.jsonl", "-o", tmp_path / "out.parquet", "--heads").ok()
    scored = pd.read_parquet(tmp_path / "out.parquet")
    assert scored.iloc[-1][["wiki_label", "ratings_value", "voted_label", "topic_label"]].isna().all()
    thresholds = Detector.load(mixed).model.heads.tasks[1].thresholds
    assert thresholds["toxic"] != 0.5
    assert (
        scored["wiki_label"][:-1].str.contains("toxic").tolist()
        == (scored["wiki_p_toxic"][:-1] >= thresholds["toxic"]).tolist()
    )


def test_the_heads_learn_the_mean_rating_and_the_share_of_votes(mixed):
    detector = Detector.load(mixed)
    ratings = detector.predict(FORUM["post"], heads=True)["ratings_value"].groupby(FORUM["label"]).median()
    assert ratings.tolist() == pytest.approx([80, 20], abs=9)
    neutral = detector.predict(VOTED["text"][KIND == "neutral"], heads=True)
    assert neutral["voted_p_neutral"].median() == pytest.approx(6 / 8, abs=0.1)


@pytest.mark.parametrize(
    ("name", "metric"), [("wiki", "auroc"), ("ratings", "pearson"), ("voted", "macro_f1"), ("topic", "macro_f1")]
)
def test_evaluate_agrees_with_training(mixed, name, metric):
    assert cli("evaluate", mixed, name, "--json").json()[metric] == pytest.approx(
        metrics(mixed)["test"][name][metric], abs=1e-5
    )
    assert f"the head of {name}" in cli("evaluate", mixed, name).ok().out


def test_auxiliary_heads_have_no_say_in_the_verdict(mixed):
    scored = Detector.load(mixed).predict(FORUM["post"], heads=True)
    judges = scored["wiki_p_toxic"] + 1 - scored["voted_p_neutral"]
    assert scored["mean_score"].corr(judges, "spearman") == pytest.approx(1, abs=1e-4)


def test_the_export_gives_every_head(mixed, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    mtlhate.export(mixed, tmp_path / "onnx", verdict="mv")
    detector = Detector.load(mixed)
    ids = np.array(detector.prepare(["you fool"]).windows, np.int64)
    session = onnxruntime.InferenceSession(tmp_path / "onnx" / "model.onnx")
    wiki, rating = session.run(
        ["wiki_probabilities", "ratings_values"], {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    )
    expected = detector.predict("you fool", heads=True).loc[0, ["wiki_p_toxic", "wiki_p_hate", "ratings_value"]]
    assert [*wiki[0], *rating[0]] == pytest.approx(expected.tolist(), abs=1e-3)


def test_a_model_of_auxiliary_tasks_alone_gives_its_heads_and_no_verdict(tmp_path, encoder):
    config = write_config(tmp_path, encoder, datasets={"ratings": ENTRIES["ratings"]})
    trained = mtlhate.train(config, frames={"ratings": RATINGS})
    assert (trained["mean_test_macro_f1"], trained["best"]["macro_f1"]) == (None, None)
    assert trained["best"]["score"] == pytest.approx(trained["validation"]["ratings"]["pearson"], abs=1e-5)
    FORUM.to_csv(tmp_path / "posts.csv", index=False)
    cli("predict", tmp_path / "run", tmp_path / "posts.csv", "-o", tmp_path / "out.csv").ok()
    assert list(pd.read_csv(tmp_path / "out.csv")) == ["post", "label", "unreadable", "ratings_value"]
    for command in (
        ["explain", tmp_path / "run", "a post"],
        ["adapt", tmp_path / "run", tmp_path / "posts.csv", "-o", tmp_path / "new"],
    ):
        assert "needs a verdict" in cli(*command).error()


def test_a_missing_label_gets_no_gradient(encoder):
    data = MultiTaskDataModule([FrameDataset("wiki", WIKI, **ENTRIES["wiki"])], model := {"encoder": encoder})
    module = MultiTaskModule(data.tasks, model)
    batch, *_ = next(iter(data.train_dataloader()))
    logits = torch.zeros(len(batch["wiki"]), 2, requires_grad=True)
    module.objective({"dataset:wiki": lambda _: logits}, torch.zeros(len(logits), 32), batch)[0].backward()
    assert (logits.grad == 0).tolist() == WIKI[["toxic", "hate"]].iloc[batch["wiki"].rows].isna().to_numpy().tolist()


def test_one_loss_object_serves_tasks_of_two_kinds_and_the_datas_tasks_stay_as_they_are(encoder, tmp_path):
    datasets = [FrameDataset(name, FRAMES[name], **ENTRIES[name]) for name in ("wiki", "voted")]
    data = MultiTaskDataModule(datasets, model := {"encoder": encoder})
    module = MultiTaskModule(data.tasks, model, losses=dict.fromkeys(["wiki", "voted"], mtlhate.FocalLoss()))
    assert [loss.multilabel for loss in module.objective.losses.values()] == [True, False]
    module.save_detector(tmp_path / "model", data)
    assert (bool(module.tasks[0].thresholds), data.tasks[0].thresholds) == (True, {})


def test_a_post_is_problematic_if_any_label_says_so_and_unknown_if_one_is_missing():
    task = MultiLabelTask(name="a", labels=["x", "y", "z"], problematic=["x", "y"])
    targets = np.array([[1, np.nan, 0], [0, np.nan, 1], [0, 0, 1], [0.2, 0.6, np.nan]], np.float32)
    np.testing.assert_allclose(task.verdict_targets(targets), [1, np.nan, 0, 0.6])


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_those_of_scikit_learn_and_scipy(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random((200, 3)) < [0.5, 0.2, 0.05]
    scores = (truth + rng.normal(size=truth.shape)) / 8 + 0.4
    known = rng.random(truth.shape) < 0.8
    measured = MultiLabelTask(name="a", labels=list("xyz")).metrics(scores, np.where(known, truth, np.nan))
    columns = [(truth[known[:, c], c], scores[known[:, c], c]) for c in range(3)]
    assert measured["auroc"] == pytest.approx(np.mean([roc_auc_score(t, s) for t, s in columns]))
    assert measured["macro_f1"] == pytest.approx(np.mean([f1_score(t, s >= 0.5) for t, s in columns]))
    rated = mtlhate.RegressionTask(name="a", labels=["x"]).metrics(scores[:, :1], scores[:, 1:2])
    assert rated["pearson"] == pytest.approx(pearsonr(scores[:, 0], scores[:, 1])[0])


def test_a_rare_label_reaches_every_split_and_raters_rows_become_their_mean():
    wiki = FrameDataset("wiki", WIKI.assign(hate=CHAT.index < 10), **ENTRIES["wiki"])
    ratings = FrameDataset("ratings", RATINGS, **ENTRIES["ratings"])
    wiki.setup()
    ratings.setup()
    assert [wiki.targets[wiki.rows(split), 1].sum() for split in range(3)] == [8, 1, 1]
    assert ratings.summary()["dropped"] == {"duplicate": len(FORUM)}
    assert set(ratings.targets[ratings.rows(0), 0]) == {20, 80}


def test_votes_can_be_merged_and_filtered_and_a_row_without_any_is_counted():
    table = VOTED.copy()
    table.loc[:1, ["hate", "abuse", "neutral"]] = [[0, 0, 0], [1, 1, 2]]
    merged = {"labels": {"hate": "bad", "abuse": "bad"}, "problematic": ["bad"], "least_confidence": 0.6}
    voted = FrameDataset("voted", table, **ENTRIES["voted"] | merged)
    voted.setup()
    assert voted.task.labels == ["bad", "neutral"]
    assert voted.summary()["dropped"] == {"no label": 1, "uncertain label": 1}
    assert set(voted.targets[voted.rows(0), 0]) == {7 / 8, 2 / 8}


@pytest.mark.parametrize(
    ("name", "cells", "settings", "cause"),
    [
        ("wiki", {"hate": "maybe"}, {}, "'hate': 'maybe' is not a number"),
        ("wiki", {"hate": -1}, {}, "neither yes, no nor a share"),
        ("wiki", {"hate": 0}, {}, "needs a yes and a no"),
        ("wiki", {}, {"problematic": ["threat"]}, "'threat' in 'problematic' does not occur"),
        ("wiki", {}, {"task": None}, "Set task: multilabel"),
        ("wiki", {}, {"label": ["toxic", "threat"]}, "no column 'threat'"),
        ("ratings", {"rudeness": "3,5"}, {}, "'3,5' is not a number"),
        ("ratings", {"rudeness": "inf"}, {}, "'inf' is not a number"),
        ("ratings", {"rudeness": 3}, {}, "two different values"),
        ("ratings", {}, {"problematic": ["rudeness"]}, "cannot have 'problematic'"),
        ("voted", {"hate": -1}, {}, "negative number of votes"),
        ("voted", {}, {"label": "hate"}, "both 'label' and 'votes'"),
        ("voted", {}, {"auxiliary": True}, "remove 'problematic'"),
    ],
)
def test_labels_that_make_no_sense_are_refused_with_the_cause(encoder, name, cells, settings, cause):
    with pytest.raises(MtlhateError, match=cause):
        dataset = FrameDataset(name, FRAMES[name].assign(**cells), **ENTRIES[name] | settings)
        MultiTaskDataModule([dataset], {"encoder": encoder}).setup()


def test_a_multi_label_head_is_measured_on_a_new_file(mixed, tmp_path):
    new = WIKI.assign(comment="Well now " + WIKI["comment"])
    new.to_csv(tmp_path / "new.csv")
    scored, known = Detector.load(mixed, precision="fp32").predict(new["comment"], heads=True), new["hate"].notna()
    toxic = roc_auc_score(KIND != "neutral", scored["wiki_p_toxic"])
    hate = roc_auc_score(new["hate"][known].astype(int), scored["wiki_p_hate"][known])
    result = cli("evaluate", mixed, tmp_path / "new.csv", "--json", "-o", tmp_path / "report.html").json()
    assert (result["head"], result["auroc"]) == ("wiki", pytest.approx((toxic + hate) / 2))
    assert result["verdict"]["auroc"] == pytest.approx(roc_auc_score(KIND != "neutral", scored["problematic_score"]))
    assert "Thresholds for wiki_p_hate" in (tmp_path / "report.html").read_text()
    renamed = mtlhate.evaluate(mixed, new.set_axis(["text", "a", "b"], axis=1), head="wiki", label_column=["a", "b"])
    assert renamed["labels"] == result["labels"]
    partial = mtlhate.evaluate(mixed, new.drop(columns="toxic"), head="wiki", errors=2)
    assert (partial["auroc"], partial["verdict"]) == (pytest.approx(hate), None)


def test_a_regression_head_is_measured_and_compared_on_a_new_file(mixed, tmp_path):
    new = RATINGS.assign(text="Well now " + RATINGS["text"])
    new.to_csv(tmp_path / "new.csv")
    means, detector = new.groupby("text")["rudeness"].mean(), Detector.load(mixed, precision="fp32")
    values = detector.predict(means.index, heads=True)["ratings_value"].to_numpy()
    result = cli("evaluate", mixed, tmp_path / "new.csv", "--json").json()
    assert (result["head"], result["posts"]) == ("ratings", len(means))
    assert result["pearson"] == pytest.approx(np.corrcoef(means, values)[0, 1])
    assert result["worst_errors"][0]["text"] == (means - values).abs().idxmax()
    options = ["--against", mixed, "-o", tmp_path / "report.html"]
    assert "difference in pearson" in cli("evaluate", mixed, tmp_path / "new.csv", *options).ok().out
    for parameter in detector.model.heads["dataset:ratings"].parameters():
        parameter.data *= -1
    comparison = mtlhate.evaluate(mixed, new, against=detector)["comparison"]
    assert comparison["interval"][0] < comparison["difference"] == pytest.approx(2 * result["pearson"])
    assert comparison["better"] > comparison["worse"]


def test_any_head_can_be_named_and_labels_that_do_not_fit_it_are_refused(mixed):
    votes = VOTED.assign(text="Well now " + VOTED["text"])
    plain = pd.DataFrame({"text": votes["text"], "label": KIND})
    by_votes, by_labels = (mtlhate.evaluate(mixed, file, head="voted") for file in (votes, plain))
    assert by_votes["confusion"] == by_labels["confusion"] and len(by_labels["classes"]) == 3
    for file, options, cause in [
        (plain, {"head": "wikki"}, "Did you mean 'wiki'"),
        (plain, {"head": "wiki"}, "has the labels toxic, hate"),
        (plain, {"head": "topic"}, "'abuse' in 'the data' does not occur"),
        (plain, {"head": "ratings", "label_column": "label"}, "is not a number"),
        (RATINGS, {"head": "ratings", "problematic": ["rudeness"]}, "no labels that could be problematic"),
        (WIKI.assign(rudeness=1), {}, "several heads: wiki, ratings"),
        ("wiki", {"head": "ratings"}, "another kind of task"),
    ]:
        with pytest.raises(MtlhateError, match=cause):
            mtlhate.evaluate(mixed, file, **options)
