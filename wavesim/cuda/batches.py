"""Mapped items run side by side, as many at a time as fill the card."""

import functools
from collections.abc import Sequence

from wavesim.arrays.shaping import concat
from wavesim.control.batching import run_batched
from wavesim.control.each import EACH
from wavesim.control.loop import LOOP
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Params, inner_graphs, with_inner
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.movement import reshape
from wavesim.ops.reductions import SUM

_CELLS_AT_ONCE = 1 << 23


@functools.lru_cache(maxsize=256)
def with_batched_maps(graph: Graph) -> Graph:
    if not any(node.op is EACH for part in inner_graphs(graph) for node in part.nodes):
        return graph
    batched = trace_graph(lambda *inputs: replay(graph, inputs, _run), graph.input_types)
    return _with_shared_loops(batched)


def _with_shared_loops(graph: Graph) -> Graph:
    """A map's gradient runs each item's loop again. Side by side, the first run serves both."""
    followed = {
        (node.inputs, node.params["body"]): node.params
        for node in graph.nodes
        if node.op is LOOP and "followed" in node.params
    }
    nodes = iter(graph.nodes)

    def run(op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
        key = next(nodes).inputs, params.get("body")
        is_plain = op is LOOP and not params["conditional"]
        return bind(op, inputs, followed.get(key, params) if is_plain else params)

    return trace_graph(lambda *inputs: replay(graph, inputs, run), graph.input_types)


def _run(op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
    params = with_inner(params, with_batched_maps)
    if op is not EACH:
        return bind(op, inputs, params)
    graph, count, mapped, summed = (params[key] for key in ("graph", "count", "mapped", "summed"))
    largest = (
        max(
            value.type.size
            for part in inner_graphs(graph)
            for node in part.nodes
            for value in node.outputs
        )
        if graph.nodes
        else 1
    )
    most = min(count, _CELLS_AT_ONCE // max(largest, 1))
    if most < 2:
        return bind(op, inputs, params)
    # Whole groups take turns, and what is left over is one more batch.
    size = max(range(most // 2 + 1, most + 1), key=lambda size: (count % size == 0, size))

    def batch(*given: Tensor) -> list[Tensor]:
        rows = next(x.shape[0] for x, on in zip(given, mapped, strict=True) if on)
        made = run_batched(graph, given, mapped, rows)
        return [apply(SUM, y, axes=(0,)) if on else y for y, on in zip(made, summed, strict=True)]

    if size == count:
        return batch(*inputs)
    whole = count // size * size
    pairs = list(zip(inputs, mapped, strict=True))
    groups = [
        reshape(x[:whole], (-(-whole // size), size, *x.shape[1:])) if on else x for x, on in pairs
    ]
    types = [x.type._replace(shape=x.shape[on:]) for x, on in zip(groups, mapped, strict=True)]
    made = bind(EACH, groups, params | {"graph": trace_graph(batch, types), "count": whole // size})
    made = [
        y if on else reshape(y, (whole, *y.shape[2:])) for y, on in zip(made, summed, strict=True)
    ]
    if whole == count:
        return made
    rest = batch(*[x[whole:] if on else x for x, on in pairs])
    return [a + b if on else concat([a, b]) for a, b, on in zip(made, rest, summed, strict=True)]
