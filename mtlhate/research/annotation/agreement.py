"""From counts of votes to labels, and how far the votes agree. Counts are items by labels, the mildest label first."""

from typing import Any

import numpy as np

from mtlhate.extras import lacking
from mtlhate.research.annotation.scheme import Scheme

STRATEGIES = ("HH", "HL", "LH", "LL", "NMV-H", "NMV-L")


def decide(counts: np.ndarray, flags: np.ndarray, strategy: str = "HL") -> np.ndarray:
    """First harmless against problematic, then among that side's labels; NMV has only one vote, among all labels.

    At each stage a tie goes to the higher (H) or the lower (L) label.
    """
    if not strategy.startswith("NMV"):
        lead = counts @ np.where(flags, 1, -1)
        problematic = lead >= 0 if strategy[0] == "H" else lead > 0
        counts = np.where(flags == problematic[:, None], counts, -1)
    return counts.argmax(1) if strategy[-1] == "L" else len(flags) - 1 - counts[:, ::-1].argmax(1)


def alpha(counts: np.ndarray) -> float | None:
    """Krippendorff's, nominal. None where it is undefined, or its package is missing."""
    counts = counts[counts.sum(1) > 1]
    if np.count_nonzero(counts.sum(0)) < 2 or lacking("annotation"):
        return None
    import krippendorff

    return float(krippendorff.alpha(value_counts=counts, level_of_measurement="nominal"))


def summary(counts: np.ndarray, scheme: Scheme, strategy: str) -> dict[str, Any]:
    """Table 4 of the paper, and for figure 4 how many items of each label had how many votes for it."""
    counts = counts[counts.any(1)]
    chosen, totals = decide(counts, scheme.flags, strategy), counts.sum(1)
    backing = counts[np.arange(len(counts)), chosen]
    same_side = (counts * (scheme.flags == scheme.flags[chosen, None])).sum(1)
    sides = {"harmless": ~scheme.flags[chosen], "problematic": scheme.flags[chosen]}
    return {
        "items": len(counts),
        "votes": int(totals.sum()),
        "agreement": float(np.mean(backing / totals)),
        "binary_agreement": float(np.mean(same_side / totals)),
        "alpha": alpha(counts),
        "backing": {name: np.bincount(backing[chosen == place]).tolist() for place, name in enumerate(scheme.names)},
        "binary_backing": {name: np.bincount(same_side[rows]).tolist() for name, rows in sides.items()},
    }
