"""Finite differences, for functions that cannot be traced."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.errors import DTypeError, GradientError, TracingError, WavesimError
from wavesim.fitting.errors import FAILED_TRIAL, FitError
from wavesim.fitting.linearization import length
from wavesim.fitting.models import ExactModel, Model, as_tensors, joined
from wavesim.fitting.observations import Observations
from wavesim.fitting.space import Space, precision_of

_RESCALINGS = (1.0, 1e-2, 1e2, 1e-4, 1e4, 1e-6, 1e6)


class DifferencedModel(Model):
    """A function that is called with plain numbers and arrays."""

    exact = False

    def __init__(
        self, function: Callable[..., Any], space: Space, x: np.ndarray, observed: Any, weights: Any
    ) -> None:
        self.space = space
        self._function = lambda x: function(**space.values(x))
        try:
            first = self._function(x)
        except AttributeError:  # It was written for tensors, and calls .item() or .numpy().
            self._function = lambda x: function(**space.tensors(x), **space.held())
            first = self._function(x)
        self.outputs = as_tensors(first)
        self.data = Observations(self.outputs, observed, weights)
        if not np.array_equal(joined(self.data.residuals(self.outputs)), self.residuals(x), True):
            raise FitError(
                "The function gives different results for the same parameters. Draw any random "
                "numbers once, outside it."
            )
        dtypes = [leaf.dtype for leaf in ws.tree.leaves(self.outputs)]
        self.precision = max(space.precision, precision_of(dtypes))
        self.accuracy = self.precision**0.5
        scales = space.scales(x, itemwise=True)
        self._steps = self.precision ** (1 / 3) * np.where(scales > 0, scales, 1.0)

    def residuals(self, x: np.ndarray) -> np.ndarray:
        return joined(self.data.residuals(as_tensors(self._function(x))))

    def linearize(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals = self.residuals(x)
        return residuals, np.array([self._slope(x, residuals, i) for i in range(x.size)])

    def _slope(self, x: np.ndarray, residuals: np.ndarray, place: int) -> np.ndarray:
        """One row of the Jacobian. Curvature spoils a long step and noise a short one, and both
        show as a bend between the three points, so the step is the one that bends least.
        """
        best, least, usual = np.full_like(residuals, np.nan), math.inf, self._steps[place]
        for step in usual * np.array(_RESCALINGS):
            for offsets in ((step, -step), (step, 2 * step), (-step, -2 * step)):
                chords = [self._chord(x, residuals, place, offset) for offset in offsets]
                if chords[0] is not None and chords[1] is not None:
                    break
            else:
                continue
            (a, first), (b, second) = chords  # type: ignore[misc]
            slope = (b * first - a * second) / (b - a)
            size = length(np.nan_to_num(slope))
            bend = length(np.nan_to_num(first - second)) / size if size else 1.0
            if bend < least:
                best, least, self._steps[place] = slope, bend, step
            if bend <= self.precision**0.25:
                break
        return best

    def _chord(
        self, x: np.ndarray, residuals: np.ndarray, place: int, offset: float
    ) -> tuple[float, np.ndarray] | None:
        """The step as rounded, and the mean slope over it. None if it cannot be taken."""
        moved = x.copy()
        moved[place] += offset
        moved = self.space.rounded(moved)
        step = moved[place] - x[place]
        if abs(step - offset) > abs(offset) / 4:
            return None
        try:
            change = self.residuals(moved) - residuals
        except FAILED_TRIAL:
            return None
        finite = np.isfinite(change) | ~np.isfinite(residuals)
        return (step, change / step) if finite.all() else None


def make_model(
    function: Callable[..., Any],
    space: Space,
    x: np.ndarray,
    *,
    observed: Any = None,
    weights: Any = None,
    derivatives: str = "auto",
) -> Model:
    """`function` with exact derivatives, or with differences if it cannot be traced."""
    if derivatives not in ("auto", "exact", "differences"):
        raise FitError(f"derivatives is 'auto', 'exact' or 'differences', not {derivatives!r}.")
    if derivatives != "differences":
        try:
            return ExactModel(function, space, x, observed, weights)
        except Exception as error:
            # Other libraries refuse a tensor with errors of every kind. If the fault is the
            # function's own, the call with plain numbers raises it again.
            untraceable = isinstance(error, TracingError | GradientError | DTypeError)
            if derivatives == "exact" or (isinstance(error, WavesimError) and not untraceable):
                raise
    return DifferencedModel(function, space, x, observed, weights)
