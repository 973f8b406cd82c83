"""Rewriting a graph into the forms that fuse best. The result is no longer differentiated."""

import functools
from collections.abc import Callable, Sequence

from wavesim.arrays.shaping import expand_dims
from wavesim.autodiff.custom import CUSTOM
from wavesim.compiler.pairs import in_pairs
from wavesim.compiler.points import with_ordered_points
from wavesim.compiler.prune import prune
from wavesim.compiler.ranges import narrowed
from wavesim.compiler.residuals import with_residuals, with_slots_for
from wavesim.compiler.sparse import fuses_as_guards, inputs_of, sunk, value_of
from wavesim.compiler.sums import summed_in_place
from wavesim.compiler.sweep import SLOT, SWEEP, as_sweep, expected_sweep, names_of, slot_count
from wavesim.compiler.unrolling import unrolled
from wavesim.control.call import CALL, COND, INTERPRET, Nested
from wavesim.control.each import EACH, as_loop
from wavesim.control.hoisting import hoist
from wavesim.control.loop import LOOP, REVERSE
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Params
from wavesim.core.op import CONSTANT, Op, constant_of
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import (
    ADD,
    MULTIPLY,
    SCALE,
    SUBTRACT,
    WHERE,
    Elementwise,
    convert,
)
from wavesim.ops.indexed import SCATTER
from wavesim.ops.library import ENSURE
from wavesim.ops.linear import BROADCAST, broadcast, uniform_value, zeros
from wavesim.ops.matmul import MATMUL
from wavesim.ops.movement import PERMUTE, PLACE, UPDATE, reshape
from wavesim.ops.reductions import MAX, MIN, SUM, Reduction
from wavesim.ops.transfer import SPLIT

_LARGEST_FUSED_PRODUCT = 1 << 15  # Multiplications; past this BLAS pays for the call to it.
_LARGEST_FUSED_WITH_VECTOR = 1 << 18  # Then BLAS can reuse no item of the matrix.
_SHORTEST_FUSED_ROW = 128  # Of a lone matrix; on shorter ones BLAS is up to eight times as fast.
_LARGEST_SERIAL_SUM = 1 << 12
Tensors = Sequence[Tensor]


@functools.lru_cache(maxsize=256)
def optimised(graph: Graph) -> Graph:
    """`graph`, simplified and without dead work. Its inputs and outputs are unchanged."""
    return prune(_simplified(graph), (True,) * len(graph.outputs))


@functools.lru_cache(maxsize=256)
def _simplified(graph: Graph) -> Graph:
    graph = _expanded(graph)
    return trace_graph(lambda *inputs: replay(graph, inputs, _run), graph.input_types)


def _expanded(graph: Graph) -> Graph:
    return unrolled(narrowed(graph), split=False)


def _run(op: Op, inputs: Tensors, params: Params) -> Tensors:
    if not isinstance(op, Nested):
        results = op.infer([x.type for x in inputs], params)
        if not any(result.size for result in results):
            return [zeros(result) for result in results]
    if isinstance(op, Elementwise):
        return [_elementwise(op, inputs, params)]
    return _RULES.get(op, bind)(op, inputs, params)


def _is_zero(x: Tensor) -> bool:
    return bool(x.shape and uniform_value(value_of(x)) == 0)


def _elementwise(op: Elementwise, inputs: Tensors, params: Params) -> Tensor:
    (result,) = op.infer([x.type for x in inputs], params)
    if op.template == "{0}":
        return broadcast(inputs[0], result.shape)
    if op in (ADD, SUBTRACT) and _is_zero(inputs[1]):
        return broadcast(inputs[0], result.shape)
    if op is ADD and _is_zero(inputs[0]):
        return broadcast(inputs[1], result.shape)
    if op is SCALE and _is_zero(inputs[0]):
        return zeros(result)
    moved = sunk(op, inputs, _run)
    if moved is not None:
        return moved
    # Work on what is broadcast, not on its copies.
    narrow = [
        inputs_of(x, node)[0] if (node := value_of(x).made_by(BROADCAST)) else x for x in inputs
    ]
    return broadcast(apply(op, *narrow, **params), result.shape)


