"""Losses that grow more slowly than the square, so that outliers count for less."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wavesim.fitting.errors import FitError

MEDIAN_TO_SIGMA = 1.482602218505602


class Loss(NamedTuple):
    """Functions of `z`, the square of a residual over the threshold.

    `value` stands in for `z`, `weight` is its derivative, and `stiffness` is the second derivative
    by the residual. A threshold of `tuning` sigmas keeps 95% efficiency on Gaussian noise.
    """

    value: Callable[[Any], Any]
    weight: Callable[[np.ndarray], np.ndarray]
    stiffness: Callable[[np.ndarray], np.ndarray]
    tuning: float

    def total(self, residuals: Any, threshold: Any) -> Any:
        return threshold**2 * np.sum(self.value((residuals / threshold) ** 2))

    def threshold(self, residuals: np.ndarray) -> float:
        """Where the loss should leave the square, judged by the median residual."""
        return self.tuning * MEDIAN_TO_SIGMA * float(np.median(np.abs(residuals)))


_LOSSES = {
    "huber": Loss(
        lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1),
        lambda z: np.maximum(z, 1) ** -0.5,
        lambda z: 1.0 * (z <= 1),
        1.345,
    ),
    "soft_l1": Loss(
        lambda z: 2 * z / (np.sqrt(1 + z) + 1),
        lambda z: (1 + z) ** -0.5,
        lambda z: (1 + z) ** -1.5,
        1.287,
    ),
    "cauchy": Loss(np.log1p, lambda z: 1 / (1 + z), lambda z: (1 - z) / (1 + z) ** 2, 2.385),
}


def robust_loss(name: str) -> Loss | None:
    """The loss called `name`, or None for plain squares."""
    if name in ("squared", "linear", None):
        return None
    if not isinstance(name, str) or name not in _LOSSES:
        choices = ", ".join(map(repr, ["squared", *_LOSSES]))
        raise FitError(f"There is no loss {name!r}. Choose from {choices}.")
    return _LOSSES[name]
