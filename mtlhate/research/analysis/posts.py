"""The posts to analyse, with their authors, groups, months and verdicts."""

import numpy as np
import pandas as pd

from mtlhate.data.posts import AUTHOR_COLUMNS, cut_to_the_limit
from mtlhate.research.analysis.dates import UNKNOWN, months
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.quantization import MOST_SCORE_DRIFT
from mtlhate.tables import Column, Table

USUAL_COLUMNS: dict[str, Column] = {
    "author": AUTHOR_COLUMNS,
    "group": "group",
    "date": ("date", "created_at", "timestamp"),
}
SCORES_CHECKED = 1000
MOST_DIFFERENCE, MOST_CHANGED = 0.1, 0.005  # that another precision or device can cause in a score, and in verdicts


def read_posts(table: Table, named: dict[str, str | None], date_format: str | None) -> pd.DataFrame:
    """Read `text`, and those of `author`, `group`, `month` and `score` that the file has.

    `named` holds the user's name for each optional column. None asks for a usual name, and "" skips the column.
    """
    usual = {role: column for role, column in USUAL_COLUMNS.items() if named[role] is None}
    chosen = {role: name for role, name in named.items() if name}
    optional = table.present(usual | {"score": "problematic_score"})
    posts = table.read({"text": table.names[0]} | optional | chosen)
    posts["text"] = cut_to_the_limit(posts["text"])
    for column in posts.columns.intersection(["author", "group"]):
        names = posts[column].str.strip()
        first_spellings = names.groupby(names.str.casefold()).transform("first")
        posts[column] = first_spellings.replace("", UNKNOWN)
    if "date" in posts:
        posts["month"] = months(posts.pop("date").str.strip(), date_format, table.path)
    return posts


def verdicts(detector: Detector, posts: pd.DataFrame) -> pd.DataFrame:
    """Return the detector's predictions, from the file's own scores if `predict` wrote them with this model."""
    scores = _stored_scores(detector, posts)
    if scores is None:
        return detector.predict(posts["text"])
    return pd.DataFrame(
        {
            "problematic": scores >= detector.threshold,
            "problematic_score": scores,
            "unreadable": posts["text"].map(detector.model.cannot_read).astype(bool),
        }
    )


def _stored_scores(detector: Detector, posts: pd.DataFrame) -> pd.Series | None:
    """Return the file's scores if a sample of them is what this detector gives, but for a precision's rounding."""
    if "score" not in posts:
        return None
    scores = pd.to_numeric(posts["score"], errors="coerce").astype(float)
    if not scores.between(0, 1).all():
        return None
    sample = posts["text"].sample(min(len(posts), SCORES_CHECKED), random_state=0)
    prepared, stored = detector.prepare(sample.tolist()), scores[sample.index].to_numpy()
    for heads in (False, True) if detector.exits_early else (False,):  # with heads, no post exits early
        fresh = detector.score(prepared, heads)["problematic_score"]
        differences = np.abs(fresh - stored)
        changed = np.mean((fresh >= detector.threshold) != (stored >= detector.threshold))
        if differences.mean() < MOST_SCORE_DRIFT and differences.max() < MOST_DIFFERENCE and changed <= MOST_CHANGED:
            return scores
    return None
