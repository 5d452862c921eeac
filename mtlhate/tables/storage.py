"""Files on disk: which ones a name stands for, in which format, and their text through any compression."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from glob import glob
from os.path import lexists
from pathlib import Path

import smart_open

from mtlhate.errors import DataError, first_line
from mtlhate.files import as_path

Paths = str | Path | Sequence[str | Path]

TEXT_FORMATS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".txt": "txt"}
TEXT_FORMATS |= {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
FORMATS = TEXT_FORMATS | {".parquet": "parquet", ".xlsx": "xlsx"}
COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4", ".xz")
KNOWN_SUFFIXES = f"{', '.join(TEXT_FORMATS)} (each also with {', '.join(COMPRESSIONS)}), .parquet or .xlsx"
MAX_CHARS = 10_000_000
ENCODING_HINT = (
    "Name the file's encoding with `--encoding`, or `encoding:` in a dataset's YAML. "
    "Excel writes CSV as cp1252 in Western Europe and the Americas, and Unicode Text as utf-16."
)


@dataclass(frozen=True)
class TableOptions:
    """What a user can say about a file, where the file itself leaves doubt."""

    encoding: str = "utf-8"
    quoted: bool | None = None  # None reads quotes as CSV does, but refuses where they may have swallowed rows
    header: bool = True
    sheet: str | None = None  # a sheet of a workbook, or the key of a table inside a JSON object
    keep_damaged: bool = False  # whether a broken line of JSON Lines becomes a marked row, or is an error


def format_of(path: Path) -> str | None:
    """Return the format that a file's suffix names, if any."""
    suffix = path.suffix.lower()
    return TEXT_FORMATS.get(Path(path.stem).suffix.lower()) if suffix in COMPRESSIONS else FORMATS.get(suffix)


def files_of(given: Paths) -> list[Path]:
    """List the files of a name, a folder or a glob, or of several. What matches nothing stands for itself."""
    if not isinstance(given, str | Path):
        return [file for name in given for file in files_of(name)]
    path = as_path(given)
    if path.is_dir():  # Spark and Hadoop leave files such as _SUCCESS beside the parts
        return files_of([part for part in sorted(path.iterdir()) if not part.name.startswith((".", "_"))])
    matches = [] if lexists(path) else sorted(glob(str(path), recursive=True))  # noqa: PTH207 (may be absolute)
    return list(dict.fromkeys(files_of(matches))) or [path]


@contextmanager
def reading_as(kind: str, path: Path) -> Iterator[None]:
    """Explain a library's failure to read a file. The type of its error depends on where the damage is."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        raise DataError(f"{path} is not {kind}, or may be damaged or cut short: {first_line(error)}") from error


def read_lines(path: Path, encoding: str, limit: int = MAX_CHARS) -> Iterator[str]:
    """Yield a file's lines with their endings, without the byte-order mark."""
    number = 0
    with reading_as("readable", path):
        try:
            with smart_open.open(path.absolute(), encoding=encoding, newline="") as file:  # or "s3:a" is an address
                for number, line in enumerate(iter(partial(file.readline, limit + 1), ""), start=1):
                    if len(line) > limit:
                        raise DataError(f"{path}, line {number}: the line is longer than {limit:,} characters.")
                    yield line if number > 1 else line.removeprefix("\ufeff")
        except LookupError:
            raise DataError(f"Unknown encoding '{encoding}'. {ENCODING_HINT}") from None
        except UnicodeError as error:  # the decoder works a block ahead of the lines handed out
            decoded = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            number += len((decoded + b".").splitlines())
            raise DataError(f"{path}, line {number}: the text is not {encoding}. {ENCODING_HINT}") from None
