"""Sorting, and the functions whose result's size depends on the values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wavesim.arrays.conversion import ArrayLike, Axes, array_function, asarray, promote, real_only
from wavesim.arrays.indexing import searchsorted, take_along_axis
from wavesim.arrays.maths import where
from wavesim.arrays.shaping import flip, moveaxis, ravel
from wavesim.core.concrete import concrete
from wavesim.core.dispatch import apply, bind
from wavesim.core.graph import Params, Type
from wavesim.core.op import Derivatives, Op
from wavesim.core.tensor import Tensor
from wavesim.ops.library import ARGSORT


class _Sort(Op):
    """Along the last axis. Only its derivatives need the positions, which take longer to find."""

    stacks = True

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return (np.sort(arrays[0]),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return types

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        return bind(self, inputs, params), (take_along_axis(tangents[0], argsort(inputs[0]), -1),)

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        return (take_along_axis(cotangents[0], argsort(argsort(inputs[0])), -1),)


SORT = _Sort("sort")


@array_function()
def argsort(
    x: ArrayLike, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The positions that sort `x` along `axis`. Equal items keep their order."""
    if axis is None:
        x, axis = ravel(x), 0
    x = moveaxis(real_only(asarray(x), "Sorting"), axis, -1)
    if descending:
        return moveaxis(x.shape[-1] - 1 - flip(apply(ARGSORT, flip(x, -1)), -1), -1, axis)
    return moveaxis(apply(ARGSORT, x), -1, axis)


@array_function()
def sort(
    x: ArrayLike, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The items of `x` in order along `axis`, with NaN as the largest."""
    if axis is None:
        x, axis = ravel(x), 0
    x = moveaxis(real_only(asarray(x), "Sorting"), axis, -1)
    ordered = flip(apply(SORT, flip(x, -1)), -1) if descending else apply(SORT, x)
    return moveaxis(ordered, -1, axis)


@array_function()
def median(x: ArrayLike, axis: int | None = None) -> Tensor:
    """The middle value along `axis`, or of everything."""
    ordered = moveaxis(sort(x, axis), axis or 0, 0)
    middle = 0.5 * (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2])
    return where(ordered[-1] != ordered[-1], np.nan, middle)


@array_function()
def count_nonzero(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many items are not zero."""
    return (asarray(x) != 0).sum(axis, keepdims=keepdims)


@array_function()
def isin(x1: ArrayLike, x2: ArrayLike, *, invert: bool = False) -> Tensor:
    """Whether each item of `x1` occurs in `x2`."""
    (items, known), _ = promote((x1, x2))
    if not known.size:
        return (items != items) & False | invert
    known = sort(known, None)
    return (known[searchsorted(known, items).clip(max=known.size - 1)] == items) ^ invert


def _values(x: ArrayLike, name: str) -> np.ndarray:
    return concrete(
        asarray(x), np.array, f"{name}, whose size depends on the values,", explicit=True
    )


@array_function()
def nonzero(x: ArrayLike) -> tuple[Tensor, ...]:
    """The positions of the items that are not zero, along each axis."""
    return tuple(map(asarray, np.nonzero(_values(x, "nonzero"))))


class Unique(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


@array_function()
def unique_all(x: ArrayLike) -> Unique:
    """The distinct values in order, where each first occurs, which each item is, and how many."""
    indices, inverse, counts = map(asarray, np.unique_all(_values(x, "unique"))[1:])
    return Unique(ravel(x)[indices], indices, inverse, counts)


@array_function()
def unique_counts(x: ArrayLike) -> UniqueCounts:
    """The `values` and `counts` of `unique_all`."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


@array_function()
def unique_inverse(x: ArrayLike) -> UniqueInverse:
    """The `values` and `inverse_indices` of `unique_all`."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


@array_function()
def unique_values(x: ArrayLike) -> Tensor:
    """The distinct values in order."""
    return unique_all(x).values
