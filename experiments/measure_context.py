"""Trains context.yaml with and without context, and measures every model on the same rows of the publishers' tests.

python -m experiments.measure_context [SEEDS] [key=value]...
"""

import sys
from pathlib import Path

import pandas as pd

import mtlhate
from mtlhate.config import load_config
from mtlhate.data import registry
from mtlhate.data.splits import TEST

CONFIG = Path(__file__).with_name("context.yaml")


def measure(seeds: int, overrides: list[str]) -> pd.DataFrame:
    """Return the metrics of each run. The test rows are as published: none is merged with its copies."""
    config = load_config(CONFIG, overrides)
    datasets = registry.create_all(config.datasets, config.data_dir)
    for dataset in datasets:
        dataset.load()
    without = [f"datasets.{name}.context=null" for name in config.datasets]
    results = []
    for seed in range(seeds):
        for trained, changes in (("without", without), ("with", [])):
            folder = f"{config.output}/{trained}-{seed}"
            mtlhate.train(CONFIG, *overrides, *changes, f"seed={seed}", f"output={folder}")
            detector = mtlhate.Detector.load(folder, precision="fp32")
            for dataset, task in zip(datasets, detector.model.heads.tasks, strict=True):
                rows = dataset.rows(TEST)
                posts = dataset.posts.iloc[rows]
                for scored in dict.fromkeys([trained, "without"]):
                    outputs = detector.outputs(posts["text"], context=posts["context"] if scored == "with" else None)
                    metrics = task.metrics(outputs.predictions[task.name], dataset.targets[rows])
                    run = {"dataset": task.name, "trained": trained, "scored": scored, "seed": seed}
                    results.append(run | {name: metrics.get(name) for name in ("macro_f1", "auroc")})
    return pd.DataFrame(results)


if __name__ == "__main__":
    seeds, *overrides = sys.argv[1:] or ["3"]
    table = measure(int(seeds), overrides).pivot(index=["dataset", "trained", "scored"], columns="seed")
    print(table.round(3).to_string())
    print(table.T.groupby(level=0).mean().T.round(3).to_string())
