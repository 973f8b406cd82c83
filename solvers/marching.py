"""The time loop of one run."""

from collections.abc import Iterator, Mapping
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

# Python gets control back this often, to notice a blow-up and to bound the tables of a stretch.
_VALUES_PER_STRETCH = 2**31
_MOST_STEPS = 2**15
_STEPS_BETWEEN_LIMIT_CHECKS = 8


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
        gauges: Mapping[str, tuple[Gauge, int]],
        limit: float | None,
    ) -> None:
        self.equation, self.stepper, self.timeline, self.limit = equation, stepper, timeline, limit
        self.gauges = list(gauges.values())
        self.names = list(gauges)
        if limit is not None:
            watch = Gauge(self._radius, equation.fields)
            self.gauges.append((watch, _STEPS_BETWEEN_LIMIT_CHECKS))

    def stretches(
        self, state: State, stop_every: int | None, *, brief: bool
    ) -> Iterator[tuple[int, Any, State]]:
        """Yield the step reached, the carry and the records' new rows, starting with step 0.

        It stops at every multiple of `stop_every`, and if `brief` often enough to show progress.
        """
        timeline = self.timeline
        blanks = [ws.asarray(gauge.measure(timeline.start, state)) for gauge, _ in self.gauges]
        carry = self.stepper.start(timeline.start, state)
        yield 0, carry, {name: row[None] for name, row in zip(self.names, blanks, strict=False)}
        size = sum(field.size for field in state.values()) + 64 * sum(row.size for row in blanks)
        longest = int(np.clip(_VALUES_PER_STRETCH // (size * (8 if brief else 1)), 16, _MOST_STEPS))
        blanks = [ws.zeros(row.shape, dtype=row.dtype) for row in blanks]
        step = 0
        while step < timeline.steps:
            # A derivative keeps to its memory budget loop by loop, so it gets the rest as one.
            whole = ws.is_tracing() or any(map(ws.is_transformed, ws.tree.leaves(carry)))
            stop = timeline.steps if whole else min(step + longest, timeline.steps)
            if stop_every is not None:
                stop = min(stop, (step // stop_every + 1) * stop_every)
            after, rows = self._checked(carry, blanks, step, stop)
            carry, step = after, stop
            yield step, carry, dict(zip(self.names, rows, strict=False))

    def _checked(self, carry: Any, blanks: list[ws.Tensor], start: int, stop: int) -> Any:
        after, rows = self._advance(carry, blanks, start, stop)
        # Row i is taken after step start + i + 1.
        rows = [r[(-start - 1) % n :: n] for r, (_, n) in zip(rows, self.gauges, strict=True)]
        result = after, rows
        if self.limit is not None and len(rows[-1]):
            result = self._within_limit(result, rows[-1], start, self.limit)
        fields = self.stepper.fields
        if not blowups.is_finite(fields(after)):
            step, broken = blowups.first_bad_step(
                lambda *span: self._advance(span[0], blanks, *span[1:])[0],
                fields,
                carry,
                start,
                stop,
            )
            raise blowups.blow_up(self.equation, fields(broken), step, self.timeline.time(step))
        return blowups.finite_at_run_time(result, fields(after), stop)

    def _advance(self, carry: Any, blanks: list[ws.Tensor], start: int, stop: int) -> Any:
        steps = np.arange(start, stop)
        times = self.timeline.time(steps), self.timeline.time(steps + 1)
        stepper, gauges = self.stepper, self.gauges

        def body(carry: Any, row: Any) -> Any:
            done, (t, end), inputs = row
            carry = stepper.step(t, carry, inputs)

            def measure(gauge: Gauge, every: int, blank: ws.Tensor) -> ws.Tensor:
                def take() -> ws.Tensor:
                    return gauge.measure(end, stepper.state(end, carry, gauge.fields))

                if every == 1 or not gauge.costly:
                    return take()
                return ws.cond(done % every == 0, take, lambda: blank)

            return carry, [measure(*g, blank) for g, blank in zip(gauges, blanks, strict=True)]

        return ws.scan(body, carry, (steps + 1, times, stepper.inputs(times[1])))

    def _radius(self, t: Value, state: State) -> ws.Tensor:
        return ws.stop_gradient(self.equation.spectrum(t, state).radius)

    def _within_limit(self, value: Any, radii: ws.Tensor, start: int, limit: float) -> Any:
        dt, stride = self.timeline.dt, _STEPS_BETWEEN_LIMIT_CHECKS
        too_fast = ~is_stable(dt, radii, limit) & ws.isfinite(radii)
        first = ws.argmax(too_fast)
        message = (
            f"By step {{}} the state had changed so much that dt={dt:.6g} was above the stable "
            "limit of {}. Pass a smaller dt."
        )
        details = (start // stride + 1 + first) * stride, limit / radii[first]
        return require(value, ~ws.any(too_fast), message, *details, error=StabilityError)
