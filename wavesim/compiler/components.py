"""Splitting the fields of short vectors in a loop, such as `[n, m, 3]`, into their components.

A short last axis would leave most lanes idle, and a short first one would leave tiles no rows.
Apart, the components are ordinary fields, and a sum across them is arithmetic that fuses.

The choice rests on the body alone, so a loop and its reverse agree on what a snapshot holds.
"""

import functools
import math
from collections.abc import Iterator, Sequence

from wavesim.compiler.bundled_graphs import Layout, opened
from wavesim.compiler.bundled_ops import Inseparable, Splitter
from wavesim.compiler.bundles import LONGEST_SHORT, cells, short_axes, whole
from wavesim.control.call import COND, INTERPRET, Nested
from wavesim.control.loop import LOOP, REVERSE
from wavesim.core.dispatch import bind, replay
from wavesim.core.graph import Graph, Node, Params, with_inner
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import Elementwise
from wavesim.ops.library import CUMULATIVE_SUM
from wavesim.ops.movement import SLICE
from wavesim.ops.reductions import Reduction

_FEWEST_CELLS = 1 << 10  # With fewer, compiling more code takes longer than it saves.
Tensors = Sequence[Tensor]


@functools.lru_cache(maxsize=256)
def in_components(graph: Graph) -> Graph:
    """`graph` with its loops split where they can be. Its inputs and outputs are unchanged."""
    if not any(isinstance(node.op, Nested) for node in graph.nodes):
        return graph
    return trace_graph(lambda *inputs: replay(graph, inputs, _run), graph.input_types)


def _run(op: Op, inputs: Tensors, params: Params) -> Tensors:
    layout = _layout(params["body"]) if op in (LOOP, REVERSE) else None
    if layout is None:
        return _descend(op, inputs, params)
    return [x.at({}) for x in layout.nested(op, [*map(whole, inputs)], params, _descend)]


def _descend(op: Op, inputs: Tensors, params: Params) -> Tensors:
    is_compiled = isinstance(op, Nested) and op is not INTERPRET
    return bind(op, inputs, with_inner(params, in_components) if is_compiled else params)


def _own_nodes(body: Graph) -> Iterator[Node]:
    """An inner loop's are left out: if only they gain, that loop is split alone."""
    for node in opened(body).nodes:
        if node.op is COND:
            for branch in node.graphs:
                yield from _own_nodes(branch)
        elif not isinstance(node.op, Nested):
            yield node


def _gains(node: Node, splitter: Splitter) -> bool:
    """Whether it has short rows or mixes components. A mere batch of fields is fast as it is."""
    after = node.outputs[0].shape
    before = after if isinstance(node.op, Elementwise) or not node.inputs else node.inputs[0].shape
    if not (all(before) and all(after) and splitter.field_axes(before)):
        return False
    counts = [math.prod(shape) // cells(shape) for shape in (before, after)]
    mixes = counts[1] < counts[0] and cells(after) == cells(before)
    mixes |= node.op is CUMULATIVE_SUM and node.params["axis"] in short_axes(before)
    return mixes or 1 < before[-1] <= LONGEST_SHORT


@functools.lru_cache(maxsize=256)
def _layout(body: Graph) -> Layout | None:
    nodes = list(_own_nodes(body))
    shapes = [node.outputs[0].shape for node in nodes if isinstance(node.op, Elementwise)]
    shapes += [node.inputs[0].shape for node in nodes if isinstance(node.op, Reduction)]
    most = max(map(cells, shapes), default=0)
    splitter = Splitter(most // 2)
    shapes += [node.inputs[0].shape for node in nodes if node.op is SLICE]
    sizes = {shape[axis] for shape in shapes for axis in splitter.field_axes(shape)} - {1}
    if most < _FEWEST_CELLS or not sizes or not any(_gains(node, splitter) for node in nodes):
        return None
    layout = Layout(splitter, sizes)
    try:
        layout.graph(body)
    except Inseparable:
        return None
    return layout
