import json
import os
import shutil
import signal
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from mtlhate import Detector, MtlhateError
from mtlhate.scoring import bulk, spreading
from mtlhate.tables import reading, write_frame
from tests.pretend_gpu import pretend_gpu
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


def test_a_bad_post_is_kept_marked_and_counted(run, tmp_path):
    long = FORUM["post"][0] + " " * 100_000 + "end"
    records = [{"text": "Nice day"}, {"text": "Nice day", "bio": "cut \ud83d"}, {"text": long}, {"text": ["a"]}, {}]
    (tmp_path / "in.jsonl").write_text("\n".join([*map(json.dumps, records), '{"text": "cut sho']))
    said = cli("predict", run, tmp_path / "in.jsonl", "-o", tmp_path / "out.parquet").ok().err
    assert "Read 6 rows" in said
    assert "using 'text'; 4 marked in 'input_problem'; 2 empty" in said
    scored = pd.read_parquet(tmp_path / "out.parquet")
    assert scored["input_problem"].notna().tolist() == [False, True, True, True, False, True]
    assert scored["unreadable"].tolist() == [False, False, True, True, False, True]
    assert (scored["bio"][1], scored["text"][2]) == ("cut \ufffd", long)
    assert scored["input_problem"][5].endswith('{"text": "cut sho')
    expected = Detector.load(run).predict(["Nice day", "Nice day", FORUM["post"][0]])["problematic_score"]
    assert scored["problematic_score"][:3].tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_our_own_csv_is_scored_as_the_original(run, tmp_path):
    original = {"id": ["-Xy3", "b2", "c3"], "text": ["@ann thanks", "- Zorblins are all liars.", "'+1 to that"]}
    pd.DataFrame(original).to_csv(tmp_path / "in.csv", index=False)
    cli("predict", run, tmp_path / "in.csv", "-o", tmp_path / "once.csv").ok()
    cli("predict", run, tmp_path / "once.csv", "-o", tmp_path / "twice.parquet").ok()
    assert read(tmp_path / "once.csv")["text"].str.startswith("'").all()
    twice = pd.read_parquet(tmp_path / "twice.parquet")
    assert twice[["id", "text"]].to_dict("list") == original
    assert twice["problematic_score"].tolist() == twice["problematic_score_input"].astype(float).tolist()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_long_posts_make_short_parts(run, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(reading, "BATCH_BYTES", 100_000)
    write_frame(tmp_path / f"in.{suffix}", pd.DataFrame({"text": [f"{row}{' ' * 1000}a" for row in range(1000)]}))
    sizes, prepare = [], Detector.prepare
    monkeypatch.setattr(Detector, "prepare", lambda self, texts: sizes.append(len(texts)) or prepare(self, texts))
    bulk.score_file(run, tmp_path / f"in.{suffix}", tmp_path / "out.csv")
    assert max(sizes) == reading.PIECE_ROWS
    assert read(tmp_path / "out.csv")["text"].str.split().str[0].tolist() == list(map(str, range(1000)))


def test_parts_of_any_form_are_one_input(run, posts, tmp_path):
    (tmp_path / "parts").mkdir()
    read(posts)[:70].to_csv(tmp_path / "parts" / "1.csv.bz2", index=False)
    read(posts)[70:].to_csv(tmp_path / "parts" / "2.csv", index=False)
    for number, source in enumerate([["parts"], ["parts/*.csv*"], ["parts/1.csv.bz2", "parts/2.csv"]]):
        cli("predict", run, *(tmp_path / name for name in source), "-o", tmp_path / f"{number}.csv").ok()
        assert_scored(run, posts, tmp_path / f"{number}.csv")
    assert "is the input" in cli("predict", run, tmp_path / "parts/*", "-o", tmp_path / "parts/2.csv").error()
    assert "part of the input" in cli("predict", run, tmp_path / "parts", "-o", tmp_path / "parts/3.csv").error()


def test_another_job_cannot_take_an_output_that_is_being_written(run, posts, tmp_path, monkeypatch):
    (tmp_path / "other.csv").write_text("text\nhello\n")
    score, rivals = Detector.score, []

    def with_a_rival(*arguments):
        rivals.append(Process(tmp_path, "predict", run, tmp_path / "other.csv", "-o", tmp_path / "out.csv").wait())
        return score(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Detector, "score", with_a_rival)
        cli("predict", run, posts, "-o", tmp_path / "out.csv").ok()
    assert "Another job" in rivals[0].error()
    assert_scored(run, posts, tmp_path / "out.csv")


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


def test_predict_takes_every_gpu_and_shares_the_cores_among_them(run, posts, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(bulk, "CHUNK", 30)
    monkeypatch.setattr(bulk, "running_beside", lambda jobs: started.extend(jobs) or nullcontext())
    monkeypatch.setattr(spreading, "usable_cores", lambda: 9)
    with pretend_gpu(count=3):
        cli("predict", run, posts, "-o", tmp_path / "out.csv").ok()
    assert [job.args[0].keywords["device"] for job in started] == ["cuda:1", "cuda:2"]
    assert started[0].func.__self__.workers == 2
    assert_scored(run, posts, tmp_path / "out.csv")


def test_a_device_that_fails_is_reported_and_not_fatal(monkeypatch):
    monkeypatch.setattr(spreading, "follow_parent", lambda: None)
    monkeypatch.setattr(spreading, "log", Mock())
    monkeypatch.setattr(spreading, "console", Mock())
    spreading._run_quietly(partial(Detector.load, "missing", device="abacus"))
    assert "abacus" in spreading.log.error.call_args.args[1]


def test_a_killed_worker_stops_the_job_which_then_continues(run, posts, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Detector, "prepare", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        with pytest.raises(MtlhateError, match="Run this again"):
            bulk.score_file(run, posts, tmp_path / "out.csv", workers=1)
    bulk.score_file(run, posts, tmp_path / "out.csv", workers=1)
    assert_scored(run, posts, tmp_path / "out.csv")
