"""Least squares by SciPy's trust-region method, on the problem reduced to its parameters' size."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from wavesim.fitting.linearization import Linearization, Problem

_NEAR = 1e-3  # Standard errors from the minimum, where Gauss-Newton steps take over.
_SETTLED = 0.1  # Standard errors, where an answer that cannot be improved is still an answer.
_NOISE = 100  # Roundings that a model is allowed to pile up.
_FEW = 8  # Parameters, up to which a wasted Jacobian costs less than compiling for values alone.
_MOST_POLISHES, _TRIALS_PER_STEP, _MOST_MISSES = 100, 10, 8


class _Ended(Exception):
    """Leaves SciPy's loop, whose own tests depend on units."""


def scales(here: Linearization) -> np.ndarray:
    """The size of a large change in each coordinate. For a zero, it would explain the residuals."""
    known = here.space.scales(here.x, itemwise=True)
    guess = np.where(here.columns > 0, here.norm / here.units, 1.0)
    return np.where(known > 0, known, np.where(np.isfinite(guess) & (guess > 0), guess, 1.0))


def _is_lost_in_rounding(here: Linearization) -> bool:
    """Whether the loss is too coarse to show what is left to gain."""
    noise = here.precision * here.norm + here.rounding
    return here.gain * (here.gain / here.norm) <= _NOISE * noise if here.norm else True


def is_done(here: Linearization, tolerance: float) -> bool:
    """Whether a step would change nothing that the tolerance asks for."""
    if here.gain <= max(tolerance * here.sigma, here.rounding / _NOISE):
        return True
    sizes = here.space.magnitudes(here.x)
    return here.gain <= _NEAR * here.sigma and here.within(tolerance, sizes)


def settled(here: Linearization, tolerance: float) -> Linearization | None:
    """`here`, if it is a minimum as far as the data and the arithmetic can tell.

    A long simulation blurs its Jacobian, so its weakest directions may have to be left out.
    """
    sizes = here.space.magnitudes(here.x)
    for view in (here, here.with_cutoff(here.cutoff**0.75)):
        if view.gain <= max(max(_SETTLED, tolerance) * view.sigma, _NOISE * view.rounding):
            return view
        if view.within(math.sqrt(view.precision), sizes):
            return view
    return None


class TrustRegion:
    """A search from `here`. It calls `record` after each step, and stops if that returns True."""

    def __init__(
        self,
        problem: Problem,
        here: Linearization,
        tolerance: float,
        record: Callable[[Linearization], bool],
    ) -> None:
        self._problem, self.here, self._tolerance, self._record = problem, here, tolerance, record
        self._halted, self._remaining, self._misses = False, 0, 0
        # The bounds, with those that failures suggest, while it learns them.
        self._fences: Any = None

    def run(self, *, by_effect: bool, steps: int) -> Linearization:
        """Take up to so many steps, in a region that is round in each parameter's share of its
        size, or else in its effect on the residuals.
        """
        space = self._problem.space
        self._remaining, self._fences = steps, (space.lower, space.upper)
        fences: Any = None
        while fences is not self._fences:
            fences = self._fences
            self._descend(by_effect, fences)
        self._fences = None
        if fences[0] is not space.lower:  # The blame may have been wrong.
            self._descend(by_effect, (space.lower, space.upper))
        for _ in range(_MOST_POLISHES):
            if self._halted or not self._polish():
                break
        return self.here

    def _is_near(self) -> bool:
        here = self.here
        return here.gain <= max(max(_NEAR, self._tolerance) * here.sigma, here.rounding)

    def _accept(self, trial: Linearization) -> None:
        self.here, self._misses = trial, 0
        self._halted = self._record(trial)

    def _descend(self, by_effect: bool, limits: tuple[np.ndarray, np.ndarray]) -> None:
        if self._halted or not self._remaining or self._is_near():
            return
        space = self._problem.space
        origin, unit, scale = self.here.x, self.here.norm, scales(self.here)
        axis = np.eye(1, space.size + 1)[0]
        trials: list[Linearization | None] = []  # The last one, which SciPy may go on to accept.

        def values(z: np.ndarray) -> np.ndarray:
            x = space.rounded(np.clip(origin + (z - 1) * scale, *limits))
            norm, trial = self._try(x) if trials else (unit, self.here)
            trials[:] = [trial]
            return axis * (norm / unit) if norm < math.inf else axis + math.inf

        def jacobian(z: np.ndarray) -> np.ndarray:
            if trials[0] is not None and trials[0] is not self.here:
                self._accept(trials[0])
                self._remaining -= 1
                if self._halted or not self._remaining or self._is_near():
                    raise _Ended
            return self.here.rotated() / unit * scale

        # Starting from ones makes the first region as large as the scales.
        bounds = [(bound - origin) / scale + 1 for bound in limits]
        bounds[1] = np.maximum(bounds[1], np.nextafter(bounds[0], math.inf))
        with contextlib.suppress(_Ended):
            optimize.least_squares(
                values,
                np.ones(space.size),
                jacobian,
                bounds,
                method="trf",
                x_scale="jac" if by_effect else 1.0,
                ftol=None,
                xtol=1e-15,
                gtol=None,
                max_nfev=_TRIALS_PER_STEP * self._remaining,
            )

    def _fence(self, failed: np.ndarray) -> None:
        """Start again with a bound at zero for each value whose sign changed in a failed trial.

        Many models refuse a negative value. Merely shorter steps would all still point across
        zero, and the search would come to rest against it.
        """
        space, x = self._problem.space, self.here.x
        signed = space.magnitudes(np.zeros(space.size)) == 0  # Not a logarithm.
        if self._fences is None:
            return
        lower, upper = self._fences
        down = signed & (x >= 0) & (failed < 0) & (upper > 0)
        up = signed & (x < 0) & (failed > 0)
        if (down | up).any():
            self._fences = np.where(down, 0.0, lower), np.where(up, 0.0, upper)
            raise _Ended

    def _try(self, x: np.ndarray) -> tuple[float, Linearization | None]:
        """The norm at `x`, and the problem there if it may be accepted."""
        problem, here = self._problem, self.here
        if np.array_equal(x, here.x):
            raise _Ended
        together = problem.model.exact and x.size <= _FEW
        trial = None
        if together or (norm := problem.norm(x)) < here.norm:
            trial = problem.at(x)
            norm = math.inf if trial is None else trial.norm
        if norm == math.inf:
            self._fence(x)
        if norm >= here.norm and _is_lost_in_rounding(here):
            # Rounding is only an estimate, so shorter steps are worth trying far from a minimum.
            self._misses += 1
            if self._misses > _MOST_MISSES or settled(here, self._tolerance) is not None:
                raise _Ended
        return norm, trial

    def _polish(self) -> bool:
        """Take a Gauss-Newton step if it brings the gradient closer to zero.

        Comparing losses finds only half of the digits, and never lands exactly on a bound.
        """
        here, space = self.here, self._problem.space
        on_bound = (here.target == space.lower) | (here.target == space.upper)
        landing = (on_bound & (here.target != here.x)).any()
        if is_done(here, self._tolerance) and not landing:
            return False
        allowed = here.norm + _NOISE * (here.precision * here.norm + here.rounding)
        for share in (1.0, 0.5):
            x = space.rounded(here.target - (1 - share) * (here.target - here.x))
            trial = None if np.array_equal(x, here.x) else self._problem.at(x)
            if trial is None or trial.norm > allowed:
                continue
            if trial.gain < 0.9 * here.gain or (landing and is_done(trial, self._tolerance)):
                self._accept(trial)
                return True
            if here.gain <= _NOISE * here.rounding:
                break
        return False
