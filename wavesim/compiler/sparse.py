"""Keeping changes to a few cells, such as point sources, small: in place, and after the nest."""

import math
from collections.abc import Sequence

from wavesim.core.dispatch import Run, apply
from wavesim.core.graph import Node, Params, Shape, Value
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor, symbolic
from wavesim.ops.elementwise import ADD, MULTIPLY, NEGATIVE, SCALE, SUBTRACT, Elementwise
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.linear import broadcast, uniform_value
from wavesim.ops.movement import UPDATE, Region, cut, extent

_MOST_PIECES = 8  # Each piece that is fused is a guard on every cell of the rim.
RIM = 8  # Cells; as thick as the ghosts of a wide stencil.
_SMALL = 256
_MOST_SUNK = 8


def fuses_as_guards(shape: Shape, regions: Sequence[Region]) -> bool:
    """Whether placing into these regions leaves a large interior with no guards."""
    if len(regions) > _MOST_PIECES or any(abs(r.step) != 1 for region in regions for r in region):
        return False
    size = math.prod(shape)
    if size <= _SMALL or 2 * sum(math.prod(extent(region)) for region in regions) >= size:
        return True

    def along_the_rim(positions: range, n: int) -> bool:
        low, high = sorted((positions[0], positions[-1]))
        return high < RIM or low >= n - RIM or (low <= RIM and high >= n - 1 - RIM)

    return all(all(map(along_the_rim, region, shape, strict=True)) for region in regions)


def value_of(tensor: Tensor) -> Value:
    assert tensor._value is not None
    return tensor._value


def inputs_of(tensor: Tensor, node: Node) -> list[Tensor]:
    assert tensor._trace is not None
    return [symbolic(value, tensor._trace) for value in node.inputs]


def _addition(value: Value) -> Node | None:
    """The node, if `value` is another array with something added to a few of its cells."""
    node = value.made_by(SCATTER) or value.made_by(UPDATE)
    if node is None or value.dtype.kind != "f" or 4 * node.inputs[1].type.size > value.type.size:
        return None
    return node if node.params["add"] else None


def _can_sink(value: Value) -> bool:
    """Whether moving the additions later lets what is beneath them fuse with what comes after."""
    depth = 0
    while (node := _addition(value)) is not None:
        value, depth = node.inputs[0], depth + 1
    if uniform_value(value) is not None:
        return depth > 0
    return (
        0 < depth <= _MOST_SUNK
        and value.node is not None
        and isinstance(value.node.op, Elementwise)
    )


def sunk(op: Op, inputs: Sequence[Tensor], run: Run) -> Tensor | None:
    """A linear op on `x.at[few].add(v)`, as the op on `x` followed by an addition to those few."""
    positions = {ADD: (0, 1), SUBTRACT: (0, 1), MULTIPLY: (0, 1), SCALE: (0,), NEGATIVE: (0,)}
    shape = op.infer([x.type for x in inputs], {})[0].shape if op in positions else None
    for position in positions.get(op, ()):  # type: ignore[call-overload]
        target = inputs[position]
        node = _addition(value_of(target))
        if node is None or target.shape != shape or not _can_sink(value_of(target)):
            continue
        base, change, *indices = inputs_of(target, node)
        others = [x for place, x in enumerate(inputs) if place != position]
        if op in (MULTIPLY, SCALE):
            if others[0].shape and not _is_plain(value_of(others[0])):
                continue
            change = apply(op, change, _at(others[0], target.shape, indices, node.params))
        elif op is NEGATIVE or (op is SUBTRACT and position == 1):
            change = -change
        (dense,) = run(op, [base if place == position else x for place, x in enumerate(inputs)], {})
        return _added(dense, change, indices, node)
    return None


def _is_plain(value: Value) -> bool:
    """Whether picking a few cells of `value` stores no array that would otherwise be fused."""
    return value.node is None


def _at(factor: Tensor, shape: Shape, indices: Sequence[Tensor], params: Params) -> Tensor:
    if not factor.shape:
        return factor
    if not indices:
        return cut(broadcast(factor, shape), params["regions"][0])
    return apply(GATHER, broadcast(factor, shape), *indices)


def _added(dense: Tensor, change: Tensor, indices: Sequence[Tensor], like: Node) -> Tensor:
    earlier = value_of(dense).made_by(like.op)
    if earlier is not None and (earlier.params, earlier.inputs[2:]) == (
        like.params,
        like.inputs[2:],
    ):
        dense, before, *_ = inputs_of(dense, earlier)
        change = before + change
    return apply(like.op, dense, change, *indices, **like.params)
