"""From a file of posts to a file of verdicts, in flat memory."""

import hashlib
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from filelock import BaseFileLock

from mtlhate.console import progress
from mtlhate.data.cleaning import refuse_overlong
from mtlhate.errors import OutputError
from mtlhate.files import as_path
from mtlhate.scoring.detector import CHUNK, Detector, Prepared, warn_of_unreadable
from mtlhate.scoring.parts import Parts
from mtlhate.tables import Table, check_output, texts, write_table
from mtlhate.tables.formats import format_of
from mtlhate.tables.posts import open_posts, with_columns
from mtlhate.tables.workbook import check_sheet

T = TypeVar("T")


def score_file(
    detector: Detector | str | Path,
    source: str | Path,
    output: str | Path,
    *,
    text_column: str | None = None,
    heads: bool = False,
    encoding: str = "utf-8",
    quoted: bool = True,
) -> int:
    """Write every row and column of `source` with the verdicts added, and return the number of rows.

    Called again after an interruption, it continues. Called by several processes at once, it shares the work.
    """
    detector, source, output = Detector.of(detector), as_path(source), as_path(output)
    check_output(output, source)
    earlier = _stamp(output)
    table = open_posts(source, {"text": text_column}, encoding, quoted, detector.model.datasets.values())
    rows = _checked_rows(table, output)
    settings = [detector.model.manifest(), detector.verdict, detector.precision, table.names, heads, encoding, quoted]
    with source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(settings).encode())
    for weights in detector.model.heads.parameters():
        digest.update(weights.detach().cpu().numpy().tobytes())
    try:
        parts = Parts(output, digest.hexdigest()[:16])
    except OSError as error:
        raise OutputError(f"Cannot write {output}: {error.strerror}.") from error
    with ExitStack() as stack:
        stack.callback(parts.leave)
        _score_parts(detector, table, rows, parts, heads, wait=False)
        count = max(-(-rows // CHUNK), 1)
        if lock := parts.lock("output", wait=True):
            stack.callback(lock.release)
            if not parts.complete(count):  # others are still at work, or died
                _score_parts(detector, table, rows, parts, heads, wait=True)
            write_table(output, parts.read(count), source=source)
            parts.finish()
        elif _stamp(output) == earlier:
            raise OutputError(f"{parts.root} was removed before {output} was written. Run the command again.")
    return rows


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _checked_rows(table: Table, output: Path) -> int:
    """A pass of its own, so that a bad row near the end is found before the scoring, and not hours into it."""
    rows = 0
    for chunk in table.batches(CHUNK, wanted_only=format_of(output) != "xlsx"):
        lengths = list(map(len, texts(chunk, table.names[0]))) or [0]
        refuse_overlong(max(lengths), f"Post {rows + lengths.index(max(lengths)) + 1}")
        rows += len(chunk)
        if format_of(output) == "xlsx":
            check_sheet(chunk, rows)
    return rows


def _score_parts(detector: Detector, table: Table, rows: int, parts: Parts, heads: bool, wait: bool) -> None:
    unreadable = 0

    def claimed(advance: Callable[[int], None]) -> Iterator[tuple[int, pa.Table, Prepared, BaseFileLock]]:
        for index, chunk in enumerate(table.batches(CHUNK)):
            if lock := parts.claim(index, wait):
                locks.callback(lock.release)
                yield index, chunk, detector.prepare(texts(chunk, table.names[0]), index * CHUNK), lock
            else:
                advance(len(chunk))

    with progress() as bars, ExitStack() as locks:
        bar = bars.add_task(f"Scoring {table.path.name}", total=rows)
        for index, chunk, posts, lock in _one_ahead(claimed(lambda count: bars.advance(bar, count))):
            parts.put(index, with_columns(chunk, detector.score(posts, heads), announce=index == 0))
            lock.release()
            unreadable += int(posts.unreadable.sum())
            bars.advance(bar, len(chunk))
    warn_of_unreadable(unreadable)


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Reads and tokenises the next part while the model works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
