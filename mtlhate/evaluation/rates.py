"""How often a model flags harmless and problematic posts, in all and by group."""

from typing import Any

import pandas as pd

from mtlhate.errors import DataError

MAX_GROUPS = 10_000


def rates(flagged: pd.Series, truth: pd.Series | None) -> dict[str, Any]:
    """Compare verdicts with the truth, if there is any. A rate that has no posts to stand on is None."""
    metrics = {"posts": len(flagged), "flag_rate": share(flagged)}
    if truth is None:
        return metrics
    truth = truth[flagged.index]
    return metrics | {
        "accuracy": share(flagged == truth),
        "harmless": int((~truth).sum()),
        "false_positive_rate": share(flagged[~truth]),
        "problematic": int(truth.sum()),
        "recall": share(flagged[truth]),
    }


def rates_by(groups: pd.Series, flagged: pd.Series, truth: pd.Series | None) -> dict[str, dict[str, Any]]:
    """Give the `rates` of each group, the least accurate first. Without a truth, the most flagged come first."""
    by_group = {name: rates(own, truth) for name, own in flagged.groupby(groups)}
    if truth is None:
        return dict(sorted(by_group.items(), key=lambda group: -group[1]["flag_rate"]))
    return dict(sorted(by_group.items(), key=lambda group: group[1]["accuracy"]))


def group_names(groups: pd.Series) -> pd.Series:
    """Name the group of each post, also where its cell is empty."""
    names = groups.str.strip().replace("", "(none)")
    if (count := names.nunique()) > MAX_GROUPS:
        raise DataError(f"The column '{groups.name}' has {count:,} different values; --by takes {MAX_GROUPS:,}.")
    return names


def share(flags: pd.Series) -> float | None:
    """Return the share of flags that are true, or None if there are no flags."""
    return float(flags.mean()) if len(flags) else None
