"""Thresholds for removal and review."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest

from mtlhate import Detector, score_file, score_stream
from mtlhate.model.fast.frozen import precisions
from tests.support import CHAT, FORUM, cli

POSTS = [*FORUM["post"], *CHAT["message"]]
GREEK = "Καλημέρα σε όλους τους φίλους μας"


def test_each_score_gets_its_action_and_the_verdict_stays(run):
    plain = Detector.load(run).predict(POSTS)
    low, high = np.sort(plain["problematic_score"])[[100, 250]]
    detector = Detector.load(run, remove_at=high, review_at=low)
    scored = pickle.loads(pickle.dumps(detector)).predict(POSTS)
    expected = pd.cut(plain["problematic_score"], [0, low, high, 2], right=False, labels=["keep", "review", "remove"])
    assert scored["action"].tolist() == expected.tolist()
    pd.testing.assert_frame_equal(scored.drop(columns="action"), plain)
    assert set(Detector.load(run, remove_at=high).predict(POSTS)["action"]) == {"keep", "remove"}
    assert set(Detector.load(run, review_at=low).predict(POSTS)["action"]) == {"keep", "review"}


@pytest.mark.parametrize(("threshold", "usual"), [(1e-12, "remove"), (1, "keep")])
def test_what_the_model_could_not_read_is_reviewed(run, tmp_path, threshold, usual):
    lines = [json.dumps({"text": text}) for text in (POSTS[0], GREEK, "so " * 40_000, "")]
    (tmp_path / "posts.jsonl").write_text("\n".join([*lines, "{cut"]))
    cli("predict", run, tmp_path / "posts.jsonl", "-o", tmp_path / "out.csv", "--remove-at", threshold).ok()
    assert pd.read_csv(tmp_path / "out.csv")["action"].tolist() == [usual, "review", "review", "keep", "review"]


def test_a_post_that_cleaning_erases_is_reviewed_as_the_server_does(run, tmp_path):
    posts, expected = ["\x07\x08", " "], [[True, "review"], [False, "keep"]]
    (tmp_path / "posts.jsonl").write_text("".join(json.dumps({"text": post}) + "\n" for post in posts))
    score_file(run, tmp_path / "posts.jsonl", tmp_path / "out.csv", remove_at=0.9)
    score_stream(run, io.BytesIO((tmp_path / "posts.jsonl").read_bytes()), piped := io.BytesIO(), remove_at=0.9)
    from_pipe = pd.DataFrame(map(json.loads, piped.getvalue().splitlines()))
    for scored in (Detector.load(run, remove_at=0.9).predict(posts), pd.read_csv(tmp_path / "out.csv"), from_pipe):
        assert scored[["unreadable", "action"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    "options", ["--remove-at 90", "--review-at 0", "--review-at nan", "--review-at 0.8 --remove-at 0.5"]
)
def test_thresholds_that_make_no_sense_are_refused(run, tmp_path, options):
    assert "--review-at" in cli("predict", run, "posts.csv", "-o", tmp_path / "out.csv", *options.split()).error()


def test_a_low_precision_looks_again_at_a_post_near_an_actions_threshold(run):
    exact = Detector.load(run, precision="fp32", device="cpu")
    if "bf16" not in precisions(exact.model.encoder):
        pytest.skip("this CPU has no bf16")
    post, score = POSTS[0], exact.predict(POSTS[0])["problematic_score"].item()
    exact.model.precisions = {"joint": {"bf16": {"passed": True, "margin": 0.05}}}
    assert Detector(exact.model).predict(post)["problematic_score"].item() != pytest.approx(score, rel=1e-5)
    assert Detector(exact.model, remove_at=score).predict(post)["problematic_score"].item() == pytest.approx(
        score, 1e-5
    )
