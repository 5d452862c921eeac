"""Files fetched from their publishers."""

import hashlib
import tarfile
from dataclasses import dataclass
from pathlib import Path

from mtlhate.console import console
from mtlhate.errors import DataError
from mtlhate.files import atomic


@dataclass(frozen=True)
class Download:
    """`checksum` is `sha256:HEX`, `git:HEX` (as `git hash-object` prints) or `tar:HEX` (see `_checksum`)."""

    file: str
    url: str
    checksum: str
    members: tuple[str, ...] = ()

    def fetch(self, folder: Path) -> Path:
        """Download into `folder`. The file appears only when it is whole and its checksum is right."""
        import pooch
        import requests

        with atomic(folder / self.file) as draft:
            try:
                pooch.HTTPDownloader(progressbar=console.is_terminal, timeout=60)(self.url, str(draft), None)
            except requests.RequestException as error:
                cause = f"status {error.response.status_code}" if error.response is not None else type(error).__name__
                raise DataError(f"Cannot download {self.url}: {cause}.") from error
            if not self.matches(draft):
                raise DataError(f"The file at {self.url} does not have the expected checksum, so it was not kept.")
        return folder / self.file

    def matches(self, path: Path) -> bool:
        kind, _, expected = self.checksum.partition(":")
        try:
            return self._checksum(kind, path) == expected
        except (tarfile.TarError, EOFError):
            return False

    def _checksum(self, kind: str, path: Path) -> str:
        if kind == "git":
            return hashlib.sha1(b"blob %d\0" % path.stat().st_size + path.read_bytes()).hexdigest()
        if kind == "tar":  # a host may pack an archive anew, so this covers the content of `members` alone
            return hashlib.sha256(repr(sorted(read_archive(path, self.members).items())).encode()).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, kind).hexdigest()


def read_archive(path: Path, prefixes: tuple[str, ...]) -> dict[str, bytes]:
    """The files whose names, below the archive's top folder, start with one of the prefixes."""
    with tarfile.open(path) as archive:
        named = ((member.name.partition("/")[2], member) for member in archive if member.isfile())
        return {
            name: file.read()
            for name, member in named
            if name.startswith(prefixes) and (file := archive.extractfile(member))
        }
