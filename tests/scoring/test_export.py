import json
import sys

import numpy as np
import onnxruntime
import pytest

import mtlhate
from tests.support import FORUM, ROOT, cli, make_encoder, write_config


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
