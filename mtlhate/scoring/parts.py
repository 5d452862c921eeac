"""The scored parts of a file, kept on disk until all are there: so a job can continue, and processes can share it."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from filelock import BaseFileLock, FileLock, Timeout

from mtlhate.errors import OutputError
from mtlhate.files import atomic


class Parts:
    """One worker's share in a job. `job` is a digest of all that the parts depend on.

    A worker holds the lock on a file of its own for as long as it works, and the system frees the lock if it dies.
    That is how a different job finds out that the output is taken.
    """

    def __init__(self, output: Path, job: str, worker: str | None = None) -> None:
        self.output, self.root = output, output.with_name(f"{output.name}.parts")
        self.folder = self.root / job
        self._door = FileLock(self.root / "door.lock")  # held while a worker joins, leaves or clears up
        self._presence = FileLock(self.folder / (worker or f"worker-{secrets.token_hex(8)}"))

    def __reduce__(self) -> tuple[type, tuple[Path, str, str]]:
        """A copy in another process works in this worker's name, so its share ends when this one's does."""
        return Parts, (self.output, self.folder.name, Path(self._presence.lock_file).name)

    def __enter__(self) -> "Parts":
        try:
            with self._door:
                if any(worker.parent != self.folder for worker in self._live_workers()):
                    raise OutputError(
                        f"Another job, with a different input, model or options, is writing {self.output}. "
                        "Wait for it, or choose another output."
                    )
                self._presence.acquire()
        except OSError as error:
            raise OutputError(f"Cannot write {self.output}: {error.strerror}.") from error
        return self

    def __exit__(self, *error: object) -> None:
        """Tidy up, unless there is work to continue or another process is at it."""
        self._presence.release()
        with suppress(OSError), self._door:  # also after the job's end, as waiting for a lock makes its folder anew
            Path(self._presence.lock_file).unlink(missing_ok=True)
            if not any(self.root.glob("*/*.arrow")) and not self._live_workers():
                shutil.rmtree(self.root)

    @property
    def finished(self) -> bool:
        """Tell whether some process has written the output, and cleared the parts away."""
        return not Path(self._presence.lock_file).exists()

    def lock(self, name: str, wait: bool) -> BaseFileLock | None:
        """Take one of the job's locks. Return None if another process has it, or if the job is over."""
        if self.finished:
            return None
        try:
            lock = FileLock(self.folder / f"{name}.lock", thread_local=False).acquire(blocking=wait).lock
        except (Timeout, FileNotFoundError):
            return None
        if self.finished:
            lock.release()
            return None
        return lock

    def claim(self, index: int, wait: bool) -> BaseFileLock | None:
        """Take the lock on a part, if it is still to do."""
        if self._path(index).exists() or not (lock := self.lock(str(index), wait)):
            return None
        if self._path(index).exists():
            lock.release()
            return None
        return lock

    def put(self, index: int, part: pa.Table) -> None:
        """Keep a scored part."""
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with atomic(self._path(index)) as draft, pa.ipc.new_file(str(draft), part.schema, options=options) as writer:
            writer.write_table(part)

    def complete(self, count: int) -> bool:
        """Tell whether all of the job's `count` parts are scored."""
        return all(self._path(index).exists() for index in range(count))

    def read(self, count: int) -> Iterator[pa.Table]:
        """Yield the scored parts in order."""
        for index in range(count):
            with pa.OSFile(str(self._path(index))) as file:
                yield pa.ipc.open_file(file).read_all()

    def finish(self) -> None:
        """End the job for all of its workers, and clear its parts and those of earlier jobs for the same output."""
        with self._door:
            for presence in self.folder.glob("worker-*"):
                presence.unlink(missing_ok=True)
            shutil.rmtree(self.root, ignore_errors=True)

    def _live_workers(self) -> list[Path]:
        live = []
        for worker in self.root.glob("*/worker-*"):
            try:
                with FileLock(worker, blocking=False):
                    worker.unlink(missing_ok=True)
            except Timeout:
                live.append(worker)
        return live

    def _path(self, index: int) -> Path:
        return self.folder / f"{index}.arrow"
