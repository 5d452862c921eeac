import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download
from mtlhate.tables import read_columns

PUBLISHER = "https://raw.githubusercontent.com/t-davidson/hate-speech-and-offensive-language"
VOTES = {"hate": "hate_speech", "offensive": "offensive_language", "neither": "neither"}


class Davidson(DatasetModule):
    """Tweets found by a lexicon of slurs, labelled as hate, merely offensive, or neither."""

    language = "English"
    citation = "Davidson, Warmsley, Macy and Weber (2017), ICWSM"
    terms = "MIT"
    classes = ("hate", "offensive", "neither")
    problematic = ("hate", "offensive")
    categories = {"hate": ["hate"], "abuse": ["hate", "offensive"]}
    downloads = (
        Download(
            "labeled_data.csv",
            f"{PUBLISHER}/cb50f7e9eb855a99abc51423bf40df0e26d6fe30/data/labeled_data.csv",
            "sha256:fcb8bc7c68120ae4af04a5b9acd58585513ede11e1548ebf36a5c2040b6f6281",
        ),
    )

    def read(self) -> pd.DataFrame:
        votes = VOTES if self.settings.votes else {}
        posts = read_columns(self.folder / "labeled_data.csv", {"text": "tweet", "label": "class"} | votes)
        return posts.replace({"label": {"0": "hate", "1": "offensive", "2": "neither"}})
