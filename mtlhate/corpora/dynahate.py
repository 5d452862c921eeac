import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.tables import read_columns


class DynaHate(DatasetModule):
    language = "English"
    citation = "Vidgen, Thrush, Waseem and Kiela (2021), ACL"
    terms = "CC BY 4.0"
    classes = ("hate", "nothate")
    problematic = ("hate",)
    files = ("dynahate.csv",)
    instructions = "Save the CSV file of https://github.com/bvidgen/Dynamically-Generated-Hate-Speech-Dataset there."

    def read(self) -> pd.DataFrame:
        return read_columns(self.folder / self.files[0], {"text": "text", "label": "label", "publisher": "split"})
