"""From a file of posts to a file of verdicts, in flat memory."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from filelock import BaseFileLock

from mtlhate.console import progress
from mtlhate.data.cleaning import MAX_POST_CHARS
from mtlhate.data.posts import open_posts, with_columns
from mtlhate.errors import OutputError
from mtlhate.files import as_path
from mtlhate.scoring.detector import CHUNK, Detector, warn_of_unreadable
from mtlhate.scoring.outputs import Prepared, mark_unreadable
from mtlhate.scoring.parts import Parts
from mtlhate.tables import Table, TableOptions, check_output, write_table
from mtlhate.tables.cells import as_text, values_at
from mtlhate.tables.records import PROBLEM
from mtlhate.tables.storage import Paths, format_of
from mtlhate.tables.workbook import fitting_a_sheet

T = TypeVar("T")


def score_file(
    detector: Detector | str | Path,
    source: Paths,
    output: str | Path,
    *,
    text_column: str | None = None,
    heads: bool = False,
    **table_options: Any,
) -> int:
    """Write every row and column of `source` with the verdicts added, and return the number of rows.

    Called again after an interruption, it continues. Called by several processes at once, it shares the work.
    A damaged row or an overlong post does not stop it: the row is kept, and marked in the column `input_problem`.

    Args:
        detector: A detector, or the model folder to load one from.
        source: A file, a folder of parts, a glob, or a list of these.
        output: The file to write. Its suffix sets the format.
        text_column: The column with the posts, or the dotted path of a nested one.
        heads: Whether to add every verdict's score, and each dataset's own label and probabilities.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Example:
        >>> score_file("runs/mine/model", "posts.csv", "scored.parquet", text_column="Comment Body")
    """
    detector, output = Detector.of(detector), as_path(output)
    check_output(output, source)
    earlier = _stamp(output)
    options = TableOptions(**table_options, keep_damaged=True)
    table = open_posts(source, {"text": text_column}, options, detector.model.datasets.values())
    with Parts(output, _digest(detector, table, heads)) as parts:
        survey = _survey(table, output)
        _score_parts(detector, table, survey, parts, heads, wait=False)
        if lock := parts.lock("output", wait=True):
            try:
                if not parts.complete(survey.parts):  # others are still at work, or died
                    _score_parts(detector, table, survey, parts, heads, wait=True)
                write_table(output, parts.read(survey.parts), source=source)
                parts.finish()
            finally:
                lock.release()
        elif _stamp(output) == earlier:
            raise OutputError(f"{parts.root} was removed before {output} was written. Run the command again.")
    return survey.rows


@dataclass
class PartPosts:
    """The posts of one part, each in a form that the model takes."""

    texts: list[str]
    problems: list[str | None]  # what was wrong with each row
    incomplete: np.ndarray  # where the text is not the whole post as it was written

    @classmethod
    def of(cls, chunk: pa.Table, column: str) -> "PartPosts":
        """Take the posts from a chunk, in which the reader may have marked some rows already."""
        marks = values_at(chunk, PROBLEM) if PROBLEM in chunk.column_names else [None] * len(chunk)
        posts = cls([], [as_text(mark) or None for mark in marks], np.zeros(len(chunk), bool))
        for row, cell in enumerate(values_at(chunk, column)):
            text, problem = as_text(cell), None
            if len(text) > MAX_POST_CHARS:
                problem = f"The post has {len(text):,} characters. Only the first {MAX_POST_CHARS:,} were scored."
            elif isinstance(cell, list | dict):
                problem = "The post is a list or an object. It was scored as JSON text."
            elif not text:
                problem = posts.problems[row]
            posts.texts.append(text[:MAX_POST_CHARS])
            if problem:
                posts.problems[row], posts.incomplete[row] = problem, True
        return posts


@dataclass
class Survey:
    """What a first pass over the input found."""

    rows: int = 0
    parts: int = 0
    empty: int = 0
    marked: int = 0


def _survey(table: Table, output: Path) -> Survey:
    """Read the input through, so that a fault near its end is found before the scoring, and not hours into it."""
    survey, column, chunks = Survey(), table.names[0], table.batches(CHUNK)
    for chunk in fitting_a_sheet(chunks) if format_of(output) == "xlsx" else chunks:
        posts = PartPosts.of(chunk, column)
        survey.rows += len(chunk)
        survey.parts += 1
        survey.empty += len([text for text in posts.texts if not text.strip()])
        survey.marked += len(list(filter(None, posts.problems)))
    notes = Counter({"empty and given the score 0": survey.empty, f"marked in {PROBLEM!r}": survey.marked})
    table.report(survey.rows, {"text": column}, notes)
    return survey


def _digest(detector: Detector, table: Table, heads: bool) -> str:
    """Name a job by all that its parts depend on."""
    model = [detector.model.manifest(), detector.verdict, detector.precision, heads, asdict(detector.actions)]
    digest = hashlib.sha256(json.dumps([model, table.header, table.names, asdict(table.options), CHUNK]).encode())
    for path in table.files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    for weights in detector.model.heads.parameters():
        digest.update(weights.detach().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _score_parts(detector: Detector, table: Table, survey: Survey, parts: Parts, heads: bool, wait: bool) -> None:
    unreadable = 0

    def claimed(advance: Callable[[int], None]) -> Iterator[tuple[int, pa.Table, PartPosts, Prepared, BaseFileLock]]:
        for index, chunk in enumerate(table.batches(CHUNK)):
            if lock := parts.claim(index, wait):
                locks.callback(lock.release)
                posts = PartPosts.of(chunk, table.names[0])
                yield index, chunk, posts, detector.prepare(posts.texts), lock
            else:
                advance(len(chunk))

    with progress() as bars, ExitStack() as locks:
        bar = bars.add_task(f"Scoring {table.path.name}", total=survey.rows)
        for index, chunk, posts, prepared, lock in _one_ahead(claimed(lambda count: bars.advance(bar, count))):
            columns = detector.score(prepared, heads)
            unreadable += int(columns["unreadable"].sum())
            if survey.marked:
                chunk = chunk.drop_columns([PROBLEM]) if PROBLEM in chunk.column_names else chunk
                columns = mark_unreadable(columns, posts.incomplete)
                columns[PROBLEM] = np.array(posts.problems, object)
            parts.put(index, with_columns(chunk, columns, announce=index == 0))
            lock.release()
            bars.advance(bar, len(chunk))
    warn_of_unreadable(unreadable)


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Read and tokenise the next part while the model works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
