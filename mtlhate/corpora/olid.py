"""OLID, the data of OffensEval 2019. Each level's test split is always the official one."""

from pathlib import Path

import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns


def official_test(tweets: Path, answers: Path, quoted: bool | None = None) -> pd.DataFrame:
    """The shared tasks' form: posts in one file, and `id,label` without a header in another."""
    labels = pd.read_csv(answers, names=["id", "label"], dtype=str)
    posts = read_columns(tweets, {"id": "id", "text": "tweet"}, quoted=quoted)
    return posts.merge(labels, how="left").drop(columns="id").assign(split="test")


class Olid(DatasetModule):
    """One of OLID's three levels, whose labels are in `column`."""

    language = "English"
    citation = "Zampieri et al. (2019), NAACL"
    terms = "Citation requested; no licence stated"
    folder_name = "olid"
    official_test = True
    instructions = "Get OLID from https://scholar.harvard.edu/malmasi/olid."
    column: str

    def read(self) -> pd.DataFrame:
        training, *test = (self.folder / file for file in self.files)
        posts = read_columns(training, {"text": "tweet", "label": self.column}).assign(split="train")
        return pd.concat([posts[posts["label"] != "NULL"], official_test(test[0], test[1])])


class OlidA(Olid):
    """Offensive or not."""

    classes = ("OFF", "NOT")
    problematic = ("OFF",)
    categories = {"abuse": ["OFF"], "profanity": {"unknown": ["OFF"]}}
    column = "subtask_a"
    files = ("olid-training-v1.0.tsv", "testset-levela.tsv", "labels-levela.csv")


class OlidB(Olid):
    """Of offensive posts: targeted or untargeted."""

    classes = ("TIN", "UNT")
    parent, parent_labels = "olid_a", ("OFF",)
    categories = {"profanity": {"labels": ["UNT"], "unknown": ["TIN"]}}
    column = "subtask_b"
    files = ("olid-training-v1.0.tsv", "testset-levelb.tsv", "labels-levelb.csv")


class OlidC(Olid):
    """Of targeted posts: at an individual, a group, or something else."""

    classes = ("IND", "GRP", "OTH")
    parent, parent_labels = "olid_b", ("TIN",)
    column = "subtask_c"
    files = ("olid-training-v1.0.tsv", "testset-levelc.tsv", "labels-levelc.csv")
