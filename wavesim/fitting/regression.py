"""Curves through `(x, y)` data: any model, a linear one, or a polynomial."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.fitting.errors import FitError, check_call
from wavesim.fitting.least_squares import fit
from wavesim.fitting.linearization import triangulate
from wavesim.fitting.models import LEAST_FUSED, MOST_FUSED
from wavesim.fitting.parameters import numbers
from wavesim.fitting.result import FitResult, Solution
from wavesim.rewriting import with_loops

_MOST_DEGREE = 100
_DEPENDENT = 1e-13  # The share of a column that rounding can leave when others explain it.


def _with_gaps(y: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """`y` with NaN in the rows that `gaps` marks."""
    if not gaps.any():
        return y
    return np.where(gaps.reshape(gaps.shape + (1,) * (y.ndim - gaps.ndim)), np.nan, y)


def curve_fit(
    model: Callable[..., Any], x: Any, y: Any, parameters: Mapping[str, Any], **options: Any
) -> FitResult:
    """Fit `model(x, **parameters)` to `y`. The options are those of `fit`.

    `x` is an array, or a dict or tuple of arrays. A NaN in `y`, or in that row of `x`, is a gap.
    """
    if isinstance(x, list):
        x = numbers(x, "x")
    x, y = ws.tree.map(lambda column: numbers(column, "x"), x), numbers(y, "y")
    for column in ws.tree.leaves(x):
        if column.ndim and column.shape == y.shape[: column.ndim]:
            y = _with_gaps(y, np.isnan(column))
    check_call(functools.partial(model, x), list(parameters))
    return fit(lambda **values: with_loops(model)(x, **values), parameters, observed=y, **options)


def _regress(
    design: np.ndarray, y: np.ndarray, shapes: dict[str, Any], options: dict[str, Any]
) -> FitResult:
    """Fit the rows of `design`, whose coefficients have these names and shapes in turn."""
    known = np.isfinite(y)
    upper, reach = triangulate(*((design, y) if known.all() else (design[:, known], y[known])))
    sizes = np.abs(upper).max(axis=0)
    sizes[sizes == 0] = 1.0
    start = np.linalg.lstsq(upper / sizes, reach, rcond=_DEPENDENT)[0] / sizes
    pieces = np.split(start, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    pairs = zip(shapes, pieces, strict=True)
    parameters = {name: piece.reshape(shapes[name]) for name, piece in pairs}
    matrix = ws.asarray(design)
    fused = len(design) <= MOST_FUSED and len(y) >= LEAST_FUSED

    def model(**values: Any) -> ws.Tensor:
        coefficients = ws.concat([ws.ravel(values[name]) for name in shapes])
        if fused:
            return sum(coefficients[i] * matrix[i] for i in range(len(design)))  # type: ignore[return-value]
        return coefficients @ matrix

    with ws.options(eager=None if fused else True):  # Compiling would not speed up one product.
        return fit(model, parameters, observed=y, **options)


def _rows(x: Any, y: Any, most_axes: int) -> tuple[np.ndarray, np.ndarray]:
    """`x` as float64 columns, and `y` with NaN wherever a row of them has it."""
    x, y = np.asarray(numbers(x, "x"), float), np.asarray(numbers(y, "y"), float)
    if y.ndim != 1 or not 1 <= x.ndim <= most_axes or len(x) != len(y) or not x.size:
        wanted = "(n,)" if most_axes == 1 else "(n,) or (n, columns)"
        raise ShapeError(
            f"A regression takes x shaped {wanted} and y shaped (n,), not {x.shape} and {y.shape}."
        )
    if np.isinf(x).any():
        raise FitError(f"x[{np.argwhere(np.isinf(x))[0, 0]}] is infinite. Mark a gap with NaN.")
    x = x.reshape(len(x), -1)
    return x, _with_gaps(y, np.isnan(x).any(axis=1))


def _in_terms_of(matrix: np.ndarray, result: FitResult) -> FitResult:
    """`result` for the parameters `matrix @ parameters`."""
    old = result._solution
    solution = Solution(old.space, matrix @ old.x, old.errors.mapped(matrix))
    return dataclasses.replace(result, _solution=solution)


def linear_fit(x: Any, y: Any, *, intercept: bool = True, **options: Any) -> FitResult:
    """Fit `y = intercept + x @ coefficients`, with no start needed.

    `x` has a column for each coefficient. If it has one axis, the parameter is called `slope`.
    Rows with NaN are left out. The options are those of `fit`.
    """
    columns, y = _rows(x, y, 2)
    shapes = {"slope": ()} if np.ndim(x) == 1 else {"coefficients": (columns.shape[1],)}
    if not intercept:
        return _regress(columns.T, y, shapes, options)
    # Centred columns stay distinct from the constant, however far they are from zero.
    known = ~np.isnan(y)
    centres = (columns if known.all() else columns[known]).sum(axis=0) / max(known.sum(), 1)
    design = np.ones((len(centres) + 1, len(y)))
    np.subtract(columns.T, centres[:, None], out=design[1:])
    back = np.eye(len(design))
    back[0, 1:] = -centres
    return _in_terms_of(back, _regress(design, y, {"intercept": ()} | shapes, options))


def polynomial_fit(x: Any, y: Any, degree: int, **options: Any) -> FitResult:
    """Fit a polynomial. Its `coefficients` start with the constant.

    It is fitted in Chebyshev polynomials over the range of `x`, so a high degree or an `x` far from
    zero costs no accuracy. Rows with NaN are left out. The options are those of `fit`.
    """
    columns, y = _rows(x, y, 1)
    x, count = columns[:, 0], int(np.count_nonzero(~np.isnan(y)))
    if not isinstance(degree, int | np.integer) or not 0 <= degree < min(count, _MOST_DEGREE + 1):
        raise FitError(
            f"The degree must be a whole number from 0 to {_MOST_DEGREE}, and below the {count} "
            f"points, not {degree!r}."
        )
    low, high = (
        x.min(where=~np.isnan(y), initial=np.inf),
        x.max(where=~np.isnan(y), initial=-np.inf),
    )
    centre, half = (low + high) / 2, (high - low) / 2 or abs(low) or 1.0
    back = np.zeros((degree + 1, degree + 1))
    for order in range(degree + 1):
        powers = Chebyshev.basis(order)(Polynomial([-centre / half, 1 / half])).coef
        back[: len(powers), order] = powers
    design = chebyshev.chebvander((x - centre) / half, degree).T
    return _in_terms_of(back, _regress(design, y, {"coefficients": (degree + 1,)}, options))
