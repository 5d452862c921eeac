"""The three ways in: YAML, a class, another package."""

import json
import os
import subprocess
import sys
import sysconfig

import datasets
import pytest
import yaml

from tests.support import FORUM, cli

TABLE = FORUM.rename(columns={"post": "text"})
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
    "tsv.gz": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "json": lambda table, path: table.to_json(path, orient="records"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2),
}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("clean.csv", index=False)


def check(**settings):
    with open("job.yaml", "w") as file:  # noqa: PTH123
        yaml.safe_dump({"datasets": {"mine": {"problematic": ["hate"]} | settings}}, file)
    return cli("datasets", "check", "job.yaml", "--json")


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_dataset_also_by_glob(suffix):
    WRITERS[suffix](TABLE[:70], f"part1.{suffix}")
    WRITERS[suffix](TABLE[70:], f"part2.{suffix}")
    clean = check(path="clean.csv").json()
    assert clean["mine"]["labels"] == {"hate": 60, "none": 90}
    assert check(path=f"part*.{suffix}").json() == clean


def test_letter_case_and_stray_spaces_change_nothing():
    messy = TABLE.copy()
    messy.loc[::4, "label"] = " " + messy["label"].str.upper() + "\N{NO-BREAK SPACE}"
    messy.rename(columns={"text": " TEXT", "label": "Label "}).to_csv("messy.csv", index=False)
    assert check(path="messy.csv", problematic=["Hate"]).json() == check(path="clean.csv").json()


def test_numbers_as_labels_and_a_mapping():
    TABLE.assign(label=[0.0, 1.0, 2.0] * 50).to_csv("numbers.csv")
    assert check(path="numbers.csv", problematic=[1]).json()["mine"]["splits"]["test"] == 15
    report = check(path="numbers.csv", labels={0: "fine", 1: "hate", 2: None}).json()["mine"]
    assert report["dropped"] == {"label left out": 50}


def test_one_file_for_each_split_and_a_split_column_agree():
    parts = {"train": TABLE[:100], "dev": TABLE[100:120], "test": TABLE[120:]}
    for name, part in parts.items():
        part.to_csv(f"{name}.csv")
    TABLE.assign(fold=["train"] * 100 + ["Val"] * 20 + ["TEST"] * 30).to_csv("folds.csv")
    by_file = check(path={name: f"{name}.csv" for name in parts}).json()
    assert by_file["mine"]["splits"] == {"train": 100, "validation": 20, "test": 30}
    assert check(path="folds.csv", split="fold").json() == by_file


@pytest.mark.parametrize("saved", [True, False])
def test_a_hugging_face_folder(tmp_path, saved):
    whole = datasets.Dataset.from_pandas(TABLE.astype(object)).class_encode_column("label")
    parts = datasets.DatasetDict(train=whole.select(range(110)), test=whole.select(range(110, 150)))
    if saved:
        parts.save_to_disk("hub")
    else:
        for name, part in parts.items():
            part.to_parquet(f"hub/{name}.parquet")
    assert check(huggingface="hub").json() == check(path="clean.csv").json()
    assert check(huggingface="hub", split="publisher").json()["mine"]["splits"]["test"] == 40
    assert "no column 'txt'. Did you mean 'text'?" in check(huggingface="hub", text="txt").error()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"problematic": ["hat"]}, "'hat' in 'problematic' does not occur. Its labels: hate, none."),
        ({"problematic": None}, "needs 'problematic'"),
        ({"problematic": ["hate", "none"]}, "no harmless class"),
        ({"labels": {"nome": "fine"}}, "'nome' in 'labels' does not occur"),
        ({"split": "label"}, "is none of train"),
        ({"group": "author"}, "author"),
        ({"huggingface": "hub"}, "Keep one"),
        ({"path": None, "text": "body"}, "no 'path'"),
        ({"path": 7}, "7 does not exist"),
        ({"module": "absent.py:Mine"}, "absent.py"),
        ({"module": "json:JSONDecoder"}, "not a subclass"),
        ({"module": "mtlhate:DatasetModule"}, "must implement read()"),
    ],
)
def test_a_mistake_is_named(settings, cause):
    assert cause in check(**{"path": "clean.csv"} | settings).error()


def test_an_overlong_post_is_refused():
    TABLE.assign(text=TABLE["text"].where(TABLE.index != 6, "a" * 100_001)).to_csv("long.csv")
    assert "Row 7 of dataset 'mine' has 100,001 characters" in check(path="long.csv").error()


def test_a_package_in_its_own_environment_plugs_in_and_a_broken_one_harms_nobody(tmp_path):
    from tests.test_docs import write_examples

    write_examples("datasets.md", tmp_path)
    with (tmp_path / "village" / "pyproject.toml").open("a") as project:
        project.write('broken = "village_missing:Broken"\n')
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    packages = next((tmp_path / "env").glob("lib/python*/site-packages"))
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    python = tmp_path / "env" / "bin" / "python"
    install = ["-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-build-isolation", "./village"]
    subprocess.run([python, *install], check=True)
    (tmp_path / "data" / "village").mkdir(parents=True)
    FORUM.assign(author=FORUM.index % 50).to_csv("data/village/board.csv")

    def output(*arguments):
        command = [python, "-m", "mtlhate", "datasets", *arguments, "--json"]
        return json.loads(subprocess.check_output(command, env=os.environ | {"MTLHATE_DATA": "data"}))

    listed = output("list")
    assert (listed["village"]["on_disk"], listed["davidson"]["on_disk"]) == (True, False)
    assert "village_missing" in listed["broken"]["error"]
    assert output("check", "village")["village"]["labels"] == {"hate": 60, "none": 90}


def test_a_label_is_the_same_in_any_unicode_form():
    TABLE.assign(label=["hate", "gênant", "ge\u0302nant"] * 50).to_csv("accents.csv")
    assert sorted(check(path="accents.csv").json()["mine"]["labels"].values()) == [50, 100]


def test_a_class_that_lost_its_rows_says_how():
    TABLE.assign(text="").to_csv("blank.csv")
    assert "(60 rows, 60 dropped as empty)" in check(path="blank.csv").error()
