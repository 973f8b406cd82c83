"""Changes to a strip of a field, such as a layer's, made while the field is computed.

A CPU makes them afterwards, in its cache. On a GPU that would take a launch or a barrier for each.
"""

from collections.abc import Sequence

from wavesim.compiler.fusion import is_fusable
from wavesim.compiler.sparse import value_of
from wavesim.core.dispatch import bind, replay
from wavesim.core.graph import Graph, Params
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.movement import PLACE, UPDATE, is_view
from wavesim.ops.reductions import Reduction

_MOST_STRIPS = 16  # On one field; each is a test at every cell.


def _can_join(field: Tensor, params: Params) -> bool:
    (region,), node, strips = params["regions"], value_of(field).node, 0
    short = sum(2 * len(r) < size for r, size in zip(region, field.shape, strict=True))
    if short > 1 or field.ndim < 2 or any(abs(r.step) != 1 for r in region):
        return False
    while node is not None and (node.op is PLACE or is_view(node)) and node.inputs[0].shape:
        node, strips = node.inputs[0].node, strips + 1
    # A field that is already in memory is quicker to change in place.
    is_computed = node is not None and is_fusable(node) and not isinstance(node.op, Reduction)
    return is_computed and strips < _MOST_STRIPS


def with_fused_strips(graph: Graph) -> Graph:
    def run(op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
        return bind(PLACE if op is UPDATE and _can_join(inputs[0], params) else op, inputs, params)

    if not any(node.op is UPDATE for node in graph.nodes):
        return graph
    return trace_graph(lambda *inputs: replay(graph, inputs, run), graph.input_types)
