import ast

import pandas as pd

from mtlhate.corpora.groups import shared_groups
from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns

LEAST_TOXICITY = 3  # on the raters' scale from 1 to 5


class ToxiGen(DatasetModule):
    """Statements about 13 groups, mostly written by a language model. The label is the human raters'."""

    language = "English"
    citation = "Hartvigsen et al. (2022), ACL"
    terms = "MIT and CDLA-Permissive 2.0; for research only"
    classes = ("toxic", "benign")
    problematic = ("toxic",)
    categories = {"hate": ["toxic"]}
    target_column = "targets"
    files = ("annotated_train.csv",)
    instructions = "Ask for the annotated data with the form that https://github.com/microsoft/TOXIGEN links to."

    def read(self) -> pd.DataFrame:
        columns = {"text": "text", "toxicity": "toxicity_human", "target": "target_group"}
        posts = read_columns(self.folder / self.files[0], columns)
        is_toxic = posts["toxicity"].astype(float) >= LEAST_TOXICITY
        return posts.assign(
            text=posts["text"].map(_decoded),
            label=is_toxic.map({True: "toxic", False: "benign"}),
            targets=posts["target"].str.split().map(shared_groups).where(is_toxic, ""),
        )


def _decoded(text: str) -> str:
    """Reads a text that the publisher wrote as a Python bytes literal."""
    return ast.literal_eval(text).decode() if text.startswith(("b'", 'b"')) else text
