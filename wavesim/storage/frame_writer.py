"""Streaming the frames of a run to an HDF5 file.

Every dataset is laid out before the first frame, and a count of whole frames is written after
each one. No metadata changes during the run, so a killed process leaves a file that opens and
says how much of it is real.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wavesim.errors import ShapeError
from wavesim.storage.atomic import (
    PathLike,
    claim,
    make_durable,
    move_into_place,
    partial_path,
    prepare_target,
    temporary_path,
)
from wavesim.storage.container import create_file, reopen_file
from wavesim.storage.errors import StorageError, writing_errors
from wavesim.storage.frame_layout import FRAME_COUNT, RUN, TIME, Layout
from wavesim.storage.frame_reader import open_frames
from wavesim.storage.slabs import slabs

if TYPE_CHECKING:
    import h5py


class FrameWriter:
    """A context manager that writes one frame of each field for each of `times`.

    Frames go to `NAME.partial.h5`, which takes the name `path` when the last one is written. A
    run that stops early keeps its frames: at `path` if that loses nothing, and otherwise under the
    partial name, so an earlier result survives.

    Args:
        path: The file to write.
        fields: The shape and dtype of one frame, by field name.
        axes: Coordinates by axis name. They label the last axes of each field that they fit.
        times: The time of every frame that will be written.
        attributes: Strings, numbers and arrays of numbers to keep with the frames.
        units: Units by the name of a field, of an axis, or "time".
        labels: For each field that has only some of `axes`, the names of those.
        run: A mark by which a run that goes on knows its own file.
        start_with: The first frames. They may be read from the file that this one replaces.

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
        units: Mapping[str, str] | None = None,
        labels: Mapping[str, Sequence[str]] | None = None,
        run: str | None = None,
        start_with: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        self.path = self._target = Path(path)
        self.frames_written = 0
        self._layout = Layout(fields, axes, times, attributes or {}, units or {}, labels or {})
        self._planned = len(self._layout.times)
        self._run, self._first_frames = run, start_with
        self._datasets: dict[str, h5py.Dataset] = {}

    def __enter__(self) -> Self:
        target = self.path = self._target = prepare_target(self._target)
        self.frames_written = 0
        with writing_errors(target), ExitStack() as held:
            held.enter_context(claim(target))
            with temporary_path(target, ".tmp") as temporary:
                self._begin(temporary)
                self.path = temporary.replace(partial_path(target))
            self._file = held.enter_context(reopen_file(self.path))
            self._datasets = self._layout.changing(self._file)
            self._held = held.pop_all()
        return self

    def _begin(self, path: Path) -> None:
        """Make the file under another name, so that a kill meanwhile harms no frame."""
        with create_file(path, "frames", self._layout.size()) as self._file:
            if self._run is not None:
                self._file.attrs[RUN] = self._run
            self._layout.create(self._file)
            self._datasets = self._layout.changing(self._file)
            for frame in self._first_frames:
                self.write(frame)
        if self.frames_written:
            make_durable(path)

    def write(self, frame: Mapping[str, Any]) -> None:
        """Write the next frame: one array for each field."""
        number = self.frames_written
        if not self._datasets:
            raise StorageError("Frames can be written only inside `with FrameWriter(...)`.")
        if number == self._planned:
            raise StorageError(
                f"All {self._planned} frames of {self._target} are written. Pass more times."
            )
        arrays = self._layout.checked(frame)
        with writing_errors(self.path):
            # With no chunk cache these reach the system in order, and before the count.
            for name, array in arrays.items():
                dataset = self._datasets[name]
                for start, slab in slabs(array):
                    _write_row(dataset, slab.astype(dataset.dtype, copy=False), number, start)
            _write_row(self._datasets[TIME], self._layout.times[number], number)
            _write_row(self._datasets[FRAME_COUNT], np.int64(number + 1), None)
            self._file.flush()
        self.frames_written += 1

    def sync(self) -> None:
        """Wait until the frames so far are on the disk, where they outlast a power cut."""
        with writing_errors(self.path):
            make_durable(self.path)

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        complete = self.frames_written == self._planned
        try:
            with writing_errors(self._target), self._held:
                self._close()
                if (complete and error is None) or self._loses_nothing():
                    move_into_place(self.path, self._target)
                    self.path = self._target
        except OSError, RuntimeError:
            if error is None:  # otherwise the first error is the one to report
                raise
        if error is not None:
            earlier = "" if self.path == self._target else f" {self._target} is unchanged."
            error.add_note(
                f"The {self.frames_written} of {self._planned} frames written so far are in "
                f"{self.path}.{earlier}"
            )

    def _loses_nothing(self) -> bool:
        """Whether the target is free, or holds only an unfinished start of these frames."""
        if not self._target.exists():
            return True
        try:
            with open_frames(self._target) as earlier:
                same = self._run is not None and earlier.run == self._run
                same &= earlier.fields == tuple(self._layout.fields)
                written = self._layout.times[: self.frames_written]
                return same and not earlier.complete and set(earlier.times) <= set(written)
        except StorageError:
            return False

    def _close(self) -> None:
        """Drop the frames that were never written, which other tools would show as zeros."""
        datasets, self._datasets = self._datasets, {}
        with self._file:
            datasets.pop(FRAME_COUNT)[()] = self.frames_written
            if self.frames_written < self._planned:
                for dataset in datasets.values():
                    dataset.resize(self.frames_written, axis=0)


def _write_row(dataset: h5py.Dataset, values: Any, row: int | None, start: int = 0) -> None:
    """`dataset[row, start:] = values`, without indexing, which costs more than a small frame."""
    from h5py import h5s

    array = np.asarray(values, order="C")
    if row is None:
        dataset.id.write(h5s.ALL, h5s.ALL, array)
        return
    space, shape = dataset.id.get_space(), (1, *array.shape)
    space.select_hyperslab((row, start, *[0] * array.ndim)[: len(shape)], shape)
    dataset.id.write(h5s.create_simple(shape), space, array)


def save_frames(
    path: PathLike,
    fields: Mapping[str, ArrayLike],
    *,
    times: ArrayLike,
    axes: Mapping[str, ArrayLike] | None = None,
    attributes: Mapping[str, Any] | None = None,
    units: Mapping[str, str] | None = None,
) -> None:
    """Write arrays whose first axis is time, such as a run's records, as a file of frames."""
    arrays, count = {name: np.asarray(values) for name, values in fields.items()}, np.size(times)
    for name, array in arrays.items():
        if array.shape[:1] != (count,):
            raise ShapeError(f"{name!r} has shape {array.shape}, but there are {count} times.")
    with FrameWriter(
        path,
        fields={name: (array.shape[1:], array.dtype) for name, array in arrays.items()},
        axes=axes or {},
        times=times,
        attributes=attributes,
        units=units,
    ) as writer:
        for number in range(count):
            writer.write({name: array[number] for name, array in arrays.items()})
