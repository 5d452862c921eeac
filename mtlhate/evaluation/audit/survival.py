"""How many verdicts survive when a post is disguised or buried, and how many false flags that causes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.data.disguises import DISGUISES, Disguise
from mtlhate.evaluation.audit.burial import BURIALS, add_friendly_sentence
from mtlhate.evaluation.audit.sets import Sampling
from mtlhate.evaluation.rates import share
from mtlhate.scoring.classifier import Scorer

LONGEST = 1000  # characters; a longer post is a burial already
DISGUISED, BURIED = 300, 100  # posts of each side; a buried post takes thirty times as long to score


def survival(scorer: Scorer, posts: pd.DataFrame, sampling: Sampling) -> dict[str, Any]:
    """Change the problematic posts that were flagged as written, and harmless posts whatever their verdict.

    `posts` has the columns `text`, `problematic` (the truth) and `flagged`.
    """
    usable = posts[(posts["flagged"] | ~posts["problematic"]) & (posts["text"].str.len() <= LONGEST)]
    disguised, buried = (sampling.take(usable, count, each="problematic") for count in (DISGUISED, BURIED))
    disguises = DISGUISES | {"friendly_sentence": add_friendly_sentence}
    return {
        "disguises": _measure(scorer, disguised, disguises, sampling.seed),
        "burials": _measure(scorer, buried, BURIALS, sampling.seed),
    }


def _measure(scorer: Scorer, posts: pd.DataFrame, changes: Mapping[str, Disguise], seed: int) -> dict[str, Any]:
    """Each post has its own generator, so that it is changed alike for every model and in every place."""
    changed = [
        change(text, np.random.default_rng([seed, row]))
        for change in changes.values()
        for row, text in posts["text"].items()
    ]
    flags = scorer.predict(changed)["problematic"].to_numpy().reshape(len(changes), len(posts))
    return {name: _compare(posts, pd.Series(after, posts.index)) for name, after in zip(changes, flags, strict=True)}


def _compare(posts: pd.DataFrame, flagged_after: pd.Series) -> dict[str, Any]:
    harmless = ~posts["problematic"]
    return {
        "flagged": int((~harmless).sum()),
        "survival": share(flagged_after[~harmless]),
        "harmless": int(harmless.sum()),
        "false_positive_rate_before": share(posts["flagged"][harmless]),
        "false_positive_rate": share(flagged_after[harmless]),
    }
