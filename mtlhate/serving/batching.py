"""The queue in front of the model. What waits in it is scored together, and each caller gets its own rows back."""

import asyncio
import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from prometheus_client import Histogram

from mtlhate.serving.wire import Json, Refusal
from mtlhate.serving.workers import Post, Worker

POST_CHARS = 250  # a longer post counts as several
BATCH_POSTS = 256
GATHER_SECONDS = 0.005


def size_of(texts: Sequence[Post]) -> int:
    """Return how much work these posts are, as a number of short posts."""
    return sum(1 + len(text) // POST_CHARS for text in texts)


@dataclass
class Job:
    """Posts of one request that fit into a batch, and the place for their results."""

    texts: list[Post]
    size: int
    results: asyncio.Future[list[Json]]


class Batcher:
    """Has workers score the posts of concurrent requests in shared batches.

    Args:
        workers: Each scores one batch at a time.
        max_queue: How many unanswered posts make the queue full, by `size_of`.
        batch_sizes: Records the number of posts in each batch.
    """

    def __init__(self, workers: list[Worker], max_queue: int, batch_sizes: Histogram) -> None:
        self.queued = 0
        self._workers, self._max_queue, self._batch_sizes = list(workers), max_queue, batch_sizes
        self._idle = asyncio.Queue[Worker]()
        for worker in workers:
            self._idle.put_nowait(worker)
        self._waiting = deque[Job]()
        self._open_jobs = 0  # waiting or being scored
        self._expected_jobs = 0  # that were open as the last batch ended
        self._gathered = asyncio.Event()
        self._dispatcher: asyncio.Task[None] | None = None
        self._running = set[asyncio.Task[None]]()

    def require_room(self) -> None:
        """Refuse a request while the queue is full."""
        if self.queued >= self._max_queue:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "The server's queue is full. Try again shortly.")

    async def score(self, texts: Sequence[Post]) -> list[Json]:
        """Return a result for each post. A large request queues again for each batch, so that others get their turn."""
        self.require_room()
        size, results = size_of(texts), []
        self.queued += size
        try:
            for part in _parts(texts):
                results += await self._submit(part)
        finally:
            self.queued -= size
        return results

    @property
    def _share(self) -> int:
        """The number of jobs that fall to one worker."""
        return math.ceil(max(self._open_jobs, self._expected_jobs) / len(self._workers))

    def _submit(self, texts: list[Post]) -> asyncio.Future[list[Json]]:
        job = Job(texts, size_of(texts), asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._open_jobs += 1
        if len(self._waiting) >= self._share:
            self._gathered.set()
        if self._dispatcher is None or self._dispatcher.done():
            self._dispatcher = asyncio.create_task(self._dispatch())
        return job.results

    async def _dispatch(self) -> None:
        while self._waiting:
            worker = await self._idle.get()
            await self._gather()
            task = asyncio.create_task(self._run(worker, self._next_batch()))
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    async def _gather(self) -> None:
        """Wait briefly for the callers who were just answered, as most come straight back. A lone one never waits."""
        if len(self._waiting) < self._share and self.queued < BATCH_POSTS:
            self._gathered.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._gathered.wait(), GATHER_SECONDS)

    def _next_batch(self) -> list[Job]:
        batch: list[Job] = []
        size = 0
        while self._waiting and len(batch) < self._share and size < BATCH_POSTS:
            batch.append(self._waiting.popleft())
            size += batch[-1].size
        return batch

    async def _run(self, worker: Worker, batch: list[Job]) -> None:
        await self._answer(worker, batch)
        self._expected_jobs = self._open_jobs
        self._open_jobs -= len(batch)
        if worker.has_died and len(self._workers) > 1:  # it fails at once, so it would take most of the batches
            self._workers.remove(worker)
        else:
            self._idle.put_nowait(worker)

    async def _answer(self, worker: Worker, batch: list[Job]) -> None:
        """Where a batch fails, each of its jobs is tried alone, so that one caller's post cannot fail another's."""
        texts = [text for job in batch for text in job.texts]
        self._batch_sizes.observe(len(texts))
        try:
            results = iter(await worker.score(texts))
        except Exception as error:
            if len(batch) > 1:
                for job in batch:
                    await self._answer(worker, [job])
            elif not batch[0].results.cancelled():
                batch[0].results.set_exception(error)
            return
        for job in batch:
            own = [next(results) for _ in job.texts]
            if not job.results.cancelled():
                job.results.set_result(own)


def _parts(texts: Sequence[Post]) -> Iterator[list[Post]]:
    """Cut a request's posts into lists of about a batch each."""
    part: list[Post] = []
    size = 0
    for text in texts:
        part.append(text)
        if (size := size + size_of([text])) >= BATCH_POSTS:
            yield part
            part, size = [], 0
    if part:
        yield part
