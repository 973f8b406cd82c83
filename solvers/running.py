"""One run of a simulation: where it stands, how it goes on, and its result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import wavesim as ws

from . import blowups, stability
from .cubics import Cubics
from .equations.base import BaseEquation
from .integrators import Integrator
from .integrators.adaptive import Adaptive
from .integrators.base import Stepper
from .marching import March, once
from .records import BaseRecord
from .series import Series
from .setups import Setup
from .spectrum import Spectrum
from .timeline import Timeline
from .values import State, Value


@dataclass(frozen=True)
class Result:
    """What a run gives. Pass it to `run` to go on from where it ended.

    Attributes:
        state: The fields at the end. On a grid with layers, "layers" holds what lies in those.
        records: Each record, with time as its first axis.
        times: The time of each row of each record.
        time: The time at the end.
        dt: The step.
        steps: The number of whole steps taken.
    """

    state: State
    records: State
    times: dict[str, Any]
    time: float
    dt: float
    steps: int


class Run:
    """One run of a simulation: its loop, its records and its last, shorter step.

    Attributes:
        step: The number of steps done.
        carry: The stepper's carry after those.
        rows: Each record's rows so far, in pieces.
        sampled: The records that an adaptive method interpolates, in a pass of their own.
    """

    def __init__(
        self,
        equation: BaseEquation,
        integrator: Integrator,
        records: Mapping[str, BaseRecord],
        initial: State,
        spectrum: Spectrum | None,
        timeline: Timeline,
        *,
        check_stability: bool,
        resumable: bool,
    ) -> None:
        self.equation, self.integrator = equation, integrator
        self.records, self.initial = records, initial
        self.spectrum, self.timeline = spectrum, timeline
        fields = equation.field_names(initial)
        self.gauges = {name: entry.gauge(equation, fields) for name, entry in records.items()}
        self.system = equation.system(timeline.dt, spectrum, initial)
        self.stepper = integrator.stepper(self.system, timeline.dt, spectrum)
        self.times = {
            name: timeline.within(entry.times, name)
            for name, entry in self.records.items()
            if entry.times is not None
        }
        limit = None
        if check_stability and self.equation.watch_limit and spectrum is not None:
            limit = stability.reach(self.integrator, spectrum)
        self.sampled = list(self.times) if integrator.adaptive else []
        self._cubics = {
            name: Cubics(timeline, times)
            for name, times in self.times.items()
            if name not in self.sampled
        }
        in_loop = {
            name: self._series(name, resumable) for name in records if name not in self.sampled
        }
        self._march = March(equation, self.stepper, timeline, initial, in_loop, limit)
        self.step, (self.carry, first) = 0, self._march.start()
        self.rows = {name: [first[name]] if name in first else [] for name in records}
        self._unsampled = self.carry if self.sampled else None  # where their pass stands

    def setup(self) -> Setup:
        """What it was given."""
        return Setup(self.equation, self.integrator, self.timeline.dt, self.records)

    def advance(self, stops: Sequence[int], *, brief: bool) -> Iterator[State]:
        """Take the steps that are left, in `March`'s stretches, and yield each one's new rows."""
        for step, carry, rows in self._march.stretches(self.step, self.carry, stops, brief=brief):
            self.step, self.carry = step, carry
            for name, new in rows.items():
                self.rows[name].append(new)
            yield rows

    @ws.dry_run()  # A velocity takes the boundary's values, and a frame must not change the run.
    def state(self, names: Sequence[str]) -> State:
        """At least these fields of the state now."""
        t = self.timeline.time(self.step)
        return self.stepper.state(t, self.carry, names) if self.step else self.initial

    def compute(self, t: Value, carry: Any) -> Any:
        """One step, which calls all the functions that the equation was given."""
        return self.stepper.step(t, carry, _inputs_at(self.stepper, self.timeline.time(1)))

    def catch_up(self) -> State:
        """Bring the sampled records up to the present step, and give the times that they have."""
        done = {name: self._sample(name, self.timeline.time(self.step)) for name in self.sampled}
        self._unsampled = self.carry if self.sampled else None
        return done

    def go_to(self, step: int, carry: Any, rows: State, sampled: State) -> None:
        """Stand where an earlier run stood. `sampled` is what its `catch_up` gave."""
        self.step, self.carry = step, carry
        for name, saved in rows.items():
            if name in sampled:
                times = np.sort(self.times[name].numpy())
                done = times[times <= self.timeline.time(step)]
                if not np.array_equal(done, sampled[name].numpy()):
                    continue  # it now asks for other times, so its pass starts again
            self.rows[name] = [saved]
        self.catch_up()

    def result(self) -> Result:
        """The result, once every whole step is taken."""
        timeline = self.timeline
        state = self._finish(self.carry) if timeline.end > timeline.start else self.initial
        records = {name: self._record(name, state) for name in self.gauges}
        times = {
            name: self.times[name] if name in self.times else timeline.every(entry.every)
            for name, entry in self.records.items()
        }
        public = self.equation.public_state(state)
        return Result(public, records, times, timeline.end, timeline.dt, timeline.steps)

    def _series(self, name: str, resumable: bool) -> Series:
        gauge, start = self.gauges[name], self.timeline.start
        series = Series(gauge, gauge.measure(start, self.initial), self.records[name].every)
        if name not in self._cubics:
            return series
        return series.at_times(self._cubics[name], start, self.initial, resumable=resumable)

    def _finish(self, carry: Any) -> State:
        """The state at the end, after the shorter step if there is one."""
        timeline, stepper = self.timeline, self.stepper
        t = timeline.time(timeline.steps)
        if not timeline.remainder:
            return once(stepper.state, t, carry)
        if isinstance(stepper, Adaptive):
            carry = stepper.pass_time(timeline.end, carry)
        else:
            state = stepper.state(t, carry)
            stepper = self.integrator.stepper(self.system, timeline.remainder, self.spectrum)
            carry = _one_step(stepper, t, timeline.end, state)
        state, step = stepper.state(timeline.end, carry), timeline.steps + 1
        if not blowups.is_finite(state):
            raise blowups.blow_up(self.equation, state, step, timeline.end)
        return blowups.finite_at_run_time(state, state, step)

    def _sample(self, name: str, until: float) -> ws.Tensor:
        """Add a sampled record's rows up to a time, in order of time, and give their times."""
        assert isinstance(self.stepper, Adaptive)
        times, rows = self.times[name], self.rows[name]
        order = np.argsort(times.numpy(), kind="stable")
        order = order[times.numpy()[order] <= until]
        if len(new := order[sum(map(len, rows)) :]):
            rows.append(self.stepper.sample(self._unsampled, times[new], self.gauges[name].measure))
        return times[order]

    def _record(self, name: str, final: State) -> ws.Tensor:
        gauge, pieces = self.gauges[name], self.rows[name]
        if name in self.sampled:
            assert isinstance(self.stepper, Adaptive)
            if not pieces:
                return self.stepper.sample(self._unsampled, self.times[name], gauge.measure)
            self._sample(name, np.inf)
            order = np.argsort(self.times[name].numpy(), kind="stable")
            return ws.concat(pieces)[np.argsort(order)]
        rows = ws.concat(pieces)
        if name not in self.times:
            return rows
        last = gauge.measure(self.timeline.end, final)
        return self._cubics[name].values(rows, last)


def _inputs_at(stepper: Stepper, end: float) -> Any:
    return ws.tree.map(lambda rows: rows[0], stepper.inputs(np.array([end])))


def _one_step(stepper: Stepper, t: float, end: float, state: State) -> Any:
    return stepper.step(t, stepper.start(t, state), _inputs_at(stepper, end))
