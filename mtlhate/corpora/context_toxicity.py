import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published
from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns

PUBLISHER = f"{GITHUB}/ipavlopoulos/context_toxicity/5df49c294e6a41f0ba351e65fda7c315aa4cc168/data/CAT_LARGE"
CHECKSUMS = {
    "gc.csv": "7939002c35bfdaf4c406e8fb7e206dfe5a6801b24f60bf6faa51442a26701dea",
    "gn.csv": "def84ddcff46dfd628e3d37c9c81b9cb81d7cf35e82197212a5758c0d24fb667",
}


class ContextToxicity(DatasetModule):
    """Comments on Wikipedia's talk pages, 1% of them toxic. Half were rated with the comment before, `context`."""

    language = "English"
    citation = "Pavlopoulos, Sorensen, Dixon, Thain and Androutsopoulos (2020), ACL"
    terms = "Apache 2.0"
    folder_name = "context-toxicity"
    classes = ("toxic", "non-toxic")
    problematic = ("toxic",)
    categories = {"abuse": ["toxic"]}
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        columns = {"text": "text", "label": "label", "context": "parent"}
        posts = pd.concat(read_columns(self.folder / file, columns) for file in CHECKSUMS)
        return posts.replace({"label": {"1": "toxic", "0": "non-toxic"}})
