"""What a file of frames holds, and where."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wavesim.errors import DTypeError, ShapeError
from wavesim.storage.container import NUMERIC_KINDS, RESERVED_PREFIX
from wavesim.storage.errors import StorageError
from wavesim.storage.slabs import source_of

if TYPE_CHECKING:
    import h5py

TIME = "time"
UNITS = "units"
FACES = "_face"  # ends the name of an axis of cell faces
FRAME_COUNT = "wavesim_frames_written"
PLANNED_FRAMES = "wavesim_frames_planned"
FIELD_NAMES = "wavesim_fields"
AXIS_NAMES = "wavesim_axes"
RUN = "wavesim_run"

_CHUNK_INDEX_BYTES = 64
_LARGEST_CHUNK = 2**30  # bytes: HDF5 refuses four times this


class Layout:
    """The checked arguments of a `FrameWriter`, which it documents."""

    def __init__(
        self,
        fields: Mapping[str, tuple[Sequence[int], DTypeLike]],
        axes: Mapping[str, ArrayLike],
        times: ArrayLike,
        attributes: Mapping[str, Any],
        units: Mapping[str, str],
        labels: Mapping[str, Sequence[str]],
    ) -> None:
        self.fields = {name: (tuple(shape), np.dtype(t)) for name, (shape, t) in fields.items()}
        self.axes = {name: _coordinates(name, values) for name, values in axes.items()}
        self.times = _coordinates("times", times).astype(np.float64)
        self._attributes = {name: _attribute(name, value) for name, value in attributes.items()}
        self._units, self._labels = dict(units), dict(labels)
        _check_fields(self.fields)
        names = [TIME, *self.axes, *self.fields]
        _check_names(names)
        _check_names(list(self._attributes))
        for name, unit in self._units.items():
            if name not in names or not isinstance(unit, str) or not unit.isprintable():
                raise StorageError(
                    f"units takes a line of text for any of {names}, not {name!r}: {unit!r}."
                )
        for name, own in self._labels.items():
            if (
                name not in self.fields
                or not set(own) <= set(self.axes)
                or not self._fit(name, own)
            ):
                raise ShapeError(f"{list(own)} are not axes that fit a field named {name!r}.")

    def checked(self, frame: Mapping[str, Any]) -> dict[str, Any]:
        """The arrays of one frame, to be read in slabs."""
        if frame.keys() != self.fields.keys():
            raise StorageError(f"A frame needs the fields {list(self.fields)}, not {list(frame)}.")
        arrays = {}
        for name, (shape, dtype) in self.fields.items():
            array = arrays[name] = source_of(frame[name])
            if array.shape != shape:
                raise ShapeError(f"Frames of {name!r} have shape {shape}, not {array.shape}.")
            if not np.can_cast(array.dtype, dtype, "same_kind"):
                raise DTypeError(f"Frames of {name!r} are {dtype}, and cannot hold {array.dtype}.")
        return arrays

    def size(self) -> int:
        """About how many bytes the file will hold."""
        fields = [math.prod(shape) * dtype.itemsize for shape, dtype in self.fields.values()]
        others = [self.times, *self.axes.values(), *self._attributes.values()]
        frame = sum(fields) + len(fields) * _CHUNK_INDEX_BYTES
        return frame * len(self.times) + sum(np.asarray(value).nbytes for value in others)

    def create(self, file: h5py.File) -> None:
        """Lay out everything in an empty file."""
        file.attrs.update(self._attributes)
        file.attrs[FIELD_NAMES] = list(self.fields)
        file.attrs[AXIS_NAMES] = list(self.axes)
        file.attrs[PLANNED_FRAMES] = len(self.times)
        file.create_dataset(FRAME_COUNT, data=np.int64(0))
        # A frame gets its time once it is written, which tells other tools the real frames.
        time = _scale(file, TIME, np.full_like(self.times, np.nan), maxshape=(None,))
        for name, values in self.axes.items():
            _scale(file, name, values)
        for name, (shape, dtype) in self.fields.items():
            dataset = _allocate(file, name, len(self.times), shape, dtype)
            dataset.attrs["coordinates"] = FRAME_COUNT  # or xarray would list it as a field
            own = self._labels.get(name, list(self.axes))
            fitting = [file[axis] for axis in own] if self._fit(name, own) else []
            # xarray needs a scale on every axis, so the others are numbered.
            numbered = [
                _scale(file, f"{name}_index{axis}", np.arange(length))
                for axis, length in enumerate(shape[: len(shape) - len(fitting)])
            ]
            for axis, scale in enumerate([time, *numbered, *fitting]):
                dataset.dims[axis].attach_scale(scale)
                dataset.dims[axis].label = scale.name[1:]
        for name, unit in self._units.items():
            file[name].attrs[UNITS] = unit

    def changing(self, file: h5py.File) -> dict[str, h5py.Dataset]:
        """The datasets that each frame changes."""
        return {name: file[name] for name in (*self.fields, TIME, FRAME_COUNT)}

    def _fit(self, field: str, axes: Sequence[str]) -> bool:
        shape = self.fields[field][0]
        return shape[len(shape) - len(axes) :] == tuple(len(self.axes[name]) for name in axes)


def _scale(file: h5py.File, name: str, values: np.ndarray, **options: Any) -> h5py.Dataset:
    scale = file.create_dataset(name, data=values, **options)
    scale.make_scale(name)
    return scale


def _allocate(
    file: h5py.File, name: str, count: int, shape: tuple[int, ...], dtype: np.dtype
) -> h5py.Dataset:
    """A dataset whose space is reserved but not filled, in chunks so that it can shrink."""
    import h5py

    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    pieces = math.ceil(math.prod(shape) * dtype.itemsize / _LARGEST_CHUNK)
    return file.create_dataset(
        name,
        shape=(count, *shape),
        maxshape=(None, *shape),
        dtype=dtype,
        chunks=(1, *(math.ceil(length / pieces) for length in shape[:1]), *shape[1:]),
        dcpl=properties,
    )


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
