import json
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock
from matplotlib.collections import PolyCollection
from scipy import stats

from mtlhate import Detector, run_experiment
from mtlhate.config import load_config, load_experiment
from mtlhate.research.experiments import plots
from mtlhate.research.experiments.designs import DESIGNS
from mtlhate.research.experiments.experiment import Experiment
from tests.support import CHAT, DATASETS, FORUM, ROOT, Process, cli, make_encoder, metrics, weights, write_config


@pytest.fixture(scope="module")
def lab(tmp_path_factory, encoder):
    """Three datasets, the third with ten posts of the first, and one store of runs for all the experiments."""
    folder = tmp_path_factory.mktemp("lab")
    texts = pd.concat([FORUM["post"][:10], CHAT["message"][:60].str.replace("e", "a") + " too"])
    pd.DataFrame({"text": texts, "label": ["<b>$bad$", "fine"] * 35}).to_csv(folder / "third.csv")
    datasets = DATASETS | {"my_third": {"path": str(folder / "third.csv"), "problematic": ["<b>$bad$"]}}
    settings = {
        "model": {"verdicts": ["joint", "mv", "nch"]},
        "trainer": {"max_epochs": 1},
        "training": {"nch_epochs": 1},
    }
    return write_config(folder, encoder, datasets=datasets, experiment={"runs": str(folder / "store")}, **settings)


def experiment(lab, protocol, *overrides):
    output = lab.parent / protocol
    result = cli("experiment", lab, f"experiment.protocol={protocol}", f"output={output}", *overrides).ok()
    page = (output / "report.html").read_text()
    assert page.count('src="data:image/svg+xml') == 2
    assert "TF-IDF" in page
    shown = page.partition("<details>")[0]
    assert re.search(r"Model</dt><dd>\S+encoder\d.*trainer.max_epochs=1.*path=\S+third.csv", shown, re.DOTALL)
    assert not re.search(r'<b>|(src|href)="http', page)
    return result, output


def table(output, name):
    return pd.read_csv(next(output.glob(f"{name}*.csv")), index_col="model")


def test_leave_one_out_keeps_the_targets_posts_out_of_training(lab):
    _, output = experiment(lab, "leave_one_out")
    figures = table(output, "macro-f1")
    assert list(figures.index) == ["joint", "mv", "nch", "TF-IDF"]
    assert list(figures) == ["forum", "chat", "my_third", "mean"]
    fold = next((lab.parent / "store").glob("without-forum-*"))
    assert not (fold / "last.ckpt").exists()
    again = run_experiment(lab, f"output={output}").tables["Macro-F1 on the left-out dataset"]
    assert again.to_numpy() == pytest.approx(figures.to_numpy(), abs=1e-4)
    data = metrics(fold)["data"]["my_third"]
    assert 5 <= data["dropped"]["also in forum"] <= 10
    direct = cli(
        "evaluate",
        fold,
        DATASETS["forum"]["path"],
        "--text-column=post",
        "--problematic=hate",
        "--verdict=nch",
        "--json",
    ).json()
    assert (direct["posts"], direct["left_out"]) == (150, {})
    assert figures.loc["nch", "forum"] == pytest.approx(direct["macro_f1"], abs=1e-4)
    assert r"my\_third" in next(output.glob("macro-f1*.tex")).read_text()
    assert "3 runs, 0 to train" in cli("experiment", lab, "--plan").ok().out


def test_related_datasets_are_also_left_out_together(lab):
    result, output = experiment(lab, "leave_one_out", "experiment.left_out_together=[[forum,my_third]]")
    assert "4 runs" in result.out
    (fold,) = (lab.parent / "store").glob("without-forum+my_third-*")
    assert list(metrics(fold)["data"]) == ["chat"]
    alone, together = table(output, "macro-f1").loc["joint"], table(output, "with-related").loc["joint, related out"]
    for name in ("forum", "my_third"):
        verdicts = json.loads(next(fold.glob(f"unseen/{name}-*")).read_text())["verdicts"]
        assert together[name] == pytest.approx(verdicts["joint"]["macro_f1"], abs=1e-4)
    assert together["chat"] == alone["chat"]
    assert together["mean"] == pytest.approx(together.drop("mean").mean(), abs=1e-4)


