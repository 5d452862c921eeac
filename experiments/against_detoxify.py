"""A model beside Detoxify, on corpora that neither trained on: python -m experiments.against_detoxify MODEL DATA_DIR"""

import ast
import csv
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate import Detector, TransformersClassifier
from mtlhate.tasks.metrics import auroc, binary_metrics

POSTS = 1000
DETOXIFY = "unitary/toxic-bert"
CATEGORY = dict.fromkeys(["HatEval", "GHC", "Implicit Hate", "ToxiGen", "MHS"], "hate")
CATEGORY |= dict.fromkeys(["HASOC 2019", "OffensEval 2020"], "abuse")


def held_out_sets(folder: Path) -> dict[str, pd.DataFrame]:
    """Return a seeded sample of each corpus's test part, or of the whole corpus where it has none."""

    def read(file: str, **options: object) -> pd.DataFrame:
        return pd.read_csv(folder / file, keep_default_na=False, **options)

    unquoted = {"sep": "\t", "quoting": csv.QUOTE_NONE}
    hateval = read("hateval/hateval2019_en_test.csv", encoding="utf-8-sig")
    ghc = read("ghc/ghc_test.tsv", sep="\t")
    implicit = read("implicit-hate/implicit_hate_v1_stg1_posts.tsv", sep="\t")
    toxigen = read("toxigen/annotated_train.csv")
    mhs = read("mhs/test_2000.csv")
    hasoc = read("hasoc2019/english_dataset/hasoc2019_en_test-2919.tsv", **unquoted)
    tweets = read("offenseval2020/en/test_a_tweets.tsv", **unquoted)
    answers = read("offenseval2020/en/test_a_labels.csv", names=["id", "label"])
    decoded = toxigen["text"].map(lambda literal: ast.literal_eval(literal).decode(errors="replace"))
    corpora = {
        "HatEval": (hateval["text"], hateval["HS"] == 1),
        "GHC": (ghc["text"], (ghc["hd"] == 1) | (ghc["cv"] == 1)),
        "Implicit Hate": (implicit["post"], implicit["class"] != "not_hate"),
        "ToxiGen": (decoded, toxigen["toxicity_human"] >= 3),
        "MHS": (mhs["text"], mhs["label"] == 1),
        "HASOC 2019": (hasoc["text"], hasoc["task_2"] != "NONE"),
        "OffensEval 2020": (tweets["tweet"], tweets.merge(answers, on="id", how="left")["label"] == "OFF"),
    }
    tables = {name: pd.DataFrame({"text": texts, "truth": truth}) for name, (texts, truth) in corpora.items()}
    return {name: table.sample(POSTS, random_state=0).sort_index() for name, table in tables.items()}


def judged(truth: np.ndarray, predicted: pd.DataFrame, category: str, detector: Detector) -> tuple[float, float]:
    """Return the macro-F1 and AUROC of a detector's predictions on one set, by the category that the set labels."""
    scores = predicted[f"{category}_score"].to_numpy()
    return binary_metrics(truth, scores, detector.categories[category])["macro_f1"], auroc(truth, scores)


def best_of(truth: np.ndarray, outputs: pd.DataFrame) -> tuple[float, float]:
    """Return Detoxify's macro-F1 and AUROC on one set, each by whichever of its outputs is best there."""
    columns = outputs.to_numpy().T
    macro_f1 = max(binary_metrics(truth, scores, 0.5)["macro_f1"] for scores in columns)
    return macro_f1, max(auroc(truth, scores) for scores in columns)


def compare(model: str, folder: Path) -> pd.DataFrame:
    """Return a row of metrics for each set, and their mean."""
    detector = Detector.load(model, precision="fp32")
    detoxify = TransformersClassifier(DETOXIFY)
    rows = {}
    for name, posts in held_out_sets(folder).items():
        truth = posts["truth"].to_numpy()
        our_f1, our_auroc = judged(truth, detector.predict(posts["text"]), CATEGORY[name], detector)
        their_f1, their_auroc = best_of(truth, detoxify.probabilities(posts["text"]))
        rows[name] = {
            "Macro-F1": our_f1,
            "Detoxify's macro-F1": their_f1,
            "AUROC": our_auroc,
            "Detoxify's AUROC": their_auroc,
        }
    table = pd.DataFrame(rows).T
    table.loc["Mean"] = table.mean()
    return table


if __name__ == "__main__":
    print(compare(sys.argv[1], Path(sys.argv[2])).round(3).to_string())
