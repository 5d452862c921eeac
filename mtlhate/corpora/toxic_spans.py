import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published, read_splits
from mtlhate.data.dataset import DatasetModule

PUBLISHER = f"{GITHUB}/ipavlopoulos/toxic_spans/beaf170538df8275c3447b2e26070f2f82e55272/SemEval2021/data"
CHECKSUMS = {
    "tsd_train.csv": "b538ea2d64ed7c306ff8f010a25a5286bef6ce61d469042482ba64efc1ddd6cd",
    "tsd_trial.csv": "6bb8e9a16470c0269ac8727fd8bb77df68d8fb27955d9f5ff29ad724505622e8",
    "tsd_test.csv": "74f4dd086667fdad6198539ff9201d1f25f3a94c5169da1e7643a949974bf6b8",
}
SPLITS = {"tsd_train.csv": "train", "tsd_trial.csv": "validation", "tsd_test.csv": "test"}


class ToxicSpans(DatasetModule):
    """Comments on news sites with the characters that make them toxic. All are toxic, even those without a span."""

    language = "English"
    citation = "Pavlopoulos, Sorensen, Laugier and Androutsopoulos (2021), SemEval"
    terms = "CC0"
    folder_name = "toxic-spans"
    task_type = "spans"
    classes = label_columns = ("spans",)
    official_test = True
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        posts = read_splits(self.folder, SPLITS, ["text", "spans"])
        return posts.assign(split=posts["publisher"])
