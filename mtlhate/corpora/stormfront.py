from io import BytesIO

import pandas as pd

from mtlhate.console import log
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.downloads import Download, read_archive

ARCHIVE = Download(
    "hate-speech-dataset-master.tar.gz",
    "https://github.com/Vicomtech/hate-speech-dataset/archive/b802137e8314c38a8d4faa965f9908d6c8e7a84d.tar.gz",
    "tar:f8f75db9ed15ff1ef560414bf99bffd09cf4fe8dd592c316798fb2f1f7ac7128",
    members=("annotations_metadata.csv", "all_files/", "sampled_test/"),
)


class Stormfront(DatasetModule):
    """`split: publisher` tests on the publisher's balanced test sample, and trains on every other sentence."""

    language = "English"
    citation = "de Gibert, Perez, García-Pablos and Cuadros (2018), ALW2"
    terms = "CC BY-SA 3.0 ES"
    classes = ("hate", "noHate")
    problematic = ("hate",)
    categories = {"hate": ["hate"]}
    labels = {"relation": "noHate", "idk/skip": "noHate"}
    downloads = (ARCHIVE,)

    def read(self) -> pd.DataFrame:
        files = read_archive(archive := self.folder / ARCHIVE.file, ARCHIVE.members)
        index = pd.read_csv(BytesIO(files["annotations_metadata.csv"]), dtype=str, keep_default_na=False)
        posts = pd.DataFrame({"id": index["file_id"], "label": index["label"], "author": index["user_id"]})
        log.info("Read %s rows of %s.", f"{len(posts):,}", archive)
        return posts.assign(
            text=[files[f"all_files/{name}.txt"].decode() for name in posts["id"]],
            post=[name.partition("_")[0] for name in posts["id"]],
            publisher=["test" if f"sampled_test/{name}.txt" in files else "train" for name in posts["id"]],
        )
