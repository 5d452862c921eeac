"""Files on disk: which ones a name stands for, in which format, and their text through any compression."""

import io
import lzma
from collections.abc import Iterator, Sequence
from glob import glob
from os.path import lexists
from pathlib import Path
from typing import IO

import pyarrow as pa

from mtlhate.errors import DataError, first_line
from mtlhate.files import as_path

Paths = str | Path | Sequence[str | Path]

TEXT_FORMATS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".txt": "txt"}
TEXT_FORMATS |= {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
FORMATS = TEXT_FORMATS | {".parquet": "parquet", ".xlsx": "xlsx"}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
KNOWN_SUFFIXES = f"{', '.join(TEXT_FORMATS)} (each also with {', '.join(COMPRESSIONS)}), .parquet or .xlsx"
MAX_CHARS = 10_000_000
ENCODING_HINT = (
    "Name the file's encoding with `--encoding`, or `encoding:` in a dataset's YAML. "
    "Excel writes CSV as cp1252 in Western Europe and the Americas, and Unicode Text as utf-16."
)


def format_of(path: Path) -> str | None:
    """Return the format that a file's suffix names, if any."""
    if path.suffix.lower() in COMPRESSIONS:
        return TEXT_FORMATS.get(Path(path.stem).suffix.lower())
    return FORMATS.get(path.suffix.lower())


def files_of(given: Paths) -> list[Path]:
    """List the files of a name, a folder or a glob, or of several. What matches nothing stands for itself."""
    if not isinstance(given, str | Path):
        return [file for name in given for file in files_of(name)]
    path = as_path(given)
    if path.is_dir():  # Spark and Hadoop leave files such as _SUCCESS beside the parts
        return files_of([part for part in sorted(path.iterdir()) if not part.name.startswith((".", "_"))])
    matches = [] if lexists(path) else sorted(glob(str(path), recursive=True))  # noqa: PTH207 (may be absolute)
    return list(dict.fromkeys(files_of(matches))) or [path]


def open_text(path: Path, mode: str, encoding: str = "utf-8") -> IO[str]:
    """Open a text file in the mode "r" or "w", through the compression that its suffix names."""
    compression = COMPRESSIONS.get(path.suffix.lower())
    if compression is None:
        return path.open(mode, encoding=encoding, newline="")
    if compression == "xz":  # which Arrow lacks
        return io.TextIOWrapper(lzma.LZMAFile(path, mode), encoding, newline="")
    stream = pa.input_stream(path, compression) if mode == "r" else pa.output_stream(path, compression)
    return io.TextIOWrapper(stream, encoding, newline="")


def read_lines(path: Path, encoding: str, limit: int = MAX_CHARS) -> Iterator[str]:
    """Yield a file's lines with their endings, without the byte-order mark."""
    number = 0
    try:
        with open_text(path, "r", encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(limit + 1), ""), start=1):
                if len(line) > limit:
                    raise DataError(f"{path}, line {number}: the line is longer than {limit:,} characters.")
                yield line if number > 1 else line.removeprefix("\ufeff")
    except LookupError:
        raise DataError(f"Unknown encoding '{encoding}'. {ENCODING_HINT}") from None
    except UnicodeError as error:  # the decoder works a block ahead of the lines handed out
        decoded = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        number += len((decoded + b".").splitlines())
        raise DataError(f"{path}, line {number}: the text is not {encoding}. {ENCODING_HINT}") from None
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise DataError(f"Cannot read {path}, which may be damaged or cut short: {first_line(error)}") from error
