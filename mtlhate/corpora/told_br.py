import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published
from mtlhate.data.dataset import DatasetModule
from mtlhate.tables import read_columns

PUBLISHER = f"{GITHUB}/JAugusto97/ToLD-Br/7804082d06a42b791c456b37a8a80ed9b731198c"
CHECKSUMS = {
    "ToLD-BR.csv": "a905b90d5886b9c80d737aa26c41dd29077155f23b9b857080634a78f8203c90",
}
ANNOTATORS = 3


class ToldBr(DatasetModule):
    """Tweets in Brazilian Portuguese. Each label is the share of the three annotators who chose it."""

    language = "Portuguese"
    citation = "Leite, Silva, Bontcheva and Scarton (2020), AACL"
    terms = "CC BY-SA 4.0"
    folder_name = "told-br"
    task_type = "multilabel"
    classes = label_columns = problematic = ("homophobia", "obscene", "insult", "racism", "misogyny", "xenophobia")
    categories = {
        "hate": ["homophobia", "racism", "misogyny", "xenophobia"],
        "abuse": problematic,
        "insult": ["insult"],
        "profanity": ["obscene"],
    }
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        posts = read_columns(self.folder / "ToLD-BR.csv", ["text", *self.label_columns])
        return posts.assign(**{label: posts[label].astype(float) / ANNOTATORS for label in self.label_columns})
