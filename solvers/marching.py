"""The time loop of one run."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

import wavesim as ws

from . import blowups
from .equations.base import BaseEquation
from .errors import StabilityError
from .integrators.base import Stepper
from .records import Gauge
from .stability import is_stable
from .timeline import Timeline
from .values import State, Value, require

# A stretch ends after this much work, so that Python can notice a blow-up or show progress,
_UPDATES, _UPDATES_WITH_PROGRESS = 2**31, 2**28
# and before its tables of times, signals and records hold this many values.
_TABLE_SIZE = 2**21
_STEPS_BETWEEN_LIMIT_CHECKS = 8
_WORTH_COMPILING = 2**21  # values


def once(function: Callable[[Any, Any], Any], t: float, values: Any) -> Any:
    """Call a part of a stepper outside the loop: compiled, if the arrays are large."""
    large = sum(leaf.size for leaf in ws.tree.leaves(values)) >= _WORTH_COMPILING
    return (ws.function(function) if large else function)(t, values)


class March:
    """Takes a stepper along a timeline in stretches, each of them one compiled loop.

    `gauges` holds what to measure, with the number of steps between its rows. `limit` is the
    largest stable `dt * radius`, for an equation whose radius must be watched.
    """

    def __init__(
        self,
        equation: BaseEquation,
        stepper: Stepper,
        timeline: Timeline,
        initial: State,
        gauges: Mapping[str, tuple[Gauge, int]],
        limit: float | None,
    ) -> None:
        self.equation, self.stepper, self.timeline, self.limit = equation, stepper, timeline, limit
        self.initial, self.names, self.gauges = initial, list(gauges), list(gauges.values())
        if limit is not None:
            self.gauges.append((Gauge(self._radius, equation.fields), _STEPS_BETWEEN_LIMIT_CHECKS))
        self.stride = math.gcd(*(every for _, every in self.gauges))  # 0 with nothing to measure
        self.first_rows = [gauge.measure(timeline.start, initial) for gauge, _ in self.gauges]

    def stretches(self, stop_every: int | None, *, brief: bool) -> Iterator[tuple[int, Any, State]]:
        """Yield the step reached, the carry and the records' new rows, starting with step 0.

        It stops at every multiple of `stop_every`, and if `brief` often enough to show progress.
        """
        timeline, step, longest = self.timeline, 0, self._longest(brief)
        carry = once(self.stepper.start, timeline.start, self.initial)
        yield 0, carry, {k: row[None] for k, row in zip(self.names, self.first_rows, strict=False)}
        while step < timeline.steps:
            # A derivative keeps to its memory budget loop by loop, so it gets the rest as one.
            whole = ws.is_tracing() or any(map(ws.is_transformed, ws.tree.leaves(carry)))
            stop = timeline.steps if whole else min(step + longest, timeline.steps)
            if stop_every is not None:
                stop = min(stop, (step // stop_every + 1) * stop_every)
            carry, rows = self._checked(carry, step, stop)
            step = stop
            yield step, carry, dict(zip(self.names, rows, strict=False))

    def _longest(self, brief: bool) -> int:
        stride, updates = self.stride or 1, _UPDATES_WITH_PROGRESS if brief else _UPDATES
        inputs = ws.tree.leaves(self.stepper.inputs(np.array([self.timeline.start])))
        per_step = 16 + sum(x.size for x in inputs) + sum(x.size for x in self.first_rows) / stride
        cells = sum(field.size for field in self.initial.values())
        longest = max(int(min(updates / cells, _TABLE_SIZE / per_step)), 16)
        return longest - longest % stride if longest > stride else longest

    def _checked(self, carry: Any, start: int, stop: int) -> tuple[Any, list[ws.Tensor]]:
        result = after, rows = self._advance(carry, start, stop)
        if self.limit is not None and rows and len(rows[-1]):
            result = self._within_limit(result, rows[-1], start, self.limit)
        fields = self.stepper.fields
        if not blowups.is_finite(fields(after)):
            step, broken = blowups.first_bad_step(self._unmeasured, fields, carry, start, stop)
            raise blowups.blow_up(self.equation, fields(broken), step, self.timeline.time(step))
        return blowups.finite_at_run_time(result, fields(after), stop)

    def _advance(self, carry: Any, start: int, stop: int) -> tuple[Any, list[ws.Tensor]]:
        """The carry at `stop`, and each gauge's rows after `start`, if there are any."""
        stride = self.stride
        if not stride or start // stride == stop // stride:
            return self._unmeasured(carry, start, stop), []
        aligned, last, pieces = start + -start % stride, stop - stop % stride, []
        for first, end, length in ((start, aligned, aligned - start), (aligned, last, stride)):
            if end > first:
                carry, rows = self._measured(carry, first, end, length)
                pieces.append(rows)
        kept = []
        for (_, every), *parts in zip(self.gauges, *pieces, strict=True):
            skip = every // stride  # the first row was taken at the first multiple of the stride
            kept.append(ws.concat(parts)[(-(start // stride) - 1) % skip :: skip])
        return self._unmeasured(carry, last, stop), kept

    def _inputs(self, start: int, stop: int) -> Any:
        return self.stepper.inputs(self.timeline.time(np.arange(start, stop) + 1))

    def _step(self, counted: tuple[Value, Any], inputs: Any) -> tuple[tuple[Value, Any], None]:
        # Steps are counted in a Python float, so that the time is exact and never widens float32.
        done, carry = counted
        return (done + 1.0, self.stepper.step(self.timeline.time(done), carry, inputs)), None

    def _unmeasured(self, carry: Any, start: int, stop: int) -> Any:
        if stop == start:
            return carry
        inputs = self._inputs(start, stop)
        (_, carry), _ = ws.scan(self._step, (float(start), carry), inputs, length=stop - start)
        return carry

    def _measured(self, carry: Any, start: int, stop: int, length: int) -> Any:
        """Step in blocks of `length`, and measure after each."""
        inputs, blocks = self._inputs(start, stop), (stop - start) // length
        if self.stride > 1:
            inputs = ws.tree.map(lambda x: x.reshape((blocks, length, *x.shape[1:])), inputs)

        def block(counted: tuple[Value, Any], inputs: Any) -> Any:
            if self.stride > 1:
                counted, _ = ws.scan(self._step, counted, inputs, length=length)
            else:
                counted, _ = self._step(counted, inputs)
            return counted, [self._measure(k, *counted) for k in range(len(self.gauges))]

        (_, carry), rows = ws.scan(block, (float(start), carry), inputs, length=blocks)
        return carry, rows

    def _measure(self, number: int, done: Value, carry: Any) -> ws.Tensor:
        (gauge, every), like = self.gauges[number], self.first_rows[number]
        t = self.timeline.time(done)

        def take() -> ws.Tensor:
            row = gauge.measure(t, self.stepper.state(t, carry, gauge.fields))
            return ws.astype(row, like.dtype)

        if every == self.stride or not gauge.costly:
            return take()
        return ws.cond(done % every == 0, take, lambda: ws.zeros(like.shape, dtype=like.dtype))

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
