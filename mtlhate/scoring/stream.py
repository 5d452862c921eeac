"""From JSON Lines to JSON Lines, as they come through a pipe."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from itertools import compress
from pathlib import Path
from typing import Any

import pyarrow as pa
from more_itertools import chunked

from mtlhate.console import log, stage
from mtlhate.data.posts import TEXT_COLUMNS
from mtlhate.errors import DataError
from mtlhate.scoring.bulk import PartPosts
from mtlhate.scoring.context import require_context, trained_context
from mtlhate.scoring.detector import CHUNK, Detector, warn_of_unreadable
from mtlhate.scoring.outputs import mark_unreadable, rows_of
from mtlhate.tables.cells import ABSENT, as_json, to_array
from mtlhate.tables.header import listed, matches
from mtlhate.tables.records import PROBLEM, SURROGATE_ESCAPE, Record, repaired

READ_BYTES = 1 << 20
MAX_LINE_BYTES = 10_000_000
MAX_DEPTH = 100


def score_stream(
    detector: Detector | str | Path,
    source: BufferedIOBase,
    output: BufferedIOBase,
    *,
    text_column: str | None = None,
    context_column: str | None = None,
    heads: bool = False,
    **load_options: Any,
) -> int:
    """Write each line of JSON Lines with the verdicts added as soon as it has come, and return the number of lines.

    The lines that are waiting are scored together. A bad line does not stop the stream: it is kept, and marked in
    `input_problem`. A blank one is skipped.

    Args:
        detector: A detector, or the model folder to load one from.
        source: A binary stream of UTF-8, with one JSON object on each line.
        output: The binary stream to write to.
        text_column: The key with the post, or the dotted path of a nested one.
        context_column: The key with what the post answers. The default is one that is named as in training.
        heads: Whether to add every verdict's score, and each dataset's own label and probabilities.
        **load_options: Options of `Detector.load` for a model folder, such as `remove_at`, `policy` and `device`.

    Example:
        >>> score_stream("runs/mine/model", sys.stdin.buffer, sys.stdout.buffer)
    """
    stream = _Stream(Detector.of(detector, scoring_only=True, **load_options), text_column, context_column, heads)
    with stage(stream.news):
        for lines in _waiting_lines(source):
            for part in chunked(lines, CHUNK):
                output.write("".join(f"{as_json(record)}\n" for record in stream.score(part)).encode())
                output.flush()
    stream.report()
    return stream.counts["written"]


class _Stream:
    """Scores one part of a stream after another, and remembers the posts' key and what has to be reported."""

    def __init__(self, detector: Detector, text_column: str | None, context_column: str | None, heads: bool) -> None:
        if context_column:
            require_context(detector.model)
        self.context_key = context_column
        self.detector, self.key, self.heads = detector, text_column, heads
        self.trained_keys = tuple(entry.text for entry in detector.model.datasets.values() if entry.text)
        self.counts = Counter[str]()
        self.first_problem = ""
        self._reported = 0

    def news(self) -> str:
        """Say how many lines are scored, or nothing if the stream has been idle since this was last said."""
        earlier, self._reported = self._reported, self.counts["written"]
        return f"Scoring: {self._reported:,} lines done" if self._reported > earlier else ""

    def score(self, lines: list[bytes]) -> list[Record]:
        """Return a record with its verdict for each line that is not blank."""
        numbered = enumerate(lines, self.counts["read"] + 1)
        self.counts["read"] += len(lines)
        parsed = [self._read(line, number) for number, line in numbered if line.strip()]
        if not parsed:
            return []
        records, cells = zip(*parsed, strict=True)
        problems, contexts = [record.pop(PROBLEM, None) for record in records], self._contexts(records)
        posts = PartPosts.of(_table(text=cells, context=contexts, **{PROBLEM: problems}), "text", "context")
        columns = self.detector.score(self.detector.prepare(posts.to_score), self.heads)
        self.counts["with a context"] += len(list(filter(None, posts.contexts)))
        self.counts["written"] += len(records)
        self.counts["unreadable"] += int(columns["unreadable"].sum())
        self.counts["empty"] += len([text for text in compress(posts.texts, ~posts.incomplete) if not text.strip()])
        self.counts["marked"] += len(list(filter(None, posts.problems)))
        verdicts = rows_of(mark_unreadable(columns, posts.incomplete))
        return list(map(_joined, records, verdicts, posts.problems))

    def report(self) -> None:
        """Say how many lines were empty or marked, and refuse a stream that has ended without any post."""
        counts = self.counts
        if counts["written"] and counts["without a post"] == counts["written"]:
            raise DataError(f"No line of the input held a post. {self.first_problem}")
        warn_of_unreadable(counts["unreadable"])
        notes = {"empty and given the score 0": counts["empty"], f"marked in {PROBLEM!r}": counts["marked"]}
        remarks = "".join(f"; {count:,} {remark}" for remark, count in notes.items() if count)
        say = log.warning if remarks else log.info
        if self.context_key:
            remarks = f", and {self.context_key!r} as the context of {counts['with a context']:,}{remarks}"
        say("Scored %s lines, using %r%s.", f"{counts['written']:,}", self.key or "text", remarks)

    def _contexts(self, records: Sequence[Record]) -> list[Any]:
        """Return each record's context, which is absent where it has none."""
        if not self.context_key and self.detector.model.heads.reads_context:
            keys = dict.fromkeys(key for record in records for key in record)
            self.context_key = trained_context(self.detector.model, list(keys))
        return [_value_at(record, self.context_key) if self.context_key else None for record in records]

    def _read(self, line: bytes, number: int) -> tuple[Record, Any]:
        """Return a line's record and its post. A line without a post gives a marked record."""
        try:
            record = _parse(line)
        except DataError as error:
            problem = f"Line {number} {error}"
            self._count_missing_post(f"{problem}.")
            return {PROBLEM: f"{problem}: {line[:MAX_LINE_BYTES].decode(errors='backslashreplace').strip()}"}, None
        self.key = self.key or self._find_key(record)
        if self.key and (post := _value_at(record, self.key)) is not ABSENT:
            return record, post
        problem = f"Line {number} has no key {self.key or 'text'!r}."
        self._count_missing_post(f"{problem} Name the posts' key with --text-column. It has: {listed(list(record))}.")
        return record | {PROBLEM: record.get(PROBLEM) or problem}, None

    def _find_key(self, record: Record) -> str | None:
        """Return the key with a usual name or with that of the model's training files, unless there are several."""
        found = list(dict.fromkeys(matches(list(record), TEXT_COLUMNS) + matches(list(record), self.trained_keys)))
        if len(found) > 1:
            raise DataError(f"Several keys could hold the post: {listed(found)}. Name one with --text-column.")
        return found[0] if found else None

    def _count_missing_post(self, problem: str) -> None:
        """The first is reported at once, as a stream may never end."""
        self.counts["without a post"] += 1
        if not self.first_problem:
            self.first_problem = problem
            log.warning("%s Such lines are kept, and marked in %r.", problem, PROBLEM)


