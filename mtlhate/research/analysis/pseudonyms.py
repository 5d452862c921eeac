"""Keeping the authors' names out of a report."""

import hmac
import os
import secrets

import numpy as np
import pandas as pd

from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ConfigError
from mtlhate.research.analysis.dates import UNKNOWN
from mtlhate.research.analysis.terms import words_of

KEY_VARIABLE = "MTLHATE_PSEUDONYM_KEY"
MIN_KEY_LENGTH = 16


def pseudonym_key() -> bytes:
    """Return the user's secret key, or else a random one that is never stored."""
    key = os.environ.get(KEY_VARIABLE) or secrets.token_hex()
    if len(key) < MIN_KEY_LENGTH:
        raise ConfigError(f"{KEY_VARIABLE} could be guessed. It needs {MIN_KEY_LENGTH} random characters or more.")
    return os.fsencode(key)


def pseudonymize(authors: pd.Series, key: bytes) -> pd.Series:
    """Number the authors in the order of their names' keyed hashes, which only the key's holder can work out."""
    names = [name for name in authors.unique() if name != UNKNOWN]
    names.sort(key=lambda name: hmac.digest(key, name.encode(), "sha256"))
    pseudonyms = {name: f"Author {number}" for number, name in enumerate(names, 1)}
    return authors.map(pseudonyms | {UNKNOWN: UNKNOWN})


class NameFilter:
    """Removes the authors' names from the words of posts.

    The words of an author's name go from their own posts. A one-word name goes from all posts, unless it is a common
    word, which is one that the tokenizer has a single token for.
    """

    def __init__(self, authors: pd.Series, tokenizer: Tokenizer) -> None:
        self._name_words = {name: set(words_of(name.lstrip("@"))) for name in authors.unique() if name != UNKNOWN}
        one_word_names = [word for words in self._name_words.values() if len(words) == 1 for word in words]
        _, offsets = tokenizer.encode([f" {name}" for name in one_word_names])
        token_counts = np.diff(offsets)
        self._handles = {name for name, tokens in zip(one_word_names, token_counts, strict=True) if tokens > 1}

    def remove(self, words: list[str], author: str) -> list[str]:
        """Return the words of a post by this author that are no name."""
        own_name = self._name_words.get(author, set())
        return [word for word in words if word not in own_name and word not in self._handles]
