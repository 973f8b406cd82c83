"""At which steps a run takes a record's rows, and how its loop collects them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import wavesim as ws

from .cubics import Cubics
from .records import Gauge
from .values import State

# Sizes in values. Beside a step with less than the first two, a branch takes long.
_LONG_ROW, _MANY_CELLS, _WORTH_THINNING = 2**8, 2**12, 2**22


class Pick(NamedTuple):
    """How a loop of blocks collects one series.

    Attributes:
        kept: Those of the loop's rows that are wanted.
        room: How many rows the loop fills in. With None, it takes one after each block.
        slots: For each block, which row it fills in, or -1.
    """

    kept: slice | np.ndarray
    room: int | None = None
    slots: np.ndarray | None = None


class Series(NamedTuple):
    """What a run measures for one record.

    Attributes:
        gauge: How.
        first: The row at the start.
        every: The steps between rows.
        steps: The only steps whose rows are wanted, if that is not all of them.
        branches: Whether the loop asks at each block if a row is due, even if all are.
    """

    gauge: Gauge
    first: ws.Tensor
    every: int
    steps: np.ndarray | None = None
    branches: bool = False

    @property
    def costly(self) -> bool:
        """Whether skipping it between its steps is worth a branch in the loop."""
        return self.gauge.costly or (self.gauge.whole and self.first.size >= _LONG_ROW)

    def at_times(self, cubics: Cubics, start: float, initial: State, *, resumable: bool) -> Series:
        """This series with only the rows that `cubics` reads, where that saves much.

        A checkpoint needs every row, since the run that resumes may ask for other times. So that
        it rounds as any other run does, only sizes decide whether the loop branches.
        """
        if ws.runs_in_python():  # A user's function may then be one that cannot be traced.
            return self
        cells = sum(field.size for field in initial.values())
        if not self.costly or (self.first.size < _LONG_ROW and cells < _MANY_CELLS):
            is_long = self.first.size * cubics.rows >= _WORTH_THINNING
            return self._replace(steps=cubics.thin()) if is_long and not resumable else self
        # One that draws random numbers must draw the same with a checkpoint and without.
        whole = resumable or ws.storage.has_state(self.gauge.measure, start, initial)
        return self._replace(steps=None if whole else cubics.thin(), branches=True)

    def skips(self, stride: int) -> bool:
        """Whether a loop with blocks of `stride` steps takes its rows in a branch."""
        return self.branches or (self.costly and self.every != stride)

    def rows_per_step(self, stride: int) -> float:
        """How many rows such a loop holds for each of its steps, but for a few chosen ones."""
        if not self.skips(stride):
            return 1 / stride
        return 1 / self.every if self.steps is None else 0.0

    def due(self, ends: np.ndarray, stride: int) -> slice | np.ndarray:
        """Which of the blocks that end at these steps give it a row."""
        if self.steps is not None:
            return np.flatnonzero(np.isin(ends, self.steps))
        skip = self.every // stride
        return slice(-(int(ends[0]) // stride) % skip, None, skip)

    def pick(self, ends: np.ndarray, stride: int, *, exact: bool) -> Pick:
        """For blocks that end at these steps. Unless `exact`, it has room to share a trace."""
        due = self.due(ends, stride)
        if not self.skips(stride):
            return Pick(due)
        slots = np.full(len(ends), -1)
        room = count = len(slots[due])
        slots[due] = np.arange(count)
        if not exact and self.steps is None:
            room = math.ceil(len(ends) * stride / self.every)
        elif not exact:
            room = 1 << max(count - 1, 0).bit_length()
        return Pick(slice(count), room, slots if room else None)

    def blank(self, count: int) -> ws.Tensor:
        """Room for so many rows."""
        return ws.zeros((count, *self.first.shape), dtype=self.first.dtype)


def filled(rows: ws.Tensor, slot: ws.Tensor, take: Callable[[], ws.Tensor]) -> ws.Tensor:
    """`rows` with a new one in a blank `slot`, unless that is negative."""

    def write() -> ws.Tensor:
        # Adding to zeros, unlike writing, leaves the cotangent as it is on the way back.
        place = rows.at[ws.clip(slot, 0, len(rows) - 1)]
        return place.add(take()) if rows.dtype.kind in "fc" else place.set(take())

    return ws.cond(slot >= 0, write, lambda: rows)
