import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns


class PubFigsL(DatasetModule):
    """Reads a table of aggregated crowd labels; it has not been tried on the authors' own file."""

    language = "English"
    citation = "Yuan and Rizoiu, Generalizing Hate Speech Detection Using Multi-Task Learning"
    terms = "Those of the posts that you label"
    classes = ("hate", "abuse", "neutral")
    problematic = ("hate", "abuse")
    categories = {"hate": ["hate"], "abuse": ["hate", "abuse"]}
    files = ("pubfigs_l.csv",)
    instructions = "Save a table with the columns item, label (neutral, abuse or hate), text and author there."

    def read(self) -> pd.DataFrame:
        group = {self.settings.group: self.settings.group} if self.settings.group else {}
        return read_columns(self.folder / self.files[0], {"text": "text", "label": "label"} | group)
