"""The errors that users see: each message names its cause, and the command line prints it without a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class MtlhateError(Exception):
    """A problem that the user can fix. Every error that mtlhate raises on purpose is one.

    Args:
        message: The cause, and the remedy if there is one.

    Example:
        >>> try:
        ...     mtlhate.train("job.yaml")
        ... except mtlhate.MtlhateError as error:
        ...     print(error)
    """

    status = 1

    def __str__(self) -> str:
        return printable(super().__str__())


class ConfigError(MtlhateError):
    """A setting or an argument is wrong."""


class DataError(MtlhateError):
    """A file or a dataset cannot be used as it is."""


class ModelError(MtlhateError):
    """An encoder or a model folder cannot be loaded."""


class UntrustedCodeError(ModelError):
    """A saved model names code, and the user has not asked to run it."""

    def __init__(self, class_path: str, origin: object) -> None:
        super().__init__(
            f"To go on would run {class_path}, code that {origin} names. If you trust it, pass --trust-code, or "
            "trust_code=True in Python, or model.trust_code=true in a config."
        )


class OutputError(MtlhateError):
    """A result cannot be written."""


class TrainingError(MtlhateError):
    """A run cannot start or go on."""


class Interrupted(MtlhateError):
    """A signal stopped the work, which was saved."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.status = 128 + signal


def printable(message: str) -> str:
    """Spell out the control characters in a message, so that a label or a name in it cannot steer the terminal."""
    return "".join(
        character if character.isprintable() or character in "\n\t" else ascii(character)[1:-1] for character in message
    )


def first_line(error: BaseException) -> str:
    """Return what another library's error says, without its advice and its dumps."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def cause_of(error: Exception) -> str:
    """Return the message of one of our errors, or the type and message of any other."""
    return str(error) if isinstance(error, MtlhateError) else f"{type(error).__name__}: {error}"


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether memory ran out. Torch reports that as a RuntimeError, on the CPU without a type of its own."""
    by_torch = isinstance(error, RuntimeError) and re.search("out of memory|can't allocate memory", str(error))
    return isinstance(error, MemoryError) or bool(by_torch)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or all of them when none is near."""
    known = list(known)
    if nearest := get_close_matches(name, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}."
