"""Spreads the scoring of a file over the machine: its preparation over cores, and its parts over GPUs."""

import multiprocessing
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from mtlhate.console import console, log
from mtlhate.errors import ConfigError, first_line
from mtlhate.model.fast.devices import gpu_problem
from mtlhate.model.fast.packing import lengths_of
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.outputs import Prepared
from mtlhate.workers import Workers, follow_parent, usable_cores

MOST_WORKERS = 16  # for one GPU; each holds a part in memory


def devices_named(name: str) -> list[str]:
    """Return the devices in a list with commas. "auto" stands for every GPU, where there are several."""
    if name == "auto" and torch.cuda.is_available() and torch.cuda.device_count() > 1 and not gpu_problem():
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    first, *further = (device.strip() for device in name.split(","))
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    for device in further:  # their processes would only drop out, or for a small file never start
        if device not in present:
            raise ConfigError(f"There is no device '{device}' here. Choose from: {', '.join(present)}.")
    return [first, *further]


def default_workers(detector: Detector, processes: int) -> int:
    """Return how many workers prepare posts for each scoring process. A CPU needs its cores for the encoder."""
    if detector.model.encoder.device.type != "cuda":
        return 0
    return min(max(usable_cores() // processes - 1, 0), MOST_WORKERS)


@contextmanager
def prepared_ahead[T](
    detector: Detector, parts: Iterator[tuple[T, list[Any]]], workers: int
) -> Iterator[Iterator[tuple[T, Prepared]]]:
    """Give the parts in order with their texts prepared, while the next ones are read and prepared."""
    if not workers:
        with closing(_one_ahead((part, detector.prepare(texts)) for part, texts in parts)) as ahead:
            yield ahead
        return
    pool = Workers(partial(_prepare_compactly, detector), workers)
    with closing(pool), closing(_one_ahead(_from_workers(pool, parts))) as ahead:
        yield ahead


@contextmanager
def running_beside(jobs: Sequence[Callable[[], object]]) -> Iterator[None]:
    """Run each job in a new process for as long as the block lasts. One that fails gives only a warning."""
    context = multiprocessing.get_context("spawn")  # a forked process cannot use CUDA
    processes = [context.Process(target=_run_quietly, args=(job,)) for job in jobs]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.join()


def _run_quietly(job: Callable[[], object]) -> None:
    follow_parent()
    console.quiet = True
    log.setLevel("ERROR")
    try:
        job()
    except Exception as error:
        log.error("One device has dropped out, and the others take over its work: %s", first_line(error))


def _from_workers[T](pool: Workers, parts: Iterator[tuple[T, list[Any]]]) -> Iterator[tuple[T, Prepared]]:
    for part, (prepared, bounds) in pool.in_order(parts):
        (tokens,) = prepared.windows
        yield part, replace(prepared, windows=[tokens[start:end] for start, end in pairwise(bounds.tolist())])


def _prepare_compactly(detector: Detector, texts: list[Any]) -> tuple[Prepared, np.ndarray]:
    """Join the windows, and return their bounds. One array crosses between processes far faster than thousands."""
    prepared = detector.prepare(texts)
    tokens = np.concatenate([np.empty(0, np.int32), *prepared.windows])
    return replace(prepared, windows=[tokens]), np.cumsum([0, *lengths_of(prepared.windows)])


def _one_ahead[T](items: Iterator[T]) -> Generator[T, None, None]:
    """Fetch the next item in a thread while the model works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
