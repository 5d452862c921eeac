"""Writes that happen whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from mtlhate.errors import DataError, OutputError

UNFINISHED = ".unfinished-"


def as_path(given: str | Path) -> Path:
    """A user's path, which no shell may have seen."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 (leaves an unknown ~name alone)


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path beside `target`; the file or folder written there becomes `target` once the block succeeds."""
    draft = target.with_name(f"{UNFINISHED}{uuid4().hex[:8]}{''.join(target.suffixes[-2:])}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        for path in [draft, *draft.rglob("*")]:
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OutputError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        remove(draft)


def require_writable(target: Path) -> None:
    """Fail before the work, if its result could not be written as `target`. Creates nothing."""
    folder = next(parent for parent in target.absolute().parents if os.path.exists(parent))  # noqa: PTH110 (never raises)
    if not folder.is_dir():
        raise OutputError(f"Cannot write {target}: {folder} is not a folder.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise OutputError(f"Cannot write {target}: the folder {folder} is not writable.")


def require_vacant(folder: Path) -> None:
    require_writable(folder)
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise OutputError(f"{folder} exists already. Choose a new or empty folder.")
    if folder.resolve() == Path.cwd():
        raise OutputError(f"{folder} is the working folder, which cannot be replaced. Name a new one.")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise DataError(f"{path} is damaged or cut short: it is not valid JSON.") from error
