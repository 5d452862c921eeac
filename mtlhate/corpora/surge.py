import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published
from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns

PUBLISHER = f"{GITHUB}/surge-ai/toxicity/ea80324b95ed7e3cc787bdb6faeb763fcc0ae258"
CHECKSUMS = {
    "toxicity_en.csv": "3bfcdd54ab90c8bab232235226a00e28b0d457c3c19e87230f73dde1880e6c44",
}


class SurgeToxicity(DatasetModule):
    """A thousand comments from several social networks, half of them toxic."""

    language = "English"
    citation = "Surge AI (2021), The Toxicity Dataset"
    terms = "MIT"
    folder_name = "surge-toxicity"
    classes = ("Toxic", "Not Toxic")
    problematic = ("Toxic",)
    categories = {"abuse": ["Toxic"]}
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        return read_columns(self.folder / "toxicity_en.csv", {"text": "text", "label": "is_toxic"})
