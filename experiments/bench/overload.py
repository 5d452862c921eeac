"""More requests than a server can score, for a long time. Run as a module, this is the slowed-down server.

A real model would be overloaded only by callers that take the whole machine. So a tiny one sleeps for each post.
"""

import argparse
import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import uvloop

import mtlhate
from experiments.bench.callers import Caller, connect, server

POSTS_A_SECOND = 100  # that the server can score
MAX_QUEUE = 128
CALLERS = 200
PAUSE_SECONDS = 1.0  # between two requests of a caller, on average
SAMPLES = 10
TOLERANCE = 1e-6


@dataclass
class Outcome:
    statuses: Counter[int] = field(default_factory=Counter)
    answered: list[tuple[str, float]] = field(default_factory=list)  # each post with the score that it got
    megabytes: list[float] = field(default_factory=list)  # the server's resident memory, at even steps
    wrong: int = 0  # posts with another score than the library's
    wrong_if_swapped: float = 0.0  # the share that would be, had each post got the score of the one before it


def overload(model: Path, texts: list[str], seconds: float) -> Outcome:
    """Overload a server with posts that are all different, and check each answer against its own request."""
    outcome = Outcome()
    with server(__name__, model) as (port, pid):
        uvloop.run(_flood(port, psutil.Process(pid), texts, seconds, outcome))
    posts, scores = zip(*outcome.answered, strict=True)
    expected = mtlhate.Detector.load(model, precision="fp32").predict(posts)["problematic_score"].to_numpy()
    outcome.wrong = int(np.sum(np.abs(scores - expected) > TOLERANCE))
    outcome.wrong_if_swapped = float(np.mean(np.abs(np.roll(scores, 1) - expected) > TOLERANCE))
    return outcome


def print_overload(model: Path, texts: list[str], seconds: float) -> None:
    outcome = overload(model, texts, seconds)
    print(f"\n**{seconds:g} seconds of overload**\n\nRequests by status: {dict(sorted(outcome.statuses.items()))}")
    print(f"Of {len(outcome.answered):,} scored posts, {outcome.wrong:,} had another score than the library's.")
    print(f"Had each got the score of the one before it, {outcome.wrong_if_swapped:.1%} would have.")
    print(f"Resident MB, every {seconds / SAMPLES:g} s: {', '.join(f'{size:.0f}' for size in outcome.megabytes)}")


async def _flood(port: int, process: psutil.Process, texts: list[str], seconds: float, outcome: Outcome) -> None:
    async with connect(port) as caller:
        await caller.predict([])
    deadline, rng = time.monotonic() + seconds, np.random.default_rng(0)

    async def call() -> None:
        async with connect(port) as caller:
            while time.monotonic() + (pause := rng.uniform(0, 2 * PAUSE_SECONDS)) < deadline:
                await asyncio.sleep(pause)
                chosen = rng.integers(len(texts), size=rng.integers(1, 9))
                posts = [f"{texts[index]} {rng.integers(10**9)}" for index in chosen]
                status, scores = await _ask(caller, posts)
                outcome.statuses[status] += 1
                outcome.answered += [(post, score) for post, score in scores if score is not None]

    async def watch() -> None:
        for _ in range(SAMPLES):
            await asyncio.sleep(seconds / SAMPLES)
            outcome.megabytes.append(process.memory_info().rss / 2**20)

    await asyncio.gather(watch(), *(call() for _ in range(CALLERS)))


async def _ask(caller: Caller, posts: list[str]) -> tuple[int, list[tuple[str, float | None]]]:
    """Send one post in Perspective's format, and several in ours. An unreadable post has no score."""
    if len(posts) == 1:
        request = {"comment": {"text": posts[0]}, "requestedAttributes": {"PROBLEMATIC": {}}}
        status, answer = await caller.post("/v1alpha1/comments:analyze", request)
        scores = [own["summaryScore"]["value"] for own in answer.get("attributeScores", {}).values()]
    else:
        status, answer = await caller.post("/v1/predict", {"texts": posts})
        scores = [result["problematic_score"] for result in answer.get("results", [])]
    return status, list(zip(posts, scores, strict=True)) if status == 200 else []


class SlowDetector(mtlhate.Detector):
    def score(self, posts: Any, *options: Any) -> Any:
        time.sleep(len(posts.places) / POSTS_A_SECOND)
        return super().score(posts, *options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--port", type=int, required=True)
    options = parser.parse_args()
    mtlhate.serve(SlowDetector.load(options.model, precision="fp32"), port=options.port, max_queue=MAX_QUEUE)
