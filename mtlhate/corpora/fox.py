import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download
from mtlhate.tables import read_columns

PUBLISHER = "https://raw.githubusercontent.com/sjtuprog/fox-news-comments"


class Fox(DatasetModule):
    """Readers' comments under Fox News articles."""

    language = "English"
    citation = "Gao and Huang (2017), RANLP"
    terms = "MIT"
    classes = ("hate", "non-hate")
    problematic = ("hate",)
    categories = {"hate": ["hate"]}
    downloads = (
        Download(
            "fox-news-comments.json",
            f"{PUBLISHER}/914b6bcdff380b16b6a11818e4760529fe23f2f3/fox-news-comments.json",
            "sha256:059152e61f632f1e6671a68214d5618a21e6cf78f2512773e0421b9568aab8cf",
        ),
    )

    def read(self) -> pd.DataFrame:
        columns = {"text": "text", "label": "label", "author": "user", "thread": "title"}
        posts = read_columns(self.folder / "fox-news-comments.json", columns)
        return posts.replace({"label": {"1": "hate", "0": "non-hate"}})
