import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published
from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns

PUBLISHER = (
    f"{GITHUB}/Jiaxin-Pei/Potato-Prolific-Dataset/dbb118c29b3d9bcce5aa172d8249ded9ece4df84/dataset/offensiveness"
)
CHECKSUMS = {
    "raw_data.csv": "fb0589093d45da76bf4ef4d0abff679b540bdd5b17af5764913b3ccd0a069e1e",
}


class Popquorn(DatasetModule):
    """Reddit comments with their mean rating for offensiveness, from 1 to 5, by a sample of the US population."""

    language = "English"
    citation = "Pei and Jurgens (2023), LAW"
    terms = "No licence stated"
    task_type = "regression"
    classes = label_columns = ("offensiveness",)
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        ratings = read_columns(self.folder / "raw_data.csv", ["instance_id", "text", "offensiveness"])
        by_post = ratings.astype({"offensiveness": float}).groupby("instance_id")
        return by_post.agg({"text": "first", "offensiveness": "mean"})
