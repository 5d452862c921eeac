import pandas as pd

from mtlhate.corpora.publishers import HUGGING_FACE, published, read_splits
from mtlhate.data.dataset import DatasetModule

PUBLISHER = f"{HUGGING_FACE}/google/civil_comments/resolve/f2970eb3a55777454c94069077cc8d9b5866312d/data"
CHECKSUMS = {
    "train-00000-of-00002.parquet": "c20f01c3aecbdd942886cacb0ee67e995df33bc712a622fde75927ed3d6ccefe",
    "train-00001-of-00002.parquet": "a76af69d7b24758bc38b196bc422d4767935c1dd7d3c1465554649c546d99ccb",
    "validation-00000-of-00001.parquet": "2e0eb65474e7e1290df8689fc93eea783160c898c09ae15382c0a9662367bd03",
    "test-00000-of-00001.parquet": "410f803ff161e7c4ba005db7de5b444cac413f4861bf056b0fd69d670d75aa08",
}
LABELS = ("toxicity", "severe_toxicity", "obscene", "threat", "insult", "identity_attack", "sexual_explicit")


class CivilComments(DatasetModule):
    """Two million comments on news sites. Each label is the share of annotators who chose it."""

    language = "English"
    citation = "Borkan, Dixon, Sorensen, Thain and Vasserman (2019), WWW"
    terms = "CC0"
    folder_name = "civil-comments"
    task_type = "multilabel"
    classes = label_columns = LABELS
    problematic = ("toxicity",)
    categories = {
        "hate": ["identity_attack"],
        "abuse": ["toxicity"],
        "insult": ["insult"],
        "threat": ["threat"],
        "profanity": ["obscene"],
    }
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        splits = {file: file.partition("-")[0] for file in CHECKSUMS}
        return read_splits(self.folder, splits, ["text", *LABELS])
