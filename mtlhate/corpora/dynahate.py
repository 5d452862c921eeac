import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download
from mtlhate.tables import read_columns

PUBLISHER = "https://raw.githubusercontent.com/bvidgen/Dynamically-Generated-Hate-Speech-Dataset"


class DynaHate(DatasetModule):
    """Posts that annotators wrote over several rounds to fool a detector, many in near-identical pairs."""

    language = "English"
    citation = "Vidgen, Thrush, Waseem and Kiela (2021), ACL"
    terms = "CC BY 4.0"
    classes = ("hate", "nothate")
    problematic = ("hate",)
    categories = {"hate": ["hate"]}
    downloads = (
        Download(
            "dynahate.csv",
            f"{PUBLISHER}/36f9dc849626bc2f6d2e1c2861db556294a2a947/Dynamically%20Generated%20Hate%20Dataset%20v0.2.3.csv",
            "sha256:6e0aa7e598ab5b648cb1f0b48626a3e5f2e39a5abbd9fee998efa5a0b6cab4ca",
        ),
    )

    def read(self) -> pd.DataFrame:
        return read_columns(self.folder / "dynahate.csv", {"text": "text", "label": "label", "publisher": "split"})
