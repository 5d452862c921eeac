import os
import shutil
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtlhate import Detector
from mtlhate.scoring import bulk
from tests.support import FORUM, Process, cli


@pytest.fixture
def posts(tmp_path):
    table = pd.DataFrame({"id": [f"{row:03}" for row in range(150)], "Text": FORUM["post"], "note": "NA"})
    table.loc[5, "Text"] = ""
    table.to_csv(tmp_path / "posts.csv", index=False)
    return tmp_path / "posts.csv"


def read(path):
    return pd.read_csv(path, dtype={"id": str}, keep_default_na=False)


def assert_scored(run, source, output):
    expected = pd.concat([read(source), Detector.load(run).predict(read(source)["Text"])], axis=1)
    pd.testing.assert_frame_equal(read(output), expected, atol=1e-5)
    assert not output.with_name(f"{output.name}.parts").exists()


def in_small_parts(ledger, die_at=None, company=1):
    """Runs in the scoring process: parts of 10 rows, each noted in the ledger as it is scored."""
    bulk.CHUNK, score, done = 10, Detector.score, []

    def noted(*arguments):
        if len(done) == die_at:
            os.kill(os.getpid(), signal.SIGKILL)
        done.append(True)
        with ledger.open("a") as file:
            print(os.getpid(), file=file)
        while len(set(ledger.read_text().split())) < company:
            time.sleep(0.02)
        return score(*arguments)

    Detector.score = noted


def test_every_row_and_column_is_kept(run, posts, tmp_path):
    cli("predict", run / "model", posts, "-o", tmp_path / "new" / "out.csv").ok()
    assert_scored(run, posts, tmp_path / "new" / "out.csv")


@pytest.mark.parametrize(
    ("suffix", "reader"),
    [
        ("parquet", pd.read_parquet),
        ("jsonl", partial(pd.read_json, lines=True, dtype=False)),
        ("xlsx", partial(pd.read_excel, engine="openpyxl", dtype={"id": str})),
    ],
)
def test_other_formats_and_heads(run, posts, tmp_path, suffix, reader):
    cli("predict", run, posts, "-o", tmp_path / f"out.{suffix}", "--heads", "--text-column", "text").ok()
    scored = reader(tmp_path / f"out.{suffix}")
    assert scored["id"].tolist() == read(posts)["id"].tolist()
    assert (scored["forum_label"] == FORUM["label"]).mean() > 0.9
    assert np.flatnonzero(scored["forum_p_hate"].isna()).tolist() == [5]


def test_a_file_without_rows_gives_its_header(run, tmp_path):
    (tmp_path / "none.csv").write_text("id,text\n")
    cli("predict", run, tmp_path / "none.csv", "-o", tmp_path / "out.csv").ok()
    assert list(read(tmp_path / "out.csv")) == ["id", "text", "problematic", "problematic_score", "unreadable"]


def test_a_column_with_our_name_is_kept_under_another(run, tmp_path):
    (tmp_path / "in.csv").write_text("text,problematic,problematic_input\nhello,mine,also mine\n")
    cli("predict", run, tmp_path / "in.csv", "-o", tmp_path / "out.csv").ok()
    row = read(tmp_path / "out.csv").iloc[0]
    assert (row["problematic_input_input"], row["problematic_input"]) == ("mine", "also mine")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "posts.csv"], "is the input file"),
        (["-o", "out.csv", "--text-column", "body"], "body"),
        (["-o", "out.doc"], "must end in"),
        (["-o", "out.csv", "--precision", "fp4"], "not available"),
        (["-o", "out.csv", "--device", "abacus"], "abacus"),
        (["-o", "out.csv", "--verdict", "coin"], "no 'coin' verdict"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(run, posts, monkeypatch, arguments, cause):
    monkeypatch.chdir(posts.parent)
    before = posts.read_bytes()
    assert cause in cli("predict", run, posts, *arguments).error()
    assert (list(Path().iterdir()), posts.read_bytes()) == ([Path("posts.csv")], before)


def test_an_overlong_post_is_refused_and_an_earlier_output_stays(run, tmp_path):
    (tmp_path / "in.csv").write_text(f"text\nhello\n{'a' * 100_001}\n")
    (tmp_path / "out.csv").write_text("earlier")
    assert "Post 2 has 100,001" in cli("predict", run, tmp_path / "in.csv", "-o", tmp_path / "out.csv").error()
    assert {path.name: path.read_text()[:7] for path in tmp_path.glob("out*")} == {"out.csv": "earlier"}


@pytest.mark.parametrize(("edited", "parts_scored"), [(False, 15), (True, 6 + 15)])
def test_a_killed_job_continues_unless_its_input_changed(run, posts, tmp_path, edited, parts_scored):
    ledger, command = tmp_path / "ledger", ["predict", run, posts, "-o", tmp_path / "out.csv"]
    assert (
        Process(tmp_path, *command, before=partial(in_small_parts, ledger, die_at=6)).wait().status == -signal.SIGKILL
    )
    assert not (tmp_path / "out.csv").exists()
    if edited:
        posts.write_text(posts.read_text().replace("the", "a", 1))
    Process(tmp_path, *command, before=partial(in_small_parts, ledger)).wait().ok()
    assert len(ledger.read_text().split()) == parts_scored
    assert_scored(run, posts, tmp_path / "out.csv")


@pytest.mark.parametrize("die_at", [None, 1])
def test_processes_share_a_file_and_cover_for_one_that_dies(run, posts, tmp_path, die_at):
    ledger, command = tmp_path / "ledger", ["predict", run, posts, "-o", tmp_path / "out.csv"]
    workers = [
        Process(tmp_path, *command, before=partial(in_small_parts, ledger, at, company=3))
        for at in (None, None, die_at)
    ]
    assert [worker.wait().status for worker in workers] == [0, 0, -signal.SIGKILL if die_at else 0]
    assert len(ledger.read_text().split()) == 15
    assert_scored(run, posts, tmp_path / "out.csv")


def test_losing_the_parts_is_not_taken_for_success(run, posts, tmp_path, monkeypatch):
    (tmp_path / "out.csv").write_text("earlier")
    score = Detector.score

    def meddled(*arguments):
        shutil.rmtree(tmp_path / "out.csv.parts")
        return score(*arguments)

    monkeypatch.setattr(Detector, "score", meddled)
    assert "was removed" in cli("predict", run, posts, "-o", tmp_path / "out.csv").error()


def test_what_a_workbook_cannot_hold_is_refused_before_scoring(run, tmp_path, monkeypatch):
    (tmp_path / "in.csv").write_text(f"text\n{'a ' * 20_000}\n")
    monkeypatch.delattr(Detector, "score")
    assert "32,767" in cli("predict", run, tmp_path / "in.csv", "-o", tmp_path / "out.xlsx").error()


@pytest.mark.parametrize("name", ["Comment Text", "commentText", "Remark"])
def test_the_column_may_be_spelled_as_people_do_or_as_in_training(run, tmp_path, name):
    detector = Detector.load(run)
    detector.model.training["datasets"]["chat"]["text"] = "remark"
    (tmp_path / "in.csv").write_text(f"id,{name}\n1,{FORUM['post'][0]}\n")
    bulk.score_file(detector, tmp_path / "in.csv", tmp_path / "out.csv")
    expected = detector.predict(FORUM["post"][0])["problematic_score"]
    assert read(tmp_path / "out.csv")["problematic_score"].tolist() == pytest.approx(expected.tolist())
