"""TF-IDF with logistic regression, on the same splits as a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from mtlhate.config import Config
from mtlhate.data import registry
from mtlhate.data.cleaning import CLEANINGS, Cleaner
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.joint_splits import split_together
from mtlhate.data.splits import TEST, TRAIN
from mtlhate.evaluation.labelled import load_unseen
from mtlhate.tasks.metrics import binary, classification


def tfidf(config: Config, left_out: Sequence[str]) -> dict[str, Any]:
    """Figures by dataset: a pooled binary model on those `left_out`, or else each one's own on its test rows."""
    clean = Cleaner(CLEANINGS[config.model.cleaning])
    datasets, excluded = (registry.load_all(part, config.data_dir) for part in (config.datasets, config.exclude))
    for dataset in [*datasets, *excluded]:
        dataset.sift(clean)
    split_together(datasets, config.seed, excluded)

    def table(dataset: DatasetModule, rows: np.ndarray) -> pd.DataFrame:
        posts = dataset.posts.iloc[rows]
        return posts.assign(text=posts["text"].map(clean), problematic=np.array(dataset.task.flags)[posts["label"]])

    if not left_out:
        figures = {}
        for dataset in datasets:
            train, test = (table(dataset, dataset.rows(split)) for split in (TRAIN, TEST))
            predicted = _fit(train["text"], train["label"]).predict(test["text"])
            figures[dataset.name] = classification(test["label"].to_numpy(), predicted, dataset.task.labels)
        return figures
    train = pd.concat([table(dataset, dataset.rows(TRAIN)) for dataset in datasets])
    model = _fit(train["text"], train["problematic"])
    for dataset in excluded:
        load_unseen(dataset, clean)
    whole = {dataset.name: table(dataset, dataset.rows(TEST)) for dataset in excluded}
    return {
        name: binary(whole[name]["problematic"].to_numpy(), model.predict(whole[name]["text"]), 0.5)
        for name in left_out
    }


def _fit(texts: pd.Series, labels: pd.Series) -> Any:
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
    return make_pipeline(words, LogisticRegression(C=4, class_weight="balanced", max_iter=300)).fit(texts, labels)
