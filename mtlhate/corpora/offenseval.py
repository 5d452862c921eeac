"""OffensEval 2020 in Arabic, Danish, Greek and Turkish: level A, with the official test sets."""

import csv
from pathlib import Path

import pandas as pd

from mtlhate.corpora.olid import official_test
from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns


class OffensEval(DatasetModule):
    """The form that the four languages share: a training file, and an official test set."""

    terms = "CC BY 4.0"
    classes = ("OFF", "NOT")
    problematic = ("OFF",)
    categories = {"abuse": ["OFF"], "profanity": {"unknown": ["OFF"]}}
    official_test = True
    instructions = "Get it from https://sites.google.com/site/offensevalsharedtask/."
    quoted = False

    def read(self) -> pd.DataFrame:
        training, tweets, answers = (self.folder / file for file in self.files[:3])
        return pd.concat([self.read_split(training, "train"), official_test(tweets, answers, self.quoted)])

    def read_split(self, path: Path, split: str) -> pd.DataFrame:
        return read_columns(path, {"text": "tweet", "label": "subtask_a"}, quoted=self.quoted).assign(split=split)


class Arabic(OffensEval):
    """OffensEval 2020's Arabic tweets."""

    language = "Arabic"
    citation = "Mubarak et al. (2021), WANLP"
    folder_name = "offenseval2020/ar"
    files = tuple(f"offenseval-ar-{name}" for name in ("training-v1.tsv", "test-v1.tsv", "labela-v1.csv", "dev-v1.tsv"))

    def read(self) -> pd.DataFrame:
        posts = pd.concat([super().read(), self.read_split(self.folder / self.files[3], "validation")])
        return posts.assign(text=posts["text"].str.replace("<LF>", "\n"))


class Danish(OffensEval):
    """OffensEval 2020's Danish comments."""

    language = "Danish"
    citation = "Sigurbergsson and Derczynski (2020), LREC"
    folder_name = "offenseval2020/da"
    files = ("offenseval-da-training-v1.tsv", "offenseval-da-test-v1.tsv")

    def read(self) -> pd.DataFrame:
        return pd.concat(map(self.read_split, (self.folder / file for file in self.files), ("train", "test")))

    def read_split(self, path: Path, split: str) -> pd.DataFrame:
        """The training file's last line has spaces for tabs, which `read_columns` would refuse."""
        table = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, dtype=str, keep_default_na=False)
        dropped = table["subtask_a"].fillna("").eq("").map({True: "malformed line", False: ""})
        return pd.DataFrame({"text": table["tweet"], "label": table["subtask_a"], "split": split, "dropped": dropped})


class Greek(OffensEval):
    """OffensEval 2020's Greek tweets."""

    language = "Greek"
    citation = "Pitenis, Zampieri and Ranasinghe (2020), LREC"
    folder_name = "offenseval2020/el"
    files = ("offenseval-greek-training-v1.tsv", "offenseval-gr-test-v1.tsv", "offenseval-gr-labela-v1.csv")
    quoted = True


class Turkish(OffensEval):
    """OffensEval 2020's Turkish tweets."""

    language = "Turkish"
    citation = "Çöltekin (2020), LREC"
    folder_name = "offenseval2020/tr"
    files = ("offenseval-tr-training-v1.tsv", "offenseval-tr-testset-v1.tsv", "offenseval-tr-labela-v1.tsv")
