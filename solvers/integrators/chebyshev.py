"""The second-order Runge-Kutta-Chebyshev method (Sommeijer, Shampine and Verwer 1998)."""

import math
from functools import lru_cache, partial

import numpy as np

import wavesim as ws

from ..errors import SetupError
from ..spectrum import Spectrum
from ..system import System
from ..values import State, Value, whole_number
from .base import Integrator, OneStep, Stepper, polynomial_reach

_USUAL_STAGES = 10
_MOST_STAGES = 250  # rounding errors grow with the square of the number


class RKC(Integrator):
    """A stabilised second-order method for stiff diffusion. It does not suit waves.

    With `s` stages a step may be `s**2 / 3` times Euler's. Left out, `stages` is the fewest that
    keep `dt` stable.
    """

    def __init__(self, *, stages: int | None = None) -> None:
        self.stages = None if stages is None else whole_number(stages, "stages", 2)

    def __repr__(self) -> str:
        return "RKC()" if self.stages is None else f"RKC(stages={self.stages})"

    def reach(self, eigenvalue: complex, steps: float) -> float:
        return _reach(self.stages or _MOST_STAGES, eigenvalue, steps)

    def preferred_reach(self, eigenvalue: complex, steps: float) -> float:
        return _reach(self.stages or _USUAL_STAGES, eigenvalue, steps)

    def stepper(self, system: System, dt: float, spectrum: Spectrum | None) -> Stepper:
        table = _recurrence(self.stages or _fewest_stages(dt, spectrum))
        return OneStep(system, dt, partial(_advance, system, dt, table))


def _fewest_stages(dt: float, spectrum: Spectrum | None) -> int:
    radius = None if spectrum is None else ws.peek(spectrum.radius)
    if spectrum is None or radius is None or not np.isfinite(radius):
        raise SetupError(
            "RKC chooses its stages from the equation's stiffness, which is not known here before "
            "the run. Pass RKC(stages=...)."
        )
    margin = 1.2 if spectrum.estimated else 1.0
    return max(2, math.ceil(math.sqrt(1 + margin * dt * float(radius) / 0.65)))


def _recurrence(stages: int) -> np.ndarray:
    """A row per stage: factors on the last two stages, on the last and the first rates; a time."""
    w0 = 1 + 2 / 13 / stages**2
    value, slope, curve = np.zeros((3, stages + 1))  # of the Chebyshev polynomials at w0
    value[:2], slope[1] = (1, w0), 1
    for j in range(2, stages + 1):
        value[j] = 2 * w0 * value[j - 1] - value[j - 2]
        slope[j] = 2 * value[j - 1] + 2 * w0 * slope[j - 1] - slope[j - 2]
        curve[j] = 4 * slope[j - 1] + 2 * w0 * curve[j - 1] - curve[j - 2]
    w1 = slope[-1] / curve[-1]
    b = curve[2:] / slope[2:] ** 2
    b = np.concatenate([b[:1], b[:1], b])
    nodes = w1 * b * slope
    rows = [(0.0, 0.0, 0.0, b[1] * w1, 0.0)]
    for j in range(2, stages + 1):
        ratio = 2 * b[j] / b[j - 1]
        on_first = -(1 - b[j - 1] * value[j - 1]) * ratio * w1
        rows.append((ratio * w0, -b[j] / b[j - 2], ratio * w1, on_first, nodes[j - 1]))
    return np.array(rows)


def _advance(system: System, dt: float, table: np.ndarray, t: Value, state: State) -> State:
    start = system.damping.decay(state, dt / 2)
    first = system.rates(t, start)

    def stage(carry: tuple[State, State], row: ws.Tensor) -> tuple[tuple[State, State], None]:
        # The stages are kept as changes from the start, which keeps rounding errors small.
        older, last = carry
        rates = system.rates(t + row[4] * dt, {name: y + last[name] for name, y in start.items()})
        new = {}
        for name, y in start.items():
            a, b, c, d = (ws.astype(row[k], y.dtype) for k in range(4))
            new[name] = a * last[name] + b * older[name] + dt * (c * rates[name] + d * first[name])
        return (last, new), None

    zero = {name: ws.zeros_like(y) for name, y in start.items()}
    opening = {name: float(table[0, 3] * dt) * first[name] for name in start}
    (_, change), _ = ws.scan(stage, (zero, opening), table[1:])
    return system.damping.decay({name: y + change[name] for name, y in start.items()}, dt / 2)


@lru_cache(maxsize=64)
def _reach(stages: int, eigenvalue: complex, steps: float) -> float:
    table = _recurrence(stages)

    def amplification(z: np.ndarray) -> np.ndarray:
        older, last = np.zeros_like(z), table[0, 3] * z
        for a, b, c, d, _ in table[1:]:
            older, last = last, a * last + b * older + z * (c * (1 + last) + d)
        return 1 + last

    return polynomial_reach(amplification, eigenvalue, steps, stages**2)
