"""Which workers answer without reading."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp

from mtlhate.extras import require
from mtlhate.research.annotation.agreement import alpha, decide
from mtlhate.research.annotation.items import read_items, with_siblings
from mtlhate.research.annotation.scheme import load_scheme
from mtlhate.research.annotation.votes import Files, Votes, as_paths, read_votes
from mtlhate.tables import write_frame

LEAST_VOTES = 10
LEAST_ODDS = 30  # of carelessness against attention
STRICTNESS = np.linspace(-1.5, 1.5, 7)  # an attentive worker's shift in the log-odds of a problematic label
PATTERN = 0.9
MOST_BLOCKED = 2  # on an item that need not be redone


def review_workers(
    files: Files,
    output: str | Path,
    *,
    labels: str | Path | None = None,
    posts: str | Path | None = None,
    text_column: str | None = None,
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """Write a row for each worker, which is also the proposed blocklist, and beside it the items to redo."""
    require("annotation")
    paths = with_siblings(output, "workers.csv", ["-redo.csv"], [*as_paths(files), posts])
    votes = read_votes(files, load_scheme(labels), encoding)
    workers = assess(votes)
    blocked = workers["blocked"].to_numpy()
    redo = votes.items.assign(blocked_workers=votes.counts(~blocked).sum(1)).query(f"blocked_workers > {MOST_BLOCKED}")
    if posts:
        texts = read_items(Path(posts), text_column, encoding=encoding)[["item", "text"]]
        redo = redo[["item", "blocked_workers"]].merge(texts, how="left")
    write_frame(paths[0], workers.sort_values("careless_log_odds", ascending=False).reset_index().round(4))
    write_frame(paths[1], redo)
    reasons = workers["reason"][blocked].to_dict()
    facts = {"workers": len(workers), "blocked": reasons, "redo": len(redo), "left_out": votes.left_out}
    return facts | {"files": list(map(str, paths))}


def assess(votes: Votes) -> pd.DataFrame:
    """The second round judges everyone against the workers that the first one spared."""
    table, names = votes.table, votes.scheme.names
    answers = [part.to_numpy() for _, part in table.groupby("worker")["label"]]
    alternating = blocked = np.array([_alternates(own) for own in answers])
    for _ in range(2):
        others = votes.counts(blocked)[table["item"]]
        others[np.arange(len(table)), table["label"]] -= ~blocked[table["worker"]]
        odds = _careless_log_odds(votes, others, blocked)
        blocked = alternating | (odds > np.log(LEAST_ODDS)) & (np.bincount(table["worker"]) >= LEAST_VOTES)

    pairs = table.assign(majority=decide(others, votes.scheme.flags))[others.any(1)]
    one_hot = np.eye(len(names), dtype=int)
    alphas = {
        worker: alpha(one_hot[own["label"]] + one_hot[own["majority"]]) for worker, own in pairs.groupby("worker")
    }
    shares = pd.DataFrame(one_hot[table["label"]], columns=names).groupby(table["worker"]).mean()
    workers = pd.DataFrame(
        {
            "votes": list(map(len, answers)),
            "agreement": (pairs["label"] == pairs["majority"]).groupby(pairs["worker"]).mean().reindex(shares.index),
            "alpha": pd.Series(alphas, dtype=float).reindex(shares.index),
            **shares.add_prefix("share_"),
            "constant": shares.max(axis=1) == 1,
            "alternating": alternating,
            "careless_log_odds": odds,
            "blocked": blocked,
        }
    )
    workers["reason"] = np.select(
        [alternating, blocked & workers["constant"], blocked],
        ["alternates between labels", "always answers " + shares.idxmax(axis=1), "answers do not follow the posts"],
        "",
    )
    return workers.set_axis(votes.workers)


def _alternates(answers: np.ndarray) -> bool:
    """Whether nearly every answer differs from the last one, and repeats the one two or three before."""
    if len(answers) < 2 * LEAST_VOTES or np.mean(answers[1:] != answers[:-1]) < PATTERN:
        return False
    return any(np.mean(answers[period:] == answers[:-period]) >= PATTERN for period in (2, 3))


def _careless_log_odds(votes: Votes, others: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    """A Bayes factor. A careless worker draws from some mix of labels, whatever the post. An attentive one answers as
    the crowd does where the others voted alike, but may be stricter or milder."""
    flags, judged = votes.scheme.flags, others.any(1)
    (worker, label), others = votes.table[["worker", "label"]].to_numpy()[judged].T, others[judged]
    situation = 5 * decide(others, flags) + np.rint(4 * (others @ flags) / others.sum(1)).astype(int)
    usual = np.full((5 * len(flags), len(flags)), 0.5)
    np.add.at(usual, (situation, label), ~blocked[worker])

    attentive = []
    for shift in STRICTNESS:
        chances = usual * np.exp(shift * flags)
        likelihoods = np.log(chances / chances.sum(1, keepdims=True))[situation, label]
        attentive.append(np.bincount(worker, likelihoods, len(blocked)))
    own, choices = np.zeros((len(blocked), len(flags))), len(flags)
    np.add.at(own, (worker, label), 1)
    careless = [
        gammaln(choices) + gammaln(own + 1).sum(1) - gammaln(own.sum(1) + choices),  # any mix
        -own.sum(1) * np.log(choices),  # an even one
        np.where(own.max(1) == own.sum(1), -np.log(choices), -np.inf),  # a single label
    ]
    return logsumexp(careless, 0, 1 / len(careless)) - logsumexp(attentive, 0, 1 / len(attentive))
