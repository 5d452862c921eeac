"""A text file, gzipped or not, as lines."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from mtlhate.errors import DataError
from mtlhate.tables.formats import is_gzipped

MAX_CHARS = 10_000_000
BOM = "\ufeff"


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        opener = gzip.open if is_gzipped(self.path) else open
        try:
            file = opener(self.path, "rt", encoding=self.encoding, newline="")
        except LookupError:
            raise DataError(
                f"Unknown encoding '{self.encoding}'. Usual ones: utf-8, latin-1, cp1252, utf-16."
            ) from None
        try:
            with file:
                yield file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{self.path} is not a gzip file, or is damaged or cut short.") from error

    def lines(self, limit: int = MAX_CHARS) -> Iterator[str]:
        """The lines with their endings, without the byte-order mark."""
        number = 0
        with self.open() as file:
            try:
                while line := file.readline(limit + 1):
                    number += 1
                    if len(line) > limit:
                        raise self.error(number, f"the line is longer than {limit:,} characters.")
                    yield line if number > 1 else line.removeprefix(BOM)
            except UnicodeError as error:
                # The decoder works a block ahead of the lines handed out.
                decoded = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
                raise self.error(
                    number + len((decoded + b".").splitlines()),
                    f"the text is not {self.encoding}. Name the file's encoding, such as `encoding: latin-1` "
                    "in the dataset's YAML or `--encoding latin-1` on the command line.",
                ) from None

    def error(self, line: int, cause: str) -> DataError:
        return DataError(f"{self.path}, line {line}: {cause}")


def create_text(path: Path) -> IO[str]:
    if is_gzipped(path):
        return gzip.open(path, "wt", compresslevel=6, encoding="utf-8", newline="")
    return path.open("w", encoding="utf-8", newline="")
