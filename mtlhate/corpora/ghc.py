import pandas as pd

from mtlhate.corpora.publishers import read_splits
from mtlhate.data.dataset import DatasetModule


class GabHateCorpus(DatasetModule):
    """Gab posts, labelled for assaults on human dignity (hd), calls for violence (cv) and vulgar language (vo)."""

    language = "English"
    citation = "Kennedy et al. (2022), Language Resources and Evaluation"
    terms = "CC BY 4.0"
    task_type = "multilabel"
    classes = label_columns = ("hd", "cv", "vo")
    problematic = ("hd", "cv")
    categories = {"hate": ["hd", "cv"], "threat": ["cv"]}
    files = ("ghc_train.tsv", "ghc_test.tsv")
    instructions = "Get the files from https://osf.io/edua3/."

    def read(self) -> pd.DataFrame:
        splits = {"ghc_train.tsv": "train", "ghc_test.tsv": "test"}
        return read_splits(self.folder, splits, ["text", *self.label_columns])
