"""A graph run on a whole batch at once. A batched value has the batch as its first axis."""

import functools
from collections.abc import Callable, Sequence

from wavesim.arrays.statistics import argmin
from wavesim.autodiff.custom import CUSTOM
from wavesim.autodiff.flat import Mask
from wavesim.control.call import CALL, COND
from wavesim.control.each import EACH
from wavesim.control.loop import LOOP, REVERSE
from wavesim.core.dispatch import apply, bind
from wavesim.core.graph import Graph, Node, Params, Type
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import Elementwise
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.library import CUMULATIVE_SUM, ENSURE
from wavesim.ops.linear import BROADCAST, broadcast
from wavesim.ops.matmul import MATMUL
from wavesim.ops.movement import IOTA, PERMUTE, PLACE, RESHAPE, SLICE, reshape
from wavesim.ops.reductions import MAX, MIN, SUM
from wavesim.ops.sharing import by_columns
from wavesim.ops.stencil import STENCIL


def _later(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)


# These ops run as they are on batched inputs, once their parameters allow for the new axis.
_SHIFTED: dict[Op, Callable[[Params, int], Params]] = {
    SLICE: lambda p, n: {"region": (range(n), *p["region"])},
    PLACE: lambda p, n: {"regions": tuple((range(n), *region) for region in p["regions"])},
    RESHAPE: lambda p, n: {"shape": (n, *p["shape"])},
    PERMUTE: lambda p, n: {"axes": (0, *_later(p["axes"]))},
    CUMULATIVE_SUM: lambda p, n: {"axis": p["axis"] + 1},
    STENCIL: lambda p, n: {
        "taps": tuple(((0, *offset), weight) for offset, weight in p["taps"]),
        "window": (1, *p["window"]),
    },
    **dict.fromkeys([SUM, MAX, MIN], lambda p, n: {"axes": _later(p["axes"])}),
}


def _repeated(x: Tensor, batched: bool, size: int) -> Tensor:
    return x if batched else broadcast(x, (size, *x.shape))


def _with_rank(x: Tensor, rank: int) -> Tensor:
    """A batched `x` whose items have this many axes, so that they broadcast as before."""
    return reshape(x, (x.shape[0], *[1] * (rank + 1 - x.ndim), *x.shape[1:]))


def run_batched(graph: Graph, inputs: Sequence[Tensor], batched: Mask, size: int) -> list[Tensor]:
    """The outputs of `graph`, all batched, from inputs of which some are."""
    known = dict(zip(graph.inputs, zip(inputs, batched, strict=True), strict=True))
    for node in graph.nodes:
        given = [known[value] for value in node.inputs]
        tensors, marks = [tensor for tensor, _ in given], tuple(mark for _, mark in given)
        if any(marks):
            made = _batched_node(node, tensors, marks, size)
        else:
            made = bind(node.op, tensors, node.params)
        # Some results, such as a loop's count of trips, may still be one for the whole batch.
        known |= {v: (y, y.shape != v.shape) for v, y in zip(node.outputs, made, strict=True)}
    return [_repeated(*known[value], size) for value in graph.outputs]


@functools.lru_cache(maxsize=256)
def _batched_graph(graph: Graph, batched: Mask, size: int) -> Graph:
    types = [
        Type((size, *type.shape), type.dtype) if on else type
        for type, on in zip(graph.input_types, batched, strict=True)
    ]
    return trace_graph(lambda *inputs: run_batched(graph, inputs, batched, size), types)


def _batched_node(node: Node, inputs: list[Tensor], marks: Mask, size: int) -> Sequence[Tensor]:
    op, params, shape = node.op, node.params, node.outputs[0].shape

    def repeated(wanted: Sequence[bool]) -> list[Tensor]:
        rows = zip(inputs, marks, wanted, strict=True)
        return [_repeated(x, mark, size) if want else x for x, mark, want in rows]

    if isinstance(op, Elementwise) or op in (MATMUL, BROADCAST):
        ranked = [
            _with_rank(x, len(shape)) if on else x for x, on in zip(inputs, marks, strict=True)
        ]
        return bind(op, ranked, {"shape": (size, *shape)} if op is BROADCAST else params)
    if op.columnwise:
        return [by_columns(op, *inputs)]
    if op.stacks:
        return bind(op, repeated([True] * len(inputs)), params)
    if op in _SHIFTED:
        return bind(op, repeated([True] * len(inputs)), params | _SHIFTED[op](params, size))
    if op is GATHER and not marks[0]:
        return bind(op, repeated([False, *[True] * len(inputs[1:])]), params)
    if op in (GATHER, SCATTER):
        full, first = repeated([True] * len(inputs)), 1 + (op is SCATTER)
        item = _with_rank(apply(IOTA, size=size), full[first].ndim - 1)
        return bind(op, [*full[:first], broadcast(item, full[first].shape), *full[first:]], params)
    if op is ENSURE:
        worst = argmin(_repeated(inputs[1], marks[1], size))
        shown = [x[worst] if on else x for x, on in zip(inputs[1:], marks[1:], strict=True)]
        return bind(op, [inputs[0], *shown], params)
    if op is CUSTOM:
        every = (True,) * len(params["backward"].inputs)
        backward = _batched_graph(params["backward"], every, size)
        return bind(op, repeated([True] * len(inputs)), params | {"backward": backward})
    if op is CALL or (op is COND and not marks[0]):
        graphs = tuple(_batched_graph(graph, marks, size) for graph in params["graphs"])
        return bind(op, inputs, {"graphs": graphs})
    in_step = not (marks[0] or params.get("conditional") or (op is REVERSE and marks[-1]))
    if op in (LOOP, REVERSE) and in_step:
        # Each item has its own carry, and its own gradient of a constant that they share.
        split, count = 1 + params["constants"], len(params["body"].inputs)
        varied = params.get("varied", marks)
        own = tuple(place >= split or marks[place] or varied[place] for place in range(count))
        seeds = [True] * (len(inputs) - count - 1) + [False] * (op is REVERSE)
        body = _batched_graph(params["body"], own, size)
        return bind(op, repeated([*own, *seeds]), params | {"body": body})
    graph = trace_graph(lambda *xs: bind(op, xs, params), [value.type for value in node.inputs])
    each = {"graph": graph, "count": size, "mapped": marks, "summed": (False,) * len(node.outputs)}
    return bind(EACH, inputs, each)
