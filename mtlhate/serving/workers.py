"""Where the model runs: on a thread beside the event loop, or in several processes that share the cores."""

import asyncio
import os
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

import torch

from mtlhate.errors import ConfigError
from mtlhate.scoring.context import Reply
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.forking import release_threads
from mtlhate.scoring.outputs import rows_of
from mtlhate.serving.wire import Json
from mtlhate.tasks.spans import marked_spans
from mtlhate.workers import Workers

Post = str | Reply


class SpanRequest(Reply):
    """A post whose result is to have `spans` too: the start, end and probability of each, by the first span head."""


@dataclass
class Worker:
    """Scores one batch at a time, away from the event loop."""

    submit: Callable[[list[Post]], Future[list[Json]]]
    has_died: bool = False

    async def score(self, texts: list[Post]) -> list[Json]:
        """Return the columns of `Detector.predict` for each post."""
        try:
            return await asyncio.wrap_future(self.submit(texts))
        except BrokenExecutor:
            self.has_died = True
            raise


@contextmanager
def start_workers(detector: Detector, count: int, listener: socket.socket) -> Iterator[list[Worker]]:
    """Give one thread, or that many processes. Each has scored a post, so that no caller waits for it to warm up."""
    on_cpu = detector.model.encoder.device.type == "cpu"
    if count > 1 and not (on_cpu and sys.platform == "linux"):
        raise ConfigError("--workers is for CPUs, on Linux. For several GPUs, start a server on each with --device.")
    if on_cpu:
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # its threads would only compete with torch's
    release_threads()  # beside this thread's idle ones, the worker's would sleep after every operator
    score, threads = partial(_results, detector), max(torch.get_num_threads() // count, 1)

    def set_up_process() -> None:
        listener.close()  # or the port would stay open while the parent drains
        torch.set_num_threads(threads)

    with ExitStack() as stack:
        if count == 1:
            workers = [Worker(partial(stack.enter_context(ThreadPoolExecutor(1)).submit, score))]
        else:
            processes = [stack.enter_context(closing(Workers(score, 1, set_up_process))) for _ in range(count)]
            workers = [Worker(process.submit) for process in processes]
        for worker in workers:
            worker.submit(["Good morning."]).result()
        yield workers


def text_of(post: Post) -> str:
    """Return a post without any context."""
    return post.text if isinstance(post, Reply) else post


def _results(detector: Detector, posts: list[Post]) -> list[Json]:
    prepared = detector.prepare(posts)
    results = rows_of(detector.score(prepared))
    if places := [place for place, post in enumerate(posts) if isinstance(post, SpanRequest)]:
        task = detector.model.heads.span_tasks[0]
        by_post = detector.word_scores([prepared.texts[place] for place in places])[task.name]
        for place, words in zip(places, by_post, strict=True):
            results[place]["spans"] = marked_spans(words, task.threshold)
    return results
