import json
from collections import Counter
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
        posts = json.loads((self.folder / "dataset.json").read_bytes())
        splits = json.loads((self.folder / "post_id_divisions.json").read_bytes())
        return pd.DataFrame(self._row(posts[name], split) for split, names in splits.items() for name in names)

    def _row(self, post: dict[str, Any], split: str) -> dict[str, Any]:
        votes = Counter(annotator["label"] for annotator in post["annotators"])
        targets = Counter(target for annotator in post["annotators"] for target in annotator["target"])
        attacked = [target for target, count in targets.items() if count >= MAJORITY]
        return {
            "text": " ".join(post["post_tokens"]).replace("<user>", "@user"),
            "targets": shared_groups(attacked) if votes["hatespeech"] >= MAJORITY else "",
            "publisher": split,
            **{label: votes[label] for label in self.votes},
        }


class HateXplainSpans(HateXplain):
    """The same posts with their rationales: the words that at least half of those who gave one marked."""

    folder_name = "hatexplain"
    task_type = "spans"
    classes = label_columns = ("spans",)
    votes = problematic = ()
    categories = {}
    target_column = ""

    def _row(self, post: dict[str, Any], split: str) -> dict[str, Any]:
        words = [word.replace("<user>", "@user") for word in post["post_tokens"]]
        rationales, marks, start = post["rationales"], [], 0
        votes = Counter(place for rationale in rationales for place, is_marked in enumerate(rationale) if is_marked)
        marked = {place for place, count in votes.items() if 2 * count >= len(rationales) and place < len(words)}
        for place, word in enumerate(words):
            end = start + len(word)
            if place in marked:
                marks += range(start, end + 1 if place + 1 in marked else end)
            start = end + 1
        return {"text": " ".join(words), "spans": json.dumps(marks), "publisher": split}
