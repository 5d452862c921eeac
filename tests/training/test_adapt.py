import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mtlhate
from mtlhate import Detector
from mtlhate.errors import DataError
from mtlhate.model.fast.frozen import precisions
from mtlhate.model.folder import Model
from mtlhate.training.bounds import RISK, Goal, threshold_for_recall
from tests.support import CHAT, cli, metrics
from tests.training.simulated_adapt import simulate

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
def test_the_bound_is_that_of_the_saved_model_on_the_held_out_posts(run, tmp_path, goal):
    flagged = (POSTS["verdict"] == "hate") ^ (np.random.default_rng(0).random(len(POSTS)) < 0.04)
    figures = adapt(run, tmp_path, flagged, f"--min-{goal}", "0.8").json()
    adapted = Detector.load(tmp_path / "adapted", precision="fp32")
    assert adapted.threshold == figures["threshold"]
    held_out = adapted.model.examples["keys"] % 2 == 1
    verdicts = adapted.predict(POSTS["message"])["problematic_score"] >= adapted.threshold - 1e-6
    confusion = pd.crosstab(flagged[held_out], verdicts[held_out]).to_numpy()
    assert figures["after"]["confusion"] == confusion.tolist()
    total = confusion[:, 1].sum() if goal == "precision" else confusion[1].sum()
    exact = stats.binomtest(confusion[1, 1], total, alternative="greater").proportion_ci(0.9).low
    assert figures["at_least"] == {goal: pytest.approx(exact)}
    assert figures["after"]["classes"]["problematic"][goal] >= 0.8


@pytest.mark.parametrize(("metric", "ceiling", "least_accepted"), [("precision", 0.9, 0.2), ("recall", 1.0, 1.0)])
def test_the_bound_holds_among_accepted_runs_also_where_the_goal_is_barely_reachable(metric, ceiling, least_accepted):
    runs = simulate(Goal(metric, 0.9), posts=500, ceiling=ceiling, runs=80)
    assert len(runs) >= least_accepted * 80
    assert 0 < runs["new_head"].mean() < 1
    assert (runs[metric] < runs["bound"]).sum() <= stats.binom.ppf(0.95, len(runs), RISK)
    assert (runs[metric] - runs["bound"]).median() < 0.15


@pytest.mark.parametrize(("posts", "bound"), [(22, 0.1 ** (1 / 22)), (16, 0.1 ** (1 / 16)), (12, None)])
def test_few_posts_give_a_recall_only_if_its_bound_is_near(posts, bound):
    scores = np.linspace(0.2, 0.9, posts)
    if bound:
        assert threshold_for_recall(Goal("recall", 0.9), scores) == pytest.approx((0.2, bound))
    else:
        with pytest.raises(DataError, match="No threshold can be trusted"):
            threshold_for_recall(Goal("recall", 0.9), scores)


def test_a_moved_threshold_must_earn_a_fast_precision_anew(run, tmp_path):
    model = Model.load(run)
    model.precisions["joint"] = {"int8": {"passed": True, "margin": 123.0}, "other": {"passed": True, "margin": 0.1}}
    model.save(tmp_path / "base")
    flagged = Detector.load(run).predict(POSTS["message"])["problematic"]
    assert adapt(tmp_path / "base", tmp_path, flagged, "--min-recall", "0.8").json()["changed"] == "the threshold"
    measured = Model.load(tmp_path / "adapted").precisions["joint"]
    assert set(measured) == set(precisions(model.encoder)) - {"fp32"}
    assert all(result["margin"] < 123 and result["posts"] == 1024 for result in measured.values())


def test_rounds_add_up_to_one_round_on_all_their_posts_and_store_no_text(run, tmp_path):
    posts = pd.DataFrame({"text": POSTS["message"], "label": POSTS["verdict"] == "abuse"})
    posts.loc[3, "text"] = " ".join(POSTS["message"][:12])  # a post of several windows
    once = mtlhate.adapt(run, posts, tmp_path / "once")
    mistaken = posts[:200].assign(label=posts["label"] ^ (posts.index >= 190))
    mtlhate.adapt(run, mistaken, tmp_path / "1")
    second = mtlhate.adapt(tmp_path / "1", posts[190:-1], tmp_path / "2")
    assert (second["earlier_posts"], second["left_out"]) == (190, {})
    third = mtlhate.adapt(tmp_path / "2", posts[-1:], tmp_path / "3")
    assert third["after"] == once["after"]
    rounds, single = (
        Detector.load(tmp_path / name, precision="fp32").predict(CHAT["message"]) for name in ("3", "once")
    )
    pd.testing.assert_frame_equal(rounds, single, atol=1e-3)
    stored = b"".join(file.read_bytes() for file in (tmp_path / "3").rglob("*") if file.is_file())
    assert not [text for text in CHAT["message"] if text.encode() in stored]
    again = mtlhate.adapt(tmp_path / "3", posts, tmp_path / "4")
    assert (again["earlier_posts"], again["after"]["posts"]) == (0, len(posts))


def test_a_round_that_changes_nothing_still_counts_later(run, tmp_path):
    posts = Detector.load(run).predict(POSTS["message"]).assign(text=POSTS["message"])
    first = mtlhate.adapt(run, posts[:100], tmp_path / "1", label_column="problematic")
    assert first["changed"].startswith("nothing")
    second = mtlhate.adapt(tmp_path / "1", posts[100:], tmp_path / "2", label_column="problematic")
    assert second["after"]["posts"] == len(posts)


def test_a_round_that_gives_up_an_earlier_goal_says_so(run, tmp_path):
    adapt(run, tmp_path, POSTS["verdict"] == "abuse", "--min-recall", "0.8").ok()
    result = cli("adapt", tmp_path / "adapted", tmp_path / "policy.csv", "-o", tmp_path / "again").ok()
    assert "no longer keeps a recall of 0.8" in result.err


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
    (tmp_path / "one.csv").write_text("text,label\na fresh remark,1\n")
    again = cli("adapt", tmp_path / "adapted", tmp_path / "one.csv", "-o", tmp_path / "again").ok()
    assert ("scores in fp32" in again.err) == was_fast
    assert fast.predict(CHAT["message"])["problematic"].equals(exact.predict(CHAT["message"])["problematic"])


def test_posts_that_training_saw_are_counted_as_left_out(run, tmp_path):
    both = pd.concat([POSTS, CHAT]).rename(columns={"verdict": "label"})
    both.to_csv(tmp_path / "both.csv")
    figures = cli("adapt", run, tmp_path / "both.csv", "-o", tmp_path / "adapted", "--json").json()
    assert (figures["left_out"], figures["before"]["posts"]) == ({"seen in training": 140}, len(both) - 140)


def test_too_few_posts_on_one_side_are_refused(run, tmp_path):
    assert "has 4 on one" in adapt(run, tmp_path, POSTS.index < 4).error()
    assert not (tmp_path / "adapted").exists()


def test_a_round_with_swapped_sides_gets_a_warning(run, tmp_path, caplog):
    posts = pd.DataFrame({"text": POSTS["message"], "label": POSTS["verdict"] == "abuse"})
    mtlhate.adapt(run, posts[::2], tmp_path / "1")
    assert "worse than none" not in caplog.text
    mtlhate.adapt(tmp_path / "1", posts[1::2].assign(label=~posts["label"]), tmp_path / "2")
    assert "worse than none" in caplog.text
