import csv

import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published
from mtlhate.data.dataset import DatasetModule

PUBLISHER = f"{GITHUB}/uds-lsv/GermEval-2018-Data/9877472d39523effd54cd079b4c61157ed141508"
CHECKSUMS = {
    "germeval2018.training.txt": "0f88c63a344e1ab69c5407aa539d1612cd82a96b51ebd6bd613dc70ff9fef03e",
    "germeval2018.test.txt": "45f31510b305d080a933d4087b8d34f7a5e4087141718955b90357ca730074f2",
}


class GermEval2018(DatasetModule):
    """German tweets with the shared task's fine labels. The test split is always the official one."""

    language = "German"
    citation = "Wiegand, Siegel and Ruppenhofer (2018), GermEval"
    terms = "CC BY 4.0"
    classes = ("ABUSE", "INSULT", "PROFANITY", "OTHER")
    problematic = ("ABUSE", "INSULT", "PROFANITY")
    categories = {
        "hate": {"unknown": ["ABUSE"]},
        "abuse": problematic,
        "insult": {"labels": ["INSULT"], "unknown": ["ABUSE"]},
        "profanity": {"labels": ["PROFANITY"], "unknown": ["ABUSE", "INSULT"]},
    }
    official_test = True
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        options = {"names": ["text", "coarse", "label"], "quoting": csv.QUOTE_NONE, "na_filter": False}
        posts = pd.concat(
            pd.read_table(self.folder / f"germeval2018.{split}.txt", **options).assign(split=split)
            for split in ("training", "test")
        )
        return posts.assign(text=posts["text"].str.replace("|LBR|", "\n"))
