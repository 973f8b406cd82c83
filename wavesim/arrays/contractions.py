"""Sums of products over chosen axes, and the parts of a matrix."""

import math
import re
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


def _contracted(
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
    return _contracted(a, range(a.ndim), b, of_b, ())[0]


def _labels(term: str, ndim: int) -> list[object]:
    """The letters of `term`, with the axes of an ellipsis numbered from its end."""
    before, dots, after = term.partition("...")
    spare = ndim - len(before) - len(after)
    if spare < 0 or (spare and not dots):
        raise ShapeError(f"The subscripts {term!r} do not fit an array with {ndim} axes.")
    return [*before, *range(-spare, 0), *after]


@array_function()
def einsum(subscripts: str, *operands: ArrayLike, optimize: object = None) -> Tensor:
    """NumPy's `einsum`. The operands are contracted from left to right, as matrix products."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms, tensors = given.split(","), promote(operands)[0]
    if len(terms) != len(tensors) or not all(
        re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in [*terms, wanted]
    ):
        raise ShapeError(f"{subscripts!r} is not a list of subscripts for {len(tensors)} arrays.")
    labelled = [_labels(term, x.ndim) for term, x in zip(terms, tensors, strict=True)]
    every = [label for labels in labelled for label in labels]
    if not arrow:
        wanted = "..." + "".join(
            sorted(s for s in every if isinstance(s, str) and every.count(s) == 1)
        )
    spare = len({label for label in every if isinstance(label, int)})
    final = _labels(wanted, len(wanted.replace("...", "")) + spare)
    if len(set(final)) < len(final) or not set(final) <= set(every):
        raise ShapeError(f"The result of {subscripts!r} repeats a letter, or has one of its own.")
    sizes: dict[object, int] = {}
    for label, size in zip(every, [n for x in tensors for n in x.shape], strict=True):
        sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]

    def prepared(x: Tensor, labels: list[object], needed: Labels) -> tuple[Tensor, Labels]:
        x = broadcast_to(x, [sizes[label] for label in labels])
        while repeated := [label for label in labels if labels.count(label) > 1]:
            pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
            x = diagonal(moveaxis(x, pair, (-2, -1)))
            labels = [*[s for axis, s in enumerate(labels) if axis not in pair], repeated[0]]
        alone = [axis for axis, label in enumerate(labels) if label not in needed]
        return x.sum(alone, x.dtype), [label for label in labels if label in needed]

    for place, (x, labels) in enumerate(zip(tensors, labelled, strict=True)):
        later = [*final, *[label for rest in labelled[place + 1 :] for label in rest]]
        if place == 0:
            result, of_result = prepared(x, labels, later)
        else:
            factor = prepared(x, labels, [*later, *of_result])
            result, of_result = _contracted(result, of_result, *factor, later)
    return transpose(result, [of_result.index(label) for label in final])
