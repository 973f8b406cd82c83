"""Writing a file so that it appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wavesim.storage.errors import StorageError, writing_errors

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write, and rename it to `path` if the block succeeds.

    The temporary path has the same suffix, so writers that go by the suffix work. Whatever is at
    `path` stays as it is until the rename, and missing folders are made.
    """
    target = prepare_target(path)
    temporary = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}{target.suffix}")
    with writing_errors(target):
        temporary.touch(exist_ok=False)
        try:
            yield temporary
            move_into_place(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)


def prepare_target(path: PathLike) -> Path:
    """The file that writing to `path` should replace, with its folder made."""
    target = Path(path)
    with writing_errors(target):
        if target.is_symlink():  # a rename would replace the link, not the file behind it
            target = target.resolve()
        if target.exists() and not target.is_file():
            raise StorageError(f"Cannot write {target}: it is a folder or a device. Name a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
    return target


def move_into_place(source: Path, target: Path) -> None:
    """Rename `source` to `target` once its bytes are on the disk, in case the power fails."""
    with source.open("r+b") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, source)
    source.replace(target)
