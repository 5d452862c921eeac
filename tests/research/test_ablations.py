import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from mtlhate import MtlhateError, MultiTaskDataModule, run_experiment
from mtlhate.config import load_experiment
from mtlhate.data.splits import TEST, VALIDATION
from mtlhate.research.experiments.experiment import Experiment
from tests.support import CHAT, DATASETS, FORUM, cli, metrics, weights, write_config, write_examples

LOSS = """
import torch

class Doubled(torch.nn.Module):
    def forward(self, logits, targets):
        return 2 * torch.nn.functional.cross_entropy(logits, targets, reduction="none")
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory, encoder):
    """An ablation on a dataset of each kind, whose runs all tests share."""
    folder = tmp_path_factory.mktemp("ablations")
    (folder / "losses.py").write_text(LOSS)
    is_hate, is_bad = (FORUM["label"] == "hate") * 1, (CHAT["verdict"] != "neutral") * 1
    own = {"text": FORUM["post"] + " rose", "toxic": is_hate, "long": (FORUM["post"].str.len() > 50) * 1}
    own["spans"] = is_hate.map({1: "[[0, 4]]", 0: "[]"})
    pd.DataFrame(own | {"stars": 3 * is_hate + FORUM.index % 3}).to_csv(folder / "own.csv")
    CHAT.assign(hate=1 + 2 * is_bad, fine=3 - 2 * is_bad, loud=CHAT["message"] + " a").to_csv(folder / "chat.csv")
    datasets = {
        "chat": DATASETS["chat"] | {"path": str(folder / "chat.csv")},
        "tags": {"path": str(folder / "own.csv"), "task": "multilabel", "label": ["toxic", "long"]},
        "stars": {"path": str(folder / "own.csv"), "task": "regression", "label": "stars"},
    }
    experiment = {"protocol": "ablation", "runs": str(folder / "store")}
    return write_config(folder, encoder, datasets=datasets, experiment=experiment, trainer={"max_epochs": 1})


def variants(**named):
    return f"experiment.variants={json.dumps(named)}"


def planned(lab, *overrides):
    return Experiment(load_experiment(lab, overrides))


def held_out(config):
    data = MultiTaskDataModule.from_config(config)
    data.split()
    return {name: [d.rows(side).tolist() for side in (VALIDATION, TEST)] for name, d in data.datasets.items()}


def test_an_ablation_on_every_kind_of_task_with_a_loss_of_ones_own(lab, encoder, tmp_path):
    own = {
        "<b>own$ loss_": {"datasets.chat.loss": f"{lab.parent}/losses.py:Doubled"},
        "no tags": ["datasets.tags=null"],
    }
    options = [f"output={tmp_path}", "experiment.seeds=[0,1,2]", variants(**own)]
    options.append(f"datasets.marked={{path: {lab.parent}/own.csv, task: spans, label: spans}}")
    results = run_experiment(lab, *options)
    assert (results.failures, results.caveats) == ({}, [])
    for row in results.scores.itertuples():
        metric = {"chat": "macro_f1", "tags": "auroc", "stars": "pearson", "marked": "span_f1"}[row.target]
        assert (row.metric, row.score) == (metric, metrics(lab.parent / "store" / row.run)["test"][row.target][metric])

    stars = results.scores.query("target == 'stars'").groupby("model")["score"]
    expected = stats.ttest_rel(stars.get_group("no tags"), stars.get_group("baseline"))
    tests = pd.read_csv(tmp_path / "against-the-baseline-by-dataset.csv", index_col=["model", "dataset"])
    assert len(tests) == 7
    assert tests.loc[("no tags", "stars"), ["95% from", "95% to", "p"]].tolist() == pytest.approx(
        [*expected.confidence_interval(), expected.pvalue], abs=1e-4
    )
    assert results.tables["Against the baseline"]["datasets"].tolist() == [4, 3]

    report = (tmp_path / "report.html").read_text()
    shown = report.partition("<details>")[0]
    facts = [str(encoder), "own.csv", "training.batch_size=32", "fixed, with seed 0", "losses.py:Doubled", "Holm"]
    assert [fact for fact in facts if fact not in shown] == []
    assert "<b>" not in report
    assert r"own\$ loss\_" in (tmp_path / "against-the-baseline.tex").read_text()
    latex = (tmp_path / "score-on-the-test-split.tex").read_text()
    means, half_widths = (table.loc["no tags", "stars"] for table in list(results.tables.values())[:2])
    assert rf"{abs(means):.3f} $\pm$ {half_widths:.3f}" in latex
    assert r"macro\_f1 for chat, auroc for tags" in latex
    again = cli("experiment", lab, *options).ok()
    assert "9 runs, 0 to train" in again.out
    assert len(re.findall(r"seed\d-.* no tags", again.out)) == 3
    assert "corrected p" in again.out
    assert again.err.count("using 'message' as text") == 1


@pytest.mark.parametrize(
    ("key", "loss", "cause"),
    [
        ("chat", {"class_path": "{}/losses.py:Doubld"}, "losses.py has no class 'Doubld'. Did you mean 'Doubled'"),
        ("chat", {"class_path": "focal", "init_args": {"gama": 1}}, "gama"),
        ("chatt", {"class_path": "focal"}, "Did you mean 'chat'"),
    ],
)
def test_a_mistake_in_a_variant_is_found_before_any_training(lab, key, loss, cause):
    loss = loss | {"class_path": loss["class_path"].format(lab.parent)}
    with pytest.raises(MtlhateError, match=f"variants.mine.*{cause}"):
        planned(lab, variants(mine={f"datasets.{key}.loss": loss}))


def test_no_seed_or_variant_moves_a_validation_or_test_post(lab, tmp_path):
    chat = pd.read_csv(lab.parent / "chat.csv")
    pd.concat([chat.assign(message=chat["message"] + " pile")[:40], chat]).to_csv(tmp_path / "more.csv")
    moving = {
        "rewritten": {"datasets.chat.text": "loud"},
        "votes": {"datasets": {"chat": {"votes": ["hate", "fine"], "label": None, "problematic": ["hate"]}}},
        "longer": {"datasets.chat.path": f"{tmp_path}/more.csv"},
    }
    job = planned(lab, "experiment.seeds=[0,1]", variants(paper={"model.cleaning": "paper"}, **moving))
    expected = held_out(job.runs[0].config)
    assert len(job.runs) == 10
    for run in job.runs:
        shift = 40 if "more.csv" in run.config.datasets["chat"].path else 0
        assert held_out(run.config) == expected | {"chat": [[row + shift for row in s] for s in expected["chat"]]}
    assert sum(bool(run.config.split_file) for run in job.runs) >= 2 * len(moving)
    assert job.caveats == [
        "The variant 'votes' is tested against other labels of 'chat', so its score there means something else."
    ]


def test_a_variant_that_lacks_test_posts_is_marked_or_refused(lab, tmp_path):
    test = held_out(planned(lab).runs[0].config)["chat"][1]
    fewer = variants(fewer={"datasets.chat.path": f"{tmp_path}/fewer.csv"})
    CHAT.drop(test[:1]).to_csv(tmp_path / "fewer.csv")
    assert planned(lab, fewer).caveats == [f"The variant 'fewer' lacks 1 of the {len(test)} test posts of 'chat'."]
    CHAT.drop(test[:5]).to_csv(tmp_path / "fewer.csv")
    with pytest.raises(MtlhateError, match=f"variants.fewer': It has only {len(test) - 5} of the {len(test)} test"):
        planned(lab, fewer)


def test_a_variants_runs_are_new_after_its_own_data_changed(lab, tmp_path):
    names = []
    for rows in (100, 100, 120):
        FORUM[:rows].to_csv(tmp_path / "forum.csv")
        added = variants(more={"datasets.forum": DATASETS["forum"] | {"path": f"{tmp_path}/forum.csv"}})
        names.append([run.folder.name for run in planned(lab, added).runs])
    assert names[0] == names[1]
    assert [old == new for old, new in zip(names[0], names[2], strict=True)] == [True, False]


def test_a_variant_may_take_another_recipe_or_be_removed(lab):
    job = planned(lab, variants(plain={"recipe": "plain"}, gone=["model.dropout=0.1"]), "experiment.variants.gone=null")
    direct = load_experiment(lab, ["recipe=plain"])
    assert len(job.runs) == 2
    assert job.runs[1].config.model == direct.model != job.runs[0].config.model
    assert job.runs[1].config.training == direct.training


def test_a_variant_that_changes_nothing_is_pointed_out(lab):
    job = planned(lab, variants(same={"training.batch_size": 32}))
    assert (len(job.runs), job.caveats) == (
        1,
        ["The variant 'same' changes nothing that is learned: it is the baseline."],
    )


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ([variants(a=["training.bach_size=1"])], "variants.a': Unknown key 'training.bach_size'"),
        ([variants(a=["trainer.max_epoch=1"])], "variants.a': Unknown key 'trainer.max_epoch'"),
        ([variants(a=["datasets.chat.label=nothing"])], "variants.a': .*nothing"),
        ([variants(a=["split_seed=1"])], "only be set for the whole experiment"),
        ([variants(a=["datasets.chat.group=verdict"])], "The split stays fixed"),
        ([variants(a=["experiment.seeds=[1]"])], "cannot be changed here"),
        ([variants(a=[{"seed": 1}])], "Write {key: value"),
        ([variants(a=["datasets.chat=null"]), "experiment.targets=[chat]"], "keeps none"),
        ([variants(a=[]), "experiment.protocol=targeted"], "goes with the protocol 'ablation'"),
        (["experiment.seeds=[0,-1]"], "between 0 and"),
        (["experiment.protocol=targeted", "experiment.last_stage=[model.pooling=first]"], "keeps the model"),
        (["experiment.protocol=leave_one_out", "experiment.left_out_together=[chat,tags]"], "a list of groups"),
        (["trainer.devices=2", "datasets.chat.loss=__main__:Own"], "__main__:Own"),
    ],
)
def test_a_bad_plan_is_refused_before_any_training(lab, monkeypatch, overrides, cause):
    monkeypatch.setattr(sys.modules["__main__"], "Own", torch.nn.Module, raising=False)
    assert re.search(cause, cli("experiment", lab, "--plan", *overrides).error())


@pytest.mark.parametrize(("added_to", "runs"), [("rest", 4), ("target", 6)])
def test_what_each_dataset_adds_to_each_other(lab, tmp_path, added_to, runs):
    options = [f"output={tmp_path}", "experiment.protocol=contribution", f"experiment.added_to={added_to}"]
    results = run_experiment(lab, *options, "experiment.seeds=[0,1]")
    assert results.scores["run"].nunique() == 2 * runs
    finished = [metrics(lab.parent / "store" / run)["test"] for run in results.scores["run"].unique()]

    def pearson(*trained):
        return np.mean([test["stars"]["pearson"] for test in finished if set(test) == {"stars", *trained}])

    rest = ["tags"] if added_to == "rest" else []
    gains = pd.read_csv(tmp_path / "gain-from-adding-a-dataset.csv", index_col="added")
    assert gains.loc["chat", "stars"] == pytest.approx(pearson("chat", *rest) - pearson(*rest), abs=1e-4)
    assert np.array_equal(gains.isna(), np.eye(3))
    assert len(results.tables["Tests of the gains"]) == 6


def test_two_ranks_train_the_runs_of_one_and_report_a_failure(lab, tmp_path, monkeypatch):
    (tmp_path / "my_losses.py").write_text(LOSS)
    monkeypatch.syspath_prepend(tmp_path)
    own = variants(baseline={"datasets.chat.loss": "my_losses:Doubled"}, bad={"trainer.precision": "7"})
    one, two = (
        run_experiment(
            lab, own, f"output={tmp_path}", f"experiment.runs={tmp_path}/{ranks}", f"trainer.devices={ranks}"
        )
        for ranks in (1, 2)
    )
    assert two.failures == one.failures
    (cause,) = two.failures.values()
    assert cause.startswith("Bad 'trainer' setting")
    (run,) = two.scores["run"].unique()
    assert metrics(tmp_path / "2" / run)["hardware"]["ranks"] == 2
    torch.testing.assert_close(weights(tmp_path / "2" / run), weights(tmp_path / "1" / run), atol=1e-4, rtol=0)


def test_the_manuals_ablation(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_examples("experiments.md", tmp_path)
    CHAT.rename(columns={"message": "body", "verdict": "decision"}).to_csv("tickets.csv")
    pd.DataFrame({"text": FORUM["post"], "stars": FORUM.index % 5}).to_csv("ratings.csv")
    job = planned("ablation.yaml", f"model.encoder={encoder}")
    assert (len(job.runs), job.caveats) == (12, [])
