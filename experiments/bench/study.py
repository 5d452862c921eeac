"""The commands of a study, through their Python calls."""

import time
from pathlib import Path
from typing import Any

import mtlhate


def timed(call: Any, count: int) -> dict[str, Any]:
    started = time.perf_counter()
    call()
    return {"rate": count / (time.perf_counter() - started)}


def aggregate(votes: str, count: int, folder: str) -> dict[str, Any]:
    return timed(lambda: mtlhate.aggregate(votes, Path(folder, "labels.csv")), count)


def workers(votes: str, count: int, folder: str) -> dict[str, Any]:
    return timed(lambda: mtlhate.review_workers(votes, Path(folder, "workers.csv")), count)


def analyze(model: str, posts: str, count: int, folder: str) -> dict[str, Any]:
    return timed(lambda: mtlhate.analyze(model, posts, Path(folder, "findings")), count)


CONTENDERS = {"aggregate": aggregate, "workers": workers, "analyze": analyze}
