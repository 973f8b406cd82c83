"""Whole graphs on bundles: the body of a loop, and the loops and branches inside it."""

import functools
from collections.abc import Sequence

from wavesim.compiler.bundled_ops import Inseparable, Splitter
from wavesim.compiler.bundles import Axes, Bundle, bundled, cells, places, short_axes, without
from wavesim.compiler.ranges import narrowed
from wavesim.compiler.simplify import as_products
from wavesim.compiler.unrolling import unrolled
from wavesim.control.call import CALL, COND
from wavesim.control.loop import LOOP, REVERSE
from wavesim.core.dispatch import Run, apply, bind, replay
from wavesim.core.graph import Graph, Node, Params, Shape, Type, with_inner
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import Elementwise
from wavesim.ops.matmul import MATMUL
from wavesim.ops.reductions import SUM

_SHORTEST_LIST = 64  # Of vectors that are no field, as particles are beside their pairs.
_MOST_OPERATIONS = 600  # In a step, which bounds the time to compile.
Tensors = Sequence[Tensor]


@functools.lru_cache(maxsize=256)
def opened(graph: Graph) -> Graph:
    """`graph` with calls, and work on small matrices, as the ops that they are made of."""

    def run(op: Op, inputs: Tensors, params: Params) -> Tensors:
        if op is CALL:
            return replay(params["graphs"][0], inputs, run)
        if op is MATMUL and len(short_axes((*inputs[0].shape[-2:], inputs[1].shape[-1]))) > 1:
            products = as_products(*inputs)
            return [apply(SUM, products, axes=(products.ndim - 2,))]
        return bind(op, inputs, params)

    inlined = trace_graph(lambda *inputs: replay(graph, inputs, run), graph.input_types)
    return unrolled(narrowed(inlined), split=True)


class Layout:
    """Splits what enters and leaves a graph by its shape alone, so that both sides agree.

    Fields are split along their short axes, and lists along a last axis of one of these `sizes`.
    """

    def __init__(self, splitter: Splitter, sizes: set[int]) -> None:
        self._splitter, self._sizes = splitter, sizes
        self._graphs: dict[Graph, Graph] = {}
        self._operations = 0

    def _axes(self, shape: Shape) -> Axes:
        if not all(shape):
            return ()
        is_list = cells(shape) >= _SHORTEST_LIST and shape[-1] in self._sizes
        return self._splitter.field_axes(shape) or (len(shape) - 1,) * is_list

    def _parts(self, x: Bundle) -> list[Tensor]:
        return [self._splitter.at(x, fixed) for fixed in places(x.shape, self._axes(x.shape))]

    def _bundles(self, parts: Tensors, types: Sequence[Type]) -> list[Bundle]:
        given = iter(parts)
        return [bundled(shape, self._axes(shape), lambda _: next(given)) for shape, _ in types]

    def graph(self, original: Graph) -> Graph:
        """The graph from the parts of the original's inputs to the parts of its outputs."""

        def on_parts(*parts: Tensor) -> list[Tensor]:
            graph = opened(original)
            bundles = dict(zip(graph.inputs, self._bundles(parts, graph.input_types), strict=True))
            for node in graph.nodes:
                made = self._run(node, [bundles[value] for value in node.inputs])
                bundles.update(zip(node.outputs, made, strict=True))
            return [part for value in graph.outputs for part in self._parts(bundles[value])]

        if original not in self._graphs:
            types = [
                Type(without(shape, fixed), dtype)
                for shape, dtype in original.input_types
                for fixed in places(shape, self._axes(shape))
            ]
            self._graphs[original] = trace_graph(on_parts, types)
        return self._graphs[original]

    def _run(self, node: Node, inputs: Sequence[Bundle]) -> list[Bundle]:
        # Its other half may lie outside this body, and would disagree on what a snapshot holds.
        if node.op is REVERSE or "followed" in node.params:
            raise Inseparable
        if node.op in (LOOP, COND):
            return self.nested(node.op, inputs, node.params, bind)
        made = self._splitter.run(node, inputs)
        if isinstance(node.op, Elementwise):
            self._operations += len(made[0].parts)
        if self._operations > _MOST_OPERATIONS:
            raise Inseparable
        return made

    def nested(self, op: Op, inputs: Sequence[Bundle], params: Params, run: Run) -> list[Bundle]:
        """A loop, its reverse or a branch. `run` acts like `bind` on the split op."""
        parts, split = [*map(self._parts, inputs)], with_inner(params, self.graph)
        if "constants" in params:
            split["constants"] = sum(map(len, parts[1 : 1 + params["constants"]]))
        for key in params.keys() & {"followed", "varied"}:
            split[key] = tuple(on for on, x in zip(params[key], parts, strict=False) for _ in x)
        types = op.infer([Type(x.shape, x.parts[0].dtype) for x in inputs], params)
        return self._bundles(run(op, [part for x in parts for part in x], split), types)
