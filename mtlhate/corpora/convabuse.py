import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published
from mtlhate.data.dataset import DatasetModule

PUBLISHER = f"{GITHUB}/amandacurry/convabuse/c0a9469f48956e868276c605d499010ea3c7c0d0/2_splits"
CHECKSUMS = {
    "ConvAbuseEMNLPtrain.csv": "23abab3eff791d0e8cac681cec15a5ef299ed052699e4fca762d1d4640c36936",
    "ConvAbuseEMNLPvalid.csv": "a28bc3083fe3ea305b8c417539a20fda7e68057dc06365507b85c46b60e65443",
    "ConvAbuseEMNLPtest.csv": "8387d70332cd2245a095240534629152dd5729e8e9556e91b6b20dabdc0bb9d0",
}
SEVERITIES = ("is_abuse.-1", "is_abuse.-2", "is_abuse.-3")
TYPES = ("ableist", "homophobic", "intellectual", "racist", "sexist", "sex_harassment", "transphobic")


class ConvAbuse(DatasetModule):
    """What people typed to two chatbots. Each label is the share of annotators who chose it."""

    language = "English"
    citation = "Cercas Curry, Abercrombie and Rieser (2021), EMNLP"
    terms = "CC BY 4.0"
    task_type = "multilabel"
    classes = label_columns = (
        "abusive",
        "homophobic",
        "intellectual",
        "sexist",
        "sex_harassment",
    )  # others are rare
    problematic = ("abusive",)
    categories = {"abuse": ["abusive"], "insult": {"labels": ["intellectual"], "unknown": ["abusive"]}}
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        # Three annotators' columns for "transphobic" have one name, which pandas tells apart by a number at the end.
        parts = [
            pd.read_csv(self.folder / f"ConvAbuseEMNLP{split}.csv", dtype=str, na_filter=False).assign(publisher=split)
            for split in ("train", "valid", "test")
        ]
        table = pd.concat(parts, ignore_index=True)
        abusive = pd.concat([_share(table, severity) for severity in SEVERITIES], axis=1).sum(axis=1).clip(upper=1)
        posts = {"text": table["user"], "context": table["agent"], "thread": table["conv_id"], "abusive": abusive}
        return table[["publisher"]].assign(**posts, **{kind: _share(table, kind) for kind in TYPES})


def _share(table: pd.DataFrame, answer: str) -> pd.Series:
    """Returns the share of a post's annotators who gave an answer. Of repeats, such as "0, 1", the first counts."""
    cells = table.filter(regex=rf"^Annotator\d_{answer}")
    return cells.apply(lambda column: pd.to_numeric(column.str[:1], errors="coerce")).mean(axis=1)
