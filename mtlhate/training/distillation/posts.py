"""The posts on which a student learns to imitate its teacher."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.data import registry
from mtlhate.data.cache import identities
from mtlhate.data.copies import is_among
from mtlhate.data.disguises import typos
from mtlhate.data.preparation import read_anew
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import MtlhateError, UntrustedCodeError
from mtlhate.model.folder import Model

VARIED = 0.1  # the share of posts that are added once more with typos, and the share added with another post


def training_posts(teacher: Model, data_dir: str | Path | None, trust_code: bool) -> list[str]:
    """Return the posts that the teacher trained or validated on, so never a test post. A missing dataset is skipped."""
    texts: list[str] = []
    for name, settings in teacher.datasets.items():
        if settings.module and not trust_code:
            raise UntrustedCodeError(settings.module, "the model folder")
        try:
            read_anew(dataset := registry.create(name, settings, data_dir))
        except MtlhateError as error:
            log.warning("The student learns without the posts of '%s'. %s", name, error)
            continue
        posts: pd.Series = dataset.posts["text"]
        texts += posts[is_among(identities(posts, teacher.tokenizer.clean), teacher.seen).to_numpy()].tolist()
    return texts


def with_variants(texts: Sequence[str], rng: np.random.Generator) -> list[str]:
    """Add some posts with typos, and some pairs of posts, so that the student learns how the teacher reads those."""
    misspelled, first, second = rng.integers(len(texts), size=(3, int(VARIED * len(texts)))).tolist()
    pairs = [f"{texts[one]} {texts[other]}" for one, other in zip(first, second, strict=True)]
    return [*texts, *(typos(texts[post], rng) for post in misspelled), *pairs]


def paired_windows(
    texts: Sequence[str], teacher: Tokenizer, student: Tokenizer
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the teacher's windows of these posts, and for each of them the same text in the student's tokens."""
    posts = [(text, teacher.windows(ids)) for text, ids in zip(texts, teacher(texts), strict=True) if len(ids)]
    windows = [window for _, own in posts for window in own]
    if student == teacher:
        return windows, windows
    pieces = [text if len(own) == 1 else teacher.decode(window) for text, own in posts for window in own]
    return windows, [student.first_window(ids) for ids in student(pieces)]
