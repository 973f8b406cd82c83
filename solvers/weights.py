"""Finite-difference weights, all from one generator, and the way to apply them."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import factorial
from typing import Any

import numpy as np

import wavesim as ws

from .errors import SetupError


def stencil_weights(offsets: Sequence[float], derivative: int) -> np.ndarray:
    """Weights on samples at `offsets` that give the `derivative` at 0, for a spacing of 1.

    Derivative 0 interpolates. The weights are exact for polynomials of degree below
    `len(offsets)`, and are worked out in rational arithmetic.
    """
    points = tuple(float(offset) for offset in offsets)
    if len(set(points)) != len(points) or not 0 <= derivative < len(points):
        raise SetupError(
            f"Derivative {derivative} needs at least {derivative + 1} different offsets, "
            f"with none repeated, not {points}."
        )
    return np.array(_lagrange_derivatives(points, derivative))


@cache
def _lagrange_derivatives(offsets: tuple[float, ...], derivative: int) -> tuple[float, ...]:
    points = [Fraction(offset) for offset in offsets]
    weights = []
    for point in points:
        powers = [Fraction(1)]  # of the polynomial that is 1 at `point` and 0 at the others
        for other in points:
            if other != point:
                pairs = zip([Fraction(0), *powers], [*powers, Fraction(0)], strict=True)
                powers = [(lower - other * same) / (point - other) for lower, same in pairs]
        weights.append(float(powers[derivative] * factorial(derivative)))
    return tuple(weights)


def centred(derivative: int, order: int) -> np.ndarray:
    """The narrowest symmetric weights of this order of accuracy."""
    reach = (derivative - 1) // 2 + order // 2
    return stencil_weights(range(-reach, reach + 1), derivative)


def staggered(derivative: int, order: int) -> np.ndarray:
    """Weights for a value or a slope half way between samples."""
    return stencil_weights([k - (order - 1) / 2 for k in range(order)], derivative)


def as_flux(weights: np.ndarray) -> np.ndarray:
    """The weights, one fewer, whose two-point difference is `weights`. These must sum to zero."""
    from_left, from_right = -np.cumsum(weights)[:-1], np.cumsum(weights[::-1])[-2::-1]
    return (from_left + from_right) / 2  # the mean keeps a symmetry exact


def largest_gain(weights: np.ndarray) -> float:
    """The most that these alternating weights amplify any wave."""
    return float(np.abs(weights).sum())


def curvature(order: int, dtype: Any) -> np.ndarray:
    """The second derivative's weights, rounded so that `dtype` holds them and their sums exactly.

    Plain rounding leaves a sum near 1e-7 in float32. On that a level surface grows exponentially,
    and so does the field in an absorbing layer, whose terms must cancel the Laplacian's.
    """
    quantum, reach = 8 * float(np.finfo(dtype).eps), order // 2
    side = np.round(centred(2, order)[reach + 1 :] / quantum) * quantum
    side[0] = 1 - side[1:] @ np.arange(2, reach + 1) ** 2
    return np.concatenate([side[::-1], [-2 * side.sum()], side])


def along(vector: Any, axis: int, ndim: int) -> Any:
    """Reshape a vector so that it broadcasts along `axis`."""
    return vector.reshape(tuple(-1 if k == axis else 1 for k in range(ndim)))


def span(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    """The index of `start:stop` along `axis`."""
    return (*[slice(None)] * axis, slice(start, stop))


def sweep(padded: ws.Tensor, weights: Any, axis: int) -> ws.Tensor:
    """Apply `weights` along `axis`, which shrinks by one less than their number."""
    kernel = along(np.asarray(weights, padded.dtype), axis, padded.ndim)
    return ws.correlate(padded, kernel, mode="valid")


def sides(field: Any, axis: int) -> tuple[Any, Any]:
    """The lower and the upper of each pair of neighbours along `axis`."""
    return field[span(axis, None, -1)], field[span(axis, 1, None)]


def difference(field: ws.Tensor, axis: int) -> ws.Tensor:
    """Upper minus lower neighbour."""
    return sweep(field, (-1, 1), axis)


def midpoint(field: ws.Tensor, axis: int) -> ws.Tensor:
    """The mean of neighbours."""
    return sweep(field, (0.5, 0.5), axis)
