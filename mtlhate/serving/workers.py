"""Where the model runs: on a thread beside the event loop, or in several processes that share the cores."""

import asyncio
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from mtlhate.errors import ConfigError
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.forking import release_threads
from mtlhate.scoring.outputs import mark_unreadable, rows_of
from mtlhate.serving.wire import Json

_inherited: Detector  # in a worker process, its parent's detector


@dataclass
class Worker:
    """Scores one batch at a time, away from the event loop."""

    executor: Executor
    function: Callable[[list[str]], list[Json]]
    has_died: bool = False

    async def score(self, texts: list[str]) -> list[Json]:
        """Return the columns of `Detector.predict` for each post. One of which nothing is left is `unreadable` too."""
        try:
            return await asyncio.wrap_future(self.executor.submit(self.function, texts))
        except BrokenExecutor:
            self.has_died = True
            raise


@contextmanager
def start_workers(detector: Detector, count: int, listener: socket.socket) -> Iterator[list[Worker]]:
    """Give one thread, or that many processes. Each has scored a post, so that no caller waits for it to warm up."""
    on_cpu = detector.model.encoder.device.type == "cpu"
    if count > 1 and not (on_cpu and hasattr(os, "fork")):
        raise ConfigError("--workers needs a CPU and a system that can fork. Start one server for each GPU instead.")
    if on_cpu:
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # its threads would only compete with torch's
    release_threads()  # beside this thread's idle ones, the worker's would sleep after every operator
    with ExitStack() as executors:
        if count == 1:
            workers = [Worker(ThreadPoolExecutor(1), partial(_results, detector))]
        else:
            forks, threads = multiprocessing.get_context("fork"), max(torch.get_num_threads() // count, 1)
            adopt = partial(_adopt, detector, threads, listener)
            workers = [Worker(ProcessPoolExecutor(1, forks, adopt), _inherited_results) for _ in range(count)]
        for worker in workers:
            executors.enter_context(worker.executor).submit(worker.function, ["Good morning."]).result()
        yield workers


def _results(detector: Detector, texts: list[str]) -> list[Json]:
    prepared = detector.prepare(texts)
    cleaned_away = (prepared.places < 0) & np.array([bool(text.strip()) for text in texts])
    return rows_of(mark_unreadable(detector.score(prepared), cleaned_away))


def _inherited_results(texts: list[str]) -> list[Json]:
    return _results(_inherited, texts)


def _adopt(detector: Detector, threads: int, listener: socket.socket) -> None:
    """Set a worker process up. It works on through a signal while its parent drains, and never outlives it."""
    global _inherited
    _inherited = detector
    listener.close()  # or the port would stay open while the parent drains
    torch.set_num_threads(threads)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
