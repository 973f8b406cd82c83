"""The errors of reading and writing files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wavesim.errors import WavesimError


class StorageError(WavesimError, OSError, ValueError):
    """A file that cannot be read or written, or a value that cannot be stored."""


class MissingFileError(StorageError, FileNotFoundError):
    """A path with no file at it."""


class MissingFieldError(WavesimError, KeyError):
    """A field that a file of frames does not hold."""

    __str__ = Exception.__str__  # KeyError would print the message in quotes


@contextmanager
def writing_errors(path: Path) -> Iterator[None]:
    """Report the system's refusal to write as a `StorageError` that names `path`."""
    try:
        yield
    except WavesimError:
        raise
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise StorageError(
            f"Cannot write {path}: {reason}. Choose a folder that is writable and has room."
        ) from error


@contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    """Report whatever a malformed file makes a reader raise as a `StorageError`."""
    try:
        yield
    except WavesimError:
        raise
    except (OSError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise StorageError(
            f"{path} is damaged or cut off ({error}). Copy it again, or run again to rewrite it."
        ) from error
