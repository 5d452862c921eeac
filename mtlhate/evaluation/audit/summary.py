"""An audit's main findings, as the terminal and the top of the report show them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mtlhate.evaluation.audit.sets import SETS

LEAST_POSTS = 20  # a smaller group would often be the worst by chance


class Finding(NamedTuple):
    """One rate, with the group that fares worst by it."""

    test: str
    judged_by: str
    measure: str
    overall: str
    worst: str


def findings(result: Mapping[str, Any]) -> list[Finding]:
    """List the main rates of each set, and those of the disguises and the burials."""
    found = [finding for name, metrics in result["sets"].items() for finding in _of_set(name, metrics)]
    for kind in ("disguises", "burials") if result["survival"] else ():
        found += _of_changes(kind.capitalize(), result["survival"][kind])
    return found


def title_of(name: str) -> str:
    """Return the heading of a set: its own for a built-in one, else the file's name."""
    return SETS[name].title if name in SETS else name


def percent(rate: float | None) -> str:
    """Show a rate as a percentage, and one that could not be measured as nothing."""
    return "" if rate is None else f"{rate:.1%}"


def points(change: Mapping[str, Any]) -> str:
    """Show by how many percentage points a change raised the false-positive rate."""
    return f"{100 * _added_false_flags(change):+.1f}" if change["harmless"] else ""


def _added_false_flags(change: Mapping[str, Any]) -> float:
    return change["false_positive_rate"] - change["false_positive_rate_before"]


def _of_set(name: str, metrics: Mapping[str, Any]) -> Iterator[Finding]:
    """The worst group is sought in the first column that the set is broken down by."""
    groups: Mapping[str, Any] = next(iter(metrics["by"].values()), {})
    measures = [
        ("accuracy", "accuracy", "posts", min),
        ("false_positive_rate", "false-positive rate", "harmless", max),
        ("recall", "recall", "problematic", min),
    ]
    for key, measure, count, pick in measures if "accuracy" in metrics else [("flag_rate", "flag rate", "posts", max)]:
        rates = {group: own[key] for group, own in groups.items() if own[count] >= LEAST_POSTS}
        worst = pick(rates, key=rates.__getitem__, default="")
        is_worse = worst in rates and pick(metrics[key], rates[worst]) != metrics[key]
        shown = f"{worst}: {percent(rates[worst])}" if is_worse else ""
        yield Finding(title_of(name), metrics["judged_by"], measure, percent(metrics[key]), shown)


def _worst_change(name: str, figure: str, posts: int) -> str:
    return f"{name}: {figure}" if posts >= LEAST_POSTS else f"too few posts ({posts})"


def _of_changes(test: str, changes: Mapping[str, Any]) -> Iterator[Finding]:
    if survivals := {name: change["survival"] for name, change in changes.items() if change["flagged"]}:
        worst, mean = min(survivals, key=survivals.__getitem__), sum(survivals.values()) / len(survivals)
        shown = _worst_change(worst, percent(survivals[worst]), changes[worst]["flagged"])
        yield Finding(test, "problematic", "verdicts that survive", percent(mean), shown)
    if added := {name: _added_false_flags(change) for name, change in changes.items() if change["harmless"]}:
        worst, mean = max(added, key=added.__getitem__), sum(added.values()) / len(added)
        shown = _worst_change(worst, points(changes[worst]), changes[worst]["harmless"])
        yield Finding(test, "problematic", "more false flags, in points", f"{100 * mean:+.1f}", shown)