def _place(op: Op, inputs: Tensors, params: Params) -> Tensors:
    result, *pieces = inputs
    if fuses_as_guards(result.shape, params["regions"]):
        return bind(PLACE, inputs, params)
    add = params["add"] or (_is_zero(result) and result.dtype.kind == "f")
    for piece, region in zip(pieces, params["regions"], strict=True):
        result = apply(UPDATE, result, piece, regions=(region,), add=add)
    return [result]


def _scatter(op: Op, inputs: Tensors, params: Params) -> Tensors:
    return bind(op, inputs, params) if inputs[1].size else inputs[:1]


def _ensure(op: Op, inputs: Tensors, params: Params) -> Tensors:
    return inputs[:1] if constant_of(value_of(inputs[1])) else bind(op, inputs, params)


def _reduce(op: Op, inputs: Tensors, params: Params) -> Tensors:
    assert isinstance(op, Reduction)
    (x,), axes = inputs, params["axes"]
    if x.shape and all(x.shape[axis] == 1 for axis in axes):
        return [reshape(x, op.infer([x.type], params)[0].shape)]
    total = convert(x, op.accumulator(x.dtype))
    long = [axis for axis, size in enumerate(x.shape) if size > 1]
    if x.size > _LARGEST_SERIAL_SUM and len(long) > 1 and long[0] in axes and long[-1] in axes:
        # A partial result for each row lets threads share the rows, and still give the same bits.
        rest = tuple(axis for axis in axes if axis != long[0])
        total = apply(op, total, axes=rest)
        axes = (long[0] - sum(axis < long[0] for axis in rest),)
    return [convert(apply(op, total, axes=axes), x.dtype)]


def as_products(left: Tensor, right: Tensor) -> Tensor:
    """The terms of a matrix product, which sums them along their last axis but one."""
    return apply(MULTIPLY, expand_dims(left, -1), expand_dims(right, -3))


def _is_transposed(x: Tensor) -> bool:
    node = value_of(x).made_by(PERMUTE)
    return node is not None and node.params["axes"][-2] == x.ndim - 1


def _as_stored(x: Tensor) -> tuple[Tensor, bool]:
    """What BLAS is to read for `x`, and whether that is its transpose, which saves it a copy."""
    node = value_of(x).made_by(PERMUTE)
    if node is None or node.params["axes"] != (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2):
        return x, False
    source, turned = _as_stored(inputs_of(x, node)[0])
    return source, not turned


def _matmul(op: Op, inputs: Tensors, params: Params) -> Tensors:
    if params:
        return bind(op, inputs, params)
    left, right = inputs
    (result,) = op.infer([left.type, right.type], params)
    (rows, columns), inner = result.shape[-2:], left.shape[-1]
    # With a vector, the terms follow the matrix as it lies in memory.
    turned = min(rows, columns) == 1 and _is_transposed(left if rows > 1 else right)
    if turned:
        left, right, rows, columns = right.mT, left.mT, columns, rows
    row, is_stack = inner if columns == 1 else columns, result.size > rows * columns
    gains = min(rows, columns) == 1 and (row >= _SHORTEST_FUSED_ROW or is_stack)
    most = _LARGEST_FUSED_WITH_VECTOR if gains else _LARGEST_FUSED_PRODUCT
    if inner > 1 and result.size * inner > most:
        stored, turns = zip(*map(_as_stored, inputs), strict=True)
        return bind(op, stored, {"turned": turns})
    if not left.size:
        return [zeros(result)]
    products = as_products(left, right)
    (total,) = _reduce(SUM, [products], {"axes": (products.ndim - 2,)})
    return [total.mT if turned else total]


