"""Writes that happen whole or not at all."""

import json
import os
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from mtlhate.errors import DataError, OutputError

UNFINISHED = ".unfinished-"
READ_AND_WRITE = 0o666
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def as_path(given: str | Path) -> Path:
    """Expand `~` in a user's path, which no shell may have seen."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 (leaves an unknown ~name alone)


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield `target`'s name in a folder beside it. What is written there becomes `target` if the block succeeds.

    Whatever is written gets the permissions of the user's umask, even from a library that makes private files.
    """
    draft = target.with_name(f"{UNFINISHED}{uuid4().hex[:8]}") / target.name  # a gzip file records its name
    with _unwinding_when_stopped():
        try:
            draft.parent.mkdir(parents=True)
            folder_mode = stat.S_IMODE(draft.parent.stat().st_mode)  # reading `os.umask` would change it for a moment
            yield draft
            for path in [draft, *draft.rglob("*")]:
                _settle(path, folder_mode)
            draft.replace(target)
        except OSError as error:
            raise OutputError(f"Cannot write {target}: {error.strerror or error}.") from error
        finally:
            remove(draft.parent)


@contextmanager
def _unwinding_when_stopped() -> Iterator[None]:
    """Let `finally` blocks run on a signal that would end the process at once. The program's own handlers stay."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    fatal = [number for number in STOP_SIGNALS if in_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _settle(path: Path, folder_mode: int) -> None:
    """Flush a file to the disk, and let everyone read it whom the umask allows to."""
    mode = stat.S_IMODE(path.stat().st_mode)
    allowed = folder_mode if path.is_dir() else folder_mode & READ_AND_WRITE
    if allowed & ~mode:
        path.chmod(mode | allowed)
    if path.is_file():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def require_writable(target: Path) -> None:
    """Fail before the work, if its result could not be written as `target`. Creates nothing."""
    folder = next(parent for parent in target.absolute().parents if os.path.exists(parent))  # noqa: PTH110 (never raises)
    if not folder.is_dir():
        raise OutputError(f"Cannot write {target}: {folder} is not a folder.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise OutputError(f"Cannot write {target}: the folder {folder} is not writable.")


def require_vacant(folder: Path) -> None:
    """Fail before the work, unless `folder` is new or empty and can be written."""
    require_writable(folder)
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise OutputError(f"{folder} exists already. Choose a new or empty folder.")
    if folder.resolve() == Path.cwd():
        raise OutputError(f"{folder} is the working folder, which cannot be replaced. Name a new one.")


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def write_text(target: Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, content: Any) -> None:
    """Write an indented JSON file, whole or not at all."""
    write_text(target, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """Read a JSON file that `write_json` wrote."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise DataError(f"{path} is damaged or cut short: it is not valid JSON.") from error
