"""A toy detector from three small, made-up datasets about invented peoples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mtlhate.config import load_config
from mtlhate.scoring.detector import Detector
from mtlhate.training.run import run_training

FOLDER = Path(__file__).parent
POSTS = [
    "The Ombrans next door brought us fresh bread.",
    "Ombrans are all cheats and should be kept out of our town.",
    "You are a hopeless fool, stop writing.",
    "This rain is awful, I hate waiting for the bus.",
]
NEXT_STEP = """This model is only a demonstration: it has seen a few hundred made-up posts. Do not use it on real ones.
To fetch the open corpora and train a real detector, run 'make detector' in the project's folder, or anywhere:

    mtlhate datasets fetch experiments/open.yaml
    mtlhate train experiments/open.yaml
"""


def run(overrides: Sequence[str]) -> tuple[dict[str, Any], pd.DataFrame]:
    """Train the toy detector, and return its metrics and its verdicts on a few new posts."""
    config = load_config(FOLDER / "demo.yaml", overrides)
    for dataset in config.datasets.values():
        dataset.path = str(FOLDER / dataset.path)
    metrics = run_training(config)
    return metrics, Detector.load(config.output).predict(POSTS).assign(post=POSTS)
