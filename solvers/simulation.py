"""An equation, a method and a step, ready to run."""

from collections.abc import Callable, Mapping
from typing import Any

import wavesim as ws

from . import stability
from .equations.base import BaseEquation
from .errors import SetupError
from .integrators import Integrator
from .records import BaseRecord
from .running import Result, Run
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
        return stability.choose_step(self._equation, self._integrator, spectrum)

    def run(
        self,
        initial: Any = None,
        *,
        until: float | None = None,
        steps: int | None = None,
        output: Snapshots | None = None,
        progress: bool = False,
    ) -> Result:
        """Run to the time `until`, or for so many `steps`.

        `initial` is a dict of fields at t = 0, in which those of a built-in equation default to
        zero. It may also be the `Result` of an earlier run, whose clock then goes on. With no
        `output` a run is a pure function, which can be differentiated and compiled.
        """
        if (until is None) == (steps is None):
            raise SetupError("Give run either until= (a time) or steps= (a count).")
        if not isinstance(output, Snapshots | None):
            raise SetupError(f"output takes Snapshots(path, ...), not {output!r}.")
        if output is not None and ws.is_tracing():
            raise SetupError("A compiled function cannot write Snapshots. Call run outside it.")
        equation = self._equation
        start, state = self._begin(initial)

        def plan(dt: float) -> Timeline:
            if until is None:
                return Timeline.of_steps(start, dt, whole_number(steps, "steps", 0))
            return Timeline.until(start, dt, number(until, "until"))

        spectrum = None
        if self._integrator.adaptive:
            dt = self._dt or self._adaptive_interval(start, until, output)
        else:
            spectrum = equation.spectrum(start, state) if self._check or not self._dt else None
            dt, state = self._step_and_check(spectrum, state, lambda dt: plan(dt).steps)
        run = Run(
            equation,
            self._integrator,
            self._record,
            state,
            spectrum,
            plan(dt),
            check_stability=self._check,
        )
        return run.result(output, progress)

    def _begin(self, initial: Any) -> tuple[float, State]:
        if isinstance(initial, Result):
            return float(initial.time), self._equation.initial_state(initial.state)
        return 0.0, self._equation.initial_state(initial)

    def _step_and_check(
        self, spectrum: Spectrum | None, state: State, count: Callable[[float], int]
    ) -> tuple[float, State]:
        if self._dt is None:
            assert spectrum is not None
            return stability.choose_step(self._equation, self._integrator, spectrum), state
        if self._check and spectrum is not None:
            steps = count(self._dt)
            state = stability.check_step(state, self._dt, self._integrator, spectrum, steps)
        return self._dt, state

    def _adaptive_interval(
        self, start: float, until: float | None, output: Snapshots | None
    ) -> float:
        counts_steps = any(entry.times is None for entry in self._record.values())
        if until is None or output is not None or counts_steps:
            raise SetupError(
                f"{type(self._integrator).__name__} has no fixed step to count. Pass dt as the "
                "interval to count in, or use until= and give each record its times=."
            )
        return abs(number(until, "until") - start) / _ADAPTIVE_INTERVALS or 1.0
