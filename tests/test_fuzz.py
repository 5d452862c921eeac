"""Damaged files give a result or one of our errors, and nothing else. FUZZ_ROUNDS=100000 searches for longer."""

import gzip
import json
import os
import random
import re
import zipfile

import pandas as pd
import pytest

import mtlhate
from mtlhate.config import load_experiment
from mtlhate.research.analysis.dates import months
from mtlhate.research.analysis.topics import load_topics
from mtlhate.research.annotation.scheme import load_scheme
from mtlhate.research.zeroshot import questions
from mtlhate.tables import Table, write_table

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
PIECES = [*'",;\t\n\r\0\\[]{}:&*!|>#-.@= ', "\ufeff", "é", "null", "true", "NaN", "1e999", "9" * 30, "-1", "\\ud83d"]
PIECES += ["[]", "{}", '""', "[[1]]", '{"a": 1}', "${x}", "???", "!!int x", "!!binary x", "<<", "2020-13-45", "0"]
POSTS = pd.DataFrame({"id": [1, 2, 3], "text": ['a "b", c', "d\ne", ""], "label": ["x", "y", "x"]})


def damaged(content, rounds=ROUNDS):
    chance = random.Random(content[:20])
    for _ in range(rounds):
        words = re.findall(rb"\w+|.", content, re.DOTALL)
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(len(words) + 1)
            new = [chance.choice(PIECES).encode()] * 5 + [chance.randbytes(1), b"", b"".join(words[place : place + 5])]
            words[place : place + chance.choice([0, 1, 1, 1, 3, 9])] = [chance.choice(new)]
        yield b"".join(words)


