import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns


class JigsawToxic(DatasetModule):
    """Comments on Wikipedia's talk pages: the training file of the Toxic Comment Classification Challenge."""

    language = "English"
    citation = "Jigsaw (2018); Wulczyn, Thain and Dixon (2017), WWW"
    terms = "CC0; the texts CC BY-SA 3.0"
    folder_name = "jigsaw-toxic"
    task_type = "multilabel"
    classes = label_columns = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate")
    problematic = ("toxic",)
    categories = {
        "hate": ["identity_hate"],
        "abuse": label_columns,
        "insult": ["insult"],
        "threat": ["threat"],
        "profanity": ["obscene"],
    }
    files = ("train.csv",)
    instructions = "Get train.csv from https://www.kaggle.com/c/jigsaw-toxic-comment-classification-challenge."

    def read(self) -> pd.DataFrame:
        posts = read_columns(self.folder / "train.csv", ["comment_text", *self.label_columns])
        return posts.rename(columns={"comment_text": "text"})