def test_transfer_fills_all_but_the_diagonal_and_scores_in_fp32(lab, monkeypatch):
    asked, load = set(), Detector.load
    monkeypatch.setattr(
        Detector, "load", lambda *a, **options: asked.add(options.get("precision")) or load(*a, **options)
    )
    _, output = experiment(lab, "transfer")
    assert asked == {"fp32"}
    matrix = table(output, "macro-f1")
    assert {(row, column) for row in matrix.index for column in matrix if pd.isna(matrix.loc[row, column])} == {
        (f"from {name}", name) for name in ("forum", "chat", "my_third")
    }


def test_targeted_gives_welchs_test_only_with_several_seeds(lab):
    _, output = experiment(lab, "targeted", "experiment.targets=[chat]", "experiment.seeds=[0,1,2]")
    scores = pd.read_csv(output / "scores.csv").groupby("model")["macro_f1"]
    p = stats.ttest_ind(scores.get_group("multi-task"), scores.get_group("single"), equal_var=False).pvalue
    assert table(output, "*welch").loc["p", "chat"] == pytest.approx(p, abs=2e-3)
    assert list(table(output, "weighted").index) == ["single", "TF-IDF", "multi-task"]
    experiment(lab, "targeted", "experiment.targets=[chat]")
    assert not list(output.glob("*welch*"))


def test_a_last_stage_goes_on_from_the_multi_task_model_on_the_same_test_posts(lab, tmp_path):
    options = ["recipe=plain", "split_seed=0", "experiment.targets=[chat]", "experiment.seeds=[0,1]"]
    options += ["experiment.last_stage=[training.learning_rate=0,training.head_learning_rate=0]"]
    _, output = experiment(lab, "targeted", *options)
    runs = pd.read_csv(output / "scores.csv").query("seed == 1").set_index("model")["run"]
    first, last = (lab.parent / "store" / runs[model] for model in ("multi-task", "multi-task, last stage"))
    assert list(metrics(last)["data"]) == ["chat"]
    assert metrics(last)["test"]["chat"]["confusion"] == metrics(first)["test"]["chat"]["confusion"]
    assert all(torch.equal(weight, weights(first)[name]) for name, weight in weights(last).items())
    assert list(table(output, "against-single").index) == ["multi-task", "multi-task, last stage"]

    job = Experiment(load_experiment(lab, ["experiment.protocol=targeted", f"experiment.runs={tmp_path}", *options]))
    _, multi, stage = job.runs[:3]
    with FileLock(multi.folder / ".claim"):
        assert job.work([multi, stage]) == [multi, stage], "it waits for the job that has the first stage"


def test_a_violin_needs_twenty_points():
    def violins(points):
        scores = pd.DataFrame({"model": "from a", "target": "b", "macro_f1": np.linspace(0.5, 0.7, points)})
        drawn = plots.violins(scores).figure.axes[0].collections
        return sum(isinstance(part, PolyCollection) for part in drawn)

    assert [violins(points) for points in (4, 19, 20)] == [0, 0, 1]


def test_scaling_shares_its_ends_with_the_targeted_experiment(lab):
    options = ["experiment.targets=[chat]", "experiment.seeds=[0,1]"]
    targeted = table(experiment(lab, "targeted", *options)[1], "macro-f1")["chat"]
    result, output = experiment(lab, "scaling", *options)
    assert "6 runs, 2 to train" in result.out
    assert table(output, "macro-f1")["chat"].iloc[[0, -1]].tolist() == targeted[["single", "multi-task"]].tolist()
    assert len(table(output, "half-width")) == 4


def test_a_failed_run_is_reported_and_the_rest_is_kept(lab, tmp_path):
    CHAT.groupby("verdict").head(2).to_csv(tmp_path / "few.csv")
    options = [f"output={tmp_path}", f"datasets.chat.path={tmp_path}/few.csv", f"experiment.runs={tmp_path}/store"]
    result = cli("experiment", lab, *options)
    assert result.status == 1
    assert re.search("Error: The run without-forum.* too rare", result.err)
    assert list(table(tmp_path, "macro-f1")) == ["chat", "mean"]
    assert "These runs failed" in (tmp_path / "report.html").read_text()


