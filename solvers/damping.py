"""Linear damping, integrated in closed form so that it never limits the step."""

from collections.abc import Mapping
from typing import NamedTuple

import wavesim as ws

from .values import State, Value, is_zero


class Damping:
    """The term `-rate * (field - rest)` in the equations of some fields."""

    def __init__(
        self, rates: Mapping[str, Value] | None = None, rest: Mapping[str, Value] | None = None
    ) -> None:
        self.rates = {name: rate for name, rate in (rates or {}).items() if not is_zero(rate)}
        self.rest = {name: value for name, value in (rest or {}).items() if not is_zero(value)}

    def decay(self, state: State, duration: Value, *, change: bool = False) -> State:
        """The state after this term alone has acted for `duration`.

        With `change`, `state` is a difference between states, which decays toward zero.
        """
        if is_zero(duration):
            return state
        result = dict(state)
        for name in filter(state.__contains__, self.rates):
            exponent = -duration * self.rates[name]
            if duration < 0:  # a stage that lies back in time must not undo strong damping
                exponent = ws.minimum(exponent, 1.0)
            result[name] = ws.exp(exponent) * state[name]
            if name in self.rest and not change:
                result[name] = result[name] - ws.expm1(exponent) * self.rest[name]
        return result

    def added_to(self, rates: State, state: State) -> State:
        """`rates` with this term in them, for a method that chooses its steps by their error."""
        return rates | {
            name: rates[name] - rate * (state[name] - self.rest.get(name, 0.0))
            for name, rate in self.rates.items()
        }


class Coasting(NamedTuple):
    """How `u_tt + rate * u_t = a` moves in one step, as factors that are 1, 1 and 1/2 undamped.

    The velocity is multiplied by `kept`, and `u` gains `reach * dt * u_t + push * dt**2 * a`.
    """

    kept: Value
    reach: Value
    push: Value


def coasting(rate: Value, dt: float) -> Coasting:
    """The factors, from a rational form of the exponential that is smooth at a rate of zero."""
    if is_zero(rate):
        return Coasting(1.0, 1.0, 0.5)
    x = rate * dt
    kept = 1 / (1 + x * (1 + x / 2))
    return Coasting(kept, (1 + x / 2) * kept, (1 + x) / 2 * kept)
