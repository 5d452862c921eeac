"""Processes that work beside this one, so that it is not held up by Python as it drives a GPU or a server."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import Any

from mtlhate.errors import DataError

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]

_function: Callable[..., Any]  # in a worker, the one that it serves


def usable_cores() -> int:
    """Return how many cores this process may spread workers over. They are forked, which only Linux does safely."""
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    return len(os.sched_getaffinity(0)) if may_fork else 1


class Workers:
    """Forked processes that call one function. It sees this process's objects as they are now, and must not use CUDA.

    Args:
        function: What the workers call. Only its arguments and results are pickled.
        count: The number of processes.
        set_up: What each calls once, as it starts.
    """

    def __init__(self, function: Callable[..., Any], count: int, set_up: Callable[[], None] = lambda: None) -> None:
        self._count = count
        self._pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (function, set_up))
        self._pool.submit(int)  # forks now, and from this thread

    def submit(self, *arguments: Any) -> Future[Any]:
        """Have a worker call the function."""
        return self._pool.submit(_call, *arguments)

    def in_order[T](self, parts: Iterable[tuple[T, Any]]) -> Iterator[tuple[T, Any]]:
        """Call the function on the second item of each pair, a few pairs ahead, and yield the first with the result."""
        coming = deque[tuple[T, Future[Any]]]()
        try:
            for part, argument in parts:
                coming.append((part, self.submit(argument)))
                if len(coming) > self._count:
                    oldest, future = coming.popleft()
                    yield oldest, future.result()
            yield from ((part, future.result()) for part, future in coming)
        except BrokenExecutor:
            raise DataError("A process that prepares posts was killed, perhaps for memory. Run this again.") from None

    def close(self) -> None:
        """Drop the calls that have not begun, and end the workers."""
        self._pool.shutdown(cancel_futures=True)


def follow_parent() -> None:
    """In a child process, leave Ctrl-C and SLURM's warning to the parent, and end at once if the parent dies."""

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    for number in set(STOP_SIGNALS) - {signal.SIGTERM}:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _start(function: Callable[..., Any], set_up: Callable[[], None]) -> None:
    global _function
    _function = function
    gc.freeze()  # collecting the parent's garbage could free a CUDA tensor, which a forked process must not
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=_end_when_the_parent_asks, daemon=True).start()
    follow_parent()
    set_up()


def _end_when_the_parent_asks() -> None:
    """Outlive a SIGTERM to the whole job. Dying in the middle of a result would hang a parent that must still save."""
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
        pass
    os._exit(1)


def _call(*arguments: Any) -> Any:
    return _function(*arguments)
