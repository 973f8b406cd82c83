"""Scattering without races: points are sorted by their cell, and one thread takes each cell's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.compiler.points import DROP, PICK, ROW_ORDER
from wavesim.core import dtypes
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Params, Shape, Type, Value
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.cuda.nests import Nest
from wavesim.cuda.statements import index_type, strides_of, unravelled
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.linear import zeros
from wavesim.ops.movement import IOTA, is_view

_MOST_IN_TURN = 32  # Points that one thread may scatter one after another, with no sorting.


class _PointOrder(Op):
    """From the flat positions of points in an array of `shape`, three tables in one.

    They are the points' numbers by position, the positions in that order, and where the points of
    each line along the last axis begin. The last has one more item, for where they all end.
    """

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        cells, shape = arrays[0].ravel(), params["shape"]
        order = np.argsort(cells, kind="stable")
        lines = np.arange(math.prod(shape[:-1]) + 1, like=cells) * shape[-1]
        return (np.concatenate([order, cells[order], np.searchsorted(cells[order], lines)]),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return (Type((2 * types[0].size + math.prod(params["shape"][:-1]) + 1,), dtypes.INT),)


POINT_ORDER = _PointOrder("point_order")


def order_of(indices: Sequence[Tensor], shape: Shape) -> Tensor:
    """The table for the points at `indices`, in the leading axes of an array of this shape."""
    shape = shape[: len(indices)]
    cells = [index * stride for index, stride in zip(indices, strides_of(shape), strict=True)]
    return apply(POINT_ORDER, sum(cells[1:], cells[0]), shape=shape)


def invariants(graph: Graph, constants: int) -> set[Value]:
    """The values of a loop's body that are the same on every trip."""
    fixed = set(graph.inputs[1 : 1 + constants])
    for node in graph.nodes:
        if fixed.issuperset(node.inputs):
            fixed.update(node.outputs)
    return fixed


def _may_collide(indices: Sequence[Value]) -> int:
    """How many points may share a cell. Those of a batch's different items cannot."""
    first = indices[0]
    while first.node is not None and is_view(first.node):
        first = first.node.inputs[0]
    return max(1, indices[0].type.size // (first.type.size if first.made_by(IOTA) else 1))


def with_sorted_points(graph: Graph, constants: int | None = None) -> Graph:
    """`graph` with the CPU's orders of points replaced by ours.

    With `constants` it is a loop's body, where points that never move are sorted however few.
    """
    fixed = set() if constants is None else invariants(graph, constants)
    nodes = iter(graph.nodes)

    def run(op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
        node = next(nodes)
        if op is ROW_ORDER:
            return [zeros(node.outputs[0].type)]
        if op is PICK:
            return bind(GATHER, inputs[:-1], params)
        if op not in (SCATTER, DROP) or "points" in params:
            return bind(op, inputs, params)
        inputs = inputs[: len(inputs) - (op is DROP)]
        indices = node.inputs[2 : len(inputs)]
        if not fixed.issuperset(indices) and _may_collide(indices) <= _MOST_IN_TURN:
            return bind(SCATTER, inputs, params)
        order = order_of(inputs[2:], inputs[0].shape)
        return bind(DROP, [*inputs, order], params | {"points": indices[0].shape, "looks": False})

    return trace_graph(lambda *inputs: replay(graph, inputs, run), graph.input_types)


def each_of_a_cell(nest: Nest, order: str, body: Sequence[str]) -> list[str]:
    """Run `body` for each point in the cell of the `k`th in order, if that is the cell's first."""
    assert nest.points is not None
    count, axes = nest.points.count, nest.points.axes
    cell, kind = f"({order} + {count})", index_type(count)
    return [
        f"if (k == 0 || __ldg({cell} + k - 1) != __ldg({cell} + k)) {{",
        f"{kind} j = k;",
        "do {",
        *unravelled(f"__ldg({order} + j)", [f"p{k}" for k in range(axes)], nest.space[:axes], kind),
        *body,
        f"}} while (++j < {count} && __ldg({cell} + j) == __ldg({cell} + k));",
        "}",
    ]
