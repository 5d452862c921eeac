import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns


class Waseem(DatasetModule):
    """Tweets labelled as racist, sexist or neither."""

    language = "English"
    citation = "Waseem and Hovy (2016), NAACL Student Research Workshop"
    terms = "Ids and labels are public; the platform's terms govern the texts"
    classes = ("racism", "sexism", "none")
    problematic = ("racism", "sexism")
    categories = {"hate": ["racism", "sexism"]}
    files = ("wassem_hovy_naacl.csv",)
    instructions = (
        "Its authors publish tweet ids only (https://github.com/zeeraktalat/hatespeech): get the texts through the "
        "platform's API, and save them with the columns Text, Label and User_ID."
    )

    def read(self) -> pd.DataFrame:
        return read_columns(self.folder / self.files[0], {"text": "Text", "label": "Label", "author": "User_ID"})