def test_jobs_started_together_share_the_runs(lab, tmp_path):
    options = [f"output={tmp_path}", f"experiment.runs={tmp_path}/store"]
    logs = [job.wait().ok().err for job in [Process(tmp_path, "experiment", lab, *options) for _ in range(2)]]
    assert "".join(logs).count("Training,") == 3
    assert table(tmp_path, "macro-f1").notna().all(axis=None)
    assert all(json.loads(file.read_text())["posts"] for file in tmp_path.glob("store/*/unseen/*"))


def test_a_second_gpu_gets_a_process_that_takes_runs(lab, tmp_path, monkeypatch):
    """Two GPUs are pretended, and this process takes no run, so the other one must do them all."""
    monkeypatch.setattr(Experiment, "_gpus", lambda _: ["0", "1"])
    monkeypatch.setattr(Experiment, "work", lambda *_: [])
    options = [f"output={tmp_path}", f"experiment.runs={tmp_path}/store", "experiment.targets=[chat]"]
    cli("experiment", lab, *options).ok()
    assert table(tmp_path, "macro-f1")["chat"].notna().sum() == 4


def test_zero_shot_and_fine_tuned_models_in_one_table(lab, encoder, tmp_path):
    (olid := tmp_path / "olid").mkdir()
    posts = pd.DataFrame(
        {"tweet": CHAT["message"], "subtask_a": CHAT["verdict"].ne("neutral").map({True: "OFF", False: "NOT"})}
    )
    posts["subtask_b"] = CHAT["verdict"].map({"neutral": "NULL", "abuse": "UNT", "hate": "TIN"})
    posts[30:].to_csv(olid / "olid-training-v1.0.tsv", sep="\t")
    for level in "ab":
        test = posts[:30].query(f"subtask_{level} != 'NULL'")
        test["tweet"].to_csv(olid / f"testset-level{level}.tsv", sep="\t", index_label="id")
        test[f"subtask_{level}"].to_csv(olid / f"labels-level{level}.csv", header=False)
    tuned = f"{{model: {encoder}, train: [olid_a, olid_b], overrides: [training.most_posts=50]}}"
    options = ["datasets={olid_a: {}, olid_b: {}}", f"data_dir={tmp_path}"]
    models = f"experiment.models={{mine: {tuned}, plain: {{model: {encoder}, test: [olid_b]}}}}"
    output = experiment(lab, "compare", models, *options)[1]
    figures = table(output, "offenseval-2019")
    assert figures["English B"].dropna().index.tolist() == [
        "mine, fine-tuned",
        "plain, label embedding",
        "TF-IDF",
        "published: the winner",
    ]
    assert pd.read_csv(output / "scores.csv").groupby("target")["posts"].nunique().tolist() == [1, 1]
    direct = cli("zeroshot", encoder, "olid_b", "--data-dir", tmp_path, "--json").json()
    assert figures.loc["plain, label embedding", "English B"] == pytest.approx(direct["macro_f1"], abs=1e-4)
    (run,) = (lab.parent / "store").glob("olid_a+olid_b-*")
    assert metrics(run)["data"]["olid_a"]["splits"]["train"] in (50, 51)
    narrow = tuned.replace("overrides", "test: [olid_a], overrides")
    twins = f"experiment.models={{wide: {tuned}, narrow: {narrow}}}"
    scores = pd.read_csv(experiment(lab, "compare", twins, *options)[1] / "scores.csv")
    assert scores.query("model == 'TF-IDF'")["target"].tolist() == ["olid_a", "olid_b"]
    on_chat = [f"{{model: {encoder}, train: [chat], test: [{test}]}}" for test in ("olid_a", "second")]
    copy = "datasets.second={module: 'mtlhate.corpora.olid:OlidA'}"
    twins = f"experiment.models={{one: {on_chat[0]}, other: {on_chat[1]}}}"
    scores = run_experiment(lab, "experiment.protocol=compare", f"output={output}", twins, *options, copy).scores
    assert scores["model"].tolist() == ["one, fine-tuned", "other, fine-tuned"]
    others = models.replace("test: [olid_b]", "test: [chat]")
    assert "official test sets" in cli("experiment", lab, "experiment.protocol=compare", others, *options).error()


