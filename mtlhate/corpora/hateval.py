import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns


class HatEval(DatasetModule):
    """Tweets labelled for hate of immigrants or of women."""

    language = "English"
    citation = "Basile et al. (2019), SemEval-2019 task 5"
    terms = "On request, for academic use"
    classes = ("hate", "non-hate")
    problematic = ("hate",)
    categories = {"hate": ["hate"]}
    files = ("train_en.tsv", "dev_en.tsv", "hateval2019_en_test.csv")
    instructions = "Ask for the English files with the form at http://hatespeech.di.unito.it/hateval.html."

    def read(self) -> pd.DataFrame:
        columns = {"text": "text", "label": "HS"}
        posts = pd.concat(
            read_columns(self.folder / file, columns, quoted=file.endswith(".csv")).assign(publisher=split)
            for split, file in zip(("train", "validation", "test"), self.files, strict=True)
        )
        return posts.replace({"label": {"1": "hate", "0": "non-hate"}})
