"""An unknown, with its start and its constraints."""

from typing import Any

import numpy as np

import wavesim as ws
from wavesim.fitting.errors import FitError


class Parameter:
    """An unknown number or array, with its starting value.

    Args:
        value: The start. A float32 array stays float32, and integers become floats.
        bounds: `(lower, upper)`. Each is a number, an array, or None for no bound.
        fixed: True holds the value. A boolean array holds the items where it is true.
        log: Search over the logarithm, which keeps the value positive and suits one that is
            known only to within some powers of ten. Results are still in the value's own units.
        scale: The size of a large change, if the start is no guide to it. An array gives each
            item its own, which preconditions `minimize`. With `log`, it is in e-folds.
    """

    def __init__(
        self,
        value: Any,
        *,
        bounds: tuple[Any, Any] | None = None,
        fixed: Any = False,
        log: bool = False,
        scale: Any = None,
    ) -> None:
        start = numbers(value, "The start")
        self.weak = type(value) in (int, float) or getattr(value, "weak", False)
        self.value: np.ndarray = start.astype(
            np.float32 if start.dtype == np.float32 else np.float64
        )
        self.log = bool(log)
        try:
            lower, upper = (None, None) if bounds is None else bounds
        except TypeError, ValueError:
            raise FitError(f"bounds must be (lower, upper), not {bounds!r:.60}.") from None
        self.lower = self._fitted(-np.inf if lower is None else lower, "The lower bound")
        self.upper = self._fitted(np.inf if upper is None else upper, "The upper bound")
        self.fixed = self._fitted(fixed, "fixed")
        self.scale = None if scale is None else self._fitted(scale, "scale")

    def _fitted(self, given: Any, what: str) -> np.ndarray:
        array = numbers(given, what).copy()
        return broadcast(array, self.value.shape, what, "the value")

    def __repr__(self) -> str:
        value = self.value
        parts = [f"{value.dtype}{list(value.shape)}" if value.ndim else str(value)]
        if np.isfinite(self.lower).any() or np.isfinite(self.upper).any():
            parts.append(f"bounds=({self.lower.min():g}, {self.upper.max():g})")
        if self.fixed.any():
            parts.append("fixed=True" if self.fixed.all() else "partly fixed")
        return f"Parameter({', '.join(parts + ['log=True'] * self.log)})"


def numbers(given: Any, what: str, kinds: str = "biuf") -> np.ndarray:
    """`given` as an array of numbers of these kinds, with NaN where it is masked."""
    if isinstance(given, np.ma.MaskedArray):
        given = (given + 0.0).filled(np.nan)
    try:
        array = np.asarray(given)
    except ws.errors.WavesimError:
        raise
    except ValueError as error:
        raise FitError(f"{what} must be a number or an array of numbers: {error}") from None
    if array.dtype.kind not in kinds:
        raise FitError(f"{what} must be a real number or an array of them, not {given!r:.60}.")
    return array


def broadcast(array: np.ndarray, shape: tuple[int, ...], what: str, whose: str) -> np.ndarray:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise FitError(
            f"{what} has the shape {array.shape}, which does not fit the shape {shape} of {whose}. "
            "Give one for all, or one for each item."
        ) from None
