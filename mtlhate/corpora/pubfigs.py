import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import Table
from mtlhate.tables.delimited import without_guard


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
        table = Table(self.folder / self.files[0], ["text", "label"])
        posts = table.read({"text": "text", "label": "label"} | group)
        aggregated = table.present({"votes": "votes"})  # then our own writer guarded its cells
        return posts.assign(text=without_guard(posts["text"])) if aggregated else posts
