"""One label an item, from the workers' votes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.data import labels as label_names
from mtlhate.errors import ConfigError, DataError
from mtlhate.extras import lacking
from mtlhate.research.annotation.agreement import STRATEGIES, decide, summary
from mtlhate.research.annotation.items import identifiers, read_items, require_unique, with_siblings
from mtlhate.research.annotation.scheme import load_scheme
from mtlhate.research.annotation.votes import Files, Votes, as_paths, label_numbers, read_votes
from mtlhate.tables import Table, read_columns, write_frame


def aggregate(
    files: Files,
    output: str | Path,
    *,
    strategy: str = "HL",
    labels: str | Path | None = None,
    blocklist: str | Path | None = None,
    posts: str | Path | None = None,
    gold: str | Path | None = None,
    text_column: str | None = None,
    author_column: str | None = None,
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """Write `item`, `label` and the votes, with the text and author from `posts`, and return the agreement."""
    if (strategy := strategy.upper()) not in STRATEGIES:
        raise ConfigError(f"There is no strategy '{strategy}'. Choose from: {', '.join(STRATEGIES)}.")
    (path,) = with_siblings(output, "pubfigs_l.csv", [], [*as_paths(files), blocklist, posts, gold])
    votes = read_votes(files, scheme := load_scheme(labels), encoding)
    counts = votes.counts(_blocked(Path(blocklist), votes, encoding) if blocklist else None)
    if not (voted := counts.any(1)).any():
        raise DataError(f"{blocklist} blocks every worker.")
    if not voted.all():
        log.warning("%d items had only blocked workers, and get no label.", (~voted).sum())
    if remedy := lacking("annotation"):
        log.warning("Alpha is left out. %s", remedy)

    chosen, totals = decide(counts, scheme.flags, strategy), counts.sum(1)
    table = pd.DataFrame({"item": votes.items["item"], "label": np.array(scheme.names)[chosen], "votes": totals})
    table["agreement"] = (counts[np.arange(len(counts)), chosen] / np.maximum(totals, 1)).round(4)
    table[[f"votes_{name}" for name in scheme.names]] = counts
    known = read_items(Path(posts), text_column, author_column, encoding=encoding) if posts else votes.items
    if (strangers := table["item"][~table["item"].isin(known["item"])]).size:
        raise DataError(f"{posts} lacks {len(strangers)} of the items voted on, such as {strangers.iloc[0][:40]!r}.")
    figures = {
        "strategy": strategy,
        "labels": table["label"][voted].value_counts().reindex(scheme.names, fill_value=0).to_dict(),
        "before": summary(votes.counts(), scheme, strategy),
        "after": summary(counts, scheme, strategy) if blocklist else None,
        "strategies": _against_gold(Path(gold), votes, counts, encoding) if gold else None,
        "left_out": votes.left_out,
        "files": [str(path)],
    }
    write_frame(path, table[voted].merge(known, on="item"))
    return figures


def tables(figures: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """What `aggregate` returns, for people to read."""
    keys = {"agreement": "agreement", "binary_agreement": "binary agreement", "alpha": "Krippendorff's alpha"}
    stages = {"all workers": figures["before"], "after the blocklist": figures["after"]}
    agreement = pd.DataFrame.from_dict({name: part for name, part in stages.items() if part}, orient="index")
    shown = {"Agreement with the chosen label": agreement[["items", "votes", *keys]].rename(columns=keys)}
    if figures["strategies"]:
        compared = pd.DataFrame.from_dict(figures["strategies"], orient="index")
        shown["Strategies against the gold labels"] = compared.set_axis(
            ["items", "macro-F1", "binary macro-F1"], axis=1
        )
    return shown


def _blocked(path: Path, votes: Votes, encoding: str) -> np.ndarray:
    """Every `worker` in the table, or with a column `blocked`, those that it marks."""
    table = Table(path, [("worker", "WorkerId")], encoding=encoding)
    listed = table.read({"worker": table.names[0]} | table.present({"blocked": "blocked"}))
    if "blocked" in listed:
        listed = listed[label_names.yes_or_no(listed["blocked"], f"{path}, column 'blocked'")]
    names = identifiers(listed["worker"])
    if (absent := names[~names.isin(votes.workers)]).size:
        log.warning("%d workers of the blocklist gave no vote: %s", len(absent), label_names.listing(absent.tolist()))
    return votes.workers.isin(names)


def _against_gold(path: Path, votes: Votes, counts: np.ndarray, encoding: str) -> dict[str, dict[str, float]]:
    """Table 3 of the paper."""
    from mtlhate.tasks.metrics import confusion_matrix, macro_f1

    gold, flags = read_columns(path, {"item": "item", "label": "label"}, encoding=encoding), votes.scheme.flags
    require_unique(items := identifiers(gold["item"]), path)
    truth = label_numbers(gold["label"], votes.scheme, lambda row: f"{path}, row {row + 1}")
    places = pd.Index(votes.items["item"]).get_indexer(items)
    if not (usable := (places >= 0) & (truth >= 0) & counts[places].any(1)).any():
        raise DataError(f"No item of {path} has a vote.")
    truth, compared = truth[usable], {}
    for strategy in STRATEGIES:
        chosen = decide(counts[places[usable]], flags, strategy)
        compared[strategy] = {
            "items": len(truth),
            "macro_f1": float(macro_f1(confusion_matrix(truth, chosen, len(flags)))),
            "binary_macro_f1": float(macro_f1(confusion_matrix(flags[truth], flags[chosen], 2))),
        }
    return compared
