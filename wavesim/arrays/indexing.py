"""NumPy's indexing, for reading with `x[index]` and for changing with `x.at[index]`."""

import operator
from typing import Any

import numpy as np

from wavesim.arrays.checks import ensure
from wavesim.arrays.conversion import (
    ArrayLike,
    array_function,
    as_axis,
    asarray,
    broadcast_shapes,
)
from wavesim.arrays.maths import where
from wavesim.arrays.shaping import broadcast_to, expand_dims, ravel
from wavesim.core import dtypes
from wavesim.core.concrete import peek
from wavesim.core.deferring import deferrable
from wavesim.core.dispatch import apply
from wavesim.core.graph import Shape
from wavesim.core.tensor import Tensor
from wavesim.errors import DTypeError, ShapeError, TracingError
from wavesim.ops.elementwise import convert
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.linear import broadcast
from wavesim.ops.movement import IOTA, Region, cut, extent, place, reshape


def _entries(item: Any) -> list[Any]:
    """One item of an index as None, Ellipsis, a slice, an int or integer tensors."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return [item]
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return [operator.index(item)]
    empty = isinstance(item, list | tuple) and not item
    tensor = asarray(item, dtypes.INT if empty else None)
    if tensor.dtype.kind in "iu":
        return [tensor]
    if tensor.dtype.kind != "b" or not tensor.shape:
        raise IndexError(f"An index is made of integers, slices or a mask, not of {tensor.type}.")
    mask = peek(tensor)
    if mask is None:
        raise TracingError(
            "Indexing by a mask that is known only when the compiled code runs gives a result "
            "of unknown size. Use ws.where(mask, x, other) instead."
        )
    return [_Masked(*pair) for pair in zip(np.nonzero(mask), mask.shape, strict=True)]


class _Masked:
    """The positions along one axis that a mask picks, and the size that it expects there."""

    def __init__(self, positions: np.ndarray, size: int) -> None:
        self.positions, self.size = Tensor(positions), size


def _in_bounds(index: Tensor, axis: int, size: int) -> Tensor:
    """`index` counted from the start of the axis."""
    message = f"Index {{}} is out of bounds for axis {axis} of size {size}."
    known = index._data
    if isinstance(known, np.ndarray):
        wrong = known[(known < -size) | (known >= size)]
        if wrong.size:
            raise IndexError(message.format(wrong[0]))
        known = known.astype(dtypes.INT)
        return asarray(np.where(known < 0, known + size, known))
    index = convert(index, dtypes.INT)
    if not index.size:
        return index
    outside = (index < -size) | (index >= size)
    culprit = where(outside, index, np.iinfo(np.int64).min).max() if index.shape else index
    wrapped = where(index < 0, index + size, index)
    return ensure(wrapped, ~outside.any(), message, culprit, error=IndexError)


class Selection:
    """The items that an index picks: a `region` if it has only slices, or else `indices`."""

    def __init__(self, shape: Shape, index: Any) -> None:
        items = index if isinstance(index, tuple) else (index,)
        entries = [entry for item in items for entry in _entries(item)]
        used = sum(entry is not None and entry is not Ellipsis for entry in entries)
        dots = [place for place, entry in enumerate(entries) if entry is Ellipsis]
        if used > len(shape) or len(dots) > 1:
            raise IndexError(f"Too many indices for a tensor of shape {shape}.")
        picking = [k for k, e in enumerate(entries) if isinstance(e, int | Tensor | _Masked)]
        together = not picking or picking[-1] - picking[0] == len(picking) - 1
        at = dots[0] if dots else len(entries)
        entries[at : at + 1] = [slice(None)] * (len(shape) - used)

        # Per axis of the tensor a range, an int or a tensor; per axis of the result its source.
        picks: list[Any] = []
        sources: list[int | None] = []
        block_at = None
        for entry in entries:
            axis = len(picks)
            if entry is None:
                sources.append(None)
            elif isinstance(entry, slice):
                sources.append(axis)
                picks.append(range(*entry.indices(shape[axis])))
            else:
                block_at = len(sources) * together if block_at is None else block_at
                picks.append(self._pick(entry, axis, shape[axis]))

        block = broadcast_shapes("Indexing", *[p.shape for p in picks if isinstance(p, Tensor)])
        sizes = [1 if source is None else len(picks[source]) for source in sources]
        self.shape: Shape = (*sizes[: block_at or 0], *block, *sizes[block_at or 0 :])
        self.region: Region = ()
        self.indices: list[Tensor] = []
        if any(isinstance(pick, Tensor) for pick in picks):
            self._spread(shape, picks, sources, block_at or 0, len(block))
        else:
            self.region = tuple(p if isinstance(p, range) else range(p, p + 1) for p in picks)

    @staticmethod
    def _pick(entry: Any, axis: int, size: int) -> int | Tensor:
        if isinstance(entry, int):
            if not -size <= entry < size:
                raise IndexError(f"Index {entry} is out of bounds for axis {axis} of size {size}.")
            return entry % size
        if isinstance(entry, Tensor):
            return _in_bounds(entry, axis, size)
        if entry.size != size:
            raise IndexError(f"The mask has size {entry.size} on axis {axis}, of size {size}.")
        return entry.positions

    def _spread(
        self, shape: Shape, picks: list[Any], sources: list[int | None], block_at: int, rank: int
    ) -> None:
        """Spell each leading axis as an index tensor; whole trailing axes need none."""
        count = len(picks)
        while (
            len(sources) > block_at
            and sources[-1] == count - 1
            and picks[count - 1] == range(shape[count - 1])
        ):
            sources, count = sources[:-1], count - 1
        ndim = len(sources) + rank
        for axis, pick in enumerate(picks[:count]):
            end = block_at + rank
            if isinstance(pick, range):
                end = sources.index(axis) + 1
                end += rank * (end > block_at)
                pick = pick.start + pick.step * apply(IOTA, size=len(pick))
            index = expand_dims(pick, range(-(ndim - end), 0))
            self.indices.append(broadcast(index, self.shape[:ndim]))


@array_function()
def _getitem(x: ArrayLike, index: Any) -> Tensor:
    x = asarray(x)
    selection = Selection(x.shape, index)
    if selection.indices:
        return apply(GATHER, x, *selection.indices)
    return reshape(cut(x, selection.region), selection.shape)


class _Items:
    """Some items of a tensor, to be changed in a copy of it."""

    def __init__(self, x: ArrayLike, index: Any) -> None:
        self._x, self._index = x, index

    @deferrable
    def set(self, value: ArrayLike) -> Tensor:
        """A copy with these items set to `value`. Where an index repeats, the last one wins."""
        return self._changed(value, add=False)

    @deferrable
    def add(self, value: ArrayLike) -> Tensor:
        """A copy with `value` added to these items. Where an index repeats, each one adds."""
        return self._changed(value, add=True)

    def _changed(self, value: ArrayLike, *, add: bool) -> Tensor:
        x, index, value = asarray(self._x), self._index, asarray(value)
        if not dtypes.can_hold(x.dtype, value):
            raise DTypeError(
                f"Cannot put {value.dtype} values into a tensor of {x.dtype} without losing them. "
                "Convert one of the two with ws.astype."
            )
        value = convert(value, x.dtype)
        if getattr(index, "dtype", None) == dtypes.BOOL and not value.shape:
            mask = asarray(index)
            if mask.shape == x.shape[: mask.ndim]:
                mask = expand_dims(mask, range(mask.ndim, x.ndim))
                return where(mask, x + value if add else value, x)
        selection = Selection(x.shape, index)
        while value.ndim > len(selection.shape) and value.shape[0] == 1:
            value = reshape(value, value.shape[1:])
        value = broadcast_to(value, selection.shape)
        if selection.indices:
            return apply(SCATTER, x, value, *selection.indices, add=add)
        return place(x, [reshape(value, extent(selection.region))], [selection.region], add=add)


class _At:
    def __init__(self, x: ArrayLike) -> None:
        self._x = x

    def __getitem__(self, index: Any) -> _Items:
        return _Items(self._x, index)


array_function("_at")(_At)


@array_function()
def take(x: ArrayLike, indices: ArrayLike, axis: int | None = None) -> Tensor:
    """The items of `x` at `indices` along `axis`, or in the flattened tensor."""
    x = ravel(x) if axis is None else asarray(x)
    return x[(*[slice(None)] * as_axis(axis or 0, x.ndim), asarray(indices))]


@array_function()
def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Tensor:
    """The items of `x` at `indices` along `axis`, matched position by position on the others."""
    x, indices = ravel(x) if axis is None else asarray(x), asarray(indices)
    if indices.ndim != x.ndim:
        raise ShapeError(f"The indices {indices.shape} need as many axes as the array {x.shape}.")
    index = [expand_dims(apply(IOTA, size=n), range(1, x.ndim - a)) for a, n in enumerate(x.shape)]
    index[as_axis(axis or 0, x.ndim)] = indices
    return x[tuple(index)]


@array_function()
def repeat(x: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Tensor:
    """Each item of `x` along `axis`, or of the flattened tensor, `repeats` times over."""
    x = ravel(x) if axis is None else asarray(x)
    axis, counts = as_axis(axis or 0, x.ndim), np.asarray(repeats)
    if counts.size != 1:
        return take(x, np.repeat(np.arange(x.shape[axis]), counts), axis)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    copies = broadcast_to(expand_dims(x, axis + 1), (*x.shape[: axis + 1], counts.item(), *after))
    return reshape(copies, (*before, x.shape[axis] * counts.item(), *after))


@array_function()
def searchsorted(
    x1: ArrayLike, x2: ArrayLike, side: str = "left", sorter: ArrayLike = None
) -> Tensor:
    """Where each of `x2` would go in the vector `x1`, which is sorted or has a `sorter`."""
    if side not in ("left", "right"):
        raise ValueError(f'side must be "left" or "right", not {side!r}.')
    ordered, values = asarray(x1) if sorter is None else take(x1, sorter), asarray(x2)
    (size,) = ordered.shape
    count = broadcast_to(asarray(0, dtypes.INT), values.shape)
    for bit in reversed(range(size.bit_length())):  # A bisection, unrolled so that it fuses.
        trial = (count + (1 << bit)).clip(max=size)
        item = apply(GATHER, ordered, trial - 1)
        above = item >= values if side == "left" else item > values
        if ordered.dtype.kind == "f":  # NaN sorts last.
            above = above | ((item != item) & ((values == values) | (side == "left")))
        count = where(above, count, trial)
    return count


@array_function()
def interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: ArrayLike = None, right: ArrayLike = None
) -> Tensor:
    """The polyline through `(xp, fp)` at `x`, with `xp` increasing. Differentiable in all three.

    Outside `xp` it is `left` and `right`, which default to the end values.
    """
    x, xp, fp = asarray(x), asarray(xp), asarray(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(f"interp needs two vectors of one length, not {xp.shape} and {fp.shape}.")
    upper = searchsorted(xp, x, "right").clip(1, xp.size - 1)
    lower = (upper - 1).clip(0)
    x0, x1, f0, f1 = (apply(GATHER, v, index) for v in (xp, fp) for index in (lower, upper))
    inside = where(x1 == x0, f1, f0 + (x - x0) * ((f1 - f0) / where(x1 == x0, 1, x1 - x0)))
    inside = where(x > xp[-1], fp[-1] if right is None else right, inside)
    return where(x < xp[0], fp[0] if left is None else left, inside)
