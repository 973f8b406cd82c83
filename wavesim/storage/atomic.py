"""Writing a file so that it appears whole or not at all, and by one run at a time."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wavesim.storage.errors import StorageError, writing_errors

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike, *, suffix: str | None = None) -> Iterator[Path]:
    """Give a temporary path to write, and rename it to `path` if the block succeeds.

    The temporary path has the same `suffix` by default, so writers that go by the suffix work.
    Whatever is at `path` stays as it is until the rename, and missing folders are made.
    """
    target = prepare_target(path)
    with writing_errors(target), temporary_path(target, suffix or target.suffix) as temporary:
        yield temporary
        move_into_place(temporary, target)


@contextmanager
def temporary_path(target: Path, suffix: str) -> Iterator[Path]:
    """A new, hidden file beside `target`, which is removed unless the block renames it."""
    name = f"{_hidden_stem(target)}.{os.getpid()}-{secrets.token_hex(4)}{suffix}"
    temporary = target.with_name(name)
    temporary.touch(exist_ok=False)
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def partial_path(path: PathLike) -> Path:
    """Where an unfinished run keeps what will become `path`: `NAME.partial.h5` for `NAME.h5`."""
    target = _behind_link(Path(path))
    return target.with_name(f"{target.stem}.partial{target.suffix}")


def prepare_target(path: PathLike) -> Path:
    """The file that writing to `path` should replace, with its folder made."""
    with writing_errors(Path(path)):
        target = _behind_link(Path(path))
        if target.exists() and not target.is_file():
            raise StorageError(f"Cannot write {target}: it is a folder or a device. Name a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
    return target


def make_durable(path: Path) -> None:
    """Wait until a file's bytes are on the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def move_into_place(source: Path, target: Path) -> None:
    """Rename `source` to `target` once its bytes are on the disk, in case the power fails."""
    make_durable(source)
    if target.exists():
        shutil.copymode(target, source)
    source.replace(target)


@contextmanager
def claim(path: PathLike) -> Iterator[Path]:
    """Keep other runs from writing `path` during the block, or raise if one is doing so.

    It gives the file to write, and clears away what killed runs left half written beside it.
    """
    import filelock

    target = prepare_target(path)
    lock_path = target.with_name(f".{target.name}.lock")
    lock = filelock.FileLock(lock_path, thread_local=False)
    with writing_errors(target):
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise StorageError(
                f"Another run is writing {target}. Wait for it, or write to another path."
            ) from None
    try:
        _remove_leftovers(target)
        yield target
    finally:
        with suppress(OSError):  # Windows removes it on release instead
            lock_path.unlink()
        lock.release()


def _behind_link(path: Path) -> Path:
    return path.resolve() if path.is_symlink() else path  # a rename would replace the link


def _hidden_stem(target: Path) -> str:
    return f".{target.stem[:40]}"


def _remove_leftovers(target: Path) -> None:
    stem = _hidden_stem(target)
    for path in target.parent.glob(f"{glob.escape(stem)}.[0-9]*-{'[0-9a-f]' * 8}.*"):
        with suppress(OSError, ValueError, OverflowError):
            if not _is_running(int(path.name[len(stem) + 1 :].partition("-")[0])):
                path.unlink()


def _is_running(process: int) -> bool:
    if os.name != "posix":
        return True  # there, the question would end the process
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True
