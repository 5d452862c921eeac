"""The manual's examples, run as they stand."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import fields

import pandas as pd
import pytest

from experiments.bench import calls, scoring, training, workloads
from experiments.bench.commands import Inputs, measure
from experiments.picture import picture
from mtlhate import DatasetModule, Detector
from mtlhate.config import load_config, load_experiment, schema
from tests.support import CHAT, CORPORA, DEMO, FORUM, ROOT, cli, commands, needs_corpora, page, write_examples


@pytest.fixture
def desk(tmp_path, monkeypatch, run):
    """A working folder with the files that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run / "model", "runs/mine/model")
    (tmp_path / "data" / "village").mkdir(parents=True)
    FORUM.assign(author=FORUM.index % 50).to_csv("data/village/board.csv")
    tickets = CHAT.rename(columns={"message": "body", "verdict": "decision"})
    tickets.assign(author=CHAT.index % 50).to_csv("tickets.csv")
    FORUM.rename(columns={"post": "text"}).to_csv("posts.csv", index=False)
    pd.read_json(DEMO / "reports.jsonl", lines=True).set_axis(["text", "label"], axis=1).to_csv("labelled.csv")
    return tmp_path


def follow(name, desk, encoder, monkeypatch, rows, epochs):
    """A page's commands on some rows of each real corpus, with a tiny encoder."""
    read = DatasetModule._read_checked

    def thinned(dataset):
        table = read(dataset)
        return table[:: len(table) // rows + 1].reset_index(drop=True) if dataset.is_registered else table

    monkeypatch.setattr(DatasetModule, "_read_checked", thinned)
    monkeypatch.setenv("MTLHATE_DATA", str(CORPORA))
    write_examples(name, desk)
    quick = [f"model.encoder={encoder}", "training.most_posts=150", "training.learning_rate=3e-3"]
    quick += [f"trainer.max_epochs={epochs}", f"trainer.check_val_every_n_epoch={epochs}", "wandb.mode=disabled"]
    for command in commands(name):
        cli(*command, *quick * (command[0] == "train")).ok()


@needs_corpora
def test_the_readme(desk, encoder, monkeypatch):
    follow("../README.md", desk, encoder, monkeypatch, rows=600, epochs=1)
    assert len(pd.read_csv("scored.csv")) == len(FORUM)
    assert len(runpy.run_path("score.py")["scored"]) == 2
    assert list(cli("datasets", "check", "job.yaml", "--json").json()) == ["davidson", "stormfront", "tickets"]
    assert all(" ".join(command) in (ROOT / "Makefile").read_text() for command in commands("../README.md")[:2])


@needs_corpora
def test_moderate_your_own_posts(desk, encoder, monkeypatch):
    decisions = CHAT["verdict"].map({"neutral": "Keep", "abuse": "Remove", "hate": "Remove"})
    for file, ending in (("export.xlsx", ""), ("reviewed.xlsx", " Yes.")):
        pd.DataFrame({"Comment Text": CHAT["message"] + ending, "Decision": decisions}).to_excel(file, startrow=2)
    follow("moderation.md", desk, encoder, monkeypatch, rows=80, epochs=30)
    scored, threshold = pd.read_csv("scored.csv"), json.loads((desk / "exported/export.json").read_text())["threshold"]
    assert scored["problematic"].equals(scored["problematic_score"] >= threshold)
    assert pd.read_csv("findings/rates-all.csv")["labelled problematic"].item() == scored["problematic"].sum() > 0


def test_the_commands_behind_the_results_are_valid():
    results = page("../experiments/README.md")
    short = re.search(r'short="(.*)"', results)[1].split()
    listed = [words for words in commands("../experiments/README.md") if words[0] in ("train", "experiment")]
    assert len(listed) >= 8
    for command, config, *words in listed:
        overrides = [part for word in words for part in (short if word == "$short" else [word])]
        assert (load_experiment if command == "experiment" else load_config)(ROOT / config, overrides).datasets


def test_the_picture_shows_the_readmes_figures():
    means = [bars[-1].get_height() for bars in picture().axes[0].containers]
    assert means == pytest.approx([0.696, 0.653, 0.554], abs=1e-3)
    assert all(f"{mean:.2f}"[1:] in re.search(r"!\[.*\]", page("../README.md"))[0] for mean in means)


def test_links_and_the_tests_that_are_named_exist():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", page("architecture.md")) if f"def {name}(" not in tests] == []
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("experiments/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", path.read_text()):
            headings = re.findall(r"^#+ (.*)", (path.parent / file if file else path).read_text(), re.MULTILINE)
            assert anchor in ["", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)], path


def test_add_a_dataset(desk, encoder):
    write_examples("datasets.md", desk)
    counts = pd.get_dummies(CHAT["verdict"], dtype=int).set_axis(["offensive", "hate", "neither"], axis=1)
    counts.assign(text=CHAT["message"]).to_csv("voted.csv")
    counts.assign(text=CHAT["message"], toxic=1 - counts["neither"], threat=counts["hate"]).to_csv("wiki.csv")
    counts.assign(text=CHAT["message"], offensiveness=5 * counts["hate"]).to_csv("ratings.csv")
    FORUM.assign(text=FORUM["post"], parent=CHAT["message"]).to_csv("replies.csv")
    CHAT.assign(text=CHAT["message"], spans="[[0, 2]]").to_csv("spans.csv")
    for command in commands("datasets.md"):
        cli(
            *command,
            *[f"model.encoder={encoder}", "trainer.max_steps=2", "wandb.mode=disabled"] * (command[0] == "train"),
        ).ok()
    labels = {
        name: Detector.load(f"runs/{name}").model.heads.tasks[0].labels for name in ("tickets", "merged", "village")
    }
    assert Detector.load("runs/levels").model.heads.tasks[1].parent_labels == ["bad"]
    assert labels == {
        "tickets": ["abuse", "hate", "neutral"],
        "merged": ["bad", "neutral"],
        "village": ["hate", "none"],
    }


def test_score_posts(desk):
    write_examples("scoring.md", desk)
    for command in commands("scoring.md"):
        cli(*command).ok()
    scored = runpy.run_path("score.py")["scored"]
    assert scored["problematic"].tolist() == [False, True]
    assert len(pd.read_parquet("scored.parquet")) == len(pd.read_csv("scored.csv")) == len(FORUM)
    assert list(runpy.run_path("in_datasets.py")["scored"]["problematic_score"]) == scored["problematic_score"].tolist()


def test_evaluate_a_model(desk):
    shutil.copytree("runs/mine", "runs/old")
    for command in commands("evaluation.md"):
        assert cli(*command).ok().out


def test_zero_shot_with_a_prompt_of_ones_own(desk, encoder):
    write_examples("zeroshot.md", desk)
    for _, _, *arguments in commands("zeroshot.md"):
        cli("zeroshot", encoder, *arguments).ok()
    assert set(pd.read_csv("labelled-posts.csv")["zeroshot_label"]) <= {"spam", "rude", "fine"}


def test_every_command_is_in_the_reference():
    groups = [[], ["datasets"], ["annotate"]]
    for group in groups:
        listed = cli(*group, "--help").ok().out.partition("Commands:")[2]
        for name in re.findall(r"^  (\w+)", listed, re.MULTILINE):
            assert " ".join(["`mtlhate", *group, name]) in page("commands.md")


def test_every_setting_is_documented():
    manual = page("configuration.md") + page("datasets.md") + page("experiments.md") + page("backbones.md")
    sections = [schema.Config, schema.DatasetConfig, schema.ModelConfig, schema.TrainingConfig, schema.WandbConfig]
    sections += [schema.ProtocolConfig, schema.ComparedModel, schema.LoraConfig]
    assert [field.name for section in sections for field in fields(section) if f"`{field.name}`" not in manual] == []


def test_the_demo_says_what_it_is_and_what_comes_next(desk, encoder):
    shown = cli("demo", f"model.encoder={encoder}", "wandb.mode=disabled").ok().out
    assert all(words in shown for words in ("reports", "Ombrans", "only a demonstration", "make detector"))


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mtlhate", "--help"], capture_output=True, text=True
    )
    assert "predict" in imports.stdout
    assert not re.search(r"\| +(torch|pandas|numpy|omegaconf)$", imports.stderr, re.MULTILINE)


