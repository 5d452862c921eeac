"""JSON Lines through a pipe."""

import io
import json
import os
import select
import sys
from functools import partial

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtlhate import Detector, MtlhateError, score_stream
from mtlhate.scoring import stream
from tests.support import FORUM, Process, cli

GOOD = b'{"text": "Good morning"}'


@pytest.fixture(scope="module")
def detector(run):
    return Detector.load(run, review_at=0.5)


def scored(detector, content, **options):
    output = io.BytesIO()
    count = score_stream(detector, io.BytesIO(content), output, **options)
    records = [json.loads(line) for line in output.getvalue().splitlines()]
    assert count == len(records)
    return records


def test_a_large_stream_is_scored_in_batches_as_the_library_would(detector, monkeypatch):
    posts = FORUM.sample(3000, replace=True, random_state=0, ignore_index=True).assign(id=2**62)
    expected, batches = posts.join(detector.predict(posts["post"], heads=True)), []
    monkeypatch.setattr(detector, "prepare", lambda texts: batches.append(texts) or Detector.prepare(detector, texts))
    records = scored(detector, posts.to_json(orient="records", lines=True).encode(), heads=True)
    pd.testing.assert_frame_equal(pd.DataFrame(records), expected, check_dtype=False, atol=1e-6)
    assert len(batches) == 1


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b'{"text": "cut', 'Line 1 is not a JSON object: {"text": "cut'),
        (b"[1]", "Line 1 is not a JSON object: [1]"),
        (b'{"text": "caf\xe9"}', 'Line 1 is not UTF-8: {"text": "caf\\xe9"}'),
        (b'{"id": 7}', "Line 1 has no key 'text'"),
        (b'{"text": ["a"]}', "a list or an object"),
        (b'{"text": "%s"}' % (b"so " * 40_000), "Only the first 100,000"),
        (b'{"text": "%s"}' % (b"so " * 80_000), "was cut off"),
        (b'{"text": %s%s}' % (b"[" * 900, b"]" * 900), "nested over"),
        (b"[" * 5000, "not a JSON object"),
    ],
    ids=range(9),
)
def test_a_bad_line_is_kept_and_marked(detector, monkeypatch, line, problem):
    monkeypatch.setattr(stream, "MAX_LINE_BYTES", 200_000)
    monkeypatch.setattr(stream, "READ_BYTES", 30_000)
    bad, good = scored(detector, line + b"\n" + GOOD)
    assert problem in bad["input_problem"]
    assert (bad["unreadable"], bad["action"]) == (True, "review")
    assert good == scored(detector, GOOD)[0]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    texts=st.lists(st.text(max_size=12), max_size=5), size=st.integers(1, 40), ending=st.sampled_from(["\n", "\r\n\n"])
)
def test_lines_may_come_in_any_pieces(detector, texts, size, ending):
    content = "\ufeff" * bool(texts) + ending.join(json.dumps({"text": text}, ensure_ascii=False) for text in texts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "READ_BYTES", size)
        assert [record["text"] for record in scored(detector, content.encode())] == texts


def test_keys_are_found_and_none_is_lost(detector):
    (record,) = scored(
        detector, rb'{"data": {"say": "Hi \ud83d"}, "action": 1, "action_input": 2}', text_column="data.say"
    )
    assert (record["data"], record["action_input"], record["action_input_input"]) == ({"say": "Hi \ufffd"}, 2, 1)
    assert record["problematic_score"] > 0
    with pytest.raises(MtlhateError, match=r"'text', 'post'. Name one with --text-column"):
        scored(detector, b'{"text": "a", "post": "b"}')
    with pytest.raises(MtlhateError, match=r"No line of the input held a post.*--text-column. It has: 'words'"):
        scored(detector, b'{"words": "a"}')


def connect(source, output):
    sys.stdin = open(source)  # noqa: SIM115, PTH123
    os.dup2(os.open(output, os.O_WRONLY), 1)


@pytest.mark.parametrize("closes_early", [False, True])
def test_a_slow_pipe_is_answered_line_by_line_and_a_closed_one_ends_quietly(run, tmp_path, closes_early):
    source, output = tmp_path / "in", tmp_path / "out"
    os.mkfifo(source)
    os.mkfifo(output)
    process = Process(tmp_path, "predict", run, "-", "-o", "-", before=partial(connect, source, output))
    with source.open("wb", buffering=0) as writer, output.open("rb") as reader:
        for line in (GOOD, b"oops"):
            writer.write(line + b"\n")
            assert select.select([reader], [], [], 60)[0]
            assert json.loads(reader.readline())["unreadable"] == (line != GOOD)
        if closes_early:
            reader.close()
            writer.write(GOOD + b"\n")
            process.process.join(60)
    messages = process.wait().ok().err.splitlines()
    assert messages[0].startswith("Line 2 is not a JSON object.")
    summary = "Scored 2 lines, using 'text'; 1 marked in 'input_problem'."
    assert messages[1:] == ([] if closes_early else [summary])


@pytest.mark.parametrize("arguments", ["- -o out.csv", "posts.csv -o -", "- -o - --encoding cp1252"])
def test_what_a_pipe_cannot_do_is_refused(run, arguments):
    assert "A pipe takes JSON Lines" in cli("predict", run, *arguments.split()).error()
