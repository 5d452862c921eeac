import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns


class Hasoc2019(DatasetModule):
    """The paper's "Mandl". Profanity alone (PRFN) counts as harmless, as the paper's text has it."""

    language = "English"
    citation = "Mandl et al. (2019), HASOC track at FIRE"
    terms = "Registration; no licence stated"
    classes = ("HATE", "OFFN", "PRFN", "NONE")
    problematic = ("HATE", "OFFN")
    categories = {"abuse": ["HATE", "OFFN", "PRFN"], "profanity": {"labels": ["PRFN"], "unknown": ["HATE", "OFFN"]}}
    files = ("english_dataset/english_dataset.tsv", "english_dataset/hasoc2019_en_test-2919.tsv")
    instructions = "Register at https://hasocfire.github.io/hasoc/2019/dataset.html for the key to the English zip."

    def read(self) -> pd.DataFrame:
        columns = {"text": "text", "label": "task_2"}
        return pd.concat(
            read_columns(self.folder / file, columns, quoted=False).assign(publisher=split)
            for split, file in zip(("train", "test"), self.files, strict=True)
        )
