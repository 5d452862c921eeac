"""A post's tokens and words, each with its place in the post as it was written."""

from dataclasses import dataclass

import numpy as np

from mtlhate.data.tokenizer import Tokenizer
from mtlhate.data.windowing import cut
from mtlhate.tasks.spans import characters_of

NO_WORD = -1


@dataclass
class LocatedPost:
    """A post, tokenised so that what is said of its tokens can be said of its characters, and the other way round."""

    ids: np.ndarray
    words: np.ndarray  # the start and the end of each word in the original
    word_of_token: np.ndarray  # `NO_WORD` for a token that is only white space
    runs: list[np.ndarray]  # the numbers of the tokens in each window
    suffix: int  # how many special tokens end a window

    @classmethod
    def of(cls, text: str, tokenizer: Tokenizer) -> "LocatedPost":
        """Clean and tokenise a post. A word is a run of letters and digits, or any other token by itself."""
        trace = tokenizer.clean.trace(text)
        encoding = tokenizer.encode_with_offsets(trace.text)
        bounds: list[list[int]] = []  # of the words, in the cleaned post
        word_of_token, previous = [], None
        for (start, end), piece in zip(encoding.offsets, encoding.word_ids, strict=True):
            start = end - len(trace.text[start:end].lstrip())
            if start == end:
                word_of_token.append(NO_WORD)
                continue
            if bounds and piece == previous and (start < bounds[-1][1] or trace.text[start - 1 : start + 1].isalnum()):
                bounds[-1][1] = end
            else:
                bounds.append([start, end])
            word_of_token.append(len(bounds) - 1)
            previous = piece
        starts, ends = np.array(bounds, np.int64).reshape(-1, 2).T
        words = np.stack([trace.sources[starts, 0], trace.sources[ends - 1, 1]], axis=1)
        ids = np.array(encoding.ids, np.int32)
        return cls(ids, words, np.array(word_of_token, np.int64), _runs(ids, tokenizer), len(tokenizer.suffix))

    def token_targets(self, spans: np.ndarray, windows: list[np.ndarray]) -> list[np.ndarray]:
        """Return a target for each token of each window: 1 if at least half of its word is marked, else 0.

        Special tokens, white space and any context get NaN.
        """
        marked, (starts, ends) = characters_of(spans), self.words.T
        counts = np.searchsorted(marked, ends) - np.searchsorted(marked, starts)
        by_word = np.append((counts > 0) & (2 * counts >= ends - starts), np.nan)  # the last is for `NO_WORD`
        targets = [np.full(len(window), np.nan, np.float32) for window in windows]
        for own, run in zip(targets, self.runs, strict=True):
            own[self._place(run, len(own))] = by_word[self.word_of_token[run]]
        return targets

    def scored_words(self, by_window: list[np.ndarray]) -> np.ndarray:
        """Return each word's start, end and score: the mean over its tokens, in all the windows that hold them."""
        scores = np.concatenate(
            [own[self._place(run, len(own))] for own, run in zip(by_window, self.runs, strict=True)]
        )
        words = self.word_of_token[np.concatenate(self.runs)]
        scores, words = scores[words != NO_WORD], words[words != NO_WORD]
        return np.column_stack([self.words, np.bincount(words, scores) / np.bincount(words)])

    def _place(self, run: np.ndarray, window_length: int) -> slice:
        """Where a run lies in its window, which may begin with a context."""
        end = window_length - self.suffix
        return slice(end - len(run), end)


def _runs(ids: np.ndarray, tokenizer: Tokenizer) -> list[np.ndarray]:
    """Cut the tokens' numbers as `Tokenizer.windows` cuts their ids. No token has the number -1."""
    ends = [-1, *np.flatnonzero(np.isin(ids, tokenizer.sentence_ends)).tolist()] if tokenizer.sentence_ends else []
    return cut(np.arange(len(ids)), tokenizer.room, ends)
