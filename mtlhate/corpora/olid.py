import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.tables import read_columns


class OlidA(DatasetModule):
    """Level A: offensive or not. Its test split is always the official one."""

    language = "English"
    citation = "Zampieri et al. (2019), NAACL"
    terms = "Citation requested; no licence stated"
    classes = ("OFF", "NOT")
    problematic = ("OFF",)
    folder_name = "olid"
    files = ("olid-training-v1.0.tsv", "testset-levela.tsv", "labels-levela.csv")
    instructions = "Get OLID from https://scholar.harvard.edu/malmasi/olid."

    def read(self) -> pd.DataFrame:
        training, test, answers = (self.folder / file for file in self.files)
        labels = pd.read_csv(answers, names=["id", "label"], dtype=str)
        return pd.concat(
            [
                read_columns(training, {"text": "tweet", "label": "subtask_a"}).assign(split="train"),
                read_columns(test, {"id": "id", "text": "tweet"}).merge(labels, how="left").assign(split="test"),
            ]
        )
