"""Majority voting, and how far the votes agree.

Throughout, `counts` has a row for each item and a column for each label, with the mildest label first.
"""

from typing import Any

import numpy as np

from mtlhate.extras import lacking
from mtlhate.research.annotation.scheme import Scheme

STRATEGIES = ("HH", "HL", "LH", "LL", "NMV-H", "NMV-L")


def majority_labels(counts: np.ndarray, is_problematic: np.ndarray, strategy: str = "HL") -> np.ndarray:
    """Choose each item's label: first harmless against problematic, and then among that side's labels.

    At each stage a tie goes to the higher (H) or the lower (L) label. NMV has only the second stage, among all labels.
    """
    if not strategy.startswith("NMV"):
        margin = counts[:, is_problematic].sum(axis=1) - counts[:, ~is_problematic].sum(axis=1)
        problematic_wins = margin >= 0 if strategy.startswith("H") else margin > 0
        on_winning_side = is_problematic == problematic_wins[:, None]
        counts = np.where(on_winning_side, counts, -1)
    if strategy.endswith("L"):
        return counts.argmax(axis=1)
    highest = len(is_problematic) - 1
    return highest - counts[:, ::-1].argmax(axis=1)


def has_several_votes(counts: np.ndarray) -> np.ndarray:
    """Mark the items on which agreement can be measured. A single vote has nothing to agree with."""
    return counts.sum(axis=1) > 1


def item_agreement(counts: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the fraction of each item's votes that went to its chosen label, or NaN without several votes."""
    votes_for_label = counts[np.arange(len(counts)), chosen]
    totals = np.where(has_several_votes(counts), counts.sum(axis=1), np.nan)
    return votes_for_label / totals


def krippendorff_alpha(counts: np.ndarray) -> float | None:
    """Return the nominal alpha, or None where it is undefined or its package is missing."""
    counts = counts[has_several_votes(counts)]
    labels_used = np.count_nonzero(counts.sum(axis=0))
    if labels_used < 2 or lacking("annotation"):
        return None
    import krippendorff

    return float(krippendorff.alpha(value_counts=counts, level_of_measurement="nominal"))


def agreement_metrics(counts: np.ndarray, scheme: Scheme, strategy: str) -> dict[str, Any]:
    """Compute table 4 of the paper and the histograms of its figure 4, over the items with several votes."""
    totals = counts.sum(axis=1)
    sizes = {
        "items": int(np.count_nonzero(totals)),
        "votes": int(totals.sum()),
        "items_with_one_vote": int(np.count_nonzero(totals == 1)),
    }
    counts = counts[has_several_votes(counts)]
    chosen = majority_labels(counts, scheme.is_problematic, strategy)
    agreement, backing = _support(counts, chosen, scheme.names)

    harmless, problematic = np.split(counts, [scheme.harmless], axis=1)
    side_counts = np.column_stack([harmless.sum(axis=1), problematic.sum(axis=1)])
    chosen_side = np.where(scheme.is_problematic[chosen], 1, 0)
    binary_agreement, binary_backing = _support(side_counts, chosen_side, ["harmless", "problematic"])
    return sizes | {
        "agreement": agreement,
        "binary_agreement": binary_agreement,
        "alpha": krippendorff_alpha(counts),
        "backing": backing,
        "binary_backing": binary_backing,
    }


def _support(counts: np.ndarray, chosen: np.ndarray, names: list[str]) -> tuple[float | None, dict[str, list[int]]]:
    """Return the mean agreement, and for each label a histogram of how many votes its items gave it."""
    mean = float(item_agreement(counts, chosen).mean()) if len(counts) else None
    histograms = {name: np.bincount(counts[chosen == label, label]).tolist() for label, name in enumerate(names)}
    return mean, histograms
