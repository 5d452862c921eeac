"""How a model's default scoring, with its early exits, compares with every layer in fp32."""

from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate import Detector
from mtlhate.errors import ModelError
from mtlhate.model.fast.packing import lengths_of

HEADER = (
    "| Posts | Number | Flagged | Exit early | Fewer layers | Verdicts differ | Categories differ | Score drift |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|"
)


def print_agreement(model: Path, corpora: dict[str, pd.Series]) -> None:
    """Print a row for each corpus. The last two columns are those of the worst category and the worst score."""
    fast, exact = (Detector.load(model, device="cpu", precision=precision) for precision in ("auto", "fp32"))
    if not fast.exits_early:
        raise ModelError(f"{model} has no early exits.")
    print(f"\n**Early exit in {fast.precision}, against every layer in fp32**\n\n{HEADER}")
    for name, posts in corpora.items():
        found, expected = fast.predict(posts), exact.predict(posts)
        windows = fast.prepare(posts.tolist()).windows
        depths, layers = fast.early_logits(windows)[1], fast.model.encoder.depth
        categories = [
            ((found[f"{category}_score"] >= threshold) != (expected[f"{category}_score"] >= threshold)).mean()
            for category, threshold in fast.categories.items()
        ]
        cells = [
            name,
            f"{len(posts):,}",
            f"{expected['problematic'].mean():.0%}",
            f"{np.mean(depths < layers):.1%}",
            f"{layers / np.average(depths, weights=lengths_of(windows)):.2f}x",
            f"{(found['problematic'] != expected['problematic']).mean():.2%}",
            f"{max(categories, default=0):.2%}",
            f"{(found.filter(like='_score') - expected.filter(like='_score')).abs().mean().max():.3f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
