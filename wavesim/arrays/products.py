"""Matrix products, convolution and correlation."""

from typing import Any

import numpy as np

from wavesim.arrays.conversion import (
    ArrayLike,
    array_function,
    asarray,
    broadcast_shapes,
    holds_operands,
    numeric_array,
    promote,
)
from wavesim.arrays.shaping import expand_dims, flip, ravel, squeeze
from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.tensor import Tensor
from wavesim.errors import DTypeError, ShapeError
from wavesim.ops.elementwise import convert
from wavesim.ops.library import CORRELATE
from wavesim.ops.matmul import MATMUL
from wavesim.ops.movement import cut, zero_padded
from wavesim.ops.stencil import STENCIL

# Past these counts of weights, SciPy's correlation beats a sum of shifted copies.
_MOST_FIXED_WEIGHTS, _MOST_TENSOR_WEIGHTS = 128, 49


@array_function()
def matmul(x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for stacks of matrices."""
    (left, right), _ = promote((x1, x2))
    if not left.shape or not right.shape or left.shape[-1] != right.shape[-min(2, right.ndim)]:
        raise ShapeError(
            f"matmul cannot multiply the shapes {left.shape} and {right.shape}: the last axis of "
            "the first must match the rows of the second. Transpose or reshape one of them."
        )
    broadcast_shapes("matmul", left.shape[:-2], right.shape[:-2])
    rows = left if left.ndim > 1 else expand_dims(left, 0)
    columns = right if right.ndim > 1 else expand_dims(right, 1)
    added = [axis for axis, x in ((-2, left), (-1, right)) if x.ndim == 1]
    return squeeze(apply(MATMUL, rows, columns), added)


@array_function()
def dot(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The product of scalars, vectors or matrices."""
    a, b = asarray(a), asarray(b)
    if b.ndim > 2 and a.ndim > 1:
        raise ShapeError(f"dot takes no stack of matrices, such as {b.shape}. Use ws.matmul.")
    return matmul(a, b) if a.shape and b.shape else a * b


@array_function()
def outer(a: ArrayLike, b: ArrayLike) -> Tensor:
    """Each item of `a` times each item of `b`, as a matrix."""
    return expand_dims(ravel(a), 1) * ravel(b)


def convolve(x: ArrayLike, kernel: ArrayLike, mode: str = "full") -> Tensor:
    """The convolution of two arrays with equally many axes, as in `scipy.signal`.

    Outside `x` counts as zero. `mode` is "full", "same" (the shape of `x`) or "valid" (only where
    the kernel fits whole). A small NumPy kernel compiles to a stencil that skips its zeros.
    """
    given = _as_kernel(kernel)
    return _correlated(asarray(x), np.flip(given), mode)


def correlate(x: ArrayLike, kernel: ArrayLike, mode: str = "full") -> Tensor:
    """`convolve` with the kernel conjugated rather than reversed, as in `scipy.signal`."""
    return _correlated(asarray(x), _as_kernel(kernel).conj(), mode)


def _as_kernel(kernel: ArrayLike) -> Any:
    """A NumPy array if its weights are fixed, and else a tensor."""
    return asarray(kernel) if holds_operands(kernel) else numeric_array(kernel, copy=False)


def _correlated(x: Tensor, kernel: Any, mode: str) -> Tensor:
    if x.ndim != kernel.ndim or not x.ndim or not x.size or not kernel.size:
        raise ShapeError(
            "An array and its kernel need the same number of axes, none of them empty, but their "
            f"shapes are {x.shape} and {kernel.shape}. Add an axis to one with [None]."
        )
    dtype = dtypes.common(x.dtype, kernel.dtype)
    if dtype.kind == "b":
        raise DTypeError("Cannot convolve two arrays of bool. Convert one with ws.astype.")
    x, kernel = convert(x, dtype), kernel.astype(dtype)
    if mode == "full":
        x = zero_padded(x, [(w - 1, w - 1) for w in kernel.shape])
    elif mode == "same":
        x = zero_padded(x, [(w // 2, (w - 1) // 2) for w in kernel.shape])
    elif mode != "valid":
        raise ValueError(f'mode must be "full", "same" or "valid", not {mode!r}.')
    if min(np.subtract(x.shape, kernel.shape)) >= 0:
        return _sliding(x, kernel)
    if max(np.subtract(x.shape, kernel.shape)) <= 0:
        return flip(_sliding(asarray(kernel), x))
    raise ShapeError(f'With mode "valid", one of {x.shape} and {kernel.shape} must hold the other.')


def _sliding(x: Tensor, kernel: Tensor | np.ndarray) -> Tensor:
    if isinstance(kernel, np.ndarray) and np.count_nonzero(kernel) <= _MOST_FIXED_WEIGHTS:
        if kernel.dtype.kind == "c":  # A stencil's weights are real.
            result = _sliding(x, kernel.real)
            return result + 1j * _sliding(x, kernel.imag) if kernel.imag.any() else result
        offsets = np.argwhere(kernel).tolist() or [[0] * kernel.ndim]
        taps = tuple((tuple(offset), kernel[tuple(offset)].item()) for offset in offsets)
        return apply(STENCIL, x, taps=taps, window=kernel.shape)
    if kernel.size > _MOST_TENSOR_WEIGHTS:
        return apply(CORRELATE, x, asarray(kernel))
    shape = [n - w + 1 for n, w in zip(x.shape, kernel.shape, strict=True)]
    terms = [
        kernel[offset] * cut(x, tuple(range(o, o + n) for o, n in zip(offset, shape, strict=True)))
        for offset in np.ndindex(*kernel.shape)
    ]
    return sum(terms[1:], terms[0])
