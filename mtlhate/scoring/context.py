"""Posts that come with a context: the post that they answer, or the turns before them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat, zip_longest
from typing import Any

import pandas as pd
import pyarrow as pa

from mtlhate.errors import ConfigError, DataError
from mtlhate.model.folder import Model
from mtlhate.tables.header import matches

NO_CONTEXT = (
    "This model was trained without context, so it cannot use one. Leave the context out, or train with 'context' set "
    "on a dataset."
)
_ENDED = object()


@dataclass(frozen=True)
class Reply:
    """A post with its context. It may stand wherever a post's text is on its way to `Detector.prepare`."""

    text: Any
    context: str

    def __len__(self) -> int:
        """The number of characters, by which chunks and batches are cut."""
        return len(self.context) + (len(self.text) if isinstance(self.text, str) else 0)


def require_context(model: Model) -> None:
    """Refuse to give a context to a model that never saw one, as its scores would mean nothing."""
    if not model.heads.reads_context:
        raise ConfigError(NO_CONTEXT)


def replies(texts: Iterable[Any], contexts: Iterable[Any] | str) -> Iterator[Reply]:
    """Pair each post with its context, in order. A single text is the context of every post."""
    if isinstance(contexts, pd.DataFrame | pa.Table | dict | bytes) or not isinstance(contexts, Iterable):
        raise DataError("The context must be one text, or a list with one for each post.")
    pairs: Iterable[tuple[Any, ...]]
    if isinstance(contexts, str):
        pairs = zip(texts, repeat(contexts))
    else:
        pairs = zip_longest(texts, contexts, fillvalue=_ENDED)
    for row, pair in enumerate(pairs, 1):
        text, context = (cell.as_py() if isinstance(cell, pa.Scalar) else cell for cell in pair)
        if text is _ENDED or context is _ENDED:
            raise DataError("There must be as many contexts as posts. Give None for a post that has none.")
        if not isinstance(context, str) and pd.isna(context) is not True:
            raise DataError(f"The context of post {row} is of type {type(context).__name__}, not text.")
        yield Reply(text, context if isinstance(context, str) else "")


def trained_context(model: Model, columns: Sequence[str]) -> str | None:
    """Return the column that is named as a context was in the model's training, if there is one."""
    names = tuple(entry.context for entry in model.datasets.values() if entry.context)
    return next(iter(matches(list(columns), names)), None) if model.heads.reads_context else None
