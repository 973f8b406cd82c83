"""Norms of vectors and matrices. At zero their gradient is zero."""

import math

from wavesim.arrays.conversion import ArrayLike, Axes, as_axes, asarray
from wavesim.arrays.maths import imag, real, sqrt, where
from wavesim.arrays.shaping import expand_dims, moveaxis
from wavesim.core import dtypes
from wavesim.core.tensor import Tensor
from wavesim.errors import ShapeError
from wavesim.linalg.matrices import linalg_function, svdvals
from wavesim.ops.elementwise import convert


def _inexact(x: ArrayLike) -> Tensor:
    x = asarray(x)
    return convert(x, dtypes.common(x.dtype, float))


@linalg_function
def vector_norm(
    x: ArrayLike, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The `ord`-norm over `axis`, or over everything."""
    x = _inexact(x)
    if math.isinf(ord):
        return (abs(x).max if ord > 0 else abs(x).min)(axis, keepdims=keepdims)
    if ord in (0, 1):
        return (abs(x) if ord else convert(x != 0, real(x).dtype)).sum(axis, keepdims=keepdims)
    if ord == 2:
        powers = real(x) ** 2 + imag(x) ** 2 if x.dtype.kind == "c" else x**2
    else:
        powers = abs(x) ** ord
    total = powers.sum(axis, keepdims=keepdims)
    safe = where(total == 0, 1, total)
    return where(total == 0, 0, sqrt(safe) if ord == 2 else safe ** (1 / ord))


@linalg_function
def matrix_norm(x: ArrayLike, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """A norm over the last two axes: "fro", "nuc", or plus or minus 1, 2 or `inf`."""
    x = _inexact(x)
    if x.ndim < 2:
        raise ShapeError(f"A matrix norm needs two axes, not the shape {x.shape}.")
    if ord == "fro":
        result = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        result = svdvals(x).sum(-1)
    elif not isinstance(ord, str) and abs(ord) in (1, 2, math.inf):
        sizes = svdvals(x) if abs(ord) == 2 else abs(x).sum(-2 if abs(ord) == 1 else -1)
        result = sizes.max(-1) if ord > 0 else sizes.min(-1)
    else:
        raise ValueError(f'A matrix norm is "fro", "nuc", or plus or minus 1, 2 or inf, not {ord}.')
    return result[..., None, None] if keepdims else result


@linalg_function
def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    """NumPy's `norm`: of vectors along one axis, or of matrices along two."""
    x = asarray(x)
    axes = as_axes(axis, x.ndim)
    if ord is None or (len(axes) == 1 and not isinstance(ord, str)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ShapeError(f"The norm {ord!r} does not apply to {len(axes)} axes.")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if keepdims else result
