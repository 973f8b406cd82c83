"""The time loop of one run."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import wavesim as ws

from . import blowups
from .equations.base import BaseEquation
from .errors import StabilityError
from .integrators.base import Stepper
from .records import Gauge
from .series import Pick, Series, filled
from .stability import is_stable
from .timeline import Timeline
from .values import State, Value, require

# A stretch ends after this much work, so that Python can notice a blow-up,
_UPDATES = 2**31
# but not before so many steps, since starting and checking one costs as much as ten,
_FEWEST_STEPS = 256
# and before its tables of times, signals and records hold this many values.
_TABLE_SIZE = 2**21
_STEPS_AHEAD = 1000  # for which short stretches share one table
_STEPS_BETWEEN_LIMIT_CHECKS = 8
_BETWEEN_EXCHANGES = 64  # steps, on MPI ranks
# A gradient runs an inner loop once more, which costs more than reading a few probes at each step.
_LONGEST_FLATTENED, _CELLS_PER_PROBE = 5, 128
_SHORTEST_WAIT, _LEAST_WAITING_UPDATES = 64, 2**28
_WORTH_COMPILING = 2**21  # values
# A brief stretch starts with no more work than this, and grows or shrinks by a factor if it takes
# too short or too long. Each new length costs a trace.
_FIRST_UPDATES, _FIRST_STEPS, _FACTOR = 2**24, 16, 8
_TOO_SHORT, _TOO_LONG = 0.1, 2.0  # s

_Loop = Callable[..., tuple[Any, list[ws.Tensor]]]


def once(function: Callable[[Any, Any], Any], t: float, values: Any) -> Any:
    """Call a part of a stepper outside the loop: compiled, if the arrays are large."""
    large = sum(leaf.size for leaf in ws.tree.leaves(values)) >= _WORTH_COMPILING
    return (ws.function(function) if large else function)(t, values)


class _Pace:
    """How long the stretches are: `longest`, or if `brief` what takes well under a second."""

    def __init__(self, longest: int, cells: int, stride: int, brief: bool) -> None:
        self._longest, self._stride, self._brief, self._slow = longest, stride, brief, False
        first = max(min(_FIRST_UPDATES // cells, _FIRST_STEPS), 1)
        self._length = first if brief else longest

    def end(self, step: int) -> int:
        """Where the stretch from `step` ends: on a record's step, if it passes one."""
        end = step + self._length
        return end - end % self._stride if self._length >= self._stride else end

    def learn(self, steps: int, seconds: float) -> None:
        """Take note of how long a stretch took. One slow stretch may have been compiling."""
        if not self._brief:
            return
        seconds = ws.mpi.largest(seconds)
        if seconds < _TOO_SHORT and 2 * steps > self._length:
            self._length = min(self._length * _FACTOR, self._longest)
        elif seconds > _TOO_LONG and self._slow:
            self._length = max(self._length // _FACTOR, 1)
        self._slow = seconds > _TOO_LONG


class _Table:
    """The stepper's inputs for a span of steps."""

    def __init__(self, stepper: Stepper, timeline: Timeline) -> None:
        self._stepper, self._timeline = stepper, timeline
        self._start = self._stop = 0
        self._values: Any = None

    def covers(self, start: int, stop: int) -> bool:
        return self._start <= start and stop <= self._stop

    def fill(self, start: int, stop: int) -> None:
        self._start, self._stop = start, stop
        self._values = self._stepper.inputs(self._timeline.time(np.arange(start, stop) + 1))

    def rows(self, start: int, stop: int) -> Any:
        if (start, stop) == (self._start, self._stop):
            return self._values
        return ws.tree.map(lambda x: x[start - self._start : stop - self._start], self._values)


class March:
    """Takes a stepper along a timeline in stretches, each of them one compiled loop.

    `series` holds what to measure. `limit` is the largest stable `dt * radius`, for an equation
    whose radius must be watched.
    """

    def __init__(
        self,
        equation: BaseEquation,
        stepper: Stepper,
        timeline: Timeline,
        initial: State,
        series: Mapping[str, Series],
        limit: float | None,
    ) -> None:
        self.equation, self.stepper, self.timeline, self.limit = equation, stepper, timeline, limit
        self.initial, self.names, self.series = initial, list(series), list(series.values())
        if limit is not None:
            gauge = Gauge(self._radius, equation.fields)
            radius = gauge.measure(timeline.start, initial)
            self.series.append(Series(gauge, radius, _STEPS_BETWEEN_LIMIT_CHECKS))
        self.stride = math.gcd(*(one.every for one in self.series))  # 0 with nothing to measure
        self._split = equation.grid if equation.grid and equation.grid.is_split else None
        self._is_cheap = not any(one.costly for one in self.series)
        if self._split and self.stride < _BETWEEN_EXCHANGES and self._is_cheap:
            self.stride = min(self.stride, 1)  # since each inner loop would start with an exchange
        self._cells = max(sum(field.size for field in initial.values()), 1)
        inputs = ws.tree.leaves(stepper.inputs(np.array([timeline.start])))
        rows = sum(one.first.size * one.rows_per_step(self.stride) for one in self.series)
        per_step = 16 + sum(x.size for x in inputs) + rows
        worthwhile = max(_UPDATES / self._cells, _FEWEST_STEPS)
        self._longest = max(int(min(worthwhile, _TABLE_SIZE / per_step)), 16)

    def start(self) -> tuple[Any, State]:
        """The carry at step 0, and the records' first rows."""
        rows = {name: one.first[None] for name, one in zip(self.names, self.series, strict=False)}
        return once(self.stepper.start, self.timeline.start, self.initial), rows

    def stretches(
        self, step: int, carry: Any, stops: Sequence[int], *, brief: bool
    ) -> Iterator[tuple[int, Any, State]]:
        """Go on from `step`, and yield each step reached, its carry and the records' new rows.

        It stops at every multiple of each of `stops`, and if `brief` also about once a second.
        """
        timeline, pace = self.timeline, _Pace(self._longest, self._cells, self.stride or 1, brief)
        table = _Table(self.stepper, timeline)
        # Stretches share its traces. A run in one piece uses it too, so as to round the same way.
        compiled = ws.function(self._loop)

        def loop(carry: Any, start: int, stop: int, length: int = 0) -> tuple[Any, list[ws.Tensor]]:
            if stop == start:
                return carry, []
            function = self._loop if whole else compiled
            picks = self._picks(start, stop, length, whole) if length else []
            given = table.rows(start, stop), [pick.slots for pick in picks]
            rooms = tuple(pick.room for pick in picks)
            carry, rows = function(float(start), carry, *given, rooms, stop - start, length)
            return carry, [made[pick.kept] for made, pick in zip(rows, picks, strict=True)]

        while step < timeline.steps:
            # A derivative keeps to its memory budget loop by loop, so it gets the rest as one.
            whole = ws.is_tracing() or any(map(ws.is_transformed, ws.tree.leaves(carry)))
            if whole and self._is_better_flat():
                self.stride = 1
            ends = [timeline.steps, *((step // every + 1) * every for every in stops)]
            stop = min(ends) if whole else self._at_long_wait(step, min(*ends, pace.end(step)))
            if not table.covers(step, stop):
                reach = min(self._longest, _STEPS_AHEAD, timeline.steps - step)
                table.fill(step, max(stop, step + reach))
            began = time.perf_counter()
            carry, rows = self._checked(loop, carry, step, stop)
            pace.learn(stop - step, time.perf_counter() - began)
            step = stop
            yield step, carry, dict(zip(self.names, rows, strict=False))

    def _picks(self, start: int, stop: int, length: int, whole: bool) -> list[Pick]:
        ends, exact = np.arange(start, stop, length) + length, whole or self._is_long(stop - start)
        return [one.pick(ends, self.stride, exact=exact) for one in self.series]

    def _is_long(self, steps: Any) -> Any:
        """Whether so many steps repay a loop and a trace of their own."""
        return steps >= max(_SHORTEST_WAIT, _LEAST_WAITING_UPDATES // self._cells)

    def _at_long_wait(self, step: int, stop: int) -> int:
        """`stop`, or where a long wait for a rare row starts or ends.

        A loop that takes no such row needs no branch, and so it can have time tiles.
        """
        stride = self.stride
        rare = [one for one in self.series if one.skips(stride)]
        if not rare or not self._is_long(stop - step - stride):
            return stop
        ends = np.arange(step - step % stride, stop - stride + 1, stride) + stride
        due = np.unique(np.concat([ends[one.due(ends, stride)] for one in rare]))
        starts, stops = np.append(step, due), np.append(due - stride, stop)
        for wait in np.flatnonzero(self._is_long(stops - starts)):
            return int(starts[wait] if wait else stops[0])
        return stop

    def _is_better_flat(self) -> bool:
        few = _CELLS_PER_PROBE * sum(one.first.size for one in self.series) <= self._cells
        return self._is_cheap and few and 1 < self.stride <= _LONGEST_FLATTENED

    def _checked(
        self, loop: _Loop, carry: Any, start: int, stop: int
    ) -> tuple[Any, list[ws.Tensor]]:
        result = after, rows = self._advance(loop, carry, start, stop)
        if self.limit is not None and rows and len(rows[-1]):
            result = self._within_limit(result, rows[-1], start, self.limit)
        fields = self.stepper.fields
        if not blowups.is_finite(fields(after)):
            step, broken = blowups.first_bad_step(
                lambda *span: loop(*span)[0], fields, carry, start, stop
            )
            raise blowups.blow_up(self.equation, fields(broken), step, self.timeline.time(step))
        return blowups.finite_at_run_time(result, fields(after), stop)

    def _advance(
        self, loop: _Loop, carry: Any, start: int, stop: int
    ) -> tuple[Any, list[ws.Tensor]]:
        """The carry at `stop`, and each gauge's rows after `start`, if there are any."""
        stride = self.stride
        if not stride or start // stride == stop // stride:
            return loop(carry, start, stop)
        aligned, last, pieces = start + -start % stride, stop - stop % stride, []
        for first, end, length in ((start, aligned, aligned - start), (aligned, last, stride)):
            if end > first:
                carry, rows = loop(carry, first, end, length)
                pieces.append(rows)
        kept = [ws.concat(parts) for parts in zip(*pieces, strict=True)]
        return loop(carry, last, stop)[0], kept

    def _step(self, counted: tuple[Value, Any], inputs: Any) -> tuple[tuple[Value, Any], None]:
        # Steps are counted in a Python float, so that the time is exact and never widens float32.
        done, carry = counted
        if self._split is not None:
            carry = ws.tree.map(self._split.split, carry)
        return (done + 1.0, self.stepper.step(self.timeline.time(done), carry, inputs)), None

    def _loop(
        self,
        done: Value,
        carry: Any,
        inputs: Any,
        slots: Sequence[np.ndarray | None],
        rooms: Sequence[int | None],
        steps: int,
        length: int,
    ) -> Any:
        """Take `steps` steps. Unless `length` is 0, measure after each block of so many.

        A series with a room has a row only for the blocks to which its `slots` give one.
        """
        if not length:
            return ws.scan(self._step, (done, carry), inputs, length=steps)[0][1], []
        blocks = steps // length
        if self.stride > 1:
            inputs = ws.tree.map(lambda x: x.reshape((blocks, length, *x.shape[1:])), inputs)

        def block(held: Any, given: Any) -> Any:
            (counted, rare), (inputs, slots) = held, given
            if self.stride > 1:
                counted, _ = ws.scan(self._step, counted, inputs, length=length)
            else:
                counted, _ = self._step(counted, inputs)
            rare, rows = dict(rare), {}
            for k, one in enumerate(self.series):
                take = partial(self._measure, one, *counted)
                if rooms[k] is None:
                    rows[k] = take()
                elif rooms[k]:
                    rare[k] = filled(rare[k], slots[k], take)
            return (counted, rare), rows

        blank = {k: self.series[k].blank(room) for k, room in enumerate(rooms) if room is not None}
        start = (done, carry), {k: rows for k, rows in blank.items() if len(rows)}
        ((_, carry), rare), rows = ws.scan(block, start, (inputs, slots), length=blocks)
        made = blank | rare | rows
        return carry, [made[k] for k in range(len(rooms))]

    def _measure(self, series: Series, done: Value, carry: Any) -> ws.Tensor:
        t, gauge = self.timeline.time(done), series.gauge
        row = gauge.measure(t, self.stepper.state(t, carry, gauge.fields))
        return ws.astype(row, series.first.dtype)

    def _radius(self, t: Value, state: State) -> ws.Tensor:
        return ws.stop_gradient(self.equation.spectrum(t, state).radius)

    def _within_limit(self, value: Any, radii: ws.Tensor, start: int, limit: float) -> Any:
        dt, every = self.timeline.dt, _STEPS_BETWEEN_LIMIT_CHECKS
        too_fast = ~is_stable(dt, radii, limit) & ws.isfinite(radii)
        first = ws.argmax(too_fast)
        message = (
            f"By step {{}} the state had changed so much that dt={dt:.6g} was above the stable "
            "limit of {:.6g}. Pass a smaller dt."
        )
        details = (start // every + 1 + first) * every, limit / radii[first]
        return require(value, ~ws.any(too_fast), message, *details, error=StabilityError)
