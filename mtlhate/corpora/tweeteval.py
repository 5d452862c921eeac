import pandas as pd

from mtlhate.corpora.publishers import GITHUB, published
from mtlhate.data.dataset import DatasetModule

PUBLISHER = f"{GITHUB}/cardiffnlp/tweeteval/4fbd22cd78421f05b1ecdb4fc5725bc7a7bd8f66/datasets/offensive"
CHECKSUMS = {
    "train_text.txt": "78a7a32e38b10af7d8970b008bf17f661c8d0a90dad145fa0fa6a944669650db",
    "train_labels.txt": "c0b7d6ebdaa4ebcf6fc557ef1e775d92eda160218a0e3b1dd48eb8234dc892a6",
    "val_text.txt": "816f36d180c35f15a5104838cb73856a0bef42043482fe738f3481b06242a55c",
    "val_labels.txt": "ed2deb776bd1c52fb8221fadd3360e32d9dfe46842d78053528126e46363a258",
    "test_text.txt": "25b08c3333c26190f1023961c4508ec9aab24d4722b1a3ea7a6040724c120547",
    "test_labels.txt": "41d05a7aa0b01f5dafab21b95adb4f979cb4226c046ff315702774d10dac1605",
}


class TweetEvalOffensive(DatasetModule):
    """The posts of `olid_a`, lightly cleaned and free to download. The splits are always TweetEval's."""

    language = "English"
    citation = "Zampieri et al. (2019), NAACL; Barbieri et al. (2020), Findings of EMNLP"
    terms = "Those of OLID and of Twitter"
    folder_name = "tweeteval-offensive"
    classes = ("offensive", "not-offensive")
    problematic = ("offensive",)
    categories = {"abuse": ["offensive"], "profanity": {"unknown": ["offensive"]}}
    official_test = True
    downloads = published(PUBLISHER, CHECKSUMS)

    def read(self) -> pd.DataFrame:
        posts = pd.concat(
            pd.DataFrame({"text": self._lines(split, "text"), "label": self._lines(split, "labels"), "split": split})
            for split in ("train", "val", "test")
        )
        return posts.replace({"label": {"1": "offensive", "0": "not-offensive"}})

    def _lines(self, split: str, kind: str) -> list[str]:
        return [line.decode().strip() for line in (self.folder / f"{split}_{kind}.txt").read_bytes().splitlines()]
