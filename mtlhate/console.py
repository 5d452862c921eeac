"""Messages and progress. They go to stderr, so that stdout holds results alone.

Slow work runs inside `stage`, or inside `progress` if it can count its posts. On a terminal, `progress` draws a bar.
Wherever no bar shows, the command line's `breaking_silence` says now and then what is being done.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.file_proxy import FileProxy
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from mtlhate.errors import printable

SHORTEST_SILENCE, LONGEST_SILENCE = 5.0, 60.0  # seconds before a line of progress
CHECK_SECONDS = 0.5

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
log = logging.getLogger("mtlhate")


class ConsoleHandler(logging.Handler):
    """Prints messages, and remembers when it last did."""

    def __init__(self) -> None:
        super().__init__()
        self.last_spoke = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        """Look up stderr anew each time, as a progress bar replaces it to keep messages above itself."""
        print(printable(record.getMessage()), file=sys.stderr, flush=True)
        self.last_spoke = time.monotonic()


@dataclass(eq=False)
class _Stage:
    description: str | Callable[[], str]
    started: float


_stages: list[_Stage] = []  # the innermost is the last


@contextmanager
def stage(description: str | Callable[[], str]) -> Iterator[None]:
    """Name the work in a block or a function, for the lines that are printed if it takes long.

    Args:
        description: Such as "Drawing the figures", or a function that says how far the work has come. With "", nothing
            is printed, which suits a wait for input.
    """
    _stages.append(own := _Stage(description, time.monotonic()))
    try:
        yield
    finally:
        _stages.remove(own)


@contextmanager
def progress(shown: bool = True) -> Iterator[Progress]:
    """Give bars that count posts. They are drawn only on a terminal, and only if `shown`."""
    is_drawn = shown and console.is_terminal
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,.0f} posts"),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=console,
        speed_estimate_period=600,  # a part of a file can take minutes
        transient=True,
        auto_refresh=is_drawn,  # otherwise `track` would count nothing in a bar that is not drawn
        disable=not is_drawn,
    )
    with bars, stage(lambda: _in_words(bars)):
        yield bars


@contextmanager
def without_repeats() -> Iterator[None]:
    """Say each thing only once, apart from warnings. This suits many runs that read the same data."""
    said = set[str]()

    def is_news(record: logging.LogRecord) -> bool:
        is_repeat = record.getMessage() in said
        said.add(record.getMessage())
        return record.levelno >= logging.WARNING or not is_repeat

    log.addFilter(is_news)
    try:
        yield
    finally:
        log.removeFilter(is_news)


@contextmanager
def breaking_silence(handler: ConsoleHandler) -> Iterator[None]:
    """Report the current stage whenever the handler has been silent for a while.

    The first line comes after five seconds. The longer a stage lasts, the rarer its lines get, down to one a minute.
    """
    done = threading.Event()

    def watch() -> None:
        while not done.wait(CHECK_SECONDS):
            _report_if_due(handler.last_spoke)

    watcher = threading.Thread(target=watch, name="progress", daemon=True)
    with stage("Still working"):
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()


def _report_if_due(last_spoke: float) -> None:
    current, now = _stages[-1], time.monotonic()
    allowed_silence = min(max(last_spoke - current.started, SHORTEST_SILENCE), LONGEST_SILENCE)
    bar_shows = isinstance(sys.stderr, FileProxy)  # ours or Lightning's
    if bar_shows or now - last_spoke < allowed_silence or now - current.started < CHECK_SECONDS:
        return
    if description := current.description() if callable(current.description) else current.description:
        minutes, seconds = divmod(round(now - current.started), 60)
        log.info("%s (%d:%02d so far)", description, minutes, seconds)


def _in_words(bars: Progress) -> str:
    for task in bars.tasks:
        if task.visible:
            total = f" of {task.total:,.0f}" if task.total else ""
            return f"{task.description}: {task.completed:,.0f}{total} posts done"
    return ""
