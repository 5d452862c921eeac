"""`adapt` with a goal on simulated posts, whose true precision and recall are known.

`python -m tests.training.simulated_adapt` prints the table of docs/evaluation.md.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from mtlhate.errors import DataError
from mtlhate.training.adapter import Baseline, for_goal
from mtlhate.training.bounds import Goal
from mtlhate.training.examples import Examples

WIDTH = 8
# The baseline sees most of what makes a post problematic, so a new head wins in some runs and not in others.
BASELINE = Baseline(lambda inputs: expit(4 * inputs[:, 0] - 2.5), 0.5, WIDTH)


def draw(rng, count, ceiling):
    """Posts, and the probability that each is problematic. No threshold has a precision above `ceiling`."""
    inputs = rng.normal(size=(count, WIDTH + 1))
    probabilities = ceiling * expit(4 * inputs[:, 0] + 1.5 * inputs[:, 1] - 2.5)
    keys = rng.integers(1, 2**63, count).astype(np.uint64)
    posts = Examples(inputs, np.ones(count, int), rng.random(count) < probabilities, keys, np.zeros_like(keys))
    return posts, probabilities


def simulate(goal, posts, ceiling, runs):
    """A row for each accepted run, with its bound and its true precision and recall."""
    rng, rows = np.random.default_rng(0), []
    population, probabilities = draw(rng, 100_000, ceiling)
    for _ in range(runs):
        sample, _ = draw(rng, posts, ceiling)
        try:
            fit = for_goal(goal, sample, sample[np.zeros(posts, bool)], BASELINE)
        except DataError:
            continue
        inputs = population.inputs
        scores = expit(inputs @ fit.head.weights + fit.head.bias) if fit.head else BASELINE.score_windows(inputs)
        flagged = probabilities[scores >= fit.threshold]
        rows.append([fit.bound, flagged.mean(), flagged.sum() / probabilities.sum(), bool(fit.head)])
    return pd.DataFrame(rows, columns=["bound", "precision", "recall", "new_head"])


def best_possible(goal, ceiling):
    """The most of the other metric that any rule gives while it keeps the goal."""
    probabilities = np.sort(draw(np.random.default_rng(0), 100_000, ceiling)[1])[::-1]
    caught = probabilities.cumsum()
    precision, recall = caught / np.arange(1, len(caught) + 1), caught / caught[-1]
    kept, other = (precision, recall) if goal.metric == "precision" else (recall, precision)
    return other[kept >= goal.least].max(initial=0)


if __name__ == "__main__":
    RUNS = 300
    print("goal, ceiling, posts, accepted, bound failed, mean bound, goal kept, other metric, its best, new head")
    cases = [("precision", ceiling) for ceiling in (1.0, 0.92, 0.88)] + [("recall", 1.0)]
    for metric, ceiling in cases:
        for posts in (500, 2000):
            goal = Goal(metric, 0.9)
            runs = simulate(goal, posts, ceiling, RUNS)
            true, other = runs[metric], runs["recall" if metric == "precision" else "precision"]
            shares = [len(runs) / RUNS, (true < runs["bound"]).mean(), runs["bound"].mean(), (true >= 0.9).mean()]
            rest = [other.mean(), best_possible(goal, ceiling), runs["new_head"].mean()]
            print(metric, ceiling, posts, *(f"{value:.3f}" for value in shares + rest), sep=", ", flush=True)
