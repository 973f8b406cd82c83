"""The file from which a stopped run goes on."""

import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import wavesim as ws
from wavesim.storage import PathLike

from .setups import ChangedSetupError
from .spectrum import Spectrum
from .timeline import Timeline
from .values import POSITIVE, State, number, whole_number

_KIND, _VERSION = "simulation checkpoint", 1
_SHORTEST_PAUSE = 1.0  # s
_PAUSE_PER_SAVE = 30  # times as long as a save takes
# Each save rewrites the records. Past this size they must grow by a share first, or a run's cost
# would go with the square of its length.
_SMALL_RECORDS, _RECORD_GROWTH = 2**24, 1 / 16


class Checkpoint:
    """An HDF5 file with all that `Simulation.resume` needs, which each save replaces whole.

    A run saves at its start, after each `every` steps or so many `seconds`, at its end, and on
    Ctrl-C or SIGTERM. With neither given it saves once a second, or as much more seldom as keeps
    saving to a thirtieth of its time.
    """

    def __init__(
        self, path: PathLike, *, every: int | None = None, seconds: float | None = None
    ) -> None:
        self.path = Path(path)
        self.every = None if every is None else whole_number(every, "every", 1)
        self.seconds = None if seconds is None else number(seconds, "seconds", POSITIVE)

    def __repr__(self) -> str:
        return f"Checkpoint({str(self.path)!r}, every={self.every}, seconds={self.seconds})"

    def files(self) -> list[Path]:
        """The files that hold a checkpoint, newest first.

        A run that found an earlier one at `path` keeps its own at `NAME.partial.h5` until it ends.
        """
        paths = ws.storage.partial_path(self.path), self.path
        return ws.mpi.on_first(lambda: [path for path in paths if path.exists()])


@dataclass
class Saved:
    """What a checkpoint holds.

    Attributes:
        run: A hash of all that decides the run, which its file of frames carries too.
        setup: The fingerprint of the set-up.
        functions: The fingerprint of what the user's functions compute, if there are any.
        timeline: The steps that the run set out to take.
        initial: The complete state at the start, or nothing if that was all zeros.
        spectrum: What the step and the layers were chosen from.
        output: The name of the file of frames.
        step: The number of steps done.
        carry: The integrator's state and history after those.
        records: The rows of each record so far.
        sampled: The times of those rows, for records that an adaptive method interpolates.
        variables: The values of the variables that the run changes, such as a generator's.
    """

    run: str
    setup: dict
    functions: dict
    timeline: Timeline
    initial: State
    spectrum: Spectrum | None
    output: str | None
    step: int
    carry: Any
    records: State
    sampled: State
    variables: list

    def write(self, path: Path) -> None:
        """Replace the file at `path`."""
        ws.mpi.on_first(lambda: ws.save(path, {"kind": _KIND, "version": _VERSION, **vars(self)}))

    @classmethod
    def read(cls, path: Path) -> Saved:
        """Load a checkpoint, or say why the file is not one."""
        tree = ws.load(path, split=True)
        if not isinstance(tree, dict) or str(tree.get("kind")) != _KIND:
            raise ws.storage.StorageError(
                f"{path} holds other values than a simulation's checkpoint. Name another file."
            )
        try:
            if tree["version"] > _VERSION:
                raise ws.storage.StorageError(
                    f"{path} is a checkpoint of version {tree['version']:d}, and this wavesim "
                    f"reads up to version {_VERSION}. Upgrade wavesim."
                )
            saved = cls(*(tree[field.name] for field in fields(cls)))
            saved.timeline = Timeline(**tree["timeline"])
            saved.spectrum = tree["spectrum"] and Spectrum(**tree["spectrum"])
            saved._check()
        except ws.storage.StorageError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise damaged(path) from error
        return saved

    def _check(self) -> None:
        texts = [self.run, *self.setup.values(), *self.functions.values()]
        tables = (self.initial, self.records, self.sampled)
        arrays = [*ws.tree.leaves(self.carry), *self.variables]
        arrays += [array for table in tables for array in table.values()]
        if not (
            all(isinstance(text, str) for text in texts)
            and all(isinstance(array, ws.Tensor) for array in arrays)
            and all(isinstance(count, int | float) for count in self.timeline)
            and isinstance(self.step, int)
            and 0 <= self.step <= self.timeline.steps
        ):
            raise ValueError("an entry is of the wrong kind")


def damaged(path: Path) -> Exception:
    """The error for a checkpoint whose parts do not fit together."""
    return ws.storage.StorageError(
        f"{path} is not a whole checkpoint of this simulation. Copy it again, or start a new run."
    )


def refuse_changes(path: Path, changes: list[str]) -> None:
    """Raise if the set-up differs from a checkpoint's in any of these ways."""
    if changes:
        raise ChangedSetupError(
            f"Cannot resume from {path}, because the set-up has changed: {'; '.join(changes)}. "
            "Change it back, or start a new run."
        )


class Keeper:
    """Saves one run's checkpoints when they are due. `path` is the file that it resumes, if any.

    Attributes:
        path: The file that it writes.
        step: The step of the last checkpoint.
    """

    def __init__(
        self, checkpoint: Checkpoint, contents: Callable[[], Saved], path: Path | None, step: int
    ) -> None:
        self._checkpoint, self._contents, self.step = checkpoint, contents, step
        self._partial = ws.storage.partial_path(checkpoint.path)
        self.path = path or (self._partial if checkpoint.files() else checkpoint.path)
        self._last, self._cost = time.monotonic(), 0.0
        self._record_bytes = self._state_bytes = 0

    def is_due(self, step: int, record_bytes: int) -> bool:
        """Whether to save at this step, when the records have come to this size."""
        every, pause = self._checkpoint.every, self._checkpoint.seconds
        if every is None and pause is None:
            pause = max(_SHORTEST_PAUSE, _PAUSE_PER_SAVE * self._cost)
        if pause is not None and ws.mpi.largest(time.monotonic() - self._last >= pause):
            return True
        new = record_bytes - self._record_bytes + self._state_bytes
        worthwhile = record_bytes < _SMALL_RECORDS or new >= _RECORD_GROWTH * record_bytes
        return every is not None and step % every == 0 and worthwhile

    def save(self, *, first: Callable[[], None] | None = None) -> None:
        """Write a checkpoint. What must be done `first` counts toward its cost."""
        began = time.monotonic()
        if first is not None:
            first()
        saved = self._contents()
        saved.write(self.path)
        self.step, self._last = saved.step, time.monotonic()
        self._cost = self._last - began
        self._record_bytes, self._state_bytes = size_of(saved.records), size_of(saved.carry)

    def finish(self) -> None:
        """Let a finished run's checkpoint take the place of the earlier one."""
        if self.path == self._partial:
            self.path = ws.mpi.on_first(lambda: self.path.replace(self._checkpoint.path.resolve()))


def size_of(tensors: Any) -> int:
    """The bytes in a tree of tensors."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in ws.tree.leaves(tensors))
