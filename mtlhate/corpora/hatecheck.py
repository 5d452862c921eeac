import pandas as pd

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download
from mtlhate.tables import read_columns

PUBLISHER = "https://raw.githubusercontent.com/paul-rottger/hatecheck-data"


class HateCheck(DatasetModule):
    """A test suite of short templated cases, each of which probes one functionality of a detector."""

    language = "English"
    citation = "Röttger et al. (2021), ACL"
    terms = "CC BY 4.0"
    classes = ("hateful", "non-hateful")
    problematic = ("hateful",)
    categories = {"hate": ["hateful"]}
    test_only = True
    breakdown = ("functionality", "target")
    downloads = (
        Download(
            "test_suite_cases.csv",
            f"{PUBLISHER}/d84302298ceeb34f4b0dde2d8a1f4932c2caa612/test_suite_cases.csv",
            "sha256:ecf0dc1e93fccc90b6f880e632b19e635c0f0a68b3157915a9e20b6938f121cf",
        ),
    )

    def read(self) -> pd.DataFrame:
        columns = {
            "text": "test_case",
            "label": "label_gold",
            "functionality": "functionality",
            "target": "target_ident",
        }
        return read_columns(self.folder / "test_suite_cases.csv", columns)
