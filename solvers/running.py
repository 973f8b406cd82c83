"""One run of a simulation, from its first step to its result."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

import wavesim as ws

from . import blowups, stability
from .equations.base import BaseEquation
from .integrators import Integrator
from .integrators.adaptive import Adaptive
from .integrators.base import Stepper
from .marching import March, once
from .records import BaseRecord
from .snapshots import Snapshots
from .spectrum import Spectrum
from .timeline import Timeline
from .values import State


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
    """One run of a simulation: its loop, its outputs and its last, shorter step."""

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
        self.limit = None
        if check_stability and self.equation.watch_limit and spectrum is not None:
            self.limit = stability.reach(self.integrator, spectrum)

    def result(self, output: Snapshots | None, progress: bool) -> Result:
        """Carry it out."""
        timeline, initial = self.timeline, self.initial
        in_loop = {
            name: (gauge, self.records[name].every)
            for name, gauge in self.gauges.items()
            if not (self.integrator.adaptive and name in self.times)
        }
        march = March(self.equation, self.stepper, timeline, initial, in_loop, self.limit)
        pieces: dict[str, list[ws.Tensor]] = {name: [] for name in in_loop}
        with ExitStack() as stack:
            write = stack.enter_context(self._writing(output, initial))
            show = stack.enter_context(_progress_bar(timeline.steps, progress))
            stop_every = None if output is None else output.every
            for step, carry, rows in march.stretches(stop_every, brief=progress):
                for name, new in rows.items():
                    pieces[name].append(new)
                write(step, carry)
                show(step)
        state = self._finish(carry) if timeline.end > timeline.start else initial
        records = {
            name: self._record(name, pieces.get(name), initial, state) for name in self.gauges
        }
        times = {
            name: self.times[name] if name in self.times else timeline.every(entry.every)
            for name, entry in self.records.items()
        }
        public = self.equation.public_state(state)
        return Result(public, records, times, timeline.end, timeline.dt, timeline.steps)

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

    def _record(
        self, name: str, pieces: list[ws.Tensor] | None, initial: State, final: State
    ) -> ws.Tensor:
        gauge = self.gauges[name]
        if pieces is None:
            assert isinstance(self.stepper, Adaptive)
            return self.stepper.sample(
                self.timeline.start, initial, self.times[name], gauge.measure
            )
        rows = ws.concat(pieces)
        if name not in self.times:
            return rows
        last = gauge.measure(self.timeline.end, final)
        return self.timeline.interpolate(rows, last, self.times[name])

    @contextmanager
    def _writing(
        self, output: Snapshots | None, initial: State
    ) -> Iterator[Callable[[int, Any], None]]:
        if output is None:
            yield lambda step, carry: None
            return
        grid, names = self.equation.grid, output.select(self.equation.field_names(initial))

        def frame(state: State) -> State:
            return {name: state[name] if grid is None else grid.crop(state[name]) for name in names}

        def write(step: int, carry: Any) -> None:
            if step % output.every == 0:
                state = (
                    self.stepper.state(self.timeline.time(step), carry, names) if step else initial
                )
                writer.write({name: field.numpy() for name, field in frame(state).items()})

        about = {"equation": type(self.equation).__name__, "integrator": repr(self.integrator)}
        with output.writer(grid, frame(initial), self.timeline, about) as writer:
            yield write


def _one_step(stepper: Stepper, t: float, end: float, state: State) -> Any:
    inputs = ws.tree.map(lambda rows: rows[0], stepper.inputs(np.array([end])))
    return stepper.step(t, stepper.start(t, state), inputs)


@contextmanager
def _progress_bar(steps: int, shown: bool) -> Iterator[Callable[[int], Any]]:
    if not shown or ws.is_tracing():
        yield lambda step: None
        return
    from tqdm.auto import tqdm

    # Off a terminal the bar is redrawn seldom, so that a log stays short.
    pause = 0.1 if sys.stderr.isatty() else 30.0
    with tqdm(total=steps, unit="step", desc="Simulating", mininterval=pause) as bar:
        yield lambda step: bar.update(step - bar.n)
