"""Reading a file of frames, a frame at a time."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from wavesim.storage.atomic import PathLike
from wavesim.storage.container import RESERVED_PREFIX, WRITER_VERSION, open_file
from wavesim.storage.errors import MissingFieldError, StorageError, reading_errors
from wavesim.storage.frame_layout import (
    AXIS_NAMES,
    FIELD_NAMES,
    FRAME_COUNT,
    PLANNED_FRAMES,
    RUN,
    TIME,
    UNITS,
)
from wavesim.storage.slabs import Frame

if TYPE_CHECKING:
    import h5py


class SavedField:
    """The frames of one field, shaped (time, x, ...). Indexing reads only the frames it needs.

    Attributes:
        name: The field's name.
        times: The time of each frame.
        axes: The coordinates along each axis of a frame, by name.
        shape: The number of frames, then the shape of one.
        dtype: The type of the values.
        units: The units that are known, by the name of the field, of an axis, or "time".
    """

    def __init__(self, path: Path, dataset: h5py.Dataset, times: np.ndarray) -> None:
        self._path = path
        self._dataset = dataset
        self.name: str = dataset.name[1:]
        self.times = times
        self.shape: tuple[int, ...] = (len(times), *dataset.shape[1:])
        self.dtype: np.dtype = dataset.dtype
        scales = [dataset.dims[axis][0] for axis in range(1, dataset.ndim)]
        self.axes: dict[str, np.ndarray] = {scale.name[1:]: scale[()] for scale in scales}
        self.units = _units(dataset.file, [self.name, TIME, *self.axes])
        if len(dataset) < len(times) or [len(a) for a in self.axes.values()] != [*self.shape[1:]]:
            raise ValueError(f"{self.name!r} does not match its times and axes")

    @property
    def ndim(self) -> int:
        """The number of axes, time included."""
        return len(self.shape)

    @cached_property
    def obstacles(self) -> np.ndarray | None:
        """True in the grid's solid cells, if it has any."""
        mask = self._dataset.file.attrs.get("obstacles") if self._dataset.id.valid else None
        return mask == 1 if isinstance(mask, np.ndarray) else None

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[frame] for frame in range(len(self)))

    def unread(self, frame: int) -> Frame:
        """One frame, for a `FrameWriter` to copy some rows at a time."""
        return Frame(self, frame)

    def __getitem__(self, index: Any) -> np.ndarray:
        """Index as NumPy does."""
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if isinstance(first, int | np.integer) and not isinstance(first, bool):
            if not -len(self) <= first < len(self):
                raise IndexError(f"{self.name!r} has {len(self)} frames, so no frame {first}.")
            start = int(first) % len(self)
            if len(rest) == 1 and isinstance(rest[0], slice) and _is_plain(rest[0]):
                return self._read((start, *rest))
            return self._read(slice(start, start + 1))[0, *rest]
        if isinstance(first, slice):
            frames = range(len(self))[first]
            if frames.step > 0 and all(_is_plain(part) for part in rest):
                return self._read(
                    (slice(frames.start, max(frames.start, frames.stop), frames.step), *rest)
                )
        elif np.ndim(first) == 1:
            needed, order = np.unique(np.arange(len(self))[first], return_inverse=True)
            return self._read(needed)[order, *rest]
        return np.asarray(self)[index]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._read(slice(len(self))), dtype=dtype)

    def __repr__(self) -> str:
        return f"SavedField({self.name!r}, shape={self.shape}, dtype={self.dtype})"

    def _read(self, selection: Any) -> np.ndarray:
        if not self._dataset.id.valid:
            raise StorageError(
                f"{self._path} is closed. Read {self.name!r} inside the `with` block, or keep a "
                "copy with np.asarray."
            )
        try:
            return self._dataset[selection]
        except OSError:
            with reading_errors(self._path):
                raise


class SavedFrames:
    """An open file of frames. `saved["u"]` is a `SavedField`.

    Attributes:
        path: The file.
        fields: The names of the fields.
        times: The time of each frame.
        axes: The grid's coordinates, by axis name.
        attributes: The values that were kept with the frames.
        units: The units that are known, by the name of a field, of an axis, or "time".
        complete: Whether the run wrote every frame that it planned.
        version: The version of wavesim that wrote it.
        run: The mark of the run that wrote it, if that run can be resumed.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._file = open_file(self.path, "frames")
        try:
            with reading_errors(self.path):
                self._read_layout()
        except BaseException:
            self.close()
            raise

    def _read_layout(self) -> None:
        file = self._file
        count = int(file[FRAME_COUNT][()])
        if not 0 <= count <= len(file[TIME]):
            raise ValueError(f"it counts {count} frames and has {len(file[TIME])} times")
        self.times: np.ndarray = file[TIME][:count]
        self.complete = count == int(file.attrs[PLANNED_FRAMES])
        self.fields: tuple[str, ...] = tuple(file.attrs[FIELD_NAMES])
        self.axes: dict[str, np.ndarray] = {name: file[name][()] for name in file.attrs[AXIS_NAMES]}
        self.attributes: dict[str, Any] = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in file.attrs.items()
            if not name.startswith(RESERVED_PREFIX)
        }
        self.units = _units(file, [*self.fields, TIME, *self.axes])
        self.version = str(file.attrs.get(WRITER_VERSION, "unknown"))
        self.run = str(file.attrs[RUN]) if RUN in file.attrs else None
        self._fields = {name: SavedField(self.path, file[name], self.times) for name in self.fields}

    def __getitem__(self, name: str) -> SavedField:
        if name not in self._fields:
            raise MissingFieldError(f"{self.path} has no field {name!r}, only {list(self.fields)}.")
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def close(self) -> None:
        """Close the file. Its fields can no longer be read."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        ending = "" if self.complete else ", stopped early"
        return f"<{self.path}: {len(self.times)} frames of {', '.join(self.fields)}{ending}>"


def open_frames(path: PathLike) -> SavedFrames:
    """Open a file that `FrameWriter` wrote, finished or not. Use it in a `with` block."""
    return SavedFrames(path)


def _units(file: h5py.File, names: list[str]) -> dict[str, str]:
    return {name: str(file[name].attrs[UNITS]) for name in names if UNITS in file[name].attrs}


def _is_plain(part: object) -> bool:
    """Whether HDF5 selects with this part of an index as NumPy would."""
    if isinstance(part, slice):
        return part.step is None or part.step > 0
    return part is Ellipsis or type(part) is int
