"""Explicit Runge-Kutta methods, each one a tableau."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..damping import Damping
from ..errors import SetupError
from ..operators import total
from ..spectrum import Spectrum
from ..system import Rates, System
from ..values import State, Value
from .base import Integrator, OneStep, Stepper, polynomial_reach


class RungeKutta(Integrator):
    """The explicit method with this Butcher tableau.

    `matrix` has a row for each stage after the first, without the zeros from the diagonal on.
    Damping enters through an integrating factor (Lawson 1967), which keeps the method's order.
    """

    def __init__(self, matrix: Sequence[Sequence[float]], weights: Sequence[float]) -> None:
        self.matrix = tuple(tuple(map(float, row)) for row in matrix)
        self.weights = tuple(map(float, weights))
        if [len(row) for row in self.matrix] != list(range(1, len(self.weights))):
            raise SetupError(
                f"A tableau with {len(self.weights)} weights needs rows of length 1 to "
                f"{len(self.weights) - 1}, not {[len(row) for row in self.matrix]}."
            )
        if not abs(sum(self.weights) - 1) < 1e-6:
            raise SetupError(f"A tableau's weights must sum to 1, not {sum(self.weights):g}.")
        self.nodes = (0.0, *(sum(row) for row in self.matrix))

    def stepper(self, system: System, dt: float, spectrum: Spectrum | None) -> Stepper:
        return OneStep(system, dt, partial(self._advance, system, dt))

    def reach(self, eigenvalue: complex, steps: float) -> float:
        return polynomial_reach(self._amplification, eigenvalue, steps, 2.5 * len(self.weights))

    def slopes(
        self, rates: Rates, damping: Damping, t: Value, dt: Value, state: State, first: State
    ) -> list[State]:
        """The rates at every stage, given those at the first."""
        slopes = [first]
        for row, node in zip(self.matrix, self.nodes[1:], strict=True):
            slopes.append(rates(t + node * dt, self.combine(damping, dt, state, slopes, row, node)))
        return slopes

    def combine(
        self,
        damping: Damping,
        dt: Value,
        state: State,
        slopes: Sequence[State],
        row: Sequence[float],
        node: float,
    ) -> State:
        """The state a fraction `node` of the step on, by one row of the tableau."""
        if damping.rates:
            state = damping.decay(state, node * dt)
            slopes = [
                damping.decay(slope, (node - own) * dt, change=True)
                for slope, own in zip(slopes, self.nodes, strict=False)
            ]
        return add_scaled(state, [(a * dt, k) for a, k in zip(row, slopes, strict=True) if a])

    def _advance(self, system: System, dt: float, t: Value, state: State) -> State:
        slopes = self.slopes(system.rates, system.damping, t, dt, state, system.rates(t, state))
        return self.combine(system.damping, dt, state, slopes, self.weights, 1.0)

    def _amplification(self, z: np.ndarray) -> np.ndarray:
        stages = [np.ones_like(z)]
        for row in (*self.matrix, self.weights):
            stages.append(1 + z * sum(a * y for a, y in zip(row, stages, strict=True)))
        return stages[-1]


def add_scaled(state: State, terms: Sequence[tuple[Value, State]]) -> State:
    """`state + sum(factor * term)`, field by field."""
    if not terms:
        return state
    return {name: y + total(a * term[name] for a, term in terms) for name, y in state.items()}


class Euler(RungeKutta):
    """Forward Euler: first order. It suits diffusion, and amplifies every undamped wave."""

    def __init__(self) -> None:
        super().__init__([], [1])


class Heun(RungeKutta):
    """Heun's method: second order, two stages, and it preserves strong stability."""

    def __init__(self) -> None:
        super().__init__([[1]], [1 / 2, 1 / 2])


class SSPRK3(RungeKutta):
    """Shu and Osher's third-order method, which adds no oscillation to limited advection."""

    def __init__(self) -> None:
        super().__init__([[1], [1 / 4, 1 / 4]], [1 / 6, 1 / 6, 2 / 3])


class RK4(RungeKutta):
    """The classical fourth-order method, which is stable for both waves and diffusion."""

    def __init__(self) -> None:
        super().__init__([[1 / 2], [0, 1 / 2], [0, 0, 1]], [1 / 6, 1 / 3, 1 / 3, 1 / 6])
