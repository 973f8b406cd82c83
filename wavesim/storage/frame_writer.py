"""Streaming the frames of a run to an HDF5 file.

Every dataset is laid out before the first frame, and a count of whole frames is written after
each one. No metadata changes during the run, so a killed process leaves a file that opens and
says how much of it is real.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wavesim.errors import DTypeError, ShapeError
from wavesim.storage.atomic import PathLike, move_into_place, prepare_target
from wavesim.storage.container import NUMERIC_KINDS, RESERVED_PREFIX, create_file
from wavesim.storage.errors import StorageError, writing_errors

if TYPE_CHECKING:
    import h5py

TIME = "time"
FRAME_COUNT = "wavesim_frames_written"
PLANNED_FRAMES = "wavesim_frames_planned"
FIELD_NAMES = "wavesim_fields"
AXIS_NAMES = "wavesim_axes"

_CHUNK_INDEX_BYTES = 64


class FrameWriter:
    """A context manager that writes one frame of each field for each of `times`.

    Frames go to `NAME.partial.h5`, which takes the name `path` when the last one is written. A
    run that stops early keeps its frames: at `path` if nothing is there, and otherwise under the
    partial name, so an earlier result survives.

    Args:
        path: The file to write.
        fields: The shape and dtype of one frame, by field name.
        axes: Coordinates by axis name. They label the last axes of each field that they fit.
        times: The time of every frame that will be written.
        attributes: Strings, numbers and arrays of numbers to keep with the frames.

    Attributes:
        path: Where the frames are now.
        frames_written: How many whole frames the file holds.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        fields: Mapping[str, tuple[Sequence[int], DTypeLike]],
        axes: Mapping[str, ArrayLike],
        times: ArrayLike,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        self.path = self._target = Path(path)
        self.frames_written = 0
        self._fields = {
            name: (tuple(shape), np.dtype(dtype)) for name, (shape, dtype) in fields.items()
        }
        self._axes = {name: _coordinates(name, values) for name, values in axes.items()}
        self._times = _coordinates("times", times)
        self._attributes = {
            name: _attribute(name, value) for name, value in (attributes or {}).items()
        }
        self._datasets: dict[str, h5py.Dataset] = {}
        _check_fields(self._fields)
        _check_names([TIME, *self._axes, *self._fields])
        _check_names(list(self._attributes))

    def __enter__(self) -> Self:
        self._target = prepare_target(self._target)
        partial = self._target.with_name(f"{self._target.stem}.partial{self._target.suffix}")
        with writing_errors(self._target), ExitStack() as held:
            held.enter_context(_claim(self._target))
            partial.unlink(missing_ok=True)  # truncating it would harm whoever has it open
            try:
                self._file = held.enter_context(create_file(partial, "frames", self._size()))
                self._lay_out()
            except BaseException:
                partial.unlink(missing_ok=True)
                raise
            self._held = held.pop_all()
        self.path = partial
        self.frames_written = 0
        return self

    def write(self, frame: Mapping[str, ArrayLike]) -> None:
        """Write the next frame: one array for each field."""
        if not self._datasets:
            raise StorageError("Frames can be written only inside `with FrameWriter(...)`.")
        if self.frames_written == len(self._times):
            raise StorageError(
                f"All {len(self._times)} frames of {self._target} are written. Pass more times."
            )
        if frame.keys() != self._fields.keys():
            raise StorageError(f"A frame needs the fields {list(self._fields)}, not {list(frame)}.")
        arrays = {name: self._checked(name, value) for name, value in frame.items()}
        with writing_errors(self.path):
            for name, array in arrays.items():
                self._datasets[name][self.frames_written] = array
            self._file.flush()
            self._datasets[FRAME_COUNT][()] = self.frames_written + 1
            self._file.flush()
        self.frames_written += 1

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        complete = self.frames_written == len(self._times)
        try:
            with writing_errors(self._target), self._held:
                self._close()
                if (complete and error is None) or not self._target.exists():
                    move_into_place(self.path, self._target)
                    self.path = self._target
        except (OSError, RuntimeError):
            if error is None:  # otherwise the first error is the one to report
                raise
        if error is not None:
            earlier = "" if self.path == self._target else f" {self._target} is unchanged."
            error.add_note(
                f"The {self.frames_written} of {len(self._times)} frames written so far are in "
                f"{self.path}.{earlier}"
            )

    def _checked(self, name: str, value: ArrayLike) -> np.ndarray:
        array = np.asarray(value)
        shape, dtype = self._fields[name]
        if array.shape != shape:
            raise ShapeError(f"Frames of {name!r} have shape {shape}, not {array.shape}.")
        if not np.can_cast(array.dtype, dtype, "same_kind"):
            raise DTypeError(f"Frames of {name!r} are {dtype}, which cannot hold {array.dtype}.")
        return array.astype(dtype, copy=False)

    def _size(self) -> int:
        """About how many bytes the file will hold."""
        fields = [math.prod(shape) * dtype.itemsize for shape, dtype in self._fields.values()]
        others = [self._times, *self._axes.values(), *self._attributes.values()]
        frame = sum(fields) + len(fields) * _CHUNK_INDEX_BYTES
        return frame * len(self._times) + sum(np.asarray(value).nbytes for value in others)

    def _lay_out(self) -> None:
        file = self._file
        file.attrs.update(self._attributes)
        file.attrs[FIELD_NAMES] = list(self._fields)
        file.attrs[AXIS_NAMES] = list(self._axes)
        file.attrs[PLANNED_FRAMES] = len(self._times)
        datasets = {FRAME_COUNT: file.create_dataset(FRAME_COUNT, data=np.int64(0))}
        datasets[TIME] = self._add_scale(TIME, self._times, maxshape=(None,))
        scales = [self._add_scale(name, values) for name, values in self._axes.items()]
        grid_shape = tuple(len(scale) for scale in scales)
        for name, (shape, dtype) in self._fields.items():
            dataset = datasets[name] = self._allocate(name, shape, dtype)
            fitting = scales if scales and shape[-len(scales) :] == grid_shape else []
            # xarray needs a scale on every axis, so the others are numbered.
            numbered = [
                self._add_scale(f"{name}_index{axis}", np.arange(length))
                for axis, length in enumerate(shape[: len(shape) - len(fitting)])
            ]
            for axis, scale in enumerate([datasets[TIME], *numbered, *fitting]):
                dataset.dims[axis].attach_scale(scale)
                dataset.dims[axis].label = scale.name[1:]
        file.flush()
        self._datasets = datasets

    def _add_scale(self, name: str, values: np.ndarray, **options: Any) -> h5py.Dataset:
        scale = self._file.create_dataset(name, data=values, **options)
        scale.make_scale(name)
        return scale

    def _allocate(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> h5py.Dataset:
        """A dataset whose space is reserved but not filled, in chunks so that it can shrink."""
        import h5py

        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
        return self._file.create_dataset(
            name,
            shape=(len(self._times), *shape),
            maxshape=(None, *shape),
            dtype=dtype,
            chunks=(1, *shape),
            dcpl=properties,
        )

    def _close(self) -> None:
        """Drop the frames that were never written, which other tools would show as zeros."""
        datasets, self._datasets = self._datasets, {}
        with self._file:
            datasets.pop(FRAME_COUNT)[()] = self.frames_written
            for dataset in datasets.values():
                dataset.resize(self.frames_written, axis=0)


@contextmanager
def _claim(target: Path) -> Iterator[None]:
    """Keep two runs from writing one file."""
    import filelock

    lock_path = target.with_name(f".{target.name}.lock")
    lock = filelock.FileLock(lock_path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise StorageError(
            f"Another run is writing {target}. Wait for it, or write to another path."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes it on release instead
            lock_path.unlink()
        lock.release()


def _coordinates(name: str, values: ArrayLike) -> np.ndarray:
    array = np.array(values)
    if array.ndim != 1 or array.dtype.kind not in "iuf":
        raise ShapeError(
            f"{name!r} must be a 1-D array of numbers, not {array.dtype} of shape {array.shape}."
        )
    return array


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return str(value)
    array = np.array(value)
    if array.dtype.kind not in NUMERIC_KINDS:
        raise DTypeError(
            f"The attribute {name!r} is {value!r}. Pass a string, a number or an array of numbers."
        )
    return array


def _check_fields(fields: Mapping[str, tuple[tuple[int, ...], np.dtype]]) -> None:
    if not fields:
        raise StorageError("There are no fields to write. Name at least one.")
    for name, (shape, dtype) in fields.items():
        if dtype.kind not in NUMERIC_KINDS:
            raise DTypeError(f"The field {name!r} is {dtype}. Frames hold numbers.")
        if min(shape, default=1) < 1:
            raise ShapeError(f"The field {name!r} has shape {shape}, which holds nothing.")


def _check_names(names: list[str]) -> None:
    for name in names:
        usable = isinstance(name, str) and name.isprintable() and name not in ("", ".")
        if not usable or "/" in name or name.startswith(RESERVED_PREFIX):
            raise StorageError(
                f"{name!r} cannot be a name in a file of frames. Use printable text with no '/' "
                f"that does not start with {RESERVED_PREFIX!r}."
            )
        if names.count(name) > 1:
            raise StorageError(f"{name!r} names both a field and an axis. Rename one.")
