"""Accuracy beside speed, for models and Detoxify: python -m experiments.measure_trade_off DATA_DIR MODEL..."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from experiments.against_detoxify import CATEGORY, DETOXIFY, best_of, held_out_sets
from mtlhate import Detector, TransformersClassifier
from mtlhate.tasks.metrics import auroc, binary_metrics

WARM_UP_POSTS = 200


def timed(score: Callable[[pd.Series], pd.DataFrame], texts: pd.Series) -> tuple[pd.DataFrame, float]:
    """Return the scores of the posts, and the posts scored in a second."""
    score(texts[:WARM_UP_POSTS])
    started = time.perf_counter()
    return score(texts), len(texts) / (time.perf_counter() - started)


def ours(model: str, posts: pd.DataFrame) -> list[float]:
    """Return a model's mean macro-F1, mean AUROC and speed, with its default scoring."""
    detector = Detector.load(model, device="cpu")
    scores, rate = timed(detector.predict, posts["text"])
    by_corpus = []
    for name, category in CATEGORY.items():
        truth, own = posts.loc[name, "truth"].to_numpy(), scores.loc[name, f"{category}_score"].to_numpy()
        by_corpus.append([binary_metrics(truth, own, detector.categories[category])["macro_f1"], auroc(truth, own)])
    return [*pd.DataFrame(by_corpus).mean(), rate]


def detoxify(posts: pd.DataFrame) -> list[float]:
    """Return the same for Detoxify, in bf16 and on length-sorted batches."""
    scores, rate = timed(TransformersClassifier(DETOXIFY, device="cpu", precision="bf16").probabilities, posts["text"])
    scores.index = posts.index
    by_corpus = [best_of(posts.loc[name, "truth"].to_numpy(), scores.loc[name]) for name in CATEGORY]
    return [*pd.DataFrame(by_corpus).mean(), rate]


if __name__ == "__main__":
    posts = pd.concat(held_out_sets(Path(sys.argv[1])))
    rows = {model: ours(model, posts) for model in sys.argv[2:]} | {"Detoxify": detoxify(posts)}
    print(pd.DataFrame(rows, ["Macro-F1", "AUROC", "Posts/s"]).T.round(3).to_string())
