"""From posts to what the span heads say of each of their words."""

from collections.abc import Sequence

import numpy as np
from more_itertools import split_into

from mtlhate.data.located import LocatedPost
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.heads import Heads
from mtlhate.tasks.spans import SpanTask


def score_words(
    encode: FrozenEncoder, heads: Heads, tokenizer: Tokenizer, texts: Sequence[str], contexts: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """Return the predictions of every span task for raw posts. Each post's is an array: see `tasks.spans`."""
    if not heads.span_tasks:
        return {}
    located = [LocatedPost.of(text, tokenizer) for text in texts]
    posts = [tokenizer.windows(post.ids) for post in located]
    if any(contexts):
        posts = list(map(tokenizer.with_context, posts, tokenizer.context_ids(contexts)))
    return score_located(encode, heads, heads.span_tasks, located, posts)


def score_located(
    encode: FrozenEncoder,
    heads: Heads,
    tasks: Sequence[SpanTask],
    located: list[LocatedPost],
    posts: list[list[np.ndarray]],
) -> dict[str, np.ndarray]:
    """Do the same for some of the tasks, given each post's tokens and its windows."""
    windows = [window for post in posts for window in post]
    by_window = [np.empty(0)] * len(windows)
    with encode.arithmetic():
        for part in encode.passes(windows):
            own = [windows[index] for index in part]
            probabilities = heads.token_probabilities(encode.encoder.token_states(own), tasks).cpu()
            for index, values in zip(part, probabilities.split(list(map(len, own))), strict=True):
                by_window[index] = values.numpy()
    by_post = list(split_into(by_window, map(len, posts)))
    predictions = {}
    for column, task in enumerate(tasks):
        scores = ([window[:, column] for window in post] for post in by_post)
        predictions[task.name] = np.fromiter(map(LocatedPost.scored_words, located, scores), object, len(located))
    return predictions
