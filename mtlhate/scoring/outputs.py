"""Posts on their way through a `Detector`: tokenised, and then scored."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.data.cleaning import refuse_overlong
from mtlhate.errors import DataError
from mtlhate.model.folder import Model
from mtlhate.scoring.actions import REVIEW
from mtlhate.scoring.context import Reply

Columns = dict[str, np.ndarray]


@dataclass
class Prepared:
    """Posts cleaned and tokenised, each distinct one once."""

    windows: list[np.ndarray]
    counts: np.ndarray  # of windows, for each distinct post
    places: np.ndarray  # of each post among the distinct ones; -1 for an empty post
    unreadable: np.ndarray  # for each post
    texts: list[str]  # these two as they were given, if the model has spans to place in them
    contexts: list[str]

    @classmethod
    def of(cls, model: Model, given: list[Any], first_row: int = 0) -> "Prepared":
        """Clean and tokenise posts, each of which is a text, a missing value or a `Reply`."""
        tokenizer = model.tokenizer
        cells = [post.text if isinstance(post, Reply) else post for post in given]
        texts = [as_text(cell, row) for row, cell in enumerate(cells, first_row + 1)]
        contexts = [post.context if isinstance(post, Reply) else "" for post in given]
        cleaned = [tokenizer.clean(text) for text in texts]
        distinct: dict[tuple[str, str], int] = {}
        places = [distinct.setdefault(pair, len(distinct)) for pair in zip(cleaned, contexts, strict=True)]
        ids, offsets = tokenizer.encode([text for text, _ in distinct])
        filled = np.diff(offsets) > 0
        posts = [tokenizer.windows(ids[offsets[post] : offsets[post + 1]]) for post in np.flatnonzero(filled)]
        if any(contexts):
            own_contexts = tokenizer.context_ids([context for _, context in compress(distinct, filled)])
            posts = list(map(tokenizer.with_context, posts, own_contexts))
        kept_places = np.where(filled, np.cumsum(filled) - 1, -1)[places]
        unreadable = np.fromiter(map(model.cannot_read, texts, cleaned), bool, len(texts))
        for row in np.flatnonzero(kept_places < 0):
            unreadable[row] = bool(texts[row].strip())  # it is not blank, but cleaning has left nothing of it
        return cls(
            [window for post in posts for window in post],
            np.array([len(post) for post in posts], np.int64),
            kept_places,
            unreadable,
            *((texts, contexts) if model.heads.span_tasks else ([], [])),
        )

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


def as_text(text: Any, row: int) -> str:
    """Return a post as text, with "" for a missing one, or refuse it."""
    if isinstance(text, str):
        refuse_overlong(len(text), f"Post {row}")
        return text.encode(errors="replace").decode()  # half an emoji, as left by cutting a post short
    if pd.isna(text) is True:
        return ""
    raise DataError(f"Post {row} is of type {type(text).__name__}, not text.")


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
