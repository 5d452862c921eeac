"""Posts on their way through a `Detector`: tokenised, and then scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtlhate.scoring.actions import REVIEW

Columns = dict[str, np.ndarray]


@dataclass
class Prepared:
    """Posts cleaned and tokenised, each distinct one once."""

    windows: list[np.ndarray]
    counts: np.ndarray  # of windows, for each distinct post
    places: np.ndarray  # of each post among the distinct ones; -1 for an empty post
    unreadable: np.ndarray  # for each post

    def for_each_post(self, values: np.ndarray, if_empty: float) -> np.ndarray:
        """Turn a row for each distinct post into a row for each post."""
        filler = np.full((1, *values.shape[1:]), if_empty)
        return np.concatenate([values, filler])[self.places]


@dataclass
class Outputs:
    """What a model says of some posts, before it is laid out in columns."""

    scores: Columns  # by verdict
    predictions: Columns  # by dataset
    categories: Columns  # each one's scores
    is_empty: np.ndarray
    unreadable: np.ndarray

    @classmethod
    def concatenate(cls, parts: list["Outputs"]) -> "Outputs":
        """Join the outputs for consecutive runs of posts."""
        return cls(
            {name: np.concatenate([part.scores[name] for part in parts]) for name in parts[0].scores},
            {name: np.concatenate([part.predictions[name] for part in parts]) for name in parts[0].predictions},
            {name: np.concatenate([part.categories[name] for part in parts]) for name in parts[0].categories},
            np.concatenate([part.is_empty for part in parts]),
            np.concatenate([part.unreadable for part in parts]),
        )


def mark_unreadable(columns: Columns, posts: np.ndarray) -> Columns:
    """Return the columns with these posts marked as unreadable too, which makes their action a review."""
    marked = columns | {"unreadable": columns["unreadable"] | posts}
    if "action" in columns:
        marked["action"] = np.where(posts, REVIEW, columns["action"])
    return marked


def rows_of(columns: Columns) -> list[dict[str, Any]]:
    """Return each post's columns as plain Python values."""
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