def run_names(config, *overrides):
    return {run.folder.name for run in Experiment(load_experiment(config, overrides)).runs}


@pytest.mark.parametrize("setting", ["model.encoder", "model.init"])
def test_runs_are_not_reused_after_a_local_model_changed(lab, run, encoder, tmp_path, setting):
    folder = shutil.copytree(encoder if setting == "model.encoder" else run, tmp_path / "start")
    before = run_names(lab, f"{setting}={folder}")
    next(folder.rglob("model.safetensors")).touch()
    assert run_names(lab, f"{setting}={folder}") == before
    other = make_encoder(tmp_path / "other", initializer_range=0.2)
    shutil.copy(other / "model.safetensors", next(folder.rglob("model.safetensors")))
    assert not run_names(lab, f"{setting}={folder}") & before


@pytest.mark.parametrize(
    "setting",
    ["datasets.chat.loss={}/own_parts.py:Own", "training.sampler=own_parts:Own", "trainer.callbacks=[own_parts.Own]"],
)
def test_runs_are_not_reused_after_a_plug_in_changed(lab, tmp_path, monkeypatch, setting):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_parts", raising=False)
    code = "from pytorch_lightning import Callback\n\nclass Own(Callback):\n    power = {}\n"
    names = []
    for power in (1, 1, 2):
        (tmp_path / "own_parts.py").write_text(code.format(power))
        names.append(run_names(lab, setting.format(tmp_path), "experiment.targets=[forum]"))
    assert names[0] == names[1] != names[2]


@pytest.mark.parametrize(
    "setting", ["votes: [fine, bad], problematic: [bad]", "label: verdict, problematic: [hate], target: group"]
)
def test_runs_are_not_reused_after_soft_labels_or_targeted_groups_changed(lab, tmp_path, setting):
    is_bad, names = CHAT["verdict"] == "hate", []
    for majority, group in ((3, "women"), (4, "women, religion")):
        columns = {"bad": is_bad * majority + 1, "fine": ~is_bad * majority + 1, "group": group}
        CHAT.assign(**columns).to_csv(tmp_path / "own.csv")
        names.append(run_names(lab, f"datasets.own={{path: {tmp_path}/own.csv, text: message, {setting}}}"))
    assert not names[0] & names[1]


def test_published_rows_stand_beside_ours():
    row = {"seed": 0, "macro_f1": 0.5, "micro_f1": 0.6, "weighted_f1": 0.7, "labels": ["none", "racism", "sexism"]}
    row["confusion"] = [[4, 1, 0], [0, 1, 2], [1, 0, 1]]
    scores = pd.DataFrame([row | {"model": model, "target": "waseem"} for model in ("single", "multi-task")])
    related = DESIGNS["targeted"].tables(scores)["Against related work"]
    assert related.loc["Mozafari et al. (2019): waseem, weighted F1"].tolist() == [0.88, 0.83, 0.7]
    assert related.loc["Arango et al. (2019), Bi-LSTM: waseem, binary micro F1", "ours"] == 0.8
    tables = DESIGNS["compare"].tables(pd.DataFrame([row | {"model": "mine", "target": "offenseval2020_da"}]))
    assert {title: table.to_dict() for title, table in tables.items()} == {
        "OffensEval 2020": {"Danish": {"mine": 0.5, "published: the winner": 0.8119}}
    }


def test_the_published_configs_load():
    for path in set((ROOT / "experiments").glob("*.yaml")) - {ROOT / "experiments" / "sweep.yaml"}:
        load = load_experiment if "experiment:" in path.read_text() else load_config
        assert load(path).output == f"runs/{path.stem}"