def test_the_benchmarks_scorers_agree_with_the_library(desk):
    expected = Detector.load("runs/mine/model", precision="fp32").predict(FORUM["post"])["problematic_score"]
    for name in ("mtlhate", "pipeline", "Transformers, length-sorted"):
        assert scoring.CONTENDERS[name](model="runs/mine/model", posts="posts.csv", folder=".")["rate"] > 0
        scores = pd.read_csv("scored.csv")["problematic_score"]
        assert scores.tolist() == pytest.approx(expected[: len(scores)].tolist(), abs=0.03)


@pytest.mark.parametrize(
    "name", ["mtlhate, eight datasets", "mtlhate, sampled backward pass", "Trainer, tuned, with our settings"]
)
def test_the_benchmarks_trainers_run(tmp_path, name):
    encoder = workloads.random_encoder(tmp_path / "encoder", workloads.TINY)
    posts = workloads.write_splits(workloads.random_posts(400), tmp_path / "posts.parquet", 256, 64, 64)
    result = training.CONTENDERS[name](
        encoder=str(encoder), posts=posts, batch=32, rate=1e-3, window=128, folder=str(tmp_path)
    )
    assert result["rate"] > 0
    assert 0.2 < result["macro_f1"] < 0.8, "the labels are random"


def test_the_benchmark_times_every_command(run, encoder, tmp_path, monkeypatch):
    timed = {name.partition(" --")[0] for name in calls.CALLS}
    assert timed == set(re.findall(r"^\| `mtlhate ([a-z ]*[a-z])", page("commands.md"), re.MULTILINE))
    monkeypatch.setattr(
        Inputs, "source", pd.DataFrame({"text": FORUM["post"], "label": (FORUM["label"] == "hate") * 1})
    )
    given = Inputs(tmp_path, tmp_path).of(300, encoder, run)
    assert re.fullmatch(r"[\d.]+ / [\d.]+", measure("annotate aggregate", given, given)[0])
    for name in ("datasets check", "predict", "serve", "evaluate", "adapt", "annotate select", "annotate export"):
        assert calls.python_call(name, given, given, tmp_path / name)["call"] > 0