def _cond(op: Op, inputs: Tensors, params: Params) -> Tensors:
    known = constant_of(value_of(inputs[0])) if op is COND else False
    if known is not None:
        return replay(_expanded(params["graphs"][bool(known)]), inputs, _run)
    graphs = tuple(map(_simplified, params["graphs"]))
    nodes = [node for graph in graphs for node in graph.nodes]
    harmless = all(isinstance(node.op, Elementwise) or node.op is CONSTANT for node in nodes)
    if harmless and not any(value.shape for graph in graphs for value in graph.outputs):
        # A little scalar work on both sides costs less than a branch, which would stop fusion.
        no, yes = (replay(graph, inputs) for graph in graphs)
        return [apply(WHERE, inputs[0], *pair) for pair in zip(yes, no, strict=True)]
    return bind(op, inputs, {"graphs": graphs})


def _interpret(op: Op, inputs: Tensors, params: Params) -> Tensors:
    """A library call's derivative holds arithmetic, which fuses, and may not need every input."""

    def run(part: Op, inputs: Tensors, params: Params) -> Tensors:
        return (bind if part is INTERPRET else _run)(part, inputs, params)

    return replay(in_pairs(params["graphs"][0]), inputs, run)


def _each(op: Op, inputs: Tensors, params: Params) -> Tensors:
    looped = trace_graph(lambda *given: as_loop(given, params), [x.type for x in inputs])
    return replay(looped, inputs, _run)


def _prepared(body: Graph, constants: Tensors) -> tuple[Graph, list[Tensor]]:
    """A simplified body with its invariants out, and the constants that it then takes."""
    before, body = hoist(body, len(constants))
    constants = replay(before, constants)
    before, body = hoist(with_ordered_points(body, len(constants)), len(constants))
    return body, replay(before, constants)


def _loop(op: Op, inputs: Tensors, params: Params) -> Tensors:
    split, sweep = 1 + params["constants"], expected_sweep(inputs, params, optimised)
    body = _simplified(params["body"])
    if sweep is not None:
        body = with_slots_for(body, dict(sweep)["names"])
    body, constants = _prepared(body, inputs[1:split])
    simplified = {
        "body": body,
        "constants": len(constants),
        "conditional": params["conditional"],
        "names": names_of(body),
        "sweep": sweep,
    }
    carry, slots = inputs[split:], [zeros(SLOT)] * slot_count(body)
    made = bind(op, [inputs[0], *constants, *carry, *slots], simplified)
    return [*made[: len(carry)], *made[-2:]]


def _sweep(op: Op, inputs: Tensors, params: Params) -> Tensors:
    split, count = 1 + params["constants"], len(params["advance"].inputs)
    steps = {"advance": params["advance"], "back": summed_in_place(params["back"])}
    params = with_residuals(params | {key: _simplified(step) for key, step in steps.items()})
    advance, of_advance = _prepared(params["advance"], inputs[1:split])
    back, of_back = _prepared(params["back"], inputs[1:split])
    constants = [*of_advance, *of_back]

    def taking_all(body: Graph, first: int, count: int) -> Graph:
        types = [body.input_types[0], *[x.type for x in constants], *body.input_types[1 + count :]]
        return trace_graph(
            lambda trip, *rest: replay(
                body, [trip, *rest[first : first + count], *rest[len(constants) :]]
            ),
            types,
        )

    params = params | {
        "advance": taking_all(advance, 0, len(of_advance)),
        "back": taking_all(back, len(of_advance), len(of_back)),
        "constants": len(constants),
    }
    carry = [*inputs[split:count], *[zeros(SLOT)] * slot_count(advance)]
    return bind(op, [inputs[0], *constants, *carry, *inputs[count:]], params)


_RULES: dict[Op, Callable[[Op, Tensors, Params], Tensors]] = {
    PLACE: _place,
    SCATTER: _scatter,
    ENSURE: _ensure,
    **dict.fromkeys([SUM, MAX, MIN], _reduce),
    MATMUL: _matmul,
    CUSTOM: lambda op, inputs, params: inputs[: params["count"]],
    SPLIT: lambda op, inputs, params: inputs,
    CALL: _cond,
    COND: _cond,
    INTERPRET: _interpret,
    EACH: _each,
    LOOP: _loop,
    REVERSE: lambda op, inputs, params: as_sweep(inputs, params, _run),
    SWEEP: _sweep,
}
