"""How far an export's scores are from the library's on real posts, because of what it leaves out.

python experiments/measure_export.py MODEL
"""

import sys

import numpy as np
import pandas as pd

from mtlhate import Detector
from mtlhate.config import DatasetConfig
from mtlhate.data import registry
from mtlhate.scoring.portable.tokenizer_file import cleaning_tokenizer, plain_tokenizer

CORPORA = ["davidson", "olid_a", "hateval", "dynahate", "hatemoji_build", "reddit"]
POSTS = 500


def sample(name: str) -> list[str]:
    """Return some posts of a corpus."""
    dataset = registry.create(name, DatasetConfig(), None)
    dataset.load()
    return dataset.posts["text"].sample(POSTS, random_state=0).tolist()


def drift(detector: Detector, exact: list[list[int]], other: list[list[int]]) -> dict[str, float]:
    """Compare the scores of two tokenisations of the same posts."""

    def score(ids: list[int]) -> float:
        logits = detector.logits(detector.model.tokenizer.windows(np.array(ids, np.int32)))
        return detector.model.scores(logits, detector.verdict).max() if ids else 0.0

    pairs = [(score(ours), score(theirs)) for ours, theirs in zip(exact, other, strict=True) if ours != theirs]
    before, after = np.reshape(pairs, (-1, 2)).T
    return {
        "other tokens": len(pairs),
        "over 0.05": (np.abs(before - after) > 0.05).sum(),
        "largest": np.abs(before - after).max(initial=0),
        "other verdict": ((before >= detector.threshold) != (after >= detector.threshold)).sum(),
    }


def main(folder: str) -> None:
    """Print the figures for the tokenizer file, for no cleaning at all, and for reading one window."""
    detector = Detector.load(folder, precision="fp32")
    tokenizer, rows = detector.model.tokenizer, {}
    files = {"tokenizer.json": cleaning_tokenizer(tokenizer), "no cleaning": plain_tokenizer(tokenizer)}
    for name in CORPORA:
        posts = sample(name)
        exact = [ids.tolist() for ids in tokenizer(posts)]
        read = {way: [own.encode(post, add_special_tokens=False).ids for post in posts] for way, own in files.items()}
        read["pipeline"] = [ids[: tokenizer.room] for ids in read["tokenizer.json"]]
        rows |= {(way, name): drift(detector, exact, ids) for way, ids in read.items()}
    print(pd.DataFrame.from_dict(rows, orient="index").sort_index(level=0, sort_remaining=False).round(3))


if __name__ == "__main__":
    main(sys.argv[1])
