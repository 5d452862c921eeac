from pathlib import Path

import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published, read_splits
from mtlhate.data.dataset import DatasetModule

PUBLISHER = f"{GITHUB}/xinchenyu/counter_context/5ffc513a5d57bb52044dcd97f654148f26e651fc/data"
CHECKSUMS = {
    "gold/train.jsonl": "7be6065fcd0e0d1ed41f57141f72fa26577f5f600c9c297145020407e3319538",
    "gold/val.jsonl": "1d31bf9f33c37fb5aee44b4918b8a738206d4ff097f4a72b8398b0c4d9c42854",
    "gold/test.jsonl": "aefabfc21c9b966070880917a5687f3b6ea739f17bd8a67f9fb99569484aaafe",
    "silver/train.jsonl": "dde38d8c9fc4a7ac09e5eea75b7a456fb99c7b489e0948ee9dad117a1e76fe8a",
    "silver/val.jsonl": "97ff2f7561fe790fd20b4ef3873213bbb1afd2569830d0d3b3be6a7ba1771902",
}


class CounterContext(DatasetModule):
    """Reddit comments, rated with the comment before, `context`. Its class `hate` includes plain insults."""

    language = "English"
    citation = "Yu, Blanco and Hong (2022), NAACL"
    terms = "No licence stated"
    folder_name = "counter-context"
    classes = ("hate", "neutral", "counter-speech")
    problematic = ("hate",)
    categories = {"abuse": {"labels": ["hate"], "unknown": ["counter-speech"]}, "hate": {"unknown": ["hate"]}}
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        splits = {file: Path(file).stem for file in CHECKSUMS}
        posts = read_splits(self.folder, splits, {"text": "target", "label": "label", "context": "context"})
        return posts.replace({"label": {"0": "hate", "1": "neutral", "2": "counter-speech"}})
