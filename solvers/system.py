"""What an equation hands to an integrator: its terms, with every coefficient ready for one run."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import wavesim as ws

from .boundaries import at_time
from .damping import Damping
from .pml import Pml, Stretch
from .sources import Injection, Patch, add_patches
from .values import State, Value

Rates = Callable[[Value, State], State]


class System:
    """`d state / dt = rates(t, state) + damping`, on fields that have their layers.

    `settle(state, duration)`, if given, follows every step. It is the place for what is not a
    rate, such as keeping a depth from going negative, or a stiff term solved cell by cell.
    """

    def __init__(
        self,
        rates: Rates,
        damping: Damping | None = None,
        settle: Callable[[State, Value], State] | None = None,
    ) -> None:
        self._rates, self._settle = rates, settle
        self.damping = damping or Damping()

    def rates(self, t: Value, state: State) -> State:
        """The rate of every field, damping aside."""
        with at_time(t):
            return self._rates(t, state)

    def settle(self, state: State, duration: Value) -> State:
        """Finish a step of this duration."""
        return state if self._settle is None else self._settle(state, duration)


class Force(NamedTuple):
    """A force on one field: its bulk, and corrections in a few places."""

    bulk: ws.Tensor
    patches: tuple[Patch, ...] = ()


class WaveSystem(System):
    """`u_tt + damping * u_t = gain * (force(u) + sources)`, for one field `u` or several.

    Any integrator can use it through `rates`, and `Leapfrog` uses its form. `velocities` names
    each field's velocity. The other mappings are by field.
    """

    def __init__(
        self,
        *,
        velocities: Mapping[str, str],
        forces: Callable[[State, Stretch], Mapping[str, Force]],
        gains: Mapping[str, ws.Tensor],
        damping: Mapping[str, Value],
        injections: Mapping[str, Injection],
        pml: Pml,
    ) -> None:
        on_velocities = Damping({velocities[name]: rate for name, rate in damping.items()})
        super().__init__(self._first_order, on_velocities)
        self.velocities, self.gains, self.injections, self.pml = velocities, gains, injections, pml
        self._forces, self._memory_rates = forces, pml.rates()

    def strengths(self, t: Value) -> State:
        """The sources' signals, by field, at one time or at a vector of times."""
        return {name: injection.strengths(t) for name, injection in self.injections.items()}

    def forces(
        self, t: Value, state: State, strengths: State, stretch: Stretch
    ) -> dict[str, Force]:
        """The force on each field, sources included."""
        with at_time(t):
            forces = dict(self._forces(state, stretch))
        for name, injection in self.injections.items():
            bulk, patches = forces[name]
            forces[name] = Force(bulk, (*patches, injection.patch(strengths[name])))
        return forces

    def _first_order(self, t: Value, state: State) -> State:
        stretch, rates = Stretch(self.pml, state, self._memory_rates, advance=False), {}
        for name, (bulk, patches) in self.forces(t, state, self.strengths(t), stretch).items():
            gain, velocity = self.gains[name], self.velocities[name]
            rates[name], rates[velocity] = state[velocity], add_patches(gain * bulk, patches, gain)
        return rates | stretch.changes