def _waiting_lines(source: BufferedIOBase) -> Iterator[list[bytes]]:
    """Yield the whole lines that have come, without waiting for more. Of an overlong line, only the start is held."""
    unfinished = bytearray()
    while block := source.read1(READ_BYTES):
        first, *others = block.split(b"\n")
        unfinished += first[: MAX_LINE_BYTES + 1 - len(unfinished)]
        if others:
            yield [bytes(unfinished), *others[:-1]]
            unfinished = bytearray(others[-1])
    yield [bytes(unfinished)]


def _parse(line: bytes) -> Record:
    """Return the object on a line. An error's message ends a sentence that starts with the line's number."""
    if len(line) > MAX_LINE_BYTES:
        raise DataError(f"was cut off at the limit of {MAX_LINE_BYTES:,} bytes")
    try:
        text = line.decode().removeprefix("\ufeff")
        record = json.loads(text)
    except UnicodeDecodeError:
        raise DataError("is not UTF-8") from None
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise DataError("is not a JSON object")
    if text.count("{") + text.count("[") > MAX_DEPTH and _is_deeper(record, MAX_DEPTH):
        raise DataError(f"is nested over {MAX_DEPTH} levels deep")
    return repaired(record, Counter()) if SURROGATE_ESCAPE.search(text) else record


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, list | dict):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in inner)


def _value_at(record: Record, path: str) -> Any:
    value: Any = record
    for key in [path] if path in record else path.split("."):
        value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def _table(**columns: Any) -> pa.Table:
    return pa.table({name: to_array(cells) for name, cells in columns.items()})


def _joined(record: Record, verdict: Record, problem: str | None) -> Record:
    """Add a verdict to its record. A key of the input with one of our names is kept with `_input` added."""
    for key in [key for key in record if key in verdict]:
        name = key
        while name in record or name in verdict:
            name += "_input"
        record[name] = record.pop(key)
    return record | verdict | ({PROBLEM: problem} if problem else {})
