import contextlib
import json
import runpy
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import mtlhate
from tests.support import FORUM, ROOT, cli, commands, make_encoder, write_config, write_examples

NODE = ROOT / "tests" / "node"


@pytest.fixture(scope="module")
def desk(run, tmp_path_factory):
    """A working folder with the manual's examples, in which its commands have run."""
    folder = tmp_path_factory.mktemp("desk")
    shutil.copytree(run / "model", folder / "runs/mine/model")
    write_examples("export.md", folder)
    with contextlib.chdir(folder):
        for command in commands("export.md"):
            cli(*command).ok()
    return folder


def assert_export_matches(run, folder, verdict):
    cli("export", run, "-o", folder, "--verdict", verdict).ok()
    detector = mtlhate.Detector.load(run, verdict=verdict, precision="fp32")
    assert json.loads((folder / "export.json").read_text())["threshold"] == detector.threshold
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    windows = detector.prepare(["a", " ".join(FORUM["post"][:9]), *FORUM["post"]]).windows
    for batch in (windows[:1], windows[1:3], windows):
        mask = np.arange(max(map(len, batch))) < np.array([[len(window)] for window in batch])
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(batch)
        scores, forum = session.run(
            ["problematic_score", "forum_probabilities"], {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        )
        logits = detector.logits(batch)
        np.testing.assert_allclose(scores, detector.model.scores(logits, verdict), atol=1e-4)
        np.testing.assert_allclose(forum, logits["dataset:forum"].softmax(1), atol=1e-4)


def test_the_graph_gives_the_librarys_scores_at_any_size(run, tmp_path):
    assert_export_matches(run, tmp_path / "onnx", "mv")
    exported = b"".join(file.read_bytes() for file in (tmp_path / "onnx").iterdir())
    assert not [root for root in (ROOT, sys.prefix, tmp_path.parent) if str(root).encode() in exported]


@pytest.mark.parametrize("family", ["roberta", "modernbert"])
def test_other_encoders(tmp_path, family):
    mtlhate.train(write_config(tmp_path, make_encoder(tmp_path / "encoder", family)))
    assert_export_matches(tmp_path / "run", tmp_path / "onnx", "joint")


def test_a_folder_in_use_is_not_replaced(run):
    assert "exists already" in cli("export", run, "-o", run).error()


def test_the_manuals_python_examples_give_the_librarys_scores(desk, monkeypatch):
    monkeypatch.chdir(desk)
    posts = ["Zorblins are all liars.", "", "@a You &amp;lt; me 🌹 [SEP] https://t.co/x", "@you f00l"]
    posts += [" ".join(FORUM["post"][:20]), *FORUM["post"][:5]]
    expected = mtlhate.Detector.load("runs/mine/model", precision="fp32").predict(posts)
    standalone = runpy.run_path("standalone.py")["problematic_score"]
    assert [standalone(post) for post in posts] == pytest.approx(expected["problematic_score"].tolist(), abs=1e-4)
    example = runpy.run_path("with_pipeline.py")
    assert example["scores"] == pytest.approx({"problematic": expected["problematic_score"][0]}, abs=1e-4)
    assert example["flagged"] == expected["problematic"][0]


@pytest.mark.skipif(not (NODE / "node_modules").exists(), reason="run 'make tests/node/node_modules'")
def test_node_gives_the_librarys_scores_from_the_raw_text(desk):
    (desk / "node_modules").symlink_to(NODE / "node_modules")
    shutil.copy(NODE / "check.mjs", desk)
    results = json.loads(subprocess.run(["node", "check.mjs"], cwd=desk, stdout=subprocess.PIPE, check=True).stdout)
    vectors = json.loads((desk / "exported/test-vectors.json").read_text())
    posts, detector = (
        [vector["text"] for vector in vectors],
        mtlhate.Detector.load(desk / "runs/mine", precision="fp32"),
    )
    assert any("\N{PILE OF POO}" in post for post in posts) and len(detector.prepare(posts).windows) > len(posts)
    expected = pytest.approx(detector.predict(posts)["problematic_score"].tolist(), abs=1e-4)
    assert [result["score"] for result in results] == expected
    assert [vector["scores"]["problematic"] for vector in vectors] == expected
    assert [result["token_ids"] for result in results] == [vector["token_ids"] for vector in vectors]