def survive(path, contents, use):
    """Both outcomes must occur, or the damage says nothing."""
    outcomes = set()
    for content in contents:
        path.write_bytes(content)
        try:
            use(path)
            outcomes.add("read")
        except mtlhate.MtlhateError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def copy_table(path):
    table = Table(path, ["text", "label"])
    rows = len(table.read({"text": "text", "label": "label"}))
    for suffix in ("csv", "jsonl", "parquet"):
        write_table(copy := path.with_name(f"copy.{suffix}"), table.batches(2))
    assert len(mtlhate.read_columns(copy, {"text": table.names[0]})) == rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", POSTS.to_csv(index=False).encode()),
        ("a.tsv", POSTS.to_csv(index=False, sep="\t").encode()),
        ("a.jsonl", POSTS.to_json(orient="records", lines=True).encode()),
        ("a.json", POSTS.to_json(orient="records").encode()),
        ("keyed.json", POSTS.to_json(orient="index").encode()),
        ("a.parquet", POSTS.to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_tables(tmp_path, name, content):
    survive(tmp_path / name, damaged(content), copy_table)


def test_a_gzipped_table(tmp_path):
    whole = gzip.compress(POSTS.to_csv().encode(), mtime=0)
    survive(tmp_path / "a.csv.gz", [whole, *damaged(whole)], copy_table)


def test_a_workbook_and_its_sheet(tmp_path):
    POSTS.assign(when=pd.Timestamp("2020-01-02 03:04")).to_excel(tmp_path / "whole.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def packed(sheet):
        with zipfile.ZipFile(tmp_path / "packed", "w") as archive:
            for name, content in (members | {"xl/worksheets/sheet1.xml": sheet}).items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return (tmp_path / "packed").read_bytes()

    sheet = members["xl/worksheets/sheet1.xml"]
    survive(tmp_path / "a.xlsx", map(packed, damaged(sheet)), copy_table)
    survive(tmp_path / "a.xlsx", [packed(sheet), *damaged(packed(sheet))], copy_table)


CONFIG = """
seed: 1
model: {encoder: some/name, verdicts: [joint, mv]}
datasets:
  fox: {}
  own: {path: {train: [a.csv]}, labels: {a: b, c: null}, problematic: [b], weight: 2}
trainer: {max_epochs: 2, devices: [0, 1]}
experiment: {protocol: compare, seeds: [0], models: {m: {model: x, train: [fox], overrides: [seed=1]}}}
"""


@pytest.mark.parametrize(
    ("content", "load"),
    [
        (CONFIG, load_experiment),
        ("labels: {fine: Nothing., rude: An insult.}\nharmless: 1\nexamples: {fine: Hello.}", load_scheme),
        ("topics: {travel: [bus, night train], food: [bread]}", load_topics),
        (
            "question: Is it?\nlabels: {a: yes, b: no}\nproblematic: [a]",
            lambda path: questions.choose_question(path, ()),
        ),
    ],
    ids=["config", "labels", "topics", "prompt"],
)
def test_yaml(tmp_path, content, load):
    survive(tmp_path / "a.yaml", damaged(content.encode()), load)


ANSWER = {"completed_by": {"id": 1}, "result": [{"value": {"choices": ["hate"]}}]}
MTURK = "WorkerId,AssignmentStatus,Input.item_1,Input.text_1,"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("long.csv", "item,worker,label\n1,a,hate\n1,b,abuse\n2,a,neutral\n2,b,neutral\n"),
        ("mturk.csv", f"{MTURK}Answer.label_1.hate,Answer.label_1.abuse\na,Submitted,1,x&#33;,true,false\n"),
        ("answers.csv", f'{MTURK}Answer.taskAnswers\na,Approved,1,x,"[{{""label_1"": {{""hate"": true}}}}]"\n'),
        ("studio.json", json.dumps([{"data": {"item": 1, "text": "x"}, "annotations": [ANSWER]}] * 2)),
    ],
    ids=["long", "mturk", "answers", "studio"],
)
def test_votes(tmp_path, name, content):
    def use(path):
        mtlhate.aggregate(path, tmp_path / "labels.csv")
        mtlhate.review_workers(path, tmp_path / "workers.csv")

    survive(tmp_path / name, damaged(content.encode(), ROUNDS // 2), use)


def test_dates(tmp_path):
    def use(path):
        found = months(pd.Series(path.read_text(errors="replace").split("\n"), dtype="string[pyarrow]"), None, path)
        assert found.str.fullmatch(r"\d{1,4}-(0[1-9]|1[0-2])|\(unknown\)").all()

    dates = b"2020-01-02 03:04\n13/01/20\n1577934245\nThu Jan 02 03:04:05 +0000 2020"
    survive(tmp_path / "dates", damaged(dates), use)


def checking(name, folder, encoder):
    """The tiny encoder's tokenizer loads much faster than the default one."""
    (config := folder / "job.yaml").write_text(json.dumps({"datasets": [name], "model": {"encoder": str(encoder)}}))
    return lambda _: mtlhate.check_datasets(config, data_dir=folder)


def test_conversations(tmp_path, encoder):
    (tmp_path / "gab").mkdir()
    rows = [f'"1. {n}\n2. \t{n}1\n","1. a {n}\n2. \tb {n}\n",[2],"[\'c\']"\n' for n in range(2, 8)]
    content = "".join(["id,text,hate_speech_idx,response\n", *rows]).encode()
    survive(tmp_path / "gab" / "gab.csv", damaged(content, ROUNDS // 5), checking("gab", tmp_path, encoder))


SOLID = {
    "test_a_tweets.tsv": "id\ttweet\nA0\tgood day\nA1\tyou fool\n",
    "test_a_labels.csv": "A0,NOT\nA1,OFF\n",
    "task_a_distant.tsv": "id\ttext\taverage\tstd\n"
    + "".join(f"{n}\tpost {n}\t0.{n % 2 * 7 + 1}\t0.1\n" for n in range(9)),
}


@pytest.mark.parametrize("name", SOLID)
def test_the_shared_tasks_files(tmp_path, name, encoder):
    (home := tmp_path / "offenseval2020" / "en").mkdir(parents=True)
    for file, content in SOLID.items():
        (home / file).write_text(content)
    contents = [b"", *damaged(SOLID[name].encode(), ROUNDS // 5)]
    survive(home / name, contents, checking("offenseval2020_en_a", tmp_path, encoder))
