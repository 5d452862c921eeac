"""Messages and progress bars. They go to stderr, so that stdout holds results alone."""

import logging
import sys

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from mtlhate.errors import printable

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
log = logging.getLogger("mtlhate")


class ConsoleHandler(logging.Handler):
    """Looks up stderr anew each time, as a progress bar replaces it to keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


def progress(shown: bool = True) -> Progress:
    """Bars that count posts, on a terminal only."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,.0f} posts"),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=console,
        speed_estimate_period=600,  # a part of a file can take minutes
        transient=True,
        disable=not (shown and console.is_terminal),
    )
