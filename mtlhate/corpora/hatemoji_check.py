"""HatemojiCheck, a test suite for hate that is written with emoji."""

import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download
from mtlhate.tables import read_columns

PUBLISHER = "https://raw.githubusercontent.com/HannahKirk/Hatemoji"


class HatemojiCheck(DatasetModule):
    """Hateful sentences with emoji, each beside versions without the emoji or without the hate."""

    language = "English"
    citation = "Kirk et al. (2021), arXiv 2108.05921"
    terms = "CC BY 4.0"
    classes = ("hateful", "non-hateful")
    problematic = ("hateful",)
    categories = {"hate": ["hateful"]}
    test_only = True
    breakdown = ("functionality", "version", "target")
    folder_name = "hatemoji-check"
    downloads = (
        Download(
            "test.csv",
            f"{PUBLISHER}/a626f63216158748d072e581efc00267031f4404/HatemojiCheck/test.csv",
            "sha256:9aa6bf78370a87b56b7e117593e7c5e798a933083fe4cfd9bf1b26baf785a7da",
        ),
    )

    def read(self) -> pd.DataFrame:
        columns = {
            "text": "text",
            "label": "label_gold",
            "functionality": "functionality",
            "version": "set",
            "target": "target",
        }
        posts = read_columns(self.folder / "test.csv", columns)
        return posts.replace({"label": {"1": "hateful", "0": "non-hateful"}, "target": {"None": ""}})
