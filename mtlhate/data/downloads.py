"""Files fetched from their publishers."""

import hashlib
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

from mtlhate.console import console, log, stage
from mtlhate.errors import DataError
from mtlhate.files import atomic

RETRY_SECONDS = (1, 4)
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Download:
    """A file that `mtlhate datasets fetch` gets for a corpus.

    Args:
        file: The name under which the file is kept in the corpus's folder.
        url: Where the publisher offers it.
        checksum: `sha256:HEX`, `git:HEX` as `git hash-object` prints it, or `tar:HEX` for the content of `members`.
        members: For a tar archive, the beginnings of the names of the files that the corpus reads.

    Example:
        >>> downloads = [Download("posts.csv", "https://example.org/posts.csv", "sha256:9f86d0...")]
    """

    file: str
    url: str
    checksum: str
    members: tuple[str, ...] = ()

    def fetch(self, folder: Path) -> Path:
        """Download into `folder`. The file appears only when it is whole and its checksum is right."""
        description = "" if console.is_terminal else f"Downloading {self.file}"  # a terminal gets a bar
        with stage(description), atomic(folder / self.file) as draft:
            self._download(draft)
            if not self.matches(draft):
                raise DataError(f"The file at {self.url} does not have the expected checksum, so it was not kept.")
        return folder / self.file

    def matches(self, path: Path) -> bool:
        """Tell whether the file at `path` has the expected checksum."""
        kind, _, expected = self.checksum.partition(":")
        try:
            return self._checksum(kind, path) == expected
        except (tarfile.TarError, EOFError):
            return False

    def _download(self, target: Path) -> None:
        """Try again after a fault that may pass, such as a dropped connection or a busy server."""
        import pooch
        import requests

        for wait in (*RETRY_SECONDS, None):
            try:
                pooch.HTTPDownloader(progressbar=console.is_terminal, timeout=60)(self.url, str(target), None)
                return
            except requests.RequestException as error:
                status = None if error.response is None else error.response.status_code
                cause = f"status {status}" if status else type(error).__name__
                may_pass = status is None or status in PASSING_STATUSES
                if wait is None or not may_pass:
                    raise DataError(f"Cannot download {self.url}: {cause}.") from error
                log.warning("The download of %s failed (%s). Trying again in %s s.", self.file, cause, wait)
                time.sleep(wait)

    def _checksum(self, kind: str, path: Path) -> str:
        if kind == "git":
            return hashlib.sha1(b"blob %d\0" % path.stat().st_size + path.read_bytes()).hexdigest()
        if kind == "tar":  # a host may pack an archive anew, so this covers the content of `members` alone
            return hashlib.sha256(repr(sorted(read_archive(path, self.members).items())).encode()).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, kind).hexdigest()


def read_archive(path: Path, prefixes: tuple[str, ...]) -> dict[str, bytes]:
    """Read the files whose names, below the archive's top folder, start with one of the prefixes."""
    with tarfile.open(path) as archive:
        named = ((member.name.partition("/")[2], member) for member in archive if member.isfile())
        return {
            name: file.read()
            for name, member in named
            if name.startswith(prefixes) and (file := archive.extractfile(member))
        }
