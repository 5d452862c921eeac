"""OffensEval 2020 in English: the official test sets, and SOLID's distant labels to train on."""

from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.corpora.olid import official_test
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.soft_labels import PREFIX
from mtlhate.tables import Column, read_columns

TEXT = ("text", "tweet")


class Solid(DatasetModule):
    """Without SOLID's file for its level, it is a test set only."""

    language = "English"
    citation = "Rosenthal et al. (2021), Findings of ACL; Zampieri et al. (2020), SemEval"
    terms = "CC BY 4.0"
    folder_name = "offenseval2020/en"
    official_test = True
    soft_labels = True
    least_confidence = 0.6
    level: str

    def __init__(self, name: str, settings: DatasetConfig, data_dir: Path) -> None:
        super().__init__(name, settings, data_dir)
        self.files = (f"test_{self.level}_tweets.tsv", f"test_{self.level}_labels.csv")
        places = [folder / f"task_{self.level}_distant.tsv" for folder in (self.folder, self.data_dir / "solid-sample")]
        self.distant = next((path for path in places if path.is_file()), places[0])
        self.test_only = not self.distant.is_file()
        self.instructions = (
            "Get the test files from https://sites.google.com/site/offensevalsharedtask/. "
            f"To train, save SOLID with its texts as {self.distant}."
        )

    def read(self) -> pd.DataFrame:
        test = official_test(self.folder / self.files[0], self.folder / self.files[1], quoted=False)
        test[[*(PREFIX + label for label in self.classes), "deviation"]] = np.float32("nan")
        if self.test_only:
            return test
        texts, means, deviations = self.confidences()
        top = means.argmax(1)
        posts = pd.DataFrame(means, columns=[PREFIX + label for label in self.classes]).assign(
            text=texts, label=pd.array(self.classes, "str").take(top), split="train"
        )
        posts["dropped"] = pd.array(["", "unreadable confidence"], "str").take(np.isnan(means).any(1).astype(np.int8))
        return pd.concat([posts.assign(deviation=deviations[np.arange(len(top)), top]), test])

    def confidences(self) -> tuple[pd.Series, np.ndarray, np.ndarray]:
        """The texts, and each class's mean and deviation. Levels A and B give those of their first class."""
        texts, numbers = self.numbers([("average", "avg_conf"), ("std", "conf_std")])
        return texts, np.stack([numbers[:, 0], 1 - numbers[:, 0]], 1), numbers[:, [1, 1]]

    def numbers(self, columns: list[Column]) -> tuple[pd.Series, np.ndarray]:
        wanted = {str(place): column for place, column in enumerate(columns)}
        table = read_columns(self.distant, {"text": TEXT} | wanted, quoted=self.settings.quoted)
        return table["text"], np.stack([_probabilities(table[key]) for key in wanted], 1)


def _probabilities(cells: pd.Series) -> np.ndarray:
    """NaN for anything but a number from 0 to 1."""
    numbers = cells.where(cells.str.fullmatch(r"(\d+\.?\d*|\.\d+)([eE]-?\d+)?")).astype("float32[pyarrow]")
    return numbers.where(numbers <= 1).to_numpy(np.float32, na_value=np.nan)


class SolidA(Solid):
    """Offensive or not."""

    level = "a"
    classes = ("OFF", "NOT")
    problematic = ("OFF",)
    categories = {"abuse": ["OFF"], "profanity": {"unknown": ["OFF"]}}


class SolidB(Solid):
    """Of offensive posts: targeted or untargeted."""

    level = "b"
    classes = ("UNT", "TIN")
    parent, parent_labels = "offenseval2020_en_a", ("OFF",)


class SolidC(Solid):
    """Of targeted posts: at an individual, a group, or something else."""

    level = "c"
    classes = ("IND", "GRP", "OTH")
    parent, parent_labels = "offenseval2020_en_b", ("TIN",)
    least_confidence = 0.5

    def confidences(self) -> tuple[pd.Series, np.ndarray, np.ndarray]:
        means: list[Column] = [(f"average_{label}", f"avg_conf_{label}") for label in self.classes]
        texts, numbers = self.numbers(means + [(f"std_{label}", f"conf_std_{label}") for label in self.classes])
        return texts, numbers[:, :3], numbers[:, 3:]
