"""TF-IDF with logistic regression, on the same splits as a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from mtlhate.config import Config
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.data.splits import TEST, TRAIN
from mtlhate.evaluation.labelled import load_unseen
from mtlhate.tasks.metrics import binary_metrics, classification_metrics
from mtlhate.tasks.single_label import SingleLabelTask


def tfidf(config: Config, left_out: Sequence[str]) -> dict[str, Any]:
    """Return metrics by dataset: of a pooled binary model on those `left_out`, or else of each one's own model.

    The baseline always trains on all training posts, also where `training.most_posts` shortens the run beside it.
    """
    data = MultiTaskDataModule.from_config(config, "training.most_posts=null")
    data.split()

    def table(dataset: DatasetModule, split: int) -> pd.DataFrame:
        posts = dataset.posts.assign(problematic=dataset.problematic_posts()).iloc[dataset.rows(split)]
        return posts.assign(text=posts["text"].map(data.tokenizer.clean))

    metrics = {}
    if left_out:
        train = pd.concat([table(dataset, TRAIN) for dataset in data.datasets.values()]).dropna(subset="problematic")
        model = _fit(train["text"], train["problematic"].astype(bool))
        for name in left_out:
            load_unseen(data.excluded[name], data.tokenizer.clean)
            test = table(data.excluded[name], TEST).dropna(subset="problematic")
            metrics[name] = binary_metrics(test["problematic"].to_numpy(bool), model.predict(test["text"]), 0.5)
        return metrics
    for name, dataset in data.datasets.items():
        if isinstance(dataset.task, SingleLabelTask):
            train, test = table(dataset, TRAIN), table(dataset, TEST)
            predicted = _fit(train["text"], train["label"]).predict(test["text"])
            metrics[name] = classification_metrics(test["label"].to_numpy(), predicted, dataset.task.labels)
    return metrics


def _fit(texts: pd.Series, labels: pd.Series) -> Any:
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
    return make_pipeline(words, LogisticRegression(alpha=0.25, class_weight="balanced", max_iter=300)).fit(
        texts, labels
    )
