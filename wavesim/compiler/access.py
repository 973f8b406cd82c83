"""Which items of its inputs a node reads, as affine functions of a kernel's position."""

import math
from typing import NamedTuple

from wavesim.core.graph import Node, Shape, Value
from wavesim.ops.indexed import GATHER
from wavesim.ops.movement import PERMUTE, PLACE, RESHAPE, SLICE, Region
from wavesim.ops.stencil import STENCIL


class Coordinate(NamedTuple):
    """`step * position[axis] + offset`. A fixed one has step 0."""

    axis: int
    step: int
    offset: int

    def mapped(self, step: int, offset: int) -> Coordinate:
        return Coordinate(self.axis, self.step * step, self.offset * step + offset)


ORIGIN = Coordinate(-1, 0, 0)
Index = tuple[Coordinate, ...]  # One for each axis of an array.
Box = tuple[tuple[int, int], ...]  # For each axis of a kernel, its first position and its end.


class Read(NamedTuple):
    """An item of `value`, which is needed at the kernel's positions in `box`."""

    value: Value
    item: Index
    box: Box


def identity(shape: Shape) -> Index:
    """The index of a kernel that runs over an array. Axes of size 1 get no loop."""
    axes = iter(range(len(shape)))
    return tuple(ORIGIN if size == 1 else Coordinate(next(axes), 1, 0) for size in shape)


def whole_box(space: Shape) -> Box:
    return tuple((0, size) for size in space)


def volume(box: Box) -> int:
    return math.prod(max(0, high - low) for low, high in box)


def overlap(a: Box, b: Box) -> Box:
    return tuple((max(p[0], q[0]), min(p[1], q[1])) for p, q in zip(a, b, strict=True))


def hull(a: Box, b: Box) -> Box:
    return tuple((min(p[0], q[0]), max(p[1], q[1])) for p, q in zip(a, b, strict=True))


def without(box: Box, part: Box) -> Box | None:
    """A box that holds what is left of `box`; the least one if `part` is a slab off its end."""
    differing = [axis for axis in range(len(box)) if box[axis] != part[axis]]
    if len(differing) != 1:
        return box if differing else None
    (axis,) = differing
    (low, high), (start, stop) = box[axis], part[axis]
    left = (stop, high) if start == low else (low, start) if stop == high else (low, high)
    return (*box[:axis], left, *box[axis + 1 :])


def _within(index: Index, region: Region, box: Box) -> Box | None:
    """The part of `box` where `index` lies in `region`, whose steps are 1 or -1."""
    bounds = list(box)
    for (axis, step, offset), positions in zip(index, region, strict=True):
        first, last = sorted((positions[0] - offset, positions[-1] - offset))
        if step == 0:
            if not first <= 0 <= last:
                return None
            continue
        if step < 0:
            first, last, step = -last, -first, -step
        bounds[axis] = (
            max(bounds[axis][0], -(-first // step)),
            min(bounds[axis][1], last // step + 1),
        )
    return tuple(bounds) if volume(tuple(bounds)) else None


def read(value: Value, index: Index, box: Box) -> Read:
    """The item of `value` that broadcasts to `index`."""
    trailing = zip(value.shape, index[len(index) - len(value.shape) :], strict=True)
    return Read(value, tuple(ORIGIN if size == 1 else c for size, c in trailing), box)


def reads(node: Node, index: Index, box: Box) -> list[Read | None]:
    """What the item `index` of a fusable node reads: one for each input, or each stencil tap."""
    op, params = node.op, node.params
    if op is PLACE:
        return _placed(node, index, box)
    if op is GATHER:  # Its first input is read from memory, at the places that the others give.
        return [read(value, index[: len(value.shape)], box) for value in node.inputs[1:]]
    if op is STENCIL:
        shifted = (
            tuple(c.mapped(1, o) for c, o in zip(index, offsets, strict=True))
            for offsets, _ in params["taps"]
        )
        return [read(node.inputs[0], tap, box) for tap in shifted]
    if op is SLICE:
        index = tuple(
            c.mapped(r.step, r.start) for c, r in zip(index, params["region"], strict=True)
        )
    elif op is PERMUTE:
        index = tuple(index[params["axes"].index(axis)] for axis in range(len(index)))
    elif op is RESHAPE:
        long = (c for c, size in zip(index, node.outputs[0].shape, strict=True) if size != 1)
        index = tuple(ORIGIN if size == 1 else next(long) for size in node.inputs[0].shape)
    return [read(value, index, box) for value in node.inputs]


def _placed(node: Node, index: Index, box: Box) -> list[Read | None]:
    pieces: list[Read | None] = []
    for piece, region in zip(node.inputs[1:], node.params["regions"], strict=True):
        inside = _within(index, region, box)
        local = tuple(
            c.mapped(r.step, -r.start * r.step) for c, r in zip(index, region, strict=True)
        )
        pieces.append(None if inside is None else read(piece, local, inside))
    left: Box | None = box
    for covered in pieces:
        if left is not None and covered is not None and not node.params["add"]:
            part = overlap(left, covered.box)
            left = without(left, part) if volume(part) else left
    return [None if left is None else read(node.inputs[0], index, left), *pieces]
