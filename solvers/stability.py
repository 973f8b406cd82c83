"""Choosing a time step, and refusing one that is unstable."""

import math
import warnings
from typing import Any

import numpy as np

import wavesim as ws

from .equations.base import BaseEquation
from .errors import AccuracyWarning, SetupError, StabilityError
from .integrators import Integrator, RungeKutta
from .spectrum import DECAYING, OSCILLATING, Spectrum
from .values import Value, require

_LONG_RUN = 1e6  # steps: a chosen step must not depend on the length of the run
_WAVE_MARGIN = 0.25
_USELESS_REACH = 0.01
_ROUNDING = 1e-6


def reach(integrator: Integrator, spectrum: Spectrum, steps: float = 1) -> float:
    """The largest stable `dt * spectrum.radius`. With no outline, the most lenient one."""
    if spectrum.outline:
        return min(
            integrator.reach(eigenvalue, steps) for eigenvalue in _outline(integrator, spectrum)
        )
    return 1.1 * max(integrator.reach(eigenvalue, steps) for eigenvalue in DECAYING + OSCILLATING)


def choose_step(equation: BaseEquation, integrator: Integrator, spectrum: Spectrum) -> float:
    """A stable step with the equation's margin."""
    if ws.is_transformed(spectrum.radius):
        raise SetupError(
            "The stable step depends on a value that is being differentiated or is known only at "
            f"run time, so it cannot be chosen. {equation.way_out}"
        )
    radius = float(spectrum.radius)
    if not 0 < radius < math.inf:
        raise SetupError("Nothing in the equation's initial state sets a time scale. Pass dt.")
    # A mode that grows is followed as closely as one that decays as fast.
    outline = [complex(-abs(z.real), z.imag) for z in _outline(integrator, spectrum)]
    preferred = min(integrator.preferred_reach(z, _LONG_RUN) for z in outline)
    if preferred < _USELESS_REACH:
        raise StabilityError(_amplifies_waves(integrator))
    # Near their limit, Runge-Kutta methods damp a wave by percents in each period.
    damps_waves = isinstance(integrator, RungeKutta) and all(z.real > -0.1 for z in outline)
    margin = (
        min(equation.margin, _WAVE_MARGIN)
        if spectrum.estimated and damps_waves
        else equation.margin
    )
    return margin * preferred / radius


def check_step(
    value: Any, dt: float, integrator: Integrator, spectrum: Spectrum, steps: int
) -> Any:
    """Return the tree `value` if a run of `steps` steps of `dt` is stable."""
    radius = ws.astype(ws.stop_gradient(ws.asarray(spectrum.radius)), np.float64)
    radius = ws.where(ws.isfinite(radius), radius, 0.0) if spectrum.estimated else radius
    # Damping makes up for slight growth, as a shorter run would.
    exposure = 1 / (1 / max(steps, 1) + spectrum.decay * dt / math.log(2))
    brief, whole = (reach(integrator, spectrum, max(count, 1)) for count in (1, exposure))
    known = ws.peek(radius)
    if known is not None and whole < brief and dt * known > whole and (whole < 1 or brief <= 1.01):
        if not spectrum.estimated:
            raise StabilityError(_amplifies_waves(integrator))
        if dt * known <= brief:
            warnings.warn(_amplifies_waves(integrator), AccuracyWarning, stacklevel=4)
    limit = brief if spectrum.estimated else whole
    message = (
        f"dt={dt:.6g} is above the stable limit of {{:.6g}} for {type(integrator).__name__} "
        f"{spectrum.details}. Pass a smaller dt, or leave it out."
    )
    stable = is_stable(dt, radius, limit)
    return require(
        value, stable, message, limit / ws.where(stable, 1.0, radius), error=StabilityError
    )


def is_stable(dt: float, radius: Value, limit: float) -> Value:
    """Whether `dt * radius` is within `limit`, to rounding."""
    return dt * radius <= limit * (1 + _ROUNDING)


def _outline(integrator: Integrator, spectrum: Spectrum) -> tuple[complex, ...]:
    return spectrum.outline + (() if integrator.solves_memory else spectrum.memory)


def _amplifies_waves(integrator: Integrator) -> str:
    return (
        f"{type(integrator).__name__} is unstable for undamped waves at any step, and would more "
        "than double this equation's fastest over the run. Use Leapfrog, SymplecticEuler or RK4, "
        "or pass check_stability=False to run it anyway."
    )
