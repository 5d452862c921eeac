"""Slow work is never silent, also where stderr is no terminal."""

import re
import sys
import tarfile
import time
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from mtlhate import console
from mtlhate.corpora.stormfront import ARCHIVE, Stormfront
from mtlhate.research.analysis.embeddings import project
from mtlhate.training.module import MultiTaskModule
from tests.support import cli, write_config


@pytest.fixture
def lines_within(monkeypatch):
    """Gives the lines that the current stage prints in so many seconds, on a clock that the test moves."""
    clock, lines = SimpleNamespace(now=0.0, last_spoke=0.0), []

    def say(message, *arguments):
        lines.append(message % arguments)
        clock.last_spoke = clock.now

    def within(seconds):
        lines.clear()
        for _ in range(seconds):
            clock.now += 1
            console._report_if_due(clock.last_spoke)
        return list(lines)

    monkeypatch.setattr(console, "SHORTEST_SILENCE", 5.0)
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(console, "log", SimpleNamespace(info=say))
    return within


def test_lines_start_after_five_seconds_and_get_rarer(lines_within):
    with console.stage("Waiting"):
        assert lines_within(4) == []
        times = ["0:05", "0:10", "0:20", "0:40", "1:20", "2:20", "3:20"]
        assert lines_within(200) == [f"Waiting ({elapsed} so far)" for elapsed in times]


def test_the_innermost_stage_speaks_and_an_idle_one_does_not(lines_within):
    with console.stage("Auditing"):
        with console.progress() as bars:
            list(islice(bars.track(range(8000), description="Scoring"), 1201))
            assert lines_within(5) == ["Scoring: 1,200 of 8,000 posts done (0:05 so far)"]
        with console.stage(""):
            assert lines_within(100) == []
        assert lines_within(1) == ["Auditing (1:46 so far)"]


def test_a_slow_training_counts_its_steps_in_a_log_file(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr(console, "SHORTEST_SILENCE", 0.02)
    monkeypatch.setattr(console, "CHECK_SECONDS", 0.01)
    monkeypatch.setattr(MultiTaskModule, "on_train_batch_start", lambda *_: time.sleep(0.2))
    result = cli("train", write_config(tmp_path, encoder), "trainer.max_steps=2").ok()
    assert re.search(r"^Training: [012] of 2 steps done \(0:\d\d so far\)$", result.err, re.MULTILINE)
    assert "so far" not in result.out
    assert console._stages == []


def test_a_few_posts_are_mapped_without_compiling_umap(monkeypatch):
    monkeypatch.setitem(sys.modules, "umap", None)
    clusters = np.repeat(np.eye(8)[:2], 15, axis=0) + np.random.default_rng(0).normal(0, 0.02, (30, 8))
    points = project(clusters, seed=0)
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort()[:, 1]
    assert (nearest // 15 == np.arange(30) // 15).all()
    assert np.isfinite(project(np.ones((10, 8)), seed=0)).all()


def test_stormfront_names_its_archive(tmp_path, caplog, monkeypatch):
    unpacked, archive = tmp_path / "master", tmp_path / "stormfront" / ARCHIVE.file
    (unpacked / "all_files").mkdir(parents=True)
    (unpacked / "annotations_metadata.csv").write_text("file_id,user_id,label\n7_1,007,noHate\n")
    (unpacked / "all_files" / "7_1.txt").write_text("The bus was late.")
    archive.parent.mkdir()
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(unpacked, "master")
    monkeypatch.setattr(console.log, "propagate", True)
    with caplog.at_level("INFO", "mtlhate"):
        posts = Stormfront(data_dir=tmp_path).read()
    assert posts[["text", "author", "label"]].to_numpy().tolist() == [["The bus was late.", "007", "noHate"]]
    assert set(caplog.messages) == {f"Read 1 rows of {archive}."}
