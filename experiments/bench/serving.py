"""`mtlhate serve` under load, beside bulk scoring and a plain server. Run as a module, this is the plain server."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import uvicorn
import uvloop
from fastapi import FastAPI
from pydantic import BaseModel

import mtlhate
from experiments.bench.callers import HOST, connect, send_all, server
from experiments.bench.scoring import pipeline

BULK, PLAIN = "Bulk scoring, by score_file", "FastAPI around pipeline"
CALLERS = 32
CORES = len(os.sched_getaffinity(0))
PLAIN_SHARE = 16  # the plain server gets one in so many of the posts
SINGLE_POSTS = 200


def time_serving(model: Path, posts: Path, repeats: int) -> None:
    """Print the rate with many callers, and the wait of one. The contenders take turns, after a turn to warm up."""
    texts = pd.read_csv(posts, keep_default_na=False)["text"].tolist()
    with (
        server("mtlhate", "serve", model) as (ours, _),
        server("mtlhate", "serve", model, "--workers", CORES) as (forked, _),
        server(__name__, model) as (plain, _),
        TemporaryDirectory() as folder,
    ):
        detector = mtlhate.Detector.load(model)
        ports = {"mtlhate serve": ours, f"mtlhate serve --workers {CORES}": forked}
        for port in (ours, forked, plain):
            uvloop.run(send_all(port, texts[:1], callers=1))
        contenders = {name: partial(_rate, port, texts) for name, port in ports.items()} | {
            BULK: lambda: len(texts) / _seconds(mtlhate.score_file, detector, posts, Path(folder, "out.csv")),
            PLAIN: partial(_rate, plain, texts[::PLAIN_SHARE]),
        }
        rates = pd.DataFrame([{name: run() for name, run in contenders.items()} for _ in range(1 + repeats)])[1:]
        print(f"\n**{len(texts):,} posts from {CALLERS} callers, in {detector.precision}**\n")
        print("| | Posts/s | Range | Of bulk's rate | Times the plain server's |\n|---|--:|--:|--:|--:|")
        for name, own in rates.items():
            ratios = f"{(own / rates[BULK]).median():.0%} | {(own / rates[PLAIN]).median():.1f}"
            print(f"| {name} | {own.median():,.0f} | {own.min():,.0f}-{own.max():,.0f} | {ratios} |", flush=True)

        singles = texts[:SINGLE_POSTS]
        for _ in range(2):
            waits = {name: uvloop.run(_single_waits(port, singles)) for name, port in ports.items()}
            waits["Detector.predict"] = [_seconds(detector.predict, [text]) for text in singles]
        print("\n**One caller**\n\n| | Median, ms | 95th percentile |\n|---|--:|--:|")
        for name, seconds in waits.items():
            print(f"| {name} | {1000 * median(seconds):.1f} | {1000 * np.quantile(seconds, 0.95):.1f} |", flush=True)


def _rate(port: int, texts: list[str]) -> float:
    return uvloop.run(send_all(port, texts, CALLERS))


async def _single_waits(port: int, texts: list[str]) -> list[float]:
    waits = []
    async with connect(port) as caller:
        for text in texts:
            started = time.perf_counter()
            await caller.predict([text])
            waits.append(time.perf_counter() - started)
    return waits


def _seconds(call: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def plain_server(model: Path) -> FastAPI:
    """Return what one would write without mtlhate: a route that calls Transformers' pipeline, one request at a time."""
    app, score = FastAPI(), pipeline(model)

    class Posts(BaseModel):
        texts: list[str]

    @app.post("/v1/predict")
    async def predict(posts: Posts) -> dict[str, Any]:
        return {"results": [{"problematic_score": value} for value in score(posts.texts).tolist()]}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--port", type=int, required=True)
    options = parser.parse_args()
    uvicorn.run(plain_server(options.model), host=HOST, port=options.port, log_level="warning")
