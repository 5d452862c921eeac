"""One label for each item, from the workers' votes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.errors import ConfigError, DataError, OutputError
from mtlhate.extras import lacking
from mtlhate.files import as_path, require_writable
from mtlhate.research.annotation.agreement import STRATEGIES, agreement_metrics, item_agreement, majority_labels
from mtlhate.research.annotation.items import normalize_ids, read_items, require_unique
from mtlhate.research.annotation.outputs import output_paths
from mtlhate.research.annotation.scheme import load_scheme
from mtlhate.research.annotation.votes import NO_LABEL, Files, Votes, as_paths, label_indices, read_votes
from mtlhate.tables import Table, TableOptions, write_frame
from mtlhate.tasks.labels import listing, yes_or_no

AGREEMENT_HEADINGS = {
    "items": "items",
    "votes": "votes",
    "items_with_one_vote": "items with one vote",
    "agreement": "agreement",
    "binary_agreement": "binary agreement",
    "alpha": "Krippendorff's alpha",
}
STRATEGY_HEADINGS = {"macro_f1": "macro-F1", "binary_macro_f1": "binary macro-F1"}


def aggregate(
    files: Files,
    output: str | Path,
    *,
    strategy: str = "HL",
    labels: str | Path | None = None,
    blocklist: str | Path | None = None,
    posts: str | Path | None = None,
    gold: str | Path | None = None,
    report: str | Path | None = None,
    text_column: str | None = None,
    author_column: str | None = None,
    **table_options: Any,
) -> dict[str, Any]:
    """Write each item's majority label with its votes, and measure how far the workers agree.

    Args:
        files: One or more files of votes: Turkle's results, a Label Studio export, or `item,worker,label`.
        output: The table to write, or a folder for it.
        strategy: How ties are broken: HH, HL, LH, LL, NMV-H or NMV-L.
        labels: The labels from the mildest to the worst, such as "fine,rude", or a YAML file.
        blocklist: The table that `review_workers` wrote, or one whose column `worker` lists those to leave out.
        posts: The file that `select` wrote, whose texts and authors are added to the output.
        gold: A table of `item` and `label`, on which the strategies are compared.
        report: An HTML file to write the metrics and their plots to.
        text_column: The column of `posts` with the texts, if it has no usual name.
        author_column: The column of `posts` with the authors, if it has no usual name.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Returns:
        The number of items with each of the `labels`, the agreement `before` and `after` the blocklist, the
        comparison of `strategies`, the votes `left_out`, and the `files` written.

    Example:
        >>> metrics = aggregate("results.csv", "labelled.csv", posts="selected.csv", blocklist="workers.csv")
        >>> metrics["after"]["alpha"]
    """
    strategy = strategy.upper()
    if strategy not in STRATEGIES:
        raise ConfigError(f"There is no strategy '{strategy}'. Choose from: {', '.join(STRATEGIES)}.")
    if report:
        if as_path(report).suffix.lower() != ".html":
            raise OutputError(f"The report's name must end in .html: {report}")
        require_writable(as_path(report))
    (path,) = output_paths(output, "pubfigs_l.csv", [], [*as_paths(files), blocklist, posts, gold])
    scheme = load_scheme(labels)
    options = TableOptions(**table_options)
    votes = read_votes(files, scheme, options)
    blocked = _read_blocklist(Path(blocklist), votes, options) if blocklist else None
    counts = votes.counts(without=blocked)
    if not counts.any():
        raise DataError(f"{blocklist} blocks every worker.")
    _warn_of_gaps(counts)

    items = votes.items
    if posts:
        items = read_items(Path(posts), options, text_column, author_column)
        _require_all_items(votes, items, posts)
    labelled = _label_items(votes, counts, strategy)
    metrics = {
        "strategy": strategy,
        "labels": labelled["label"].value_counts().reindex(scheme.names, fill_value=0).to_dict(),
        "before": agreement_metrics(votes.counts(), scheme, strategy),
        "after": agreement_metrics(counts, scheme, strategy) if blocklist else None,
        "strategies": _compare_strategies(Path(gold), votes, counts, options) if gold else None,
        "left_out": votes.left_out,
        "files": [str(path)],
    }
    write_frame(path, labelled.merge(items, on="item"))
    if report:
        from mtlhate.research.annotation.report import write_votes_report  # Matplotlib is slow to import

        write_votes_report(metrics, report)
    return metrics


def metric_tables(metrics: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """Arrange what `aggregate` returns as tables for people to read, each under its title."""
    stages = {"all workers": metrics["before"]}
    if metrics["after"]:
        stages["after the blocklist"] = metrics["after"]
    agreement = pd.DataFrame.from_dict(stages, orient="index")[list(AGREEMENT_HEADINGS)]
    tables = {"Agreement with the chosen label": agreement.rename(columns=AGREEMENT_HEADINGS)}
    if metrics["strategies"]:
        strategies = pd.DataFrame.from_dict(metrics["strategies"], orient="index")
        tables["Strategies against the gold labels"] = strategies.rename(columns=STRATEGY_HEADINGS)
    return tables


def _label_items(votes: Votes, counts: np.ndarray, strategy: str) -> pd.DataFrame:
    """Return a row for each item that has a vote in `counts`."""
    names = votes.scheme.names
    chosen = majority_labels(counts, votes.scheme.is_problematic, strategy)
    table = pd.DataFrame(
        {
            "item": votes.items["item"],
            "label": np.array(names)[chosen],
            "votes": counts.sum(axis=1),
            "agreement": item_agreement(counts, chosen).round(4),
        }
    )
    table[[f"votes_{name}" for name in names]] = counts
    return table[table["votes"] > 0]


def _warn_of_gaps(counts: np.ndarray) -> None:
    totals = counts.sum(axis=1)
    if without_votes := np.count_nonzero(totals == 0):
        log.warning("%d items had only blocked workers, and get no label.", without_votes)
    if with_one_vote := np.count_nonzero(totals == 1):
        log.warning("%d of %d items have only one vote, and so no agreement.", with_one_vote, len(totals))
    if remedy := lacking("annotation"):
        log.warning("Alpha is left out. %s", remedy)


def _require_all_items(votes: Votes, items: pd.DataFrame, path: str | Path) -> None:
    voted_on = votes.items["item"]
    missing = voted_on[~voted_on.isin(items["item"])]
    if len(missing):
        raise DataError(f"{path} lacks {len(missing)} of the items voted on, such as {missing.iloc[0][:40]!r}.")


def _read_blocklist(path: Path, votes: Votes, options: TableOptions) -> np.ndarray:
    """Return a mask over the workers: all that the table lists, or with a column `blocked`, those that it marks."""
    table = Table(path, [("worker", "WorkerId")], options)
    listed = table.read({"worker": table.names[0]} | table.present({"blocked": "blocked"}))
    if "blocked" in listed:
        listed = listed[yes_or_no(listed["blocked"], f"{path}, column 'blocked'")]
    names = normalize_ids(listed["worker"])
    absent = names[~names.isin(votes.workers)].tolist()
    if absent:
        log.warning("%d workers of the blocklist gave no vote: %s", len(absent), listing(absent))
    return votes.workers.isin(names)


def _compare_strategies(
    path: Path, votes: Votes, counts: np.ndarray, options: TableOptions
) -> dict[str, dict[str, float]]:
    """Compute table 3 of the paper: each strategy's macro-F1 against the gold labels."""
    from mtlhate.tasks.metrics import confusion_matrix, macro_f1

    gold = Table(path, ["item", "label"], options).read({"item": "item", "label": "label"})
    gold_items = normalize_ids(gold["item"])
    require_unique(gold_items, path)
    targets = label_indices(gold["label"], votes.scheme, lambda row: f"{path}, row {row + 1}")
    gold_counts = pd.DataFrame(counts, votes.items["item"]).reindex(gold_items, fill_value=0).to_numpy()
    usable = (targets != NO_LABEL) & gold_counts.any(axis=1)
    if not usable.any():
        raise DataError(f"No item of {path} has a vote.")
    targets = targets[usable]

    is_problematic = votes.scheme.is_problematic
    comparison = {}
    for strategy in STRATEGIES:
        chosen = majority_labels(gold_counts[usable], is_problematic, strategy)
        by_label = confusion_matrix(targets, chosen, len(is_problematic))
        by_side = confusion_matrix(is_problematic[targets], is_problematic[chosen], 2)
        comparison[strategy] = {
            "items": len(targets),
            "macro_f1": float(macro_f1(by_label)),
            "binary_macro_f1": float(macro_f1(by_side)),
        }
    return comparison
