"""Opening files, and turning their bytes into text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from wavesim.readers.errors import MissingFileError, ReadError, printable

PathLike = str | os.PathLike[str]
LARGEST_TABLE = 2**30  # bytes

# Tables are mostly digits, which is too little to tell the other code pages apart.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1251"]


@contextmanager
def opened(path: PathLike) -> Iterator[BinaryIO]:
    """The file at `path`, with the system's refusal to read it as a `ReadError`."""
    try:
        with open(os.fspath(path), "rb") as file:
            yield file
    except ReadError:
        raise
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else ReadError
        raise kind(f"Cannot read {printable(path)}: {error.strerror or error}.") from error


def table_bytes(path: PathLike) -> bytes:
    """The whole of a file that is small enough to be a table."""
    with opened(path) as file:
        size = os.fstat(file.fileno()).st_size  # zero for a pipe
        raw = b"" if size > LARGEST_TABLE else file.read((size or LARGEST_TABLE) + 1)
    if max(size, len(raw)) > LARGEST_TABLE:
        raise ReadError(
            f"{printable(path)} is larger than {LARGEST_TABLE:,} bytes, the limit for a table. "
            "Split it, or save it as .npy and use read_npy."
        )
    if not raw:
        raise ReadError(f"{printable(path)} is empty. Export it again.")
    return raw


def decoded(raw: bytes, source: str, encoding: str | None) -> str:
    """The text in `raw`, with every line ending in one newline."""
    from charset_normalizer import from_bytes

    best = from_bytes(raw, threshold=1, cp_isolation=[encoding] if encoding else _ENCODINGS).best()
    if best is None:
        raise ReadError(
            f"{source} is not text in {encoding or 'UTF-8, UTF-16 or a Western code page'}. "
            "Save it as UTF-8 CSV, or name its encoding, as in",
            ("encoding", "shift_jis"),
        )
    text = str(best).removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Fixed-width exports pad with NULs, and DOS programs end a file with Ctrl-Z.
    return text.replace("\0", " ").removesuffix("\x1a")
