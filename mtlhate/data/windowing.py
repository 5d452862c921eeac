"""How the token ids of a long post are cut into runs that fit a window. An ONNX export holds a copy of this file."""

from collections.abc import Sequence

import numpy as np
import tokenizers

SENTENCE_MARKS = (".", "...", "!", "?", "。", "！", "？", "؟", "।")


def cut(ids: np.ndarray, room: int, sentence_ends: Sequence[int]) -> list[np.ndarray]:
    """Return a post of at most `room` tokens whole. Cut a longer one by sentence, if any tokens end sentences."""
    if len(ids) <= room:
        return [ids]
    return by_sentence(ids, sentence_ends, room) if sentence_ends else overlapping(ids, room, stride_for(room))


def stride_for(room: int) -> int:
    """Return the distance between the starts of full windows, which overlap by a quarter."""
    return room - room // 4


def overlapping(ids: np.ndarray, size: int, stride: int) -> list[np.ndarray]:
    """Return runs of `size` tokens that start every `stride` tokens. The last one ends with the post."""
    last = max(len(ids) - size, 0)
    return [ids[start : start + size] for start in [*range(0, last, stride), last]]


def by_sentence(ids: np.ndarray, sentence_ends: Sequence[int], room: int) -> list[np.ndarray]:
    """Return each sentence on its own, so that no harmless text around it can water it down.

    Neighbours that together fill at most a quarter of the room stay together, as fragments mean little. A sentence
    that does not fit is cut into runs of a third of the room, which overlap by half.
    """
    is_end = np.isin(ids, sentence_ends)
    bounds = [0]
    for end in [*(np.flatnonzero(is_end[:-1] & ~is_end[1:]) + 1).tolist(), len(ids)]:
        if len(bounds) > 1 and end - bounds[-2] <= room // 4:
            bounds.pop()
        bounds.append(end)
    runs = []
    for sentence in np.split(ids, bounds[1:-1]):
        runs += [sentence] if len(sentence) <= room else overlapping(sentence, room // 3, max(room // 6, 1))
    return runs


def find_sentence_ends(backend: tokenizers.Tokenizer) -> list[int]:
    """Return the ids of the tokens that are a mark at the end of a sentence, with or without a space before it."""
    ends = set()
    for mark in SENTENCE_MARKS:
        for text in (f"a{mark}", f"a {mark}"):
            last = backend.encode(text, add_special_tokens=False).ids[-1]
            if backend.decode([last]).strip() in SENTENCE_MARKS:
                ends.add(last)
    return sorted(ends)
