"""A review of each worker, and the blocklist that it proposes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.extras import require
from mtlhate.research.annotation.agreement import krippendorff_alpha, majority_labels
from mtlhate.research.annotation.carelessness import alternates, careless_log_odds
from mtlhate.research.annotation.items import read_items
from mtlhate.research.annotation.outputs import output_paths
from mtlhate.research.annotation.scheme import load_scheme
from mtlhate.research.annotation.votes import Files, Votes, as_paths, read_votes
from mtlhate.tables import TableOptions, write_frame

MIN_SHARED_VOTES = 10  # A worker is judged on the votes whose items others have voted on too.
MIN_CARELESS_ODDS = 30
MAX_BLOCKED_VOTES = 2  # An item with more has to be labelled again.
ROUNDS = 2


def review_workers(
    files: Files,
    output: str | Path,
    *,
    labels: str | Path | None = None,
    posts: str | Path | None = None,
    text_column: str | None = None,
    **table_options: Any,
) -> dict[str, Any]:
    """Write a row for each worker, which proposes a blocklist, and beside it the items to label again.

    Args:
        files: One or more files of votes: Turkle's results, a Label Studio export, or `item,worker,label`.
        output: The table to write, or a folder for it. The items to label again go into `<name>-redo.csv`.
        labels: The labels from the mildest to the worst, such as "fine,rude", or a YAML file.
        posts: The file that `select` wrote, which has the texts of the items to label again.
        text_column: The column of `posts` with the texts, if it has no usual name.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Returns:
        The numbers of `workers`, of those `not_judged` for lack of shared votes, and of items to `redo`; the reason
        for each `blocked` worker; the votes `left_out`; and the `files` written.

    Example:
        >>> review_workers("results.csv", "workers.csv")["blocked"]
        {'sam': 'always answers neutral'}
    """
    require("annotation")
    workers_path, redo_path = output_paths(output, "workers.csv", ["-redo.csv"], [*as_paths(files), posts])
    options = TableOptions(**table_options)
    votes = read_votes(files, load_scheme(labels), options)
    workers = assess_workers(votes)
    blocked = workers["blocked"].to_numpy()
    not_judged = ~blocked & (workers["shared_votes"] < MIN_SHARED_VOTES)
    _warn_of_unjudged(workers, int(not_judged.sum()))

    redo = votes.items.assign(blocked_workers=votes.counts(without=~blocked).sum(axis=1))
    redo = redo[redo["blocked_workers"] > MAX_BLOCKED_VOTES]
    if posts:
        texts = read_items(Path(posts), options, text_column)[["item", "text"]]
        redo = redo[["item", "blocked_workers"]].merge(texts, how="left")

    most_suspect_first = workers.sort_values("careless_log_odds", ascending=False)
    write_frame(workers_path, most_suspect_first.reset_index().round(4))
    write_frame(redo_path, redo)
    return {
        "workers": len(workers),
        "not_judged": int(not_judged.sum()),
        "blocked": workers["reason"][blocked].to_dict(),
        "redo": len(redo),
        "left_out": votes.left_out,
        "files": [str(workers_path), str(redo_path)],
    }


def assess_workers(votes: Votes) -> pd.DataFrame:
    """Measure every worker against the others. Each round compares with the workers that the last one spared."""
    table = votes.table
    is_problematic = votes.scheme.is_problematic
    answers = table.groupby("worker")["label"]
    alternating = np.array([alternates(own.to_numpy()) for _, own in answers])

    blocked = alternating
    for _ in range(ROUNDS):
        shared, peer_counts = _votes_with_peers(votes, blocked)
        shared_votes = np.bincount(shared["worker"], minlength=len(votes.workers))
        log_odds = careless_log_odds(shared, peer_counts, is_problematic, blocked)
        careless = (log_odds > np.log(MIN_CARELESS_ODDS)) & (shared_votes >= MIN_SHARED_VOTES)
        blocked = alternating | careless

    shared = shared.assign(majority=majority_labels(peer_counts, is_problematic))
    label_rates = pd.crosstab(table["worker"], table["label"], normalize="index")
    label_rates = label_rates.rename(columns=dict(enumerate(votes.scheme.names)))
    label_rates = label_rates.reindex(columns=votes.scheme.names, fill_value=0.0)
    constant = label_rates.max(axis=1) == 1
    always_answers = "always answers " + label_rates.idxmax(axis=1)
    reasons = np.select(
        [alternating, careless & constant, careless],
        ["alternates between labels", always_answers, "answers do not follow the posts"],
        default="",
    )
    columns = {
        "votes": answers.size(),
        "shared_votes": shared_votes,
        "agreement": (shared["label"] == shared["majority"]).groupby(shared["worker"]).mean(),
        "alpha": _alpha_with_majority(shared, len(is_problematic)),
        **label_rates.add_prefix("share_"),
        "constant": constant,
        "alternating": alternating,
        "careless_log_odds": np.where(shared_votes > 0, log_odds, np.nan),
        "blocked": blocked,
        "reason": reasons,
    }
    return pd.DataFrame(columns, index=label_rates.index).set_axis(votes.workers)


def _votes_with_peers(votes: Votes, blocked: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the votes on items that other unblocked workers voted on, and for each one those peers' votes by label."""
    table = votes.table
    peer_counts = votes.counts(without=blocked)[table["item"]]
    counted = np.flatnonzero(~blocked[table["worker"]])
    peer_counts[counted, table["label"].to_numpy()[counted]] -= 1  # A vote is not its own peer.
    has_peers = peer_counts.any(axis=1)
    return table[has_peers], peer_counts[has_peers]


def _alpha_with_majority(shared: pd.DataFrame, num_labels: int) -> pd.Series:
    one_hot = np.eye(num_labels, dtype=int)
    alphas = {
        worker: krippendorff_alpha(one_hot[own["label"]] + one_hot[own["majority"]])
        for worker, own in shared.groupby("worker")
    }
    return pd.Series(alphas, dtype=float)


def _warn_of_unjudged(workers: pd.DataFrame, not_judged: int) -> None:
    if not workers["shared_votes"].any():
        log.warning(
            "No item has votes from two workers, so there is nothing to judge a worker by. "
            "Give each task to several workers."
        )
    elif not_judged:
        log.warning(
            "%d of %d workers cannot be judged: they share fewer than %d items with other workers.",
            not_judged,
            len(workers),
            MIN_SHARED_VOTES,
        )
