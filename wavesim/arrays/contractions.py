"""Sums of products over chosen axes, and the parts of a matrix."""

import math
from collections.abc import Sequence

from wavesim.arrays.conversion import ArrayLike, array_function, as_axes, asarray, promote
from wavesim.arrays.creation import arange
from wavesim.arrays.maths import conj, where
from wavesim.arrays.shaping import broadcast_to, moveaxis, stack, transpose
from wavesim.core.tensor import Tensor
from wavesim.errors import ShapeError


def _needs_matrices(x: ArrayLike, name: str) -> Tensor:
    x = asarray(x)
    if x.ndim < 2:
        raise ShapeError(f"{name} needs at least two axes, not the shape {x.shape}.")
    return x


@array_function()
@array_function(within="linalg")
def matrix_transpose(x: ArrayLike) -> Tensor:
    """`x` with its last two axes swapped."""
    return moveaxis(_needs_matrices(x, "matrix_transpose"), -1, -2)


def _offsets(x: Tensor) -> Tensor:
    return arange(x.shape[-1]) - arange(x.shape[-2])[:, None]


@array_function()
def tril(x: ArrayLike, k: int = 0) -> Tensor:
    """`x` with zeros above its `k`th diagonal."""
    x = _needs_matrices(x, "tril")
    return where(_offsets(x) <= k, x, False)


@array_function()
def triu(x: ArrayLike, k: int = 0) -> Tensor:
    """`x` with zeros below its `k`th diagonal."""
    x = _needs_matrices(x, "triu")
    return where(_offsets(x) >= k, x, False)


@array_function(within="linalg")
def diagonal(x: ArrayLike, *, offset: int = 0) -> Tensor:
    """A diagonal of the last two axes."""
    x = _needs_matrices(x, "diagonal")
    (rows, columns), first = x.shape[-2:], offset if offset > 0 else -offset * x.shape[-1]
    count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    return x.reshape(*x.shape[:-2], rows * columns)[..., first :: columns + 1][..., :count]


@array_function()
def diag(x: ArrayLike, k: int = 0) -> Tensor:
    """The `k`th diagonal of a matrix, or the matrix with a vector on that diagonal."""
    x = asarray(x)
    if x.ndim != 1:
        return diagonal(x, offset=k)
    size, along = x.size + abs(k), arange(x.size)
    blank = broadcast_to(asarray(0, x.dtype), (size, size))
    return blank.at[along + max(-k, 0), along + max(k, 0)].set(x)


@array_function(within="linalg")
def trace(x: ArrayLike, *, offset: int = 0, dtype: object = None) -> Tensor:
    """The sum of a diagonal of the last two axes."""
    return diagonal(x, offset=offset).sum(-1, dtype)


@array_function()
@array_function(within="linalg")
def vecdot(x1: ArrayLike, x2: ArrayLike, *, axis: int = -1) -> Tensor:
    """The inner product along `axis`, with `x1` conjugated. Other axes broadcast."""
    left, right = (moveaxis(x, axis, -1) for x in promote((x1, x2))[0])
    if left.shape[-1] != right.shape[-1]:
        raise ShapeError(f"vecdot needs one length, not {left.shape[-1]} and {right.shape[-1]}.")
    return (conj(left) * right).sum(-1, left.dtype)


@array_function()
@array_function(within="linalg")
def cross(x1: ArrayLike, x2: ArrayLike, *, axis: int = -1) -> Tensor:
    """The cross product of vectors with three items along `axis`."""
    a, b = moveaxis(x1, axis, 0), moveaxis(x2, axis, 0)
    if len(a) != 3 or len(b) != 3:
        raise ShapeError(f"cross needs vectors of three items, not {len(a)} and {len(b)}.")
    return stack([a[k - 2] * b[k - 1] - a[k - 1] * b[k - 2] for k in range(3)], axis)


Labels = Sequence[object]  # One for each axis.


def contracted(
    a: Tensor, of_a: Labels, b: Tensor, of_b: Labels, kept: Labels
) -> tuple[Tensor, Labels]:
    """The product of two labelled tensors, summed over the labels they share but for `kept`."""
    shared = [label for label in of_a if label in of_b]
    batch, summed = ([s for s in shared if (s in kept) == keep] for keep in (True, False))
    rows, columns = ([s for s in labels if s not in shared] for labels in (of_a, of_b))
    sizes = dict(zip([*of_a, *of_b], [*a.shape, *b.shape], strict=True))
    if [sizes[label] for label in of_a] != list(a.shape):
        raise ShapeError(f"The axes to contract have different sizes in {a.shape} and {b.shape}.")

    def grouped(x: Tensor, labels: Labels, *groups: Labels) -> Tensor:
        x = transpose(x, [labels.index(label) for group in groups for label in group])
        return x.reshape([math.prod(sizes[label] for label in group) for group in groups])

    labels = [*batch, *rows, *columns]
    product = grouped(a, of_a, batch, rows, summed) @ grouped(b, of_b, batch, summed, columns)
    return product.reshape([sizes[label] for label in labels]), labels


@array_function()
@array_function(within="linalg")
def tensordot(
    x1: ArrayLike, x2: ArrayLike, axes: int | Sequence[Sequence[int] | int] = 2
) -> Tensor:
    """The sum of products over the last `axes` of `x1` and the first of `x2`, or over two lists."""
    a, b = asarray(x1), asarray(x2)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = as_axes(left, a.ndim), as_axes(right, b.ndim)
    if len(left) != len(right):
        raise ShapeError(f"tensordot needs as many axes of each array, not {axes}.")
    partners = dict(zip(right, left, strict=True))
    of_b = [partners.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    return contracted(a, range(a.ndim), b, of_b, ())[0]
