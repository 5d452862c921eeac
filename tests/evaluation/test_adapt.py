import numpy as np
import pandas as pd
import pytest

from mtlhate import Detector
from tests.support import CHAT, cli, metrics

POSTS = pd.concat([CHAT.assign(message=CHAT["message"] + ending) for ending in (" Yes.", " No.")], ignore_index=True)


def adapt(run, folder, flagged, *options):
    pd.DataFrame({"text": POSTS["message"], "label": np.asarray(flagged, int)}).to_csv(folder / "policy.csv")
    return cli("adapt", run, folder / "policy.csv", "-o", folder / "adapted", "--json", *options)


def test_a_model_learns_a_new_policy_and_keeps_its_other_verdicts(run, tmp_path):
    figures = adapt(run, tmp_path, POSTS["verdict"] == "abuse").json()
    assert figures["before"]["macro_f1"] + 0.1 < figures["after"]["macro_f1"]
    card = (tmp_path / "adapted" / "README.md").read_text()
    assert f"| 15 | {metrics(run)['test']['forum']['macro_f1']:.3f} |" in card
    assert f"{figures['after']['macro_f1']:.3f} after" in card
    assert str(run.parent.parent) not in card
    adapted = Detector.load(tmp_path / "adapted").predict(CHAT["message"], heads=True)
    assert (adapted["problematic"] == (CHAT["verdict"] == "abuse")).mean() > 0.9
    np.testing.assert_allclose(adapted["joint_score"], Detector.load(run).predict(CHAT["message"])["problematic_score"])
    assert "310 seen in training" in cli("evaluate", tmp_path / "adapted", tmp_path / "policy.csv").error()


def test_without_a_clear_gain_the_model_stays_as_it_was(run, tmp_path):
    original = Detector.load(run).predict(POSTS["message"])
    noisy = original["problematic"] ^ (np.random.default_rng(0).random(len(POSTS)) < 0.1)
    figures = adapt(run, tmp_path, noisy).json()
    assert figures["after"] == figures["before"]
    pd.testing.assert_frame_equal(Detector.load(tmp_path / "adapted").predict(POSTS["message"]), original)


@pytest.mark.parametrize("goal", ["precision", "recall"])
def test_a_threshold_for_a_wanted_precision_or_recall(run, tmp_path, goal):
    flagged = (POSTS["verdict"] == "hate") ^ (np.random.default_rng(0).random(len(POSTS)) < 0.08)
    figures = adapt(run, tmp_path, flagged, f"--min-{goal}", "0.9").json()
    assert figures["after"]["classes"]["problematic"][goal] == pytest.approx(0.9, abs=0.06)
    assert Detector.load(tmp_path / "adapted").threshold == figures["threshold"]


def test_too_few_posts_on_one_side_are_refused(run, tmp_path):
    assert "has 4 on one" in adapt(run, tmp_path, POSTS.index < 4).error()
    assert not (tmp_path / "adapted").exists()
