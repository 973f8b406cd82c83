"""The HDF5 container that every wavesim file shares: its version stamp and its safety checks.

A file is one flat group of datasets of numbers. Attributes that start with `wavesim_` say what
kind of file it is.
"""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

import wavesim as ws
from wavesim.storage.errors import MissingFileError, StorageError, reading_errors

if TYPE_CHECKING:
    import h5py

Kind = Literal["frames", "tree"]

FORMAT_VERSION = 1
RESERVED_PREFIX = "wavesim_"
NUMERIC_KINDS = "biufc"
WRITER_VERSION = "wavesim_version"

_KIND = "wavesim_kind"
_VERSION = "wavesim_format_version"
_READERS = {"frames": "wavesim.storage.open_frames", "tree": "wavesim.load"}
# HDF5's lock would only keep readers from watching a run. With no chunk cache, a write that fails
# raises at once.
_WRITING = {"locking": False, "rdcc_nbytes": 0}
_METADATA_ROOM = 2**16
_BEST_COMPRESSION = 1032  # the limit of deflate, for files that were repacked by other tools


def create_file(path: Path, kind: Kind, size: int) -> h5py.File:
    """Create a stamped file for `size` bytes of data, at a path that the caller alone writes to."""
    import h5py

    _check_room(path, size + size // 64 + _METADATA_ROOM)
    # Tracking the order also lifts the 64 kB limit on attributes.
    file = h5py.File(path, "w", track_order=True, **_WRITING)
    file.attrs[_KIND] = kind
    file.attrs[_VERSION] = FORMAT_VERSION
    file.attrs[WRITER_VERSION] = ws.__version__
    file.attrs["wavesim_libraries"] = f"numpy {np.__version__}, HDF5 {h5py.version.hdf5_version}"
    return file


def reopen_file(path: Path) -> h5py.File:
    """Open a file that the caller has just created, to write more to it."""
    import h5py

    return h5py.File(path, "r+", **_WRITING)


def open_file(path: Path, kind: Kind) -> h5py.File:
    """Open a file to read, having checked that it is ours and that reading it is safe."""
    import h5py

    if not path.is_file():
        raise MissingFileError(f"There is no file at {path}. Check the path.")
    with reading_errors(path):
        if not h5py.is_hdf5(path):
            raise StorageError(f"{path} is not an HDF5 file, so wavesim did not write it.")
        file = h5py.File(path, "r")
        try:
            _check_stamp(file, path, kind)
            _check_contents(file, path)
        except BaseException:
            file.close()
            raise
    return file


def _check_room(path: Path, needed: int) -> None:
    """Fail before HDF5 starts, because a file that it cannot close can crash the process."""
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise StorageError(
            f"The file needs {needed / 1e6:,.1f} MB, and {path.parent.absolute()} has "
            f"{free / 1e6:,.1f} MB free. Write less, or use another disk."
        )
    with path.open("wb") as probe:
        probe.truncate(needed)  # meets any limit on the size of one file


def _check_stamp(file: h5py.File, path: Path, kind: Kind) -> None:
    if _KIND not in file.attrs or _VERSION not in file.attrs:
        raise StorageError(f"{path} is an HDF5 file that wavesim did not write. Open it with h5py.")
    if (version := int(file.attrs[_VERSION])) > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {version}, and this wavesim reads up to version "
            f"{FORMAT_VERSION}. Upgrade wavesim."
        )
    if (found := file.attrs[_KIND]) != kind:
        remedy = f"Open it with {_READERS[found]}." if found in _READERS else "Upgrade wavesim."
        raise StorageError(f"{path} is a {found} file, not a {kind} file. {remedy}")


def holds_frames(file: h5py.File) -> bool:
    return file.attrs.get(_KIND) == "frames"


def link_fault(group: h5py.Group, name: str) -> str | None:
    """What is unsafe in following a name of a group, if anything."""
    import h5py

    hard = isinstance(group.get(name, getlink=True), h5py.HardLink)
    return None if hard else "is a link to another file or object"


def array_fault(item: object, room: int, kinds: str = NUMERIC_KINDS) -> str | None:
    """What is unsafe in reading `item`, which has `room` bytes of its file, if anything."""
    import h5py

    if not isinstance(item, h5py.Dataset) or item.dtype.kind not in kinds:
        return "is not an array of numbers"
    if item.is_virtual or item.external:
        return "keeps its data in another file"
    if _least_stored(item) > room:
        return f"declares {item.nbytes:,} bytes, where the file has room for {room:,}"
    return None


def _least_stored(dataset: h5py.Dataset) -> int:
    return dataset.nbytes // (_BEST_COMPRESSION if dataset.compression else 1)


def _check_contents(file: h5py.File, path: Path) -> None:
    room = path.stat().st_size
    for name in file:
        if fault := link_fault(file, name) or array_fault(file[name], room, NUMERIC_KINDS + "S"):
            raise StorageError(
                f"{path} is refused: {name!r} {fault}. wavesim writes no such file. "
                "If you trust it, open it with h5py."
            )
        room -= _least_stored(file[name])
