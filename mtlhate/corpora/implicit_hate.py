import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns


class ImplicitHate(DatasetModule):
    """Tweets from the accounts of hate groups and their followers. Most of the hate in them is coded or indirect."""

    language = "English"
    citation = "ElSherief et al. (2021), EMNLP"
    terms = "CC BY 4.0, after a survey"
    folder_name = "implicit-hate"
    classes = ("explicit_hate", "implicit_hate", "not_hate")
    problematic = ("explicit_hate", "implicit_hate")
    categories = {"hate": problematic}
    files = ("implicit_hate_v1_stg1_posts.tsv",)
    instructions = "Fill in the survey at https://github.com/SALT-NLP/implicit-hate, which leads to the files."

    def read(self) -> pd.DataFrame:
        return read_columns(self.folder / self.files[0], {"text": "post", "label": "class"})
