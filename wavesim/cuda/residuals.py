"""Letting a loop's gradient store what it reads of each step, in place of the step's whole state.

For a wave that is the force. The adjoint then repeats none of the step's stencils.
"""

import functools
from collections.abc import Sequence

from wavesim.autodiff.flat import vjp_graph
from wavesim.compiler.sweep import RESIDUAL
from wavesim.control.loop import REVERSE
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Params, Value, inner_graphs, with_inner
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.linear import zeros

_MASKS = {"followed", "varied"}


def with_residuals(graph: Graph) -> Graph:
    """`graph`, in which each innermost loop that has a gradient offers its residuals."""
    bodies = {
        node.params["body"]
        for part in inner_graphs(graph)
        for node in part.nodes
        if node.op is REVERSE or "followed" in node.params
        if not any(inner.graphs for inner in node.params["body"].nodes)
    }

    @functools.cache
    def rewritten(graph: Graph) -> Graph:
        return trace_graph(lambda *inputs: replay(graph, inputs, run), graph.input_types)

    def run(op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
        if params.get("body") not in bodies:
            # The body of a loop with a gradient has yet to be differentiated, and a slot cannot be.
            is_final = op is not REVERSE and "followed" not in params
            return bind(op, inputs, with_inner(params, rewritten) if is_final else params)
        plain, body = params["body"], _offering(params["body"], params["constants"])
        count = len(plain.inputs)
        slots = [*map(zeros, body.input_types[count:])]
        masks = {k: params[k] + (False,) * len(slots) for k in params.keys() & _MASKS}
        made = bind(op, [*inputs[:count], *slots, *inputs[count:]], params | masks | {"body": body})
        return made if op is REVERSE else [*made[: len(plain.outputs)], *made[-2:]]

    return rewritten(graph) if bodies else graph


@functools.lru_cache(maxsize=256)
def _offering(body: Graph, constants: int) -> Graph:
    """`body`, with a slot in its carry for each value that some gradient of it would read."""
    inner = [value for node in body.nodes for value in node.outputs]
    everything, moving = Graph(body.inputs, inner), set(body.inputs[1 + constants :])
    for node in body.nodes:
        moving.update(() if moving.isdisjoint(node.inputs) else node.outputs)
    given, wanted = (
        tuple(value.dtype.kind in "fc" for value in values)
        for values in (body.outputs, body.inputs)
    )
    back = vjp_graph(body, given, wanted)
    # In one trace, what the gradient computes again is the very value that the step computes.
    both = trace_graph(
        lambda *x: [*replay(everything, x[: len(body.inputs)]), *replay(back, x)], back.input_types
    )
    forward: dict[Value, Value] = dict(zip(both.outputs, inner, strict=False))
    read = {v for node in both.nodes if node.outputs[0] not in forward for v in node.inputs}
    offered = [value for same, value in forward.items() if same in read and value in moving]
    first_name = int(body.fingerprint, 16)

    def step(*inputs: Tensor) -> list[Tensor]:
        count, carried = len(body.inputs), len(body.outputs)
        made = replay(Graph(body.inputs, [*body.outputs, *offered]), inputs[:count])
        pairs = enumerate(zip(made[carried:], inputs[count:], strict=True), start=first_name)
        return [*made[:carried], *[apply(RESIDUAL, *pair, name=name) for name, pair in pairs]]

    return trace_graph(step, [*body.input_types, *[value.type for value in offered]])
