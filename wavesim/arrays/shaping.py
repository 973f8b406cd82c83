"""Reshaping, reordering, joining and padding."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wavesim.arrays.conversion import (
    ArrayLike,
    Axes,
    array_function,
    as_axes,
    as_axis,
    as_shape,
    asarray,
    broadcast_shapes,
    promote,
)
from wavesim.core.graph import Shape, Type
from wavesim.core.operand import FUNCTIONS
from wavesim.core.tensor import Tensor
from wavesim.errors import ShapeError
from wavesim.ops import movement
from wavesim.ops.elementwise import convert
from wavesim.ops.linear import broadcast, zeros
from wavesim.ops.movement import Region, cut, permute, place, whole

PAD_MODES = ("constant", "edge", "wrap", "reflect", "symmetric")


@array_function()
def shape(x: ArrayLike) -> Shape:
    """The size of each axis of `x`."""
    return asarray(x).shape


FUNCTIONS.update(ndim=lambda x: x.ndim, size=lambda x: x.size)


@array_function()
def reshape(x: ArrayLike, shape: Any) -> Tensor:
    """The items of `x`, in row order, in a new shape. One size may be -1."""
    x, sizes = asarray(x), as_shape(shape)
    known = math.prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1 and known > 0:
        sizes = tuple(x.size // known if size == -1 else size for size in sizes)
    if math.prod(sizes) != x.size or min(sizes, default=0) < 0:
        raise ShapeError(f"Cannot reshape {x.shape}, which has {x.size} items, to {shape}.")
    return movement.reshape(x, sizes)


@array_function()
def ravel(x: ArrayLike) -> Tensor:
    """The items of `x` along one axis, in row order."""
    return reshape(x, -1)


@array_function()
def broadcast_to(x: ArrayLike, shape: Any) -> Tensor:
    """`x` repeated along its new axes and those of size 1, to fill `shape`."""
    x, sizes = asarray(x), as_shape(shape)
    if min(sizes, default=0) < 0:
        raise ShapeError(f"A shape has no negative sizes, but {sizes} does.")
    if x.shape and broadcast_shapes("broadcast_to", x.shape, sizes) != sizes:
        raise ShapeError(f"Cannot broadcast the shape {x.shape} to the smaller {sizes}.")
    return broadcast(x, sizes)


@array_function()
def broadcast_arrays(*arrays: ArrayLike) -> tuple[Tensor, ...]:
    """Each of `arrays`, broadcast to their common shape."""
    tensors = [asarray(array) for array in arrays]
    common = broadcast_shapes("broadcast_arrays", *[tensor.shape for tensor in tensors])
    return tuple(broadcast(tensor, common) for tensor in tensors)


@array_function()
def expand_dims(x: ArrayLike, axis: int | Sequence[int] = 0) -> Tensor:
    """`x` with new axes of size 1 at these positions."""
    x = asarray(x)
    ndim = x.ndim + len(as_shape(axis))
    new, sizes = as_axes(axis, ndim), iter(x.shape)
    return movement.reshape(x, tuple(1 if a in new else next(sizes) for a in range(ndim)))


@array_function()
def squeeze(x: ArrayLike, axis: Axes = None) -> Tensor:
    """`x` without these axes of size 1, or without all such axes."""
    x = asarray(x)
    axes = as_axes(axis, x.ndim)
    if axis is not None and any(x.shape[a] != 1 for a in axes):
        raise ShapeError(f"Cannot squeeze axis {axis} of the shape {x.shape}: its size is not 1.")
    return movement.reshape(x, tuple(n for a, n in enumerate(x.shape) if n != 1 or a not in axes))


@array_function("permute_dims")
def transpose(x: ArrayLike, axes: Sequence[int] | None = None) -> Tensor:
    """`x` with its axes in the order `axes`, or reversed."""
    x = asarray(x)
    order = tuple(reversed(range(x.ndim))) if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ShapeError(f"{axes} does not list every axis of the shape {x.shape}.")
    return permute(x, order)


permute_dims = transpose


@array_function()
def moveaxis(x: ArrayLike, source: Axes, destination: Axes) -> Tensor:
    """`x` with the `source` axes at `destination`, and the others in their order."""
    x = asarray(x)
    moved = dict(zip(as_axes(destination, x.ndim), as_axes(source, x.ndim), strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moved.values())
    return permute(x, tuple(moved[a] if a in moved else next(others) for a in range(x.ndim)))


@array_function()
def swapaxes(x: ArrayLike, axis1: int, axis2: int) -> Tensor:
    """`x` with two axes exchanged."""
    x = asarray(x)
    first, second = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    return permute(x, tuple({first: second, second: first}.get(a, a) for a in range(x.ndim)))


@array_function()
def tile(x: ArrayLike, repetitions: Any) -> Tensor:
    """Copies of `x` side by side, this many along each of its last axes."""
    x, counts = asarray(x), as_shape(repetitions)
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, sizes, strict=True))
    spaced = reshape(x, [n for size in sizes for n in (1, size)])
    copies = broadcast_to(spaced, [n for pair in pairs for n in pair])
    return reshape(copies, [count * size for count, size in pairs])


def _along(shape: Shape, axis: int, positions: range) -> Region:
    return (*whole(shape[:axis]), positions, *whole(shape[axis + 1 :]))


def _part(x: Tensor, axis: int, positions: range) -> Tensor:
    return cut(x, _along(x.shape, axis, positions))


@array_function()
def flip(x: ArrayLike, axis: Axes = None) -> Tensor:
    """`x` reversed along these axes, or along all."""
    x = asarray(x)
    axes = as_axes(axis, x.ndim)
    return cut(x, tuple(range(n)[:: -1 if a in axes else 1] for a, n in enumerate(x.shape)))


@array_function("concatenate")
def concat(arrays: Iterable[ArrayLike], axis: int | None = 0) -> Tensor:
    """`arrays` joined along an existing axis."""
    pieces = _some(arrays)
    if axis is None:
        pieces, axis = [ravel(piece) for piece in pieces], 0
    first = pieces[0]
    axis = as_axis(axis, first.ndim)
    for piece in pieces:
        if piece.ndim != first.ndim or _along(piece.shape, axis, range(0)) != _along(
            first.shape, axis, range(0)
        ):
            raise ShapeError(
                f"Cannot join the shapes {first.shape} and {piece.shape} along axis {axis}: "
                "their other axes must be equal."
            )
    ends = [0, *itertools.accumulate(piece.shape[axis] for piece in pieces)]
    joined = (*first.shape[:axis], ends[-1], *first.shape[axis + 1 :])
    regions = [_along(joined, axis, range(*pair)) for pair in itertools.pairwise(ends)]
    return place(zeros(Type(joined, first.dtype)), pieces, regions)


concatenate = concat


def _some(arrays: Iterable[ArrayLike]) -> list[Tensor]:
    arrays = list(arrays)
    if not arrays:
        raise ShapeError("There is nothing to join: the list of arrays is empty.")
    return promote(arrays)[0]


@array_function()
def stack(arrays: Iterable[ArrayLike], axis: int = 0) -> Tensor:
    """`arrays`, all of one shape, joined along a new axis."""
    pieces = _some(arrays)
    shapes = list(dict.fromkeys(piece.shape for piece in pieces))
    if len(shapes) > 1:
        raise ShapeError(f"Cannot stack the different shapes {shapes[0]} and {shapes[1]}.")
    return concat([expand_dims(piece, axis) for piece in pieces], axis)


@array_function()
def unstack(x: ArrayLike, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along an axis."""
    return tuple(moveaxis(x, axis, 0))


