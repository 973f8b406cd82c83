"""An equation, a method and a step, ready to run."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import wavesim as ws

from . import stability
from .checkpoints import Checkpoint, Saved, refuse_changes
from .equations.base import BaseEquation
from .errors import SetupError
from .integrators import Integrator
from .jobs import Job
from .records import BaseRecord
from .restarts import Restart
from .running import Result, Run
from .setups import ChangedSetupError, Setup, changes
from .signals import listening
from .snapshots import Snapshots
from .spectrum import Spectrum
from .timeline import Timeline
from .values import POSITIVE, State, number, whole_number

_ADAPTIVE_INTERVALS = 20  # with no dt, so that no step leaps over most of the run


class Simulation:
    """An equation with a way to step it and things to record. It is immutable and cheap to build.

    With `dt` left out, a stable step is chosen from the equation and its initial state. An
    unstable `dt` is refused, unless `check_stability=False`. `integrator` defaults to the
    equation's own. `record` holds `Probes`, `Energy`, `Mass` and `Record` objects by name.
    """

    def __init__(
        self,
        equation: BaseEquation,
        *,
        dt: float | None = None,
        integrator: Integrator | None = None,
        record: Mapping[str, BaseRecord] | None = None,
        check_stability: bool = True,
    ) -> None:
        if not isinstance(equation, BaseEquation):
            raise SetupError(
                f"Simulation takes an equation, such as Wave(grid) or Equation(grid, rates), "
                f"not {equation!r}."
            )
        if not isinstance(integrator, Integrator | None):
            raise SetupError(
                f"Unknown integrator {integrator!r}. The choices are Euler(), SymplecticEuler(), "
                "Leapfrog(), Heun(), SSPRK3(), RK4(), RKC() and DormandPrince()."
            )
        if not isinstance(record, Mapping | None) or not all(
            isinstance(entry, BaseRecord) for entry in (record or {}).values()
        ):
            raise SetupError(
                f'record takes Probes, Energy, Mass or Record by name, as in {{"gauges": '
                f'Probes("u", at=...)}}, not {record!r}.'
            )
        self._equation, self._integrator = equation, integrator or equation.integrator
        self._dt = None if dt is None else number(dt, "dt", POSITIVE)
        self._record = dict(record or {})
        self._check = check_stability and not self._integrator.adaptive
        for entry in self._record.values():
            entry.check(equation)
        if not equation.needs_state and not self._integrator.adaptive:
            self._step_and_check(equation.spectrum(0.0, {}), {}, lambda dt: 1)

    def __repr__(self) -> str:
        return (
            f"Simulation({self._equation!r}, dt={self._dt}, integrator={self._integrator!r}, "
            f"record={self._record})"
        )

    @property
    def equation(self) -> BaseEquation:
        """The equation."""
        return self._equation

    @property
    def integrator(self) -> Integrator:
        """The method of stepping."""
        return self._integrator

    @property
    def dt(self) -> float:
        """The step. If it depends on the initial state, ask `step_for` instead."""
        if self._dt is None and self._equation.needs_state:
            raise SetupError("The step depends on the initial state. Use step_for(initial).")
        return self.step_for(None)

    def step_for(self, initial: Any) -> float:
        """The step that a run from `initial` takes."""
        if self._dt is not None:
            return self._dt
        if self._integrator.adaptive:
            raise SetupError(f"{type(self._integrator).__name__} has no fixed step. Pass dt.")
        start, state = self._begin(initial) if self._equation.needs_state else (0.0, {})
        spectrum = self._equation.spectrum(start, state)
        return self._chosen_step(spectrum, state)

    def run(
        self,
        initial: Any = None,
        *,
        until: float | None = None,
        steps: int | None = None,
        output: Snapshots | None = None,
        checkpoint: Checkpoint | None = None,
        progress: bool = False,
    ) -> Result:
        """Run to the time `until`, or for so many `steps`.

        `initial` is a dict of fields at t = 0, in which those of a built-in equation default to
        zero. It may also be the `Result` of an earlier run, whose clock then goes on. With no
        `output` and no `checkpoint` a run is a pure function, which can be differentiated and
        compiled.
        """
        if (until is None) == (steps is None):
            raise SetupError("Give run either until= (a time) or steps= (a count).")
        with Job(output, checkpoint, progress) as job:
            return job.carry_out(self._new_run(initial, until, steps, job))

    def resume(
        self,
        initial: Any = None,
        *,
        checkpoint: Checkpoint,
        until: float | None = None,
        steps: int | None = None,
        output: Snapshots | None = None,
        progress: bool = False,
    ) -> Result:
        """Go on from `checkpoint`, to the same bits as a run that never stopped.

        `until` and `steps` count from the start of the first run, and default to its end. The
        result's records and the frames in `output` cover the whole run. A set-up that differs from
        the checkpoint's is refused.

        With `initial`, it starts from that if there is no checkpoint yet, so one call serves for
        every attempt. `{}` stands for a built-in equation's zeros.
        """
        if until is not None and steps is not None:
            raise SetupError("Give resume either until= (a time) or steps= (a count), not both.")
        if checkpoint is None:
            raise SetupError("resume needs the run's checkpoint=Checkpoint(path).")
        with Job(output, checkpoint, progress) as job:
            refusals = []
            for path in checkpoint.files():
                try:
                    run, restart = self._resumed_run(path, initial, until, steps)
                except ChangedSetupError as refusal:
                    refusals.append(refusal)
                else:
                    return job.carry_out(run, restart)
            if refusals:
                raise refusals[0]
            if initial is None or (until is None and steps is None):
                raise ws.storage.MissingFileError(
                    f"There is no checkpoint at {checkpoint.path}. Check the path, or give resume "
                    "an initial state and an end to start with when there is none."
                )
            return job.carry_out(self._new_run(initial, until, steps, job))

    def _new_run(self, initial: Any, until: float | None, steps: int | None, job: Job) -> Run:
        start, state = self._begin(initial)
        plan = partial(_timeline, start, until, steps)
        spectrum = None
        if self._integrator.adaptive:
            dt = self._dt or self._adaptive_interval(start, until, job.has_files)
            dt = self._dt or min(dt, self._step_for_signals(dt, None, state))
        else:
            if self._check or not self._dt:
                spectrum = self._equation.spectrum(start, state)
            dt, state = self._step_and_check(spectrum, state, lambda dt: plan(dt).steps)
        return self._prepared(state, spectrum, plan(dt), resumable=job.has_checkpoint)

    def _resumed_run(
        self, path: Path, initial: Any, until: float | None, steps: int | None
    ) -> tuple[Run, Restart]:
        saved = Saved.read(path)
        timeline, spectrum = saved.timeline, saved.spectrum
        setup = Setup(self._equation, self._integrator, self._dt or timeline.dt, self._record)
        refuse_changes(path, changes(saved.setup, setup.fingerprint()))
        state = saved.initial or self._equation.initial_state(None)
        if initial is not None:
            start, given = self._begin(initial)
            if start != timeline.start or _digest(given) != _digest(state):
                refuse_changes(path, ["the initial state is another"])
            state = {name: given[name] for name in state}
        if until is not None or steps is not None:
            timeline = _timeline(timeline.start, until, steps, timeline.dt)
        if self._dt is not None:
            _, state = self._step_and_check(spectrum, state, lambda dt: timeline.steps)
        run = self._prepared(state, spectrum, timeline, resumable=True)
        restart = Restart(run)
        restart.restore(saved, path)
        return run, restart

    def _prepared(
        self, state: State, spectrum: Spectrum | None, timeline: Timeline, *, resumable: bool
    ) -> Run:
        parts = self._equation, self._integrator, self._record
        return Run(
            *parts, state, spectrum, timeline, check_stability=self._check, resumable=resumable
        )

    def _begin(self, initial: Any) -> tuple[float, State]:
        if isinstance(initial, Result):
            return float(initial.time), self._equation.initial_state(initial.state)
        return 0.0, self._equation.initial_state(initial)

    def _step_and_check(
        self, spectrum: Spectrum | None, state: State, count: Callable[[float], int]
    ) -> tuple[float, State]:
        if self._dt is None:
            assert spectrum is not None
            return self._chosen_step(spectrum, state), state
        if self._check and spectrum is not None:
            steps = count(self._dt)
            state = stability.check_step(state, self._dt, self._integrator, spectrum, steps)
        return self._dt, state

    def _chosen_step(self, spectrum: Spectrum, state: State) -> float:
        dt = stability.choose_step(self._equation, self._integrator, spectrum)
        return min(dt, self._step_for_signals(dt, spectrum, state))

    def _step_for_signals(self, dt: float, spectrum: Spectrum | None, state: State) -> float:
        """The longest step that passes over no pulse of the signals that drive the equation."""
        if not self._equation.follows_signals:
            return math.inf
        state = state or self._equation.initial_state(None)
        system = self._equation.system(dt, spectrum, state)
        with listening() as heard:
            ws.storage.has_state(system.rates, 0.0, state)
        return min((signal.longest_step() for signal in set(heard)), default=math.inf)

    def _adaptive_interval(self, start: float, until: float | None, has_files: bool) -> float:
        counts_steps = any(entry.times is None for entry in self._record.values())
        if until is None or has_files or counts_steps:
            raise SetupError(
                f"{type(self._integrator).__name__} has no fixed step to count. Pass dt as the "
                "interval to count in, or use until=, no files, and times= for each record."
            )
        return abs(number(until, "until") - start) / _ADAPTIVE_INTERVALS or 1.0


def _timeline(start: float, until: float | None, steps: int | None, dt: float) -> Timeline:
    if until is None:
        return Timeline.of_steps(start, dt, whole_number(steps, "steps", 0))
    return Timeline.until(start, dt, number(until, "until"))


def _digest(state: State) -> str:
    return ws.storage.digest(sorted(state.items()))
