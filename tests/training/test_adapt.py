import numpy as np
import pandas as pd
import pytest

from mtlhate import Detector
from mtlhate.model.fast.frozen import precisions
from mtlhate.model.folder import Model
from mtlhate.training.bounds import cut_for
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
    figures = adapt(run, tmp_path, flagged, f"--min-{goal}", "0.8").json()
    assert 0.8 <= figures["after"]["classes"]["problematic"][goal] < 0.95
    assert figures["at_least"][goal] >= 0.8
    assert Detector.load(tmp_path / "adapted").threshold == figures["threshold"]


@pytest.mark.parametrize("goal", ["precision", "recall"])
def test_the_wanted_figure_holds_on_new_posts(goal):
    """Scores are uniform and calibrated, so a cut's true precision is (1 + cut) / 2, and its recall 1 - cut²."""
    random, reached = np.random.default_rng(0), []
    for _ in range(200):
        scores = random.random(600)
        cut, trusted = cut_for(goal, 0.9, scores, random.random(600) < scores)
        reached += [(1 + cut) / 2 if goal == "precision" else 1 - cut**2] * (trusted >= 0.9)
    assert len(reached) > 150
    assert np.mean(np.array(reached) >= 0.9) > 0.85
    assert np.mean(reached) < 0.95


@pytest.mark.parametrize(("problematic", "bound"), [(16, 0.1 ** (1 / 16)), (12, None)])
def test_few_posts_give_a_threshold_only_if_its_bound_is_near(run, tmp_path, problematic, bound):
    scores = Detector.load(run).predict(POSTS["message"])["problematic_score"].sort_values()
    chosen = POSTS.loc[[*scores.index[:30], *scores.index[-problematic:]], ["message"]]
    chosen.assign(label=[0] * 30 + [1] * problematic).to_csv(tmp_path / "few.csv")
    result = cli("adapt", run, tmp_path / "few.csv", "-o", tmp_path / "adapted", "--min-precision", "0.9", "--json")
    if bound:
        assert result.json()["at_least"] == {"precision": pytest.approx(bound)}
    else:
        assert "No threshold can be trusted" in result.error()


def test_a_precision_that_the_posts_do_not_support_is_refused(run, tmp_path):
    coins = np.random.default_rng(0).random(len(POSTS)) < 0.5
    assert "No threshold can be trusted" in adapt(run, tmp_path, coins, "--min-precision", "0.9").error()
    assert not (tmp_path / "adapted").exists()


@pytest.mark.parametrize("was_fast", [False, True])
def test_few_posts_do_not_cost_a_model_its_fast_precision(run, tmp_path, was_fast):
    model = Model.load(run)
    if len(native := precisions(model.encoder)) == 1:
        pytest.skip("this CPU has only fp32")
    model.precisions["joint"][native[0]]["passed"] = was_fast
    model.save(tmp_path / "base")
    adapt(tmp_path / "base", tmp_path, POSTS["verdict"] == "abuse").ok()
    fast, exact = (Detector.load(tmp_path / "adapted", precision=name) for name in ("auto", "fp32"))
    assert (fast.precision != "fp32") == was_fast
    assert fast.predict(CHAT["message"])["problematic"].equals(exact.predict(CHAT["message"])["problematic"])


def test_posts_that_training_saw_are_counted_as_left_out(run, tmp_path):
    both = pd.concat([POSTS, CHAT]).rename(columns={"verdict": "label"})
    both.to_csv(tmp_path / "both.csv")
    figures = cli("adapt", run, tmp_path / "both.csv", "-o", tmp_path / "adapted", "--json").json()
    assert (figures["left_out"], figures["before"]["posts"]) == ({"seen in training": 140}, len(both) - 140)


def test_too_few_posts_on_one_side_are_refused(run, tmp_path):
    assert "has 4 on one" in adapt(run, tmp_path, POSTS.index < 4).error()
    assert not (tmp_path / "adapted").exists()
