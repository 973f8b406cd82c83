"""Methods that move positions and velocities in turn, and so neither gain nor lose energy."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..damping import coasting
from ..errors import SetupError
from ..pml import Stretch
from ..sources import add_patches
from ..spectrum import Spectrum
from ..system import System, WaveSystem
from ..values import State, Value, choose, is_zero
from .base import Integrator, OneStep, Stepper


class _Partitioned(Integrator):
    def __init__(self, *, positions: str | Sequence[str] | None = None) -> None:
        self.positions = (positions,) if isinstance(positions, str) else tuple(positions or ())

    def reach(self, eigenvalue: complex, steps: float) -> float:
        return 2 / abs(eigenvalue)

    def stepper(self, system: System, dt: float, spectrum: Spectrum | None) -> Stepper:
        return OneStep(system, dt, partial(self._advance, system, dt))

    @abstractmethod
    def _advance(self, system: System, dt: float, t: Value, state: State) -> State: ...

    def _split(self, system: System, state: State) -> tuple[list[str], list[str]]:
        """The names of the positions, and of the rest."""
        if self.positions:
            positions = [choose(name, state, "field") for name in self.positions]
        elif isinstance(system, WaveSystem):
            positions = list(system.velocities)
        else:
            positions = [name for name in state if f"{name}t" in state]
            positions = positions or (list(state)[:1] if len(state) == 2 else [])
        others = [name for name in state if name not in positions]
        if not positions or not others:
            raise SetupError(
                f"{type(self).__name__} moves positions and velocities in turn, and the fields are "
                f"{list(state)}. Name the positions with positions=[...], or use RK4."
            )
        return positions, others


def _moved(state: State, names: list[str], duration: float, rates: State) -> State:
    return state | {name: state[name] + duration * rates[name] for name in names}


class SymplecticEuler(_Partitioned):
    """First order: the velocities move first, and the positions then use the new velocities.

    `positions` names the fields that are positions. By default they are those like "u" that have
    a velocity "ut", or else the first of two fields.
    """

    def _advance(self, system: System, dt: float, t: Value, state: State) -> State:
        positions, velocities = self._split(system, state)
        state = system.damping.decay(_moved(state, velocities, dt, system.rates(t, state)), dt)
        return _moved(state, positions, dt, system.rates(t + dt, state))


class Leapfrog(_Partitioned):
    """Second order with one force a step, also known as Verlet's method. The default for waves.

    `positions` is as for `SymplecticEuler`.
    """

    solves_memory = True

    def stepper(self, system: System, dt: float, spectrum: Spectrum | None) -> Stepper:
        if isinstance(system, WaveSystem):
            return _TwoLevels(system, dt)
        return super().stepper(system, dt, spectrum)

    def _advance(self, system: System, dt: float, t: Value, state: State) -> State:
        # The guesses keep second order when a rate depends on its own field. When none does,
        # nothing reads them and the compiler drops them.
        positions, velocities = self._split(system, state)
        first = system.damping.decay(state, dt / 2)
        guess = _moved(first, list(first), dt / 2, system.rates(t, first))
        kick = system.rates(t + dt / 2, guess)
        kicked = _moved(guess | {name: first[name] for name in velocities}, velocities, dt, kick)
        beyond = kicked | {name: 2 * guess[name] - first[name] for name in positions}
        last = _moved(kicked, positions, dt / 2, system.rates(t + dt, beyond))
        return system.damping.decay(last, dt / 2)


class _Levels(NamedTuple):
    now: State
    ahead: State
    memory: State
    drawn: State  # the sources' strengths now, if they are random


class _TwoLevels(Stepper):
    """Leapfrog for a wave equation, carrying each field now and one step ahead.

    A step then reads two arrays and overwrites one. Velocities are worked out when asked for.
    """

    def __init__(self, system: WaveSystem, dt: float) -> None:
        self.system, self.dt = system, dt
        self.entering, self.stepping, self.leaving = system.pml.recurrences(dt)
        self.damping = {u: system.damping.rates.get(v, 0.0) for u, v in system.velocities.items()}
        self.coasting = {name: coasting(rate, dt) for name, rate in self.damping.items()}
        self.gains = {u: system.gains[u] * (c.reach * dt * dt) for u, c in self.coasting.items()}
        # Random signals are drawn inside each step, and once, however the run is divided.
        self.random = any(injection.is_random() for injection in system.injections.values())

    def start(self, t: float, state: State) -> _Levels:
        now = {name: state[name] for name in self.system.velocities}
        stretch = Stretch(self.system.pml, state, self.entering, advance=True)
        strengths = self.system.strengths(t)
        pushes = self._pushes(t, now, strengths, stretch)
        ahead = {
            u: now[u] + self.coasting[u].reach * self.dt * state[velocity] + pushes[u]
            for u, velocity in self.system.velocities.items()
        }
        return _Levels(now, ahead, stretch.changes, strengths if self.random else {})

    def inputs(self, ends: np.ndarray) -> State:
        return {} if self.random else self.system.strengths(ends)

    def step(self, t: Value, carry: _Levels, inputs: State) -> _Levels:
        stretch = Stretch(self.system.pml, carry.memory, self.stepping, advance=True)
        drawn = self.system.strengths(t + self.dt) if self.random else {}
        forces = self.system.forces(t + self.dt, carry.ahead, drawn or inputs, stretch)
        following = {}
        for name, u in carry.ahead.items():
            change, gain = u - carry.now[name], self.gains[name]
            if not is_zero(self.damping[name]):
                change = self.coasting[name].kept * change
            bulk, patches = forces[name]
            following[name] = add_patches(u + (change + gain * bulk), patches, gain)
        return _Levels(carry.ahead, following, stretch.changes, drawn)

    def state(self, t: Value, carry: _Levels, names: Collection[str] | None = None) -> State:
        if names is not None and all(name in carry.now for name in names):
            return carry.now
        stretch = Stretch(self.system.pml, carry.memory, self.leaving, advance=False)
        pushes = self._pushes(t, carry.now, carry.drawn or self.system.strengths(t), stretch)
        velocities = {
            velocity: (carry.ahead[u] - carry.now[u] - pushes[u])
            / (self.coasting[u].reach * self.dt)
            for u, velocity in self.system.velocities.items()
        }
        return carry.now | velocities | stretch.changes

    def fields(self, carry: _Levels) -> State:
        return carry.ahead

    def _pushes(self, t: Value, now: State, strengths: State, stretch: Stretch) -> State:
        """How far the present force moves each field from rest in one step."""
        system, pushes = self.system, {}
        for name, (bulk, patches) in system.forces(t, now, strengths, stretch).items():
            gain = system.gains[name] * (self.coasting[name].push * self.dt * self.dt)
            pushes[name] = add_patches(gain * bulk, patches, gain)
        return pushes
