"""The errors that users see: each message names its cause, and the command line prints it without a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class MtlhateError(Exception):
    """A problem that the user can fix."""

    status = 1


class ConfigError(MtlhateError):
    """A setting or an argument is wrong."""


class DataError(MtlhateError):
    """A file or a dataset cannot be used as it is."""


class ModelError(MtlhateError):
    """An encoder or a model folder cannot be loaded."""


class OutputError(MtlhateError):
    """A result cannot be written."""


class TrainingError(MtlhateError):
    """A run cannot start or go on."""


class Interrupted(MtlhateError):
    """A signal stopped the work, which was saved."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.status = 128 + signal


def first_line(error: BaseException) -> str:
    """What another library's error says, without its advice and its dumps."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    """Torch reports it as a RuntimeError, on the CPU without a type of its own."""
    by_torch = isinstance(error, RuntimeError) and re.search("out of memory|can't allocate memory", str(error))
    return isinstance(error, MemoryError) or bool(by_torch)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them when none is near."""
    known = list(known)
    if nearest := get_close_matches(name, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}."
