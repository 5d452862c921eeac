"""Whether a trained model does better than guessing."""

import math
from collections.abc import Mapping
from typing import Any


def chance_warning(test: Mapping[str, Any], verdict: str | None) -> str:
    """Name the heads and verdicts that do not clearly beat guessing on their test split. Return "" if all do."""
    doubtful = [f"the head for '{name}'" for name, metrics in test.items() if _may_be_chance(metrics)]
    judged = {name: metrics["verdicts"][verdict] for name, metrics in test.items() if verdict in metrics["verdicts"]}
    doubtful += [f"the verdict on '{name}'" for name, metrics in judged.items() if _may_be_chance(metrics)]
    if not doubtful:
        return ""
    return (
        f"On the test posts, these are not clearly better than chance: {', '.join(doubtful)}. "
        "Check the labels, and try more posts, more epochs or another learning rate."
    )


def _may_be_chance(metrics: Mapping[str, Any]) -> bool:
    """Guessing among K classes gives a macro-F1 of at most 1/K, and a correlation within 2/√posts of zero."""
    if interval := metrics.get("macro_f1_interval"):
        classes = [own for own in metrics["classes"].values() if own["posts"]]
        return interval[0] <= 1 / len(classes)
    if metrics.get("auroc") is not None:
        rank_correlation = 2 * metrics["auroc"] - 1
        return rank_correlation <= 2 / math.sqrt(metrics["posts"])
    if "pearson" in metrics:  # it is None where every prediction is the same
        return (metrics["pearson"] or 0) <= 2 / math.sqrt(metrics["posts"])
    return False
