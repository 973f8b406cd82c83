"""Rows streamed from an HDF5 file, which may be anyone's."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.data.sources import Outside, shared_length
from wavesim.data.stage import DataError
from wavesim.storage import PathLike, StorageError, open_frames
from wavesim.storage.container import array_fault, holds_frames, link_fault
from wavesim.storage.errors import MissingFileError, reading_errors

_CHUNK_CACHE = 64 << 20  # Shuffled rows come back to the same chunks.


class Hdf5Rows(Outside):
    """Each pass opens and checks the file anew, and it closes when the pass's keys are gone."""

    def __init__(self, path: PathLike, names: Any) -> None:
        self.path, self.names = (
            Path(path).absolute(),
            tuple(names) if type(names) is list else names,
        )
        if not (leaves := ws.tree.leaves(names)) or not all(isinstance(n, str) for n in leaves):
            raise DataError(f"Name the arrays by a str, or a tuple or dict of them, not {names!r}.")
        self.length = shared_length(self._arrays())

    def _arrays(self) -> Any:
        import h5py

        if not self.path.is_file():
            raise MissingFileError(f"There is no file at {self.path}. Check the path.")
        with reading_errors(self.path):
            if not h5py.is_hdf5(self.path):
                raise StorageError(f"{self.path} is not an HDF5 file.")
            file = h5py.File(self.path, "r", rdcc_nbytes=_CHUNK_CACHE)
            if holds_frames(file):  # Only its reader knows which frames are whole.
                file.close()
                frames = open_frames(self.path)
                return ws.tree.map(lambda name: frames[name], self.names)
            try:
                return ws.tree.map(lambda name: self._checked(file, name), self.names)
            except BaseException:
                file.close()
                raise

    def _checked(self, file: Any, name: str) -> Any:
        import h5py

        def refusal(fault: str) -> StorageError:
            return StorageError(
                f"{self.path} is refused: {name!r} {fault}. If you trust it, read it with h5py "
                "and use Dataset.from_generator."
            )

        item = file
        for part in filter(None, name.split("/")):
            if not isinstance(item, h5py.Group) or item.get(part, getlink=True) is None:
                held = list(item)[:20] if isinstance(item, h5py.Group) else []
                raise StorageError(f"{self.path} has no {name!r}. {item.name!r} holds {held}.")
            if fault := link_fault(item, part):
                raise refusal(fault)
            item = item[part]
        if fault := array_fault(item, self.path.stat().st_size):
            raise refusal(fault)
        return item

    def walk(self) -> Iterator[tuple[Any, int]]:
        arrays = self._arrays()
        if (length := shared_length(arrays)) != self.length:
            raise DataError(
                f"{self.path} now has {length} rows, not {self.length}. Make the dataset again."
            )
        return ((arrays, row) for row in range(length))

    def read(self, key: Any) -> Any:
        return ws.tree.map(lambda rows: rows[0], self.read_batch([key]))

    def read_batch(self, keys: Sequence[Any] | ws.Tensor) -> Any:
        needed, order = np.unique([row for _, row in keys], return_inverse=True)
        first, last = needed[0], needed[-1]
        rows = slice(first, last + 1) if last - first < len(needed) else needed

        def read(array: Any) -> ws.Tensor:
            with reading_errors(self.path):
                values = array[rows][order]
            return ws.asarray(values.astype(np.float32) if values.dtype == np.float16 else values)

        return ws.tree.map(read, keys[0][0])
