"""The scored parts of a file, kept on disk until all are there: so a job can continue, and processes can share it."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from filelock import BaseFileLock, FileLock, Timeout

from mtlhate.files import atomic


class Parts:
    def __init__(self, output: Path, job: str) -> None:
        """`job` is a digest of all that the parts depend on."""
        self.output, self.root = output, output.with_name(f"{output.name}.parts")
        self.folder = self.root / job
        self.folder.mkdir(parents=True, exist_ok=True)
        self._presence = self.folder / f"worker-{secrets.token_hex(8)}"
        self._presence.touch()

    @property
    def finished(self) -> bool:
        """True once some process has written the output, and cleared the parts away."""
        return not self._presence.exists()

    def lock(self, name: str, wait: bool) -> BaseFileLock | None:
        """None if the lock is taken, or the job is over. The system frees a lock whose holder dies."""
        try:
            lock = FileLock(self.folder / f"{name}.lock", thread_local=False).acquire(blocking=wait).lock
        except (Timeout, FileNotFoundError):
            return None
        if self.finished:
            lock.release()
            return None
        return lock

    def claim(self, index: int, wait: bool) -> BaseFileLock | None:
        """The lock on a part that is still to do."""
        if self._path(index).exists() or not (lock := self.lock(str(index), wait)):
            return None
        if self._path(index).exists():
            lock.release()
            return None
        return lock

    def put(self, index: int, part: pa.Table) -> None:
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with atomic(self._path(index)) as draft, pa.ipc.new_file(str(draft), part.schema, options=options) as writer:
            writer.write_table(part)

    def complete(self, count: int) -> bool:
        return all(self._path(index).exists() for index in range(count))

    def read(self, count: int) -> Iterator[pa.Table]:
        for index in range(count):
            with pa.OSFile(str(self._path(index))) as file:
                yield pa.ipc.open_file(file).read_all()

    def is_empty(self) -> bool:
        return not any(self.folder.glob("*.arrow"))

    def finish(self) -> None:
        """Also clears the parts of earlier jobs for the same output."""
        for presence in self.folder.glob("worker-*"):
            presence.unlink(missing_ok=True)
        shutil.rmtree(self.root, ignore_errors=True)

    def leave(self) -> None:
        """Tidy up, unless there is work to continue or another process is at it."""
        self._presence.unlink(missing_ok=True)
        if self.is_empty() and not any(self.folder.glob("worker-*")):
            shutil.rmtree(self.folder, ignore_errors=True)
            with suppress(OSError):
                self.root.rmdir()

    def _path(self, index: int) -> Path:
        return self.folder / f"{index}.arrow"
