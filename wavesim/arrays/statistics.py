"""Sums, extremes and other reductions."""

import math
from typing import Any

from wavesim.arrays.conversion import (
    ArrayLike,
    Axes,
    array_function,
    as_axes,
    as_axis,
    asarray,
    real_only,
)
from wavesim.arrays.maths import imag, real, sqrt, square, where
from wavesim.arrays.shaping import concat, moveaxis, pad, ravel
from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.graph import Type
from wavesim.core.tensor import Tensor
from wavesim.errors import ShapeError
from wavesim.ops.elementwise import convert
from wavesim.ops.library import CUMULATIVE_SUM
from wavesim.ops.linear import zeros
from wavesim.ops.movement import IOTA, reshape
from wavesim.ops.reductions import MAX, MIN, SUM, Reduction, kept_shape

_WIDEST = {"b": "int64", "i": "int64", "u": "uint64"}


def _reduce(op: Reduction, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    axes = tuple(range(len(x.shape)) if axis is None else sorted(as_axes(axis, x.ndim)))
    if op is not SUM:
        real_only(x, op.name)
    if not axes:
        return x
    if 0 not in x.shape or _count(x, axes):
        result = apply(op, x, axes=axes)
    elif op is SUM:
        result = zeros(op.infer([x.type], {"axes": axes})[0])
    else:
        raise ShapeError(f"{op.name} has no value over an empty axis of the shape {x.shape}.")
    return reshape(result, kept_shape(x.shape, axes)) if keepdims else result


def _count(x: Tensor, axis: Axes) -> int:
    return math.prod(x.shape if axis is None else [x.shape[a] for a in as_axes(axis, x.ndim)])


def _summable(x: ArrayLike, dtype: Any) -> Tensor:
    x = asarray(x)
    dtype = dtype or _WIDEST.get(x.dtype.kind, x.dtype)
    return x if x.dtype == dtype else asarray(x, dtype)


@array_function()
def sum(x: ArrayLike, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The sum over `axis`, or over everything. Floats are accumulated in float64."""
    return _reduce(SUM, _summable(x, dtype), axis, keepdims)


@array_function()
def prod(x: ArrayLike, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The product over `axis`, or over everything."""
    x = _summable(x, dtype)
    axes = as_axes(axis, x.ndim)
    rest = tuple(size for a, size in enumerate(x.shape) if a not in axes)
    factors = reshape(moveaxis(x, axes, range(len(axes))), (_count(x, axes), *rest))
    one = zeros(Type((1, *rest), x.dtype)) + 1
    while len(factors) != 1:  # In pairs: unlike product / x, its gradient is right at zeros.
        factors = concat([factors, one]) if len(factors) % 2 or not len(factors) else factors
        factors = factors[::2] * factors[1::2] if len(factors) > 1 else factors
    return reshape(factors, kept_shape(x.shape, axes) if keepdims else rest)


@array_function()
def mean(x: ArrayLike, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The mean over `axis`, or over everything."""
    x = asarray(x)
    dtype = dtype or (x.dtype if x.dtype.kind in "fc" else dtypes.FLOAT)
    return sum(x, axis, dtype, keepdims=keepdims) / _count(x, axis)


@array_function()
def var(
    x: ArrayLike,
    axis: Axes = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The variance. `correction`, or NumPy's `ddof`, is taken off the count."""
    x = asarray(x)
    offsets = x - mean(x, axis, keepdims=True)
    squares = square(real(offsets))
    squares = squares + square(imag(offsets)) if x.dtype.kind == "c" else squares
    return sum(squares, axis, keepdims=keepdims) / (_count(x, axis) - (correction or ddof))


@array_function()
def std(x: ArrayLike, axis: Axes = None, **options: Any) -> Tensor:
    """The standard deviation, with the options of `var`."""
    return sqrt(var(x, axis, **options))


@array_function("amax")
def max(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest item, or NaN if there is one. Items that tie share the gradient evenly."""
    return _reduce(MAX, asarray(x), axis, keepdims)


@array_function("amin")
def min(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest item, or NaN if there is one. Items that tie share the gradient evenly."""
    return _reduce(MIN, asarray(x), axis, keepdims)


@array_function()
def any(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether any item is true."""
    truth = convert(asarray(x), dtypes.BOOL)
    return _reduce(MAX if _count(truth, axis) else SUM, truth, axis, keepdims)


@array_function()
def all(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether every item is true."""
    return ~any(~convert(asarray(x), dtypes.BOOL), axis, keepdims=keepdims)


def _position(op: Reduction, x: ArrayLike, axis: int | None, keepdims: bool) -> Tensor:
    x = asarray(x)
    axes = as_axes(axis, x.ndim)
    along = tuple(size if a in axes else 1 for a, size in enumerate(x.shape))
    positions = reshape(apply(IOTA, size=_count(x, axes)), along)
    found = (x == _reduce(op, x, axes, True)) | (x != x)
    return _reduce(MIN, where(found, positions, x.size), axes, keepdims)


@array_function()
def argmax(x: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """Where the largest item, or NaN, first occurs along `axis` or in the flattened tensor."""
    return _position(MAX, x, axis, keepdims)


@array_function()
def argmin(x: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """Where the smallest item, or NaN, first occurs along `axis` or in the flattened tensor."""
    return _position(MIN, x, axis, keepdims)


def _running(x: ArrayLike, axis: int | None, dtype: Any, first: int | None) -> tuple[Tensor, int]:
    x = _summable(ravel(x) if axis is None else x, dtype)
    axis = as_axis(axis or 0, x.ndim)
    if first is not None:
        x = pad(x, [(int(a == axis), 0) for a in range(x.ndim)], constant_values=first)
    return x, axis


@array_function("cumsum")
def cumulative_sum(
    x: ArrayLike, axis: int | None = None, dtype: Any = None, *, include_initial: bool = False
) -> Tensor:
    """The running sum along `axis`, or of the flattened tensor."""
    x, axis = _running(x, axis, dtype, 0 if include_initial else None)
    return apply(CUMULATIVE_SUM, x, axis=axis)


@array_function("cumprod")
def cumulative_prod(
    x: ArrayLike, axis: int | None = None, dtype: Any = None, *, include_initial: bool = False
) -> Tensor:
    """The running product along `axis`, or of the flattened tensor."""
    x, axis = _running(x, axis, dtype, 1 if include_initial else None)
    x = moveaxis(x, axis, 0)
    for bit in range(len(x).bit_length()):  # By doubling: with no division, zeros have gradients.
        x = concat([x[: 1 << bit], x[1 << bit :] * x[: -(1 << bit)]])
    return moveaxis(x, 0, axis)


cumsum, cumprod = cumulative_sum, cumulative_prod
