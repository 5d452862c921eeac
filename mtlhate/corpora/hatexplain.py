import json
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from mtlhate.corpora.groups import shared_groups
from mtlhate.corpora.publishers import GITHUB, published
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download

PUBLISHER = f"{GITHUB}/hate-alert/HateXplain/01d742279dac941981f53806154481c0e15ee686/Data"
CHECKSUMS = {
    "post_id_divisions.json": "c2fb0d89862e7897b11ea3e9380753f15a793482b4b70ad0532dfb1212212835",
}
MAJORITY = 2  # of the three annotators


class HateXplain(DatasetModule):
    """Posts from Gab and Twitter, in lower case and tokenised, with three annotators' votes each."""

    language = "English"
    citation = "Mathew et al. (2021), AAAI"
    terms = "MIT"
    classes = votes = ("hatespeech", "offensive", "normal")
    problematic = ("hatespeech", "offensive")
    categories = {"hate": ["hatespeech"], "abuse": ["hatespeech", "offensive"]}
    target_column = "targets"
    downloads = (
        Download("dataset.json", f"{PUBLISHER}/dataset.json", "git:741bc082c38f4f8ee45cebdc868b3768e3901089"),
        *published(PUBLISHER, CHECKSUMS),
    )

    def read(self) -> pd.DataFrame:
        return pd.DataFrame(self._row(post, split) for post, split in _posts(self.folder))

    def _row(self, post: dict[str, Any], split: str) -> dict[str, Any]:
        votes = Counter(annotator["label"] for annotator in post["annotators"])
        targets = Counter(target for annotator in post["annotators"] for target in annotator["target"])
        attacked = [target for target, count in targets.items() if count >= MAJORITY]
        return {
            "text": " ".join(_words(post)),
            "targets": shared_groups(attacked) if votes["hatespeech"] >= MAJORITY else "",
            "publisher": split,
            **{label: votes[label] for label in self.votes},
        }


class HateXplainSpans(DatasetModule):
    """The same posts with their rationales. A word is marked if at least half of a post's rationales have it."""

    language, citation, terms = HateXplain.language, HateXplain.citation, HateXplain.terms
    folder_name = "hatexplain"
    task_type = "spans"
    classes = label_columns = ("spans",)
    downloads = HateXplain.downloads

    def read(self) -> pd.DataFrame:
        rows = [(" ".join(_words(post)), json.dumps(_marked(post)), split) for post, split in _posts(self.folder)]
        return pd.DataFrame(rows, columns=["text", "spans", "publisher"])


def _posts(folder: Path) -> Iterator[tuple[dict[str, Any], str]]:
    """Yields each post with the name of its split."""
    posts = json.loads((folder / "dataset.json").read_bytes())
    splits = json.loads((folder / "post_id_divisions.json").read_bytes())
    return ((posts[name], split) for split, names in splits.items() for name in names)


def _words(post: dict[str, Any]) -> list[str]:
    return [word.replace("<user>", "@user") for word in post["post_tokens"]]


def _marked(post: dict[str, Any]) -> list[int]:
    """Returns the offsets of the marked words' characters, and of each space between two such words."""
    words, rationales = _words(post), post["rationales"]
    votes = Counter(place for rationale in rationales for place in compress(range(len(words)), rationale))
    marked = {place for place, count in votes.items() if 2 * count >= len(rationales)}
    offsets: list[int] = []
    start = 0
    for place, word in enumerate(words):
        end = start + len(word)
        if place in marked:
            offsets += range(start, end + 1 if place + 1 in marked else end)
        start = end + 1
    return offsets
