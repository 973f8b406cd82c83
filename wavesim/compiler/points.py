"""Reading and writing fixed points of a field row by row, so that they can go inside time tiles."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wavesim.core import dtypes
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Node, Params, Type, Value
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.movement import squeezed

SMALLEST_TILED = 1 << 15  # Cells; a smaller field stays in the cache anyway.


class _RowOrder(Op):
    """A table of the positions in an array of row numbers, sorted by those numbers.

    It starts with where in the table each row's positions begin, and where the last row's end.
    """

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        rows, shape = arrays[0].ravel(), squeezed(arrays[0].shape) or (1,)
        order = np.argsort(rows, kind="stable")  # Points that collide keep their order.
        before = np.searchsorted(rows[order], np.arange(params["rows"] + 1))
        positions = np.stack(np.unravel_index(order, shape), axis=-1)
        return (np.concatenate([len(before) + len(shape) * before, positions.ravel()]),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        words = types[0].size * max(1, len(squeezed(types[0].shape)))
        return (Type((params["rows"] + 1 + words,), dtypes.INT),)


class _InRowOrder(Op):
    """A gather or scatter, with its row order as one more input."""

    def __init__(self, name: str, plain: Op) -> None:
        super().__init__(name)
        self._plain, self.looks_up = plain, plain.looks_up

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return self._plain.infer(types[:-1], params)


ROW_ORDER = _RowOrder("row_order")
PICK, DROP = _InRowOrder("pick", GATHER), _InRowOrder("drop", SCATTER)


class Parts(NamedTuple):
    """The inputs of a node that addresses part of `array`. A kernel runs over the first operand."""

    array: Value
    order: Value | None
    operands: Sequence[Value]


def parts(node: Node) -> Parts:
    if node.op in (PICK, DROP):
        return Parts(node.inputs[0], node.inputs[-1], node.inputs[1:-1])
    return Parts(node.inputs[0], None, node.inputs[1:])


@functools.lru_cache(maxsize=256)
def with_ordered_points(body: Graph, constants: int) -> Graph:
    """A loop's body, in which points that never move are visited row by row."""
    fixed = set(body.inputs[1 : 1 + constants])
    ordered = []
    for node in body.nodes:
        if fixed.issuperset(node.inputs):
            fixed.update(node.outputs)
        ordered.append(_has_fixed_points(node, fixed))
    if not any(ordered):
        return body
    remaining = iter(ordered)

    def run(op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
        if not next(remaining):
            return bind(op, inputs, params)
        field = inputs[0]
        order = apply(ROW_ORDER, inputs[-field.ndim], rows=field.shape[0])
        return bind(PICK if op is GATHER else DROP, [*inputs, order], params)

    return trace_graph(lambda *inputs: replay(body, inputs, run), body.input_types)


def _has_fixed_points(node: Node, fixed: set[Value]) -> bool:
    if node.op not in (GATHER, SCATTER):
        return False
    field, indices = node.inputs[0], node.inputs[1 + (node.op is SCATTER) :]
    return (
        field not in fixed
        and fixed.issuperset(indices)
        and len(indices) == len(field.shape) > 1
        and field.shape[0] > 1
        and field.type.size >= max(SMALLEST_TILED, 4 * indices[0].type.size)
    )
