"""For each op: which boxes of its inputs a box of its result needs, and how it is made."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wavesim.arrays.maths import clip
from wavesim.compiler.access import Box, volume, whole_box
from wavesim.core.dispatch import apply
from wavesim.core.graph import Node, Shape, Type
from wavesim.core.tensor import Tensor
from wavesim.mpi.arrays import contains, extent_of, owned
from wavesim.mpi.splits import Split, surviving_axes
from wavesim.ops.elementwise import Elementwise, where
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.library import ENSURE
from wavesim.ops.linear import BROADCAST, broadcast, scalar, zeros
from wavesim.ops.movement import (
    IOTA,
    PERMUTE,
    PLACE,
    RESHAPE,
    SLICE,
    Region,
    cut,
    place,
    reshape,
    zero_padded,
)
from wavesim.ops.reductions import Reduction
from wavesim.ops.stencil import STENCIL
from wavesim.ops.transfer import SPLIT


class Rule(NamedTuple):
    """`make` takes the tensor of each box in `needs`. An input that is not needed has None."""

    needs: Sequence[Box | None]
    make: Callable[..., Tensor]


def region_in(held: Box, box: Box) -> Region:
    pairs = zip(box, held, strict=True)
    return tuple(range(low - start, high - start) for (low, high), (start, _) in pairs)


def _hull(region: Sequence[range]) -> tuple[Box, Region]:
    """The box round a region, and the region within that."""
    box = tuple((min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in region)
    return box, tuple(
        range(high - low)[:: r.step] for (low, high), r in zip(box, region, strict=True)
    )


def _same(node: Node) -> Callable[..., Tensor]:
    return functools.partial(apply, node.op, **node.params)


def _broadcast_from(shape: Shape, box: Box) -> Box:
    trailing = box[len(box) - len(shape) :]
    return tuple((0, 1) if size == 1 else rows for size, rows in zip(shape, trailing, strict=True))


def _slice(node: Node, box: Box) -> Rule:
    pairs = zip(node.params["region"], box, strict=True)
    needed, within = _hull([rows[low:high] for rows, (low, high) in pairs])
    return Rule([needed], lambda x: cut(x, within))


def _between(rows: range, low: int, high: int) -> tuple[int, int]:
    """The first and the end of the positions in `rows` whose values lie in a span."""
    near, far = (low, high) if rows.step > 0 else (high - 1, low - 1)
    first, stop = (min(len(range(rows.start, end, rows.step)), len(rows)) for end in (near, far))
    return first, stop


def _place(node: Node, box: Box) -> Rule:
    needs: list[Box | None] = [box]
    regions = []
    for region in node.params["regions"]:
        inside = tuple(_between(rows, *span) for rows, span in zip(region, box, strict=True))
        needs.append(inside if volume(inside) else None)
        if volume(inside):
            parts = zip(region, inside, box, strict=True)
            taken = [(rows[first:stop], low) for rows, (first, stop), (low, _) in parts]
            regions.append(tuple(range(r.start - low, r.stop - low, r.step) for r, low in taken))
            if volume(inside) == volume(box) and not node.params["add"]:
                needs[0] = None

    def make(base: Tensor | None, *pieces: Tensor | None) -> Tensor:
        base = zeros(Type(extent_of(box), node.outputs[0].dtype)) if base is None else base
        return place(base, [x for x in pieces if x is not None], regions, add=node.params["add"])

    return Rule(needs, make)


def _stencil(node: Node, box: Box) -> Rule:
    pairs = zip(box, node.params["window"], strict=True)
    return Rule([tuple((low, high + size - 1) for (low, high), size in pairs)], _same(node))


def _permute(node: Node, box: Box) -> Rule:
    return Rule([tuple(box[node.params["axes"].index(k)] for k in range(len(box)))], _same(node))


def _reshape(node: Node, box: Box) -> Rule:
    before, after = node.inputs[0].shape, node.outputs[0].shape
    needed, made = list(whole_box(before)), list(whole_box(after))
    for old, new in surviving_axes(before, after).items():
        needed[old] = made[new] = box[new]
    shape, within = extent_of(tuple(made)), region_in(tuple(made), box)
    return Rule([tuple(needed)], lambda x: cut(reshape(x, shape), within))


def _reduce(node: Node, box: Box) -> Rule:
    kept, axes = iter(box), enumerate(whole_box(node.inputs[0].shape))
    needed = tuple(rows if axis in node.params["axes"] else next(kept) for axis, rows in axes)
    return Rule([needed], _same(node))


def _gather(node: Node, box: Box) -> Rule:
    count, axes = len(node.inputs) - 1, len(node.inputs[1].shape)
    needed = whole_box(node.inputs[0].shape[:count]) + box[axes:]
    return Rule([needed, *[box[:axes]] * count], _same(node))


def _within(
    indices: Sequence[Tensor], box: Box, shape: Shape, axes: int
) -> tuple[Tensor | None, list[Tensor]]:
    """Which points lie in a box, unless all must, and indices into it that are safe for all."""
    inside, moved = None, list(indices)
    for axis, (index, (low, high)) in enumerate(zip(indices, box, strict=False)):
        if (low, high) != (0, shape[axis]):
            here = (index >= low) & (index < high)
            inside = here if inside is None else inside & here
            moved[axis] = clip(index, low, high - 1) - low
    if inside is not None:
        inside = reshape(inside, inside.shape + (1,) * (axes - inside.ndim))
    return inside, moved


def _scatter(node: Node, box: Box) -> Rule:
    count, points = len(node.inputs) - 2, whole_box(node.inputs[2].shape)

    def make(base: Tensor, values: Tensor, *indices: Tensor) -> Tensor:
        inside, moved = _within(indices, box, node.outputs[0].shape, values.ndim)
        if inside is None:
            return _same(node)(base, values, *moved)
        if node.params["add"]:
            return _same(node)(base, where(inside, values, scalar(0, values.dtype)), *moved)
        # The points outside go to a spare row.
        first = where(reshape(inside, moved[0].shape), moved[0], base.shape[0])
        spare = zero_padded(base, [(0, 1), *[(0, 0)] * (base.ndim - 1)])
        return cut(_same(node)(spare, values, first, *moved[1:]), region_in(box, box))

    return Rule([box, points + box[count:], *[points] * count], make)


_RULES = {
    SLICE: _slice,
    PLACE: _place,
    STENCIL: _stencil,
    PERMUTE: _permute,
    RESHAPE: _reshape,
    GATHER: _gather,
    SCATTER: _scatter,
    SPLIT: lambda node, box: Rule([box], lambda x: x),
    ENSURE: lambda node, box: Rule(
        [box, *[whole_box(value.shape) for value in node.inputs[1:]]], _same(node)
    ),
    IOTA: lambda node, box: Rule([], lambda: apply(IOTA, size=volume(box)) + box[0][0]),
    BROADCAST: lambda node, box: Rule(
        [_broadcast_from(node.inputs[0].shape, box)], lambda x: broadcast(x, extent_of(box))
    ),
}


def has_rule(node: Node) -> bool:
    """If not, the node needs all of its inputs for any of its results."""
    return node.op in _RULES or isinstance(node.op, Elementwise | Reduction)


def rule(node: Node, box: Box) -> Rule:
    if isinstance(node.op, Elementwise):
        return Rule([_broadcast_from(value.shape, box) for value in node.inputs], _same(node))
    return _RULES.get(node.op, _reduce)(node, box)


def own_part(node: Node, split: Split, held: Sequence[Box]) -> Rule:
    """This rank's part of a reduction or a gather across the rows of a split value.

    A gather looks in one of the boxes that are `held` if it can, since a slice would be a copy.
    """
    source, (shape, dtype) = node.inputs[0], node.outputs[0].type
    own = owned(source.shape, split)
    if not own:
        nothing = node.op.identity(dtype) if isinstance(node.op, Reduction) else 0
        return Rule([None] * len(node.inputs), lambda *_: broadcast(scalar(nothing, dtype), shape))

    box = next((box for box in held if node.op is GATHER and contains(box, own[0])), own[0])

    def pick(field: Tensor, *indices: Tensor) -> Tensor:
        inside, moved = _within(indices, own[0], source.shape, len(shape))
        pairs = zip(moved, own[0], box, strict=False)
        picked = apply(
            GATHER, field, *[index + (low - start) for index, (low, _), (start, _) in pairs]
        )
        return picked if inside is None else where(inside, picked, scalar(0, dtype))

    needs = [box, *[whole_box(index.shape) for index in node.inputs[1:]]]
    return Rule(needs, pick if node.op is GATHER else _same(node))
