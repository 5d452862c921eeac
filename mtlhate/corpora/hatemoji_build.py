import ast

import pandas as pd

from mtlhate.corpora.groups import shared_groups
from mtlhate.corpora.publishers import GITHUB, published, read_splits
from mtlhate.data.dataset import DatasetModule

PUBLISHER = f"{GITHUB}/HannahKirk/Hatemoji/a626f63216158748d072e581efc00267031f4404/HatemojiBuild"
CHECKSUMS = {
    "train.csv": "2255818a5b10153876320068451be582ed876a2eefb22a250bd2f6478d1815e5",
    "validation.csv": "721094d44fceb923a0b3897935126a654bbb1f092b1fed6a74d80e4a845c6f43",
    "test.csv": "4b067b445c6445dbd4036d7c75dde21f72928bfd31db63d1c53d66226c53be99",
}


class HatemojiBuild(DatasetModule):
    """Posts with emoji, written to fool a detector. They come in near-identical pairs, which stay in one split."""

    language = "English"
    citation = "Kirk, Vidgen, Röttger, Thrush and Hale (2022), NAACL"
    terms = "CC BY 4.0"
    folder_name = "hatemoji-build"
    classes = ("animosity", "derogation", "dehumanizing", "threatening", "non-hate")
    problematic = ("animosity", "derogation", "dehumanizing", "threatening")
    categories = {"hate": problematic, "threat": {"labels": ["threatening"], "unknown": ["non-hate"]}}
    target_column = "targets"
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        splits = {file: file.removesuffix(".csv") for file in CHECKSUMS}
        posts = read_splits(self.folder, splits, ["text", "type", "target", "entry_id", "matched_id"])
        return posts.assign(
            label=posts["type"].str.removesuffix("language").replace("none", "non-hate"),
            targets=posts["target"].map(ast.literal_eval).map(shared_groups),
            group=posts[["entry_id", "matched_id"]].astype(int).min(axis=1),
        )
