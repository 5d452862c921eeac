"""Keeping the authors' names out of a report."""

import numpy as np
import pandas as pd

from mtlhate.data.tokenizer import Tokenizer
from mtlhate.research.analysis.posts import UNKNOWN
from mtlhate.research.analysis.words import words_of


def pseudonyms(authors: pd.Series, random: np.random.Generator) -> pd.Series:
    names = random.permutation(authors[authors != UNKNOWN].unique().to_numpy(object))
    return authors.map({UNKNOWN: UNKNOWN} | {name: f"Author {number}" for number, name in enumerate(names, 1)})


class Names:
    """The words of an author's name go from their own posts. A one-word name that is no common word goes from all."""

    def __init__(self, authors: pd.Series, tokenizer: Tokenizer) -> None:
        parts = {name: set(words_of(name.lstrip("@"))) for name in authors.unique() if name != UNKNOWN}
        self._own = {row: parts.get(name, set()) for row, name in authors.items()}
        handles = [word for words in parts.values() if len(words) == 1 for word in words]
        tokens = np.diff(tokenizer.encode([f" {handle}" for handle in handles])[1])
        self._all = {handle for handle, count in zip(handles, tokens, strict=True) if count > 1}

    def without(self, words: list[str], row: object) -> list[str]:
        own = self._own[row]
        return [word for word in words if word not in own and word not in self._all]
