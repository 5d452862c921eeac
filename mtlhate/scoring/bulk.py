"""From a file of posts to a file of verdicts, in flat memory."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import BaseFileLock

from mtlhate.console import log, progress, stage
from mtlhate.data.cleaning import MAX_POST_CHARS
from mtlhate.data.posts import open_posts, with_columns
from mtlhate.errors import OutputError
from mtlhate.files import as_path
from mtlhate.scoring.context import Reply, require_context, trained_context
from mtlhate.scoring.detector import CHUNK, Detector, warn_of_unreadable
from mtlhate.scoring.outputs import mark_unreadable
from mtlhate.scoring.parts import Parts
from mtlhate.scoring.spreading import default_workers, devices_named, prepared_ahead, running_beside
from mtlhate.tables import Table, TableOptions, check_output, write_table
from mtlhate.tables.cells import as_text, values_at
from mtlhate.tables.records import PROBLEM
from mtlhate.tables.storage import Paths, format_of
from mtlhate.tables.workbook import fitting_a_sheet


def score_file(
    detector: Detector | str | Path,
    source: Paths,
    output: str | Path,
    *,
    text_column: str | None = None,
    context_column: str | None = None,
    heads: bool = False,
    verdict: str | None = None,
    policy: Sequence[str] | None = None,
    remove_at: float | None = None,
    review_at: float | None = None,
    precision: str | None = None,
    device: str | None = None,
    trust_code: bool = False,
    workers: int | None = None,
    helpers: Sequence[Callable[[], Detector]] = (),
    **table_options: Any,
) -> int:
    """Write every row and column of `source` with the verdicts added, and return the number of rows.

    Called again after an interruption, it continues. Called by several processes at once, it shares the work.
    A damaged row or an overlong post does not stop it: the row is kept, and marked in the column `input_problem`.

    Args:
        detector: A detector, or the model folder to load one from. The options from `verdict` to `trust_code` say
            how to load a folder.
        source: A file, a folder of parts, a glob, or a list of these.
        output: The file to write. Its suffix sets the format.
        text_column: The column with the posts, or the dotted path of a nested one.
        context_column: The column with what each post answers. The default is one that is named as in training.
        heads: Whether to add every verdict's score, and each dataset's own label and probabilities.
        verdict: The verdict rule. The default is the model's first.
        policy: The categories that make a post problematic, instead of the model's own verdict rule.
        remove_at: The `problematic_score` from which a post's `action` is `remove`.
        review_at: The `problematic_score` from which a post's `action` is `review`.
        precision: The number format, as for `Detector.load`.
        device: `cpu`, `cuda:N`, several of those with commas between them, or `auto` for every GPU. The default is one
            GPU, or else the CPU. With several, a script needs the guard `if __name__ == "__main__":`.
        trust_code: Whether to run the code of a custom task or head.
        workers: How many processes clean and tokenise for each detector. By default a GPU gets the spare cores.
        helpers: For each further GPU, a function that loads the same detector there. Each runs in a new process.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Example:
        >>> score_file("runs/mine/model", "posts.csv", "scored.parquet", text_column="Comment Body")
    """
    first_device, *further_devices = devices_named(device) if device else [None]
    settings = {"verdict": verdict, "policy": policy, "remove_at": remove_at, "review_at": review_at}
    load = partial(Detector.of, detector, scoring_only=True, trust_code=trust_code or None, **settings)
    detector, output = load(device=first_device, precision=precision), as_path(output)
    helpers = [*helpers, *(partial(load, device=name, precision=detector.precision) for name in further_devices)]
    check_output(output, source)
    earlier = _stamp(output)
    options = TableOptions(**table_options, keep_damaged=True)
    table = open_posts(source, {"text": text_column}, options, detector.model.datasets.values())
    if context_column:
        require_context(detector.model)
    if context_column := context_column or trained_context(detector.model, table.header):
        table = open_posts(source, {"text": table.names[0], "context": context_column}, options)
    with Parts(output, _digest(detector, table, heads)) as parts, ExitStack() as beside:
        survey = _survey(table, output)
        further_parts = max(survey.parts - 1, 0)
        helpers = helpers[:further_parts]
        if workers is None:
            workers = min(default_workers(detector, processes=1 + len(helpers)), further_parts)
        job = Job(table, survey, parts, heads, workers)
        beside.enter_context(running_beside([partial(job.help, helper) for helper in helpers]))
        job.score(detector, wait=False)
        if lock := parts.lock("output", wait=True):
            try:
                if not parts.complete(survey.parts):  # others are still at work, or died
                    job.score(detector, wait=True)
                beside.close()
                with stage(f"Writing {output}"):
                    write_table(output, job.scored(), source=source)
                parts.finish()
            finally:
                lock.release()
        elif _stamp(output) == earlier:
            raise OutputError(f"{parts.root} was removed before {output} was written. Run the command again.")
    log.info("Wrote %s rows to %s (%s)", f"{survey.rows:,}", output, _how_scored(detector, further_devices, heads))
    return survey.rows


def _how_scored(detector: Detector, further_devices: Sequence[str | None], heads: bool) -> str:
    """Name the number format, the devices and the threshold."""
    arithmetic = f"{detector.precision} with early exit" if detector.exits_early and not heads else detector.precision
    devices = ", ".join(map(str, [detector.model.encoder.device, *further_devices]))
    rule = f"threshold {detector.threshold:.3f}" if detector.verdict else "no verdict"
    return f"{arithmetic} on {devices}; {rule}"


@dataclass
class PartPosts:
    """The posts of one part, each in a form that the model takes."""

    texts: list[str]
    problems: list[str | None]  # what was wrong with each row
    incomplete: np.ndarray  # where the text is not the whole post as it was written
    contexts: list[str] = field(default_factory=list)

    @property
    def to_score(self) -> list[Any]:
        """The posts, with their contexts if there are any."""
        return list(map(Reply, self.texts, self.contexts)) if self.contexts else self.texts

    @classmethod
    def of(cls, chunk: pa.Table, column: str, context_column: str | None = None) -> "PartPosts":
        """Take the posts from a chunk, in which the reader may have marked some rows already."""
        cells, count = values_at(chunk, column), len(chunk)
        posts = cls(cells.copy(), [None] * count, np.zeros(count, bool))
        if PROBLEM in chunk.column_names:
            posts.problems = [as_text(mark) or None for mark in values_at(chunk, PROBLEM)]
        for row, cell in enumerate(cells):
            if isinstance(cell, str) and 0 < len(cell) <= MAX_POST_CHARS:
                continue
            text, problem = as_text(cell), None
            if len(text) > MAX_POST_CHARS:
                problem = f"The post has {len(text):,} characters. Only the first {MAX_POST_CHARS:,} were scored."
            elif isinstance(cell, list | dict):
                problem = "The post is a list or an object. It was scored as JSON text."
            elif not text:
                problem = posts.problems[row]
            posts.texts[row] = text[:MAX_POST_CHARS]
            if problem:
                posts.problems[row], posts.incomplete[row] = problem, True
        if context_column:
            posts.contexts = list(map(_as_context, values_at(chunk, context_column)))
        return posts


def _as_context(cell: Any) -> str:
    """A list holds the earlier turns, in their order."""
    return "\n".join(map(as_text, cell)) if isinstance(cell, list) else as_text(cell)


@dataclass
class Survey:
    """What a first pass over the input found."""

    rows: int = 0
    parts: int = 0
    empty: int = 0
    marked: int = 0


@stage("Reading the input through")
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
    table.report(survey.rows, dict(zip(("text", "context"), table.names, strict=False)), notes)
    return survey


def _digest(detector: Detector, table: Table, heads: bool) -> str:
    """Name a job by all that its parts depend on."""
    model = [detector.model.manifest(), detector.verdict, detector.precision, heads, asdict(detector.actions)]
    model.append(detector.exits_early)
    digest = hashlib.sha256(json.dumps([model, table.header, table.names, asdict(table.options), CHUNK]).encode())
    for path in table.files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    for weights in detector.model.heads.parameters():
        digest.update(weights.detach().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


@dataclass
class Job:
    """All that a process needs, besides a detector, to score its share of a file."""

    table: Table
    survey: Survey
    parts: Parts
    heads: bool
    workers: int

    def score(self, detector: Detector, wait: bool) -> None:
        """Score the parts that no other process has taken. With `wait`, wait for those too, or take them over."""

        def claimed() -> Iterator[tuple[tuple[int, pa.Table, PartPosts, BaseFileLock], list[Any]]]:
            for index, chunk in enumerate(self.table.batches(CHUNK)):
                if lock := self.parts.claim(index, wait):
                    locks.callback(lock.release)
                    posts = PartPosts.of(chunk, *self.table.names)
                    yield (index, chunk, posts, lock), posts.to_score
                else:
                    bars.advance(bar, len(chunk))

        with ExitStack() as locks, prepared_ahead(detector, claimed(), self.workers) as ahead, progress() as bars:
            bar = bars.add_task(f"Scoring {self.table.path.name}", total=self.survey.rows)
            for (index, chunk, posts, lock), prepared in ahead:
                columns = detector.score(prepared, self.heads)
                if self.survey.marked:
                    chunk = chunk.drop_columns([PROBLEM]) if PROBLEM in chunk.column_names else chunk
                    columns = mark_unreadable(columns, posts.incomplete)
                    columns[PROBLEM] = np.array(posts.problems, object)
                self.parts.put(index, with_columns(chunk, columns, announce=index == 0))
                lock.release()
                bars.advance(bar, len(chunk))

    def help(self, load: Callable[[], Detector]) -> None:
        """Load a detector, and score parts with it."""
        self.score(load(), wait=False)

    def scored(self) -> Iterator[pa.Table]:
        """Yield the scored parts in order, and then say how many of their whole posts the model could not read."""
        unreadable = 0
        for part in self.parts.read(self.survey.parts):
            marks = part["unreadable"].filter(part[PROBLEM].is_null()) if self.survey.marked else part["unreadable"]
            unreadable += int(np.count_nonzero(marks))
            yield part
        warn_of_unreadable(unreadable)
