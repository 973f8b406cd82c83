"""Writing a run's fields to a file as it goes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.storage import FrameWriter, PathLike, SavedFrames

from .boundaries import AXES
from .checkpoints import Saved
from .errors import SetupError
from .running import Run
from .values import State, choose, whole_number

_FACES = "{}_face"


class Snapshots:
    """An HDF5 file of `fields` (by default all) at the start and after each `every` steps.

    Each field is a dataset (time, x, y, z) with dimension scales. `units` has units by the name of
    a field, of an axis, or "time". `attributes` holds strings and numbers to keep with them.

    With `max_frames`, frames lie 5, 10, 50, 100... times further apart if more would not fit. A
    run that is resumed to a later end then thins its earlier frames to match.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        fields: str | Sequence[str] | None = None,
        every: int = 1,
        max_frames: int | None = None,
        units: Mapping[str, str] | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        self.path = Path(path)
        self.fields = (fields,) if isinstance(fields, str) else fields and tuple(fields)
        if fields is not None and not fields:
            raise SetupError("Snapshots needs at least one field. Leave fields= out for all.")
        self.every = whole_number(every, "every", 1)
        self.max_frames = None if max_frames is None else whole_number(max_frames, "max_frames", 2)
        if not isinstance(units, Mapping | None):
            raise SetupError(f'units takes units by name, as in {{"u": "m"}}, not {units!r}.')
        self.units = dict(units or {})
        self.attributes = dict(attributes or {})

    def __repr__(self) -> str:
        return f"Snapshots({str(self.path)!r}, fields={self.fields}, every={self.every})"

    def interval(self, steps: int) -> int:
        """The steps between frames in a run of this length. Each choice divides the next."""
        every, factors = self.every, itertools.cycle((5, 2))
        while self.max_frames is not None and steps // every >= self.max_frames:
            every *= next(factors)
        return every


