"""Seeded simulations of the intervals and tests that experiments report."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mtlhate.research.experiments import tables
from mtlhate.research.experiments.significance import half_interval, holm, paired_tests
from mtlhate.tasks.metrics import macro_f1

TRIALS, FAMILY = 2000, 8


def simulated(kind, seeds, rng):
    """Scores by side, seed, trial and comparison. Both sides have one distribution, and share each seed's luck."""
    shape = (2, seeds, TRIALS, FAMILY)
    luck = rng.normal(0, 0.02, (1, seeds, TRIALS, 1))
    if kind == "normal":
        return 0.75 + luck + rng.normal(0, 0.01, shape)
    caught = rng.binomial(40, 0.6 + luck, shape)  # macro-F1 on only 150 posts, which moves in steps
    flagged = rng.binomial(110, 0.1, shape)
    return macro_f1(np.stack([110 - flagged, flagged, 40 - caught, caught], -1).reshape(*shape, 2, 2))


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("kind", ["normal", "macro-F1"])
def test_intervals_cover_and_the_test_keeps_its_level(kind, seeds):
    variant, baseline = simulated(kind, seeds, np.random.default_rng(seeds)).reshape(2, seeds, -1)
    scores = pd.DataFrame(baseline)
    mean_is_covered = (scores.mean() - baseline.mean()).abs() <= half_interval(scores)
    better = paired_tests(pd.DataFrame(variant + 0.02 - baseline))
    gain_is_covered = (better["95% from"] <= 0.02) & (better["95% to"] >= 0.02)
    p = paired_tests(pd.DataFrame(variant - baseline))["p"].to_numpy().reshape(TRIALS, FAMILY)
    any_false_finding = [(holm(family) < 0.05).any() for family in p]
    rates = [mean_is_covered.mean(), gain_is_covered.mean(), (p < 0.05).mean(), np.mean(any_false_finding)]
    print(kind, seeds, np.round(rates, 3), "without correction:", (p < 0.05).any(1).mean())
    assert rates == pytest.approx([0.95, 0.95, 0.05, 0.05], abs=0.015)
    assert (p < 0.05).any(1).mean() > 0.25


def test_the_test_is_scipys_and_leaves_out_a_seed_without_a_pair():
    variant, baseline = np.array([0.71, 0.75, 0.78, np.nan]), np.array([0.70, 0.73, 0.77, 0.9])
    expected = stats.ttest_rel(variant[:3], baseline[:3])
    found = paired_tests(pd.DataFrame({"a": variant - baseline})).loc["a"]
    assert found[["95% from", "95% to", "p", "seeds"]].tolist() == pytest.approx(
        [*expected.confidence_interval(), expected.pvalue, 3]
    )


def test_holms_correction():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.035, 0.6]))
    assert corrected == pytest.approx([0.14, np.nan, 0.05, 0.14, 1], nan_ok=True)


def test_differences_that_do_not_vary_are_never_significant():
    found = paired_tests(pd.DataFrame({"same": [0, 0, 0], "step": [0.3 - 0.2, 0.1, 0.1], "once": [0, np.nan, np.nan]}))
    assert found["p"].tolist() == pytest.approx([1, np.nan, np.nan], nan_ok=True)
    assert found["95% to"].isna().all()


def test_pairing_finds_a_gain_that_the_seeds_hide_and_means_are_over_shared_targets():
    luck, noise = [0.0, 0.1, -0.1], [0.001, -0.001, 0.0]
    levels = {"baseline": {"a": 0.5, "b": 0.9}, "better": {"a": 0.52, "b": 0.94}, "without b": {"a": 0.5}}
    rows = [
        (model, target, seed, level + luck[seed] + (0 if model == "baseline" else noise[seed]))
        for model, own in levels.items()
        for target, level in own.items()
        for seed in range(3)
    ]
    found = tables.ablation(pd.DataFrame(rows, columns=["model", "target", "seed", "score"]))
    overall, by_dataset = found["Against the baseline"], found["Against the baseline, by dataset"]
    assert overall["difference"].to_dict() == pytest.approx({"better": 0.03, "without b": 0})
    assert overall.loc["better", "corrected p"] == pytest.approx(2 * overall.loc["better", "p"])
    assert overall.loc["better", "corrected p"] < 0.001
    assert by_dataset["corrected p"].min() == pytest.approx(3 * by_dataset["p"].min())
    assert found["Score on the test split"]["mean"].tolist() == pytest.approx([0.7, 0.73, np.nan], nan_ok=True)
