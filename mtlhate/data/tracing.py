"""Where each character of a cleaned post stood in the post as it was written."""

from collections.abc import Callable
from typing import Any

import numpy as np
import regex

Replacement = str | Callable[[regex.Match], str]


class Trace:
    """A text that is being rewritten. `sources` has each character's start and end in the original."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.sources = np.arange(len(text))[:, None] + [0, 1]

    def replace(self, pattern: Any, replacement: Replacement, by_letter: bool = False) -> str:
        """Do what `pattern.sub` does to the text, and return the result. All of a replacement stands for its match.

        With `by_letter`, a replacement whose letters are in the match, or that is as long, is traced letter by letter.
        """
        pieces, sources, done = [], [], 0
        for match in pattern.finditer(self.text):
            new = match.expand(replacement) if isinstance(replacement, str) else replacement(match)
            if new != match[0]:
                pieces += [self.text[done : match.start()], new]
                sources += [self.sources[done : match.start()], self._sources_of(match, new, by_letter)]
                done = match.end()
        if pieces:
            self.text = "".join([*pieces, self.text[done:]])
            self.sources = np.concatenate([*sources, self.sources[done:]])
        return self.text

    def _sources_of(self, match: regex.Match, new: str, by_letter: bool) -> np.ndarray:
        old = self.sources[match.start() : match.end()]
        if by_letter and (places := _places_in(match[0], new)) is not None:
            return old[places]
        if by_letter and len(new) == len(old):
            return old
        if not len(old):  # an insertion stands for nothing, just after the character before it
            old = np.full((1, 2), self.sources[match.start() - 1, 1] if match.start() else 0)
        return np.tile([old[0, 0], old[-1, 1]], (len(new), 1))


def _places_in(old: str, new: str) -> list[int] | None:
    """Find the characters of `new` in `old`, in order. A space, which may be a new one, goes with the one before."""
    places, place = [], -1
    for character in new:
        if character != " " and (place := old.find(character, place + 1)) < 0:
            return None
        places.append(max(place, 0))
    return places
