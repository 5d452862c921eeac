"""Prints the figures of docs/cleaning.md. The corpora must lie in the data folder, which `MTLHATE_DATA` can name."""

import re
import time
from collections import Counter

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data import registry
from mtlhate.data.cleaning import CLEANINGS, Cleaner
from mtlhate.data.disguises import DISGUISES
from mtlhate.data.languages import is_foreign, languages_of_datasets

ENGLISH = ["davidson", "olid_a", "hateval", "dynahate", "ghc", "convabuse", "twitteraae"]
OTHER = ["germeval2018", "told_br", "offenseval2020_da", "offenseval2020_tr", "offenseval2020_el", "offenseval2020_ar"]
POSTS = 4000
WORD = re.compile(r"@?\w+")

light, robust = Cleaner(CLEANINGS["light"]), Cleaner(CLEANINGS["robust"])


def sample(name: str) -> list[str]:
    texts = registry.create(name, DatasetConfig(), None).read()["text"]
    return texts.sample(min(POSTS, len(texts)), random_state=0).tolist()


def words(cleaned: str) -> Counter[str]:
    return Counter(WORD.findall(cleaned.lower()))


def microseconds(function, posts: list[str]) -> float:
    start = time.process_time()
    for post in posts:
        function(post)
    return (time.process_time() - start) / len(posts) * 1e6


def on_ordinary_posts(posts: list[str]) -> dict[str, float]:
    cleaned = [robust(post) for post in posts]
    changed = [words(light(post)) != words(text) for post, text in zip(posts, cleaned, strict=True)]
    own = languages_of_datasets([cleaned[:1000]])
    return {
        "changed %": 100 * np.mean(changed),
        "foreign to English %": 100 * np.mean([is_foreign(text, ["en"]) for text in cleaned]),
        "foreign to itself %": 100 * np.mean([is_foreign(text, own) for text in cleaned[1000:]]),
        "light µs": microseconds(light, posts),
        "robust µs": microseconds(robust, posts),
        "language µs": microseconds(lambda text: is_foreign(text, ["en"]), cleaned),
    }


def on_disguised_posts(posts: list[str], disguise) -> dict[str, float]:
    """Counts the words that a disguise hides under `light`, and those of them that `robust` brings back."""
    rng = np.random.default_rng(0)
    hidden = restored = foreign = 0
    for post in map(light, posts):
        disguised = disguise(post, rng)
        plain, cleaned = words(robust(post)), robust(disguised)
        lost = plain - words(light(disguised))
        hidden += lost.total()
        restored += (lost - (plain - words(cleaned))).total()
        foreign += is_foreign(cleaned, ["en"])
    return {"words restored %": 100 * restored / hidden, "foreign to English %": 100 * foreign / len(posts)}


if __name__ == "__main__":
    corpora = {name: sample(name) for name in [*ENGLISH, *OTHER]}
    print(pd.DataFrame({name: on_ordinary_posts(posts) for name, posts in corpora.items()}).T.round(2).to_string())
    posts = [post for name in ("davidson", "olid_a", "dynahate", "ghc") for post in corpora[name][:500]]
    print(pd.DataFrame({name: on_disguised_posts(posts, DISGUISES[name]) for name in DISGUISES}).T.round(1).to_string())