@array_function()
def split(x: ArrayLike, sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """`x` cut along `axis` into this many equal parts, or at these positions."""
    x = asarray(x)
    axis = as_axis(axis, x.ndim)
    parts = np.split(np.arange(x.shape[axis]), sections)
    return [_part(x, axis, range(p[0], p[-1] + 1) if p.size else range(0)) for p in parts]


@array_function()
def roll(x: ArrayLike, shift: Any, axis: Axes = None) -> Tensor:
    """`x` moved `shift` places along `axis`; what leaves at one end enters at the other."""
    x = asarray(x)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    for steps, along in np.broadcast(as_shape(shift), as_shape(axis)):
        along = as_axis(along, x.ndim)
        size = x.shape[along]
        first = -int(steps) % max(size, 1)
        x = concat([_part(x, along, range(first, size)), _part(x, along, range(first))], along)
    return x


@array_function()
def pad(
    x: ArrayLike, pad_width: Any, mode: str = "constant", *, constant_values: ArrayLike = 0
) -> Tensor:
    """`x` with a margin, axis by axis, as NumPy's `pad`.

    Args:
        pad_width: One width, a `(before, after)` pair, or a pair for each axis.
        mode: "constant", "edge", "wrap", "reflect" or "symmetric".
        constant_values: For "constant", in the same three forms. It may be differentiated.
    """
    x = asarray(x)
    if mode not in PAD_MODES:
        raise ValueError(f"There is no pad mode {mode!r}. Choose from {', '.join(PAD_MODES)}.")
    given = np.asarray(pad_width)
    if given.dtype.kind not in "iu" or (given < 0).any():
        raise ShapeError(f"Pad widths must be whole numbers from 0 up, not {pad_width}.")
    broadcast_shapes("pad, which takes a pair of widths for each axis,", given.shape, (x.ndim, 2))
    widths = np.broadcast_to(given, (x.ndim, 2)).tolist()
    if mode == "constant" and isinstance(constant_values, int | float) and constant_values == 0:
        return movement.zero_padded(x, widths)
    fills = convert(asarray(constant_values), x.dtype)
    for axis, (before, after) in enumerate(widths):
        if mode == "constant":
            low, high = broadcast_to(fills, (x.ndim, 2))[axis] if fills.shape else (fills, fills)
            x = _between(x, axis, low, high, before, after)
        elif before or after:
            x = _extended(x, axis, mode, before, after)
    return x


def _between(x: Tensor, axis: int, low: Tensor, high: Tensor, before: int, after: int) -> Tensor:
    low, high = (
        broadcast(end, (*x.shape[:axis], width, *x.shape[axis + 1 :]))
        for end, width in ((low, before), (high, after))
    )
    return concat([low, x, high], axis)


def _extended(x: Tensor, axis: int, mode: Any, before: int, after: int) -> Tensor:
    size = x.shape[axis]
    if size == 0:
        raise ShapeError(f"Cannot pad the empty axis {axis} with mode {mode!r}.")
    if mode == "edge":
        low, high = range(1), range(size - 1, size)
    elif max(before, after) >= size:  # The margin repeats the axis more than once.
        return FUNCTIONS["take"](x, np.pad(np.arange(size), (before, after), mode), axis=axis)
    elif mode == "wrap":
        low, high = range(size - before, size), range(after)
    else:
        skip = int(mode == "reflect")
        low, high = range(skip, skip + before)[::-1], range(size - skip - after, size - skip)[::-1]
    return _between(x, axis, _part(x, axis, low), _part(x, axis, high), before, after)


@array_function()
def diff(
    x: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times."""
    x = asarray(x)
    axis = as_axis(axis, x.ndim)
    if prepend is not None or append is not None:
        slab = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = _some(part for part in (prepend, x, append) if part is not None)
        x = concat([part if part.shape else broadcast(part, slab) for part in parts], axis)
    for _ in range(n):
        positions = range(x.shape[axis])
        x = _part(x, axis, positions[1:]) - _part(x, axis, positions[:-1])
    return x