class Film:
    """The frames of the run that `mark` identifies, which may go on from a `resumed` checkpoint.

    Attributes:
        every: The steps between frames.
        fields: The names of the fields that are written.
    """

    def __init__(
        self, output: Snapshots, run: Run, mark: str | None, resumed: Saved | None
    ) -> None:
        equation, initial, timeline = run.equation, run.initial, run.timeline
        self._output, self._run, self._equation, self._timeline = output, run, equation, timeline
        known = equation.field_names(initial)
        self.fields = list(dict.fromkeys(choose(k, known, "field") for k in output.fields or known))
        self.every = output.interval(timeline.steps)
        self._steps = range(0, timeline.steps + 1, self.every)
        self._writer: FrameWriter | None = None  # under MPI, on rank 0 alone
        fields = {name: (x.shape, x.dtype) for name, x in self._cropped(initial).items()}
        attributes = {**run.setup().parameters(), "every": self.every, **output.attributes}
        if equation.grid is not None and equation.grid.obstacles is not None:
            attributes.setdefault("obstacles", equation.grid.obstacles.view(np.uint8))
        ws.mpi.on_first(lambda: self._prepare(fields, attributes, mark, resumed))
        self._due = range(0)

    def _prepare(
        self,
        fields: dict[str, Any],
        attributes: dict[str, Any],
        mark: str | None,
        resumed: Saved | None,
    ) -> None:
        earlier: Iterator[dict[str, Any]] = iter(())
        if resumed is not None:
            source = self._find_earlier(resumed)
            if source is not None and self._is_finished(source):
                return
            earlier = earlier if source is None else self._read(source, resumed.step)
        axes, labels = self._axes()
        self._writer = ws.storage.FrameWriter(
            self._output.path,
            fields=fields,
            axes=axes,
            labels=labels,
            times=self._times(self._steps),
            attributes=attributes,
            units=self._units(self._equation.field_names(self._run.initial), axes),
            run=mark,
            start_with=earlier,
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the file open, unless it is already all that this run would write."""
        writer = self._writer
        with ws.mpi.entered_by_first(lambda: writer or ws.storage.claim(self._output.path)):
            self._due = ws.mpi.on_first(
                lambda: self._steps[writer.frames_written :] if writer else range(0)
            )
            yield

    def write_if_due(self) -> None:
        """Write the run's present state, if it is the next frame."""
        if self._run.step in self._due[:1]:
            writer, frame = self._writer, self._cropped(self._run.state(self.fields))
            ws.mpi.on_first(lambda: writer.write(frame) if writer else None)
            self._due = self._due[1:]

    def sync(self) -> None:
        """Put the frames so far on the disk, before a checkpoint counts on them."""
        ws.mpi.on_first(lambda: self._writer.sync() if self._writer else None)

    def _cropped(self, state: State) -> dict[str, Any]:
        grid = self._equation.grid
        return {k: state[k] if grid is None else grid.crop(state[k]) for k in self.fields}

    def _axes(self) -> tuple[dict[str, np.ndarray], dict[str, list[str]]]:
        """Every axis, and those of each field. One on cell faces has its own."""
        grid, labels = self._equation.grid, {}
        if grid is None:
            return {}, {}
        axes = dict(zip(AXES, grid.axes, strict=False))
        for name in self.fields:
            faces = self._equation.staggering.get(name, ())
            labels[name] = [
                _FACES.format(AXES[k]) if k in faces else AXES[k] for k in range(grid.ndim)
            ]
            axes.update(zip(labels[name], grid.axes_of(faces), strict=True))
        return axes, labels

    def _units(self, known: list[str], axes: Mapping[str, Any]) -> dict[str, str]:
        given = self._output.units
        for name in given:
            choose(name, [*known, "time", *axes], "name in units")
        units = {_FACES.format(axis): given[axis] for axis in AXES if axis in given} | given
        return {k: unit for k, unit in units.items() if k in (*self.fields, "time", *axes)}

    def _times(self, steps: range) -> np.ndarray:
        return self._timeline.time(np.arange(steps.start, steps.stop, steps.step))

    def _between(self, first: int, last: int) -> range:
        return range(first + -first % self.every, last + 1, self.every)

    def _find_earlier(self, resumed: Saved) -> Path | None:
        """The file with this run's frames up to the checkpoint. A new file starts from there."""
        path, step, timeline = self._output.path, resumed.step, self._timeline
        fault = None
        for candidate in filter(Path.exists, (ws.storage.partial_path(path), path)):
            try:
                with open_snapshots(candidate) as saved:
                    if saved.run != resumed.run or not (len(saved.times) or saved.complete):
                        continue
                    held, fields = saved.times, list(saved.fields)
            except ws.storage.StorageError as error:
                fault = fault or (str(error) if resumed.output == path.name else None)
                continue
            first = round((held[0] - timeline.start) / timeline.dt) if len(held) else step
            wanted = self._times(self._between(min(first, step), step))
            held = held[held <= timeline.time(step)]
            thinned = self._output.max_frames is not None or len(held) == len(wanted)
            if fields == self.fields and thinned and np.isin(wanted, held).all():
                self._steps = self._between(min(first, step), timeline.steps)
                return candidate
            fault = (
                f"Up to there {candidate} has {len(held)} frames of {fields}, where every="
                f"{self.every} gives {len(wanted)} frames of {self.fields}."
            )
        if step and (fault or resumed.output == path.name):
            fault = fault or f"{path} is missing or is another run's."
            raise SetupError(
                f"Cannot go on with the frames from step {step}. {fault} Restore the file and its "
                "Snapshots, name a new file for the frames to come, or start a new run."
            )
        self._steps = self._between(step, timeline.steps)
        return None

    def _is_finished(self, source: Path) -> bool:
        with open_snapshots(source) as saved:
            whole = saved.complete and np.array_equal(saved.times, self._times(self._steps))
        return whole and source == self._output.path

    def _read(self, source: Path, last: int) -> Iterator[dict[str, Any]]:
        with open_snapshots(source) as saved:
            wanted = self._times(self._between(self._steps.start, last))
            for row in np.searchsorted(saved.times, wanted):
                yield {name: saved[name].unread(int(row)) for name in self.fields}


def open_snapshots(path: PathLike) -> SavedFrames:
    """Open a file of `Snapshots`. Index it by field, and the field by frame, to read as needed."""
    return ws.storage.open_frames(path)
