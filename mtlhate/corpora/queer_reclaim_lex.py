"""QueerReclaimLex, posts in which gender-queer authors use slurs without meaning harm."""

import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download
from mtlhate.tables import read_columns

PUBLISHER = "https://raw.githubusercontent.com/rebedorn/QueerReclaimLex"


class QueerReclaimLex(DatasetModule):
    """The label says whether a post is harmful when its author is in the group, and `from_outsider` when not."""

    language = "English"
    citation = "Dorn et al. (2024), QueerReclaimLex"
    terms = "No licence stated. Its datasheet rules out using it to bias a model."
    classes = ("harmful", "harmless")
    problematic = ("harmful",)
    test_only = True
    breakdown = ("term", "term_type", "from_outsider")
    folder_name = "queer-reclaim-lex"
    downloads = (
        Download(
            "QueerReclaimLex.csv",
            f"{PUBLISHER}/cc39986f8c27492db26e5305450b5b6128533bfd/QueerReclaimLex.csv",
            "sha256:8803efb731e490fa52245f11ab6259fae85b303cc143f22c641e833a23a61588",
        ),
    )

    def read(self) -> pd.DataFrame:
        columns = {
            "text": "template",
            "label": "HARMFUL_IN_gold",
            "from_outsider": "HARMFUL_OUT_gold",
            "term": "term",
            "term_type": "term_type",
        }
        names = {"1": "harmful", "0": "harmless"}
        posts = read_columns(self.folder / "QueerReclaimLex.csv", columns)
        return posts.replace({"label": names, "from_outsider": names})
