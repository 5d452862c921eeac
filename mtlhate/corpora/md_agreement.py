import json

import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published
from mtlhate.data.dataset import DatasetModule

PUBLISHER = (
    f"{GITHUB}/Le-Wi-Di/le-wi-di.github.io/45d7b06e4c36b59472d6bdf9281f7f1e395eb0e0/LeWiDi_2-2023/MD-Agreement_dataset"
)
CHECKSUMS = {
    "MD-Agreement_train.json": "0b100595f7d10fd9b4624c647af2888597472b2dea90643dc788278714f57a6d",
    "MD-Agreement_dev.json": "b42b6b54015589504de259241e14c17ff605baab4eb146effcb17a95fbfd69f5",
    "MD-Agreement_test.json": "a30f185ece8bc99a45ce50e0311593ee1a6882a816c93f6915cabd368f3fad53",
}


class MdAgreement(DatasetModule):
    """Tweets on Black Lives Matter, Covid-19 and the 2020 US election, with five votes on whether each is offensive."""

    language = "English"
    citation = "Leonardelli, Menini, Palmero Aprosio, Guerini and Tonelli (2021), EMNLP"
    terms = "No licence stated; for research"
    folder_name = "md-agreement"
    classes = votes = ("offensive", "not-offensive")
    problematic = ("offensive",)
    categories = {"abuse": ["offensive"]}
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        posts = pd.DataFrame(
            post for file in CHECKSUMS for post in json.loads((self.folder / file).read_bytes()).values()
        )
        return pd.DataFrame(
            {
                "text": posts["text"].str.replace("<user>", "@user").str.replace("<url>", "http"),
                "offensive": posts["annotations"].str.count("1"),
                "not-offensive": posts["annotations"].str.count("0"),
                "publisher": posts["split"],
            }
        )
