"""Dormand and Prince's fifth-order method, with steps chosen by their error."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

import wavesim as ws

from ..damping import Damping
from ..errors import SetupError
from ..operators import total
from ..spectrum import Spectrum
from ..system import System
from ..values import NOT_NEGATIVE, POSITIVE, State, Value, as_tensor, number, require
from .base import Integrator, Stepper
from .runge_kutta import RungeKutta

_WEIGHTS = [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84]
_METHOD = RungeKutta(
    [
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    ],
    _WEIGHTS,
)
_ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
# The quartic term of the interpolant within a step (Hairer, Norsett and Wanner, section II.6).
_BULGE = [
    -12715105075 / 11282082432,
    0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
]
_FIRST_STEP, _SHORTEST_STEP = 1e-6, 1e-13  # of the longest
_SMALL = 1e-3  # of the largest value that a field has had


class DormandPrince(Integrator):
    """An adaptive fifth-order method, for ODEs and for equations whose pace changes.

    Each step's error stays below `rtol` times the solution, plus `atol`. Left out, `atol` is a
    thousandth of `rtol` times the largest value that each field has had, so units do not matter.
    A simulation's `dt` is the longest step, and the interval that `every=` counts. Results
    between steps are interpolated, so asking for them does not change the solution.
    """

    adaptive = True

    def __init__(self, *, rtol: float = 1e-6, atol: float | None = None) -> None:
        self.rtol = number(rtol, "rtol", POSITIVE)
        self.atol = None if atol is None else number(atol, "atol", NOT_NEGATIVE)

    def __repr__(self) -> str:
        return f"DormandPrince(rtol={self.rtol:g}, atol={self.atol})"

    def reach(self, eigenvalue: complex, steps: float) -> float:
        return math.inf

    def stepper(self, system: System, dt: float, spectrum: Spectrum | None) -> Stepper:
        return Adaptive(self, system, dt)


class _Progress(NamedTuple):
    """The last accepted step, which ends at or after the time last asked for."""

    end: ws.Tensor
    length: ws.Tensor
    next_length: ws.Tensor
    state: State
    rates: State
    peaks: State
    curve: tuple[State, ...]


class Adaptive(Stepper):
    """Steps by its own choice past each time that is asked for."""

    def __init__(self, method: DormandPrince, system: System, dt: float) -> None:
        self.method, self.system, self.longest = method, system, dt

    def start(self, t: float, state: State) -> _Progress:
        coarsest = max(float(np.finfo(y.dtype).eps) for y in state.values())
        if self.method.rtol < 4 * coarsest:
            raise SetupError(
                f"rtol={self.method.rtol:g} is finer than the state's precision allows. "
                f"Use at least {5 * coarsest:.0e}."
            )
        end, length = as_tensor(t, np.float64), as_tensor(_FIRST_STEP * self.longest, np.float64)
        peaks = {name: ws.stop_gradient(ws.max(ws.abs(y))) for name, y in state.items()}
        flat = {name: ws.zeros_like(y) for name, y in state.items()}
        return _Progress(end, length, length, state, self._rates(t, state), peaks, (flat,) * 4)

    def step(self, t: Value, carry: _Progress, inputs: None) -> _Progress:
        return self.pass_time(t + self.longest, carry)

    def pass_time(self, t: Value, carry: _Progress) -> _Progress:
        """Step until the carry covers time `t`."""
        return ws.while_loop(lambda progress: progress.end < t, self._try_step, carry)

    def sample(
        self, carry: Any, times: ws.Tensor, measure: Callable[[Value, State], Value]
    ) -> ws.Tensor:
        """Run on from `carry`, and measure at each of `times`, in any order."""
        known = ws.peek(times)
        order = np.arange(len(times)) if known is None else np.argsort(known, kind="stable")
        ordered = times[order]
        message = "Times that are known only at run time must be in increasing order."
        ordered = require(ordered, ws.all(ordered[1:] >= ordered[:-1]), message, error=SetupError)

        def visit(carry: _Progress, t: ws.Tensor) -> tuple[_Progress, Value]:
            carry = self.pass_time(t, carry)
            return carry, measure(t, self.state(t, carry))

        return ws.scan(visit, carry, ordered)[1][np.argsort(order)]

    def state(self, t: Value, carry: _Progress, names: Collection[str] | None = None) -> State:
        state = {}
        for name, y in carry.state.items():
            back = ws.astype((carry.end - t) / carry.length, y.dtype)
            rise, a, b, c = (term[name] for term in carry.curve)
            on = 1 - back
            state[name] = y - back * (rise - on * (a + on * (b + back * c)))
        return state

    def fields(self, carry: _Progress) -> State:
        return carry.state

    def _rates(self, t: Value, state: State) -> State:
        rates = self.system.damping.added_to(self.system.rates(t, state), state)
        return {name: rates[name] for name in state}

    def _try_step(self, old: _Progress) -> _Progress:
        h, none = old.next_length, Damping()
        dtype = np.result_type(*(y.dtype for y in old.state.values()))
        dt = ws.astype(h, dtype)
        slopes = _METHOD.slopes(self._rates, none, old.end, dt, old.state, old.rates)
        state = _METHOD.combine(none, dt, old.state, slopes, _WEIGHTS, 1.0)
        state = self.system.settle(state, dt)
        slopes.append(self._rates(old.end + h, state))
        peaks = {
            name: ws.maximum(old.peaks[name], ws.stop_gradient(ws.max(ws.abs(y))))
            for name, y in state.items()
        }
        error = self._error(old.state, state, peaks, _weighted(dt, _ERROR, slopes))
        rise = {name: y - old.state[name] for name, y in state.items()}
        bend = {name: dt * old.rates[name] - rise[name] for name in state}
        twist = {name: rise[name] - dt * slopes[-1][name] - bend[name] for name in state}
        curve = (rise, bend, twist, _weighted(dt, _BULGE, slopes))

        # The shortest step is always taken, to get past a jump in the forcing or into a blow-up.
        shortest = ws.maximum(_SHORTEST_STEP * self.longest, 4 * ws.abs(old.end) * 2.0**-52)
        accepted, finite = (error <= 1) | (h <= shortest), ws.isfinite(error)
        factor = ws.where(finite, ws.clip(0.9 * ws.maximum(error, 1e-10) ** -0.2, 0.2, 5.0), 0.2)
        alive = ws.all(ws.stack([ws.isfinite(peak) for peak in peaks.values()]))
        new = _Progress(
            ws.where(alive, old.end + h, math.inf), h, h, state, slopes[-1], peaks, curve
        )
        chosen: Any = ws.tree.map(lambda a, b: ws.where(accepted, a, b), new, old)
        return chosen._replace(next_length=ws.clip(h * factor, shortest, self.longest))

    def _error(self, before: State, after: State, peaks: State, errors: State) -> ws.Tensor:
        """The largest error, as a share of what is allowed. It has no gradient."""
        shares = []
        for name, error in errors.items():
            size = ws.maximum(ws.abs(before[name]), ws.abs(after[name]))
            rtol, atol = self.method.rtol, self.method.atol
            allowed = rtol * size + (rtol * _SMALL * peaks[name] if atol is None else atol)
            allowed, error = ws.stop_gradient(allowed), ws.stop_gradient(error)
            share = ws.abs(error) / ws.where(error == 0, 1.0, allowed)
            shares.append(ws.astype(ws.max(share), ws.float64))
        return ws.max(ws.stack(shares))


def _weighted(dt: ws.Tensor, weights: list[float], slopes: list[State]) -> State:
    return {
        name: dt * total(w * k[name] for w, k in zip(weights, slopes, strict=True) if w)
        for name in slopes[0]
    }
