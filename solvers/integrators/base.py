"""What every integrator provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..spectrum import Spectrum
from ..system import System
from ..values import State, Value


class Stepper(ABC):
    """Takes one system forward in steps of one size. Its carry is a tree of tensors."""

    def start(self, t: float, state: State) -> Any:
        """The carry that stands for `state` at time `t`."""
        return state

    def inputs(self, ends: np.ndarray) -> Any:
        """Whatever is cheaper to work out at once for the steps that end at these times."""
        return None

    @abstractmethod
    def step(self, t: Value, carry: Any, inputs: Any) -> Any:
        """The carry one step after time `t`, given that step's row of `inputs`."""

    def state(self, t: Value, carry: Any, names: Collection[str] | None = None) -> State:
        """The state that the carry stands for at time `t`: at least the fields in `names`."""
        return carry

    def fields(self, carry: Any) -> State:
        """The newest arrays in the carry, by field, in which to look for a blow-up."""
        return carry


class OneStep(Stepper):
    """A stepper that carries nothing but the state."""

    def __init__(self, system: System, dt: float, advance: Callable[[Value, State], State]) -> None:
        self._system, self._dt, self._advance = system, dt, advance

    def step(self, t: Value, carry: State, inputs: None) -> State:
        result = self._system.settle(self._advance(t, carry), self._dt)
        return {name: result[name] for name in carry}


class Integrator(ABC):
    """A method of stepping through time."""

    adaptive = False
    """Whether it takes steps of its own, so that `dt` only says when to report."""

    solves_memory = False
    """Whether it steps an absorbing layer's memory in closed form, which cannot be unstable."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @abstractmethod
    def stepper(self, system: System, dt: float, spectrum: Spectrum | None) -> Stepper:
        """Prepare for steps of `dt`."""

    @abstractmethod
    def reach(self, eigenvalue: complex, steps: float) -> float:
        """The largest stable `dt` for this eigenvalue, in a run of so many steps."""

    def preferred_reach(self, eigenvalue: complex, steps: float) -> float:
        """The `dt` to aim at when none is given."""
        return self.reach(eigenvalue, steps)


def polynomial_reach(
    amplification: Callable[[np.ndarray], np.ndarray], eigenvalue: complex, steps: float, far: float
) -> float:
    """The first `dt` at which a method amplifies this eigenvalue's mode more than it should.

    Euler and Heun amplify a wave slightly at any step. While the wave is resolved, that counts
    as stable until it would double over the run. `far` lies beyond the region of stability.
    """
    low, high = 0.0, far / abs(eigenvalue)
    for _ in range(4):
        dt = np.linspace(low, high, 400)
        z = dt * eigenvalue
        allowed = np.maximum(z.real, 0) + np.where(np.abs(z) <= 1, np.log(2) / steps, 0) + 1e-12
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            unstable = np.log(np.abs(amplification(z))) > allowed
        if not unstable.any():
            return float(high)
        first = max(int(unstable.argmax()), 1)
        low, high = dt[first - 1], dt[first]
    return float(high)
