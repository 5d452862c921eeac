"""The task of marking the characters that make a post toxic.

A post's targets are the start and the end of each of its spans, in one row that is filled up with zeros. Its prediction
is an array with a row for each word: its start, its end, and the probability that it is marked.
"""

import json
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from mtlhate.errors import ConfigError, DataError
from mtlhate.tasks.base import Task
from mtlhate.tasks.losses import FocalLoss
from mtlhate.tasks.thresholds import PLATEAU

MAX_SPANS = 1000  # in the label of one post
MAX_OFFSET = 2**24  # targets are fp32, which holds every whole number up to this one
THRESHOLDS = np.arange(1, 20) / 20
PARENTHESES_AS_BRACKETS = str.maketrans("()", "[]")


@dataclass(kw_only=True)
class SpanTask(Task):
    """Each post has any number of marked spans. The head reads every token's state. The task is always auxiliary.

    A cell holds a JSON list: of `[start, end]` pairs, or of the offsets of single characters. `[]` means that nothing
    is marked, and an empty cell is a missing label.

    Args:
        name: The name of the dataset. See `Task` for the other fields.
        labels: The name of the label column.
        threshold: The probability from which a word is marked. It is chosen on validation posts.

    Example:
        >>> SpanTask(name="marked").encode(pd.DataFrame({"spans": ["[[4, 8]]", "[0, 1, 2]", "[]"]})).tolist()
        [[4.0, 8.0], [0.0, 3.0], [0.0, 0.0]]
    """

    main_metric = "span_f1"

    threshold: float = 0.5

    def encode(self, cells: pd.DataFrame) -> np.ndarray:
        if len(cells.columns) > 1:
            raise DataError(f"Dataset '{self.name}': spans are in one label column, not in {len(cells.columns)}.")
        column = cells.iloc[:, 0].str.strip()
        posts = [_parse(cell or "[]", f"Dataset '{self.name}', row {row}") for row, cell in enumerate(column, 1)]
        targets = np.zeros((len(posts), max([2, *map(np.size, posts)])), np.float32)
        for row, spans in zip(targets, posts, strict=True):
            row[: spans.size] = spans.ravel()
        targets[(column == "").to_numpy(bool)] = np.nan
        return targets

    def require_inside(self, targets: np.ndarray, lengths: np.ndarray) -> None:
        """Refuse a span that ends after its post, given the number of characters in each."""
        ends = targets.max(1)
        for row in np.flatnonzero(ends > lengths):
            raise DataError(
                f"Dataset '{self.name}', row {row + 1}: a span ends at {ends[row]:.0f}, but the post has "
                f"{lengths[row]} characters. Offsets count Unicode characters from 0, not bytes or UTF-16 units."
            )

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return (targets[:, 1] > 0).astype(np.int64)

    def count_labels(self, targets: np.ndarray) -> dict[str, int]:
        return dict.fromkeys(self.labels, int(self.strata(targets).sum()))

    def check(self) -> None:
        super().check()
        if self.parent:
            raise DataError(f"Dataset '{self.name}' has spans, so it cannot have a 'parent'.")

    def fit(self, targets: np.ndarray) -> None:
        if not targets.any():
            raise DataError(f"Dataset '{self.name}': none of the training posts has a span.")

    def default_loss(self) -> nn.Module:
        return nn.BCEWithLogitsLoss()

    def configure_loss(self, criterion: nn.Module) -> None:
        super().configure_loss(criterion)
        if isinstance(criterion, FocalLoss):
            criterion.multilabel = True
        if isinstance(criterion, nn.CrossEntropyLoss):
            raise ConfigError(f"'{self.name}' has one logit for each token, so it needs a binary loss.")

    def predict(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def calibrate(self, predictions: np.ndarray, targets: np.ndarray) -> None:
        """Take the middle of the thresholds that come near the best F1, since the peak itself is mostly noise."""
        quality = np.array([f1_by_post(predictions, targets, threshold).mean() for threshold in THRESHOLDS])
        good = THRESHOLDS[quality >= quality.max() - PLATEAU]
        self.threshold = float(good[len(good) // 2])

    def decode(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        posts = ([[start, end] for start, end, _ in marked_spans(words, self.threshold)] for words in predictions)
        return {"spans": np.fromiter(posts, object, len(predictions))}

    def metrics(self, predictions: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        """Measure the mean of the posts' F1 by character, as in SemEval-2021's Task 5."""
        f1, has_span = f1_by_post(predictions, targets, self.threshold), targets[:, 1] > 0
        return {
            "posts": len(targets),
            "span_f1": fmean(f1),
            "span_f1_marked": fmean(f1[has_span]) if has_span.any() else None,
            "span_f1_unmarked": None if has_span.all() else fmean(f1[~has_span]),
            "threshold": self.threshold,
        }


def marked_spans(words: np.ndarray, threshold: float) -> list[tuple[int, int, float]]:
    """Join the neighbouring words that reach the threshold. Return each span's start, end and highest probability."""
    spans: list[tuple[int, int, float]] = []
    previous = -1
    for word in np.flatnonzero(words[:, 2] >= threshold).tolist():
        start, end, score = words[word].tolist()
        if spans and (word == previous + 1 or start <= spans[-1][1]):
            start, _, earlier = spans.pop()
            score = max(score, earlier)
        spans.append((int(start), int(end), score))
        previous = word
    return spans


def spans_in(targets: np.ndarray) -> np.ndarray:
    """Return the start and the end of each span in one post's targets."""
    spans = targets.reshape(-1, 2).astype(np.int64)
    return spans[spans[:, 1] > 0]


def characters_of(spans: Any) -> np.ndarray:
    """Return the offsets of the characters in these spans, which must be in order and apart."""
    return np.concatenate([np.empty(0, np.int64), *(np.arange(start, end) for start, end, *_ in spans)])


def f1_by_post(predictions: np.ndarray, targets: np.ndarray, threshold: float) -> np.ndarray:
    """Return each post's F1 over its characters. It is 1 where nothing is marked and nothing is predicted."""
    f1 = np.ones(len(targets))
    for post, (words, own) in enumerate(zip(predictions, targets, strict=True)):
        predicted, marked = characters_of(marked_spans(words, threshold)), characters_of(spans_in(own))
        if total := len(predicted) + len(marked):
            f1[post] = 2 * len(np.intersect1d(predicted, marked, assume_unique=True)) / total
    return f1


def _parse(cell: str, where: str) -> np.ndarray:
    """Read a cell as spans that are in order, and neither overlap nor touch."""
    try:
        items = json.loads(cell.translate(PARENTHESES_AS_BRACKETS))
    except (ValueError, RecursionError):
        items = None
    pairs = [[item, item + 1] if type(item) is int else item for item in items] if isinstance(items, list) else [None]
    if not all(map(_is_span, pairs)):
        raise DataError(
            f"{where}: {cell[:40]!r} is no list of spans. Write [start, end] pairs with the start first, as in "
            "[[4, 8], [12, 15]], or single offsets, as in [4, 5, 6, 7], or [] for none."
        )
    spans: list[list[int]] = []
    for start, end in sorted(pairs):  # type: ignore[type-var, misc]
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    if len(spans) > MAX_SPANS:
        raise DataError(f"{where} has {len(spans):,} spans; the limit for a post is {MAX_SPANS:,}.")
    return np.array(spans, np.int64)


def _is_span(pair: Any) -> bool:
    return isinstance(pair, list) and list(map(type, pair)) == [int, int] and 0 <= pair[0] < pair[1] <= MAX_OFFSET
