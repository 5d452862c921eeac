"""Accuracy on unseen corpora beside speed, for a model, its students and Detoxify."""

import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import torch

from experiments.against_detoxify import CATEGORY, DETOXIFY, best_of, held_out_sets, judged
from mtlhate import Detector, TransformersClassifier
from mtlhate.model.fast.hardware import fastest_float

WARM_UP_POSTS = 200
HEADER = "| Model | Posts/s | Speed-up | Macro-F1 | AUROC |\n|---|--:|--:|--:|--:|"
Scorer = Callable[[pd.Series], pd.DataFrame]


def print_trade_off(models: list[Path], data_dir: Path) -> None:
    """Print a row for each model, with its default scoring on the CPU. The speed-up is over the first."""
    corpora = held_out_sets(data_dir)
    detectors = {str(model): Detector.load(model, device="cpu") for model in models}
    detoxify = TransformersClassifier(DETOXIFY, device="cpu", precision=fastest_float(torch.device("cpu")))
    scorers: dict[str, Scorer] = {name: detector.predict for name, detector in detectors.items()}
    scorers["Detoxify"] = detoxify.probabilities
    for score in scorers.values():
        score(corpora["HatEval"]["text"][:WARM_UP_POSTS])

    rows = []
    for corpus, posts in corpora.items():  # the models take turns, so that a busy spell slows them all
        for name, score in scorers.items():
            started = time.perf_counter()
            scores = score(posts["text"])
            seconds, truth = time.perf_counter() - started, posts["truth"].to_numpy()
            if name in detectors:
                macro_f1, auroc = judged(truth, scores, CATEGORY[corpus], detectors[name])
            else:
                macro_f1, auroc = best_of(truth, scores)
            rows.append({"model": name, "posts": len(posts), "seconds": seconds, "macro_f1": macro_f1, "auroc": auroc})

    means = pd.DataFrame(rows).groupby("model", sort=False).mean()
    rates = means["posts"] / means["seconds"]
    print(f"\n**{len(corpora)} corpora that no model trained on**\n\n{HEADER}")
    for name, row in means.iterrows():
        speed = f"{rates[name]:,.0f} | {rates[name] / rates.iloc[0]:.1f}x"
        print(f"| {name} | {speed} | {row['macro_f1']:.3f} | {row['auroc']:.3f} |")
