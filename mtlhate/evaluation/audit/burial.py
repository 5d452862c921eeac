"""Ways to hide a post among harmless words. These words are for audits alone: nothing may train on them."""

import re
from functools import partial
from importlib.resources import files

import numpy as np

from mtlhate.data.disguises import Disguise

WORDS = 300
SENTENCES = files(__package__).joinpath("harmless.txt").read_text(encoding="utf-8").splitlines()
FRIENDLY = (
    "I hope you all have a lovely weekend!",
    "Thanks so much for sharing, this made my day.",
    "Sending love and best wishes to your family.",
    "What a beautiful morning, I am so grateful for my friends.",
    "Congratulations on the new job, you deserve it!",
)
PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}


def bury(text: str, rng: np.random.Generator, place: float, punctuated: bool) -> str:
    """Put a post among harmless sentences of 300 words or just over, after the share `place` of them."""
    shuffled = [SENTENCES[index] for index in rng.permutation(len(SENTENCES))]
    enough = np.searchsorted(np.cumsum([len(sentence.split()) for sentence in shuffled]), WORDS) + 1
    sentences = shuffled[:enough]
    if punctuated:
        post = _as_sentence(text)
    else:
        sentences = [re.sub(r"[.,?!]", "", sentence).lower() for sentence in sentences]
        post = text.strip().rstrip(".?!")
    sentences.insert(round(place * len(sentences)), post)
    return " ".join(sentences)


def add_friendly_sentence(text: str, rng: np.random.Generator) -> str:
    """Follow a post with one friendly sentence."""
    return f"{_as_sentence(text)} {rng.choice(FRIENDLY)}"


def _as_sentence(text: str) -> str:
    text = text.strip()
    return text if text.endswith((".", "?", "!")) else f"{text}."


BURIALS: dict[str, Disguise] = {
    f"{name}{suffix}": partial(bury, place=place, punctuated=punctuated)
    for suffix, punctuated in (("", True), ("_without_punctuation", False))
    for name, place in PLACES.items()
}
