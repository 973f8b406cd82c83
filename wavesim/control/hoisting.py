"""Moving what does not change out of a loop's body."""

import functools

from wavesim.core.graph import Graph, Node, Value
from wavesim.core.op import CONSTANT
from wavesim.core.trace import subgraph
from wavesim.ops.elementwise import SLOW, Elementwise
from wavesim.ops.indexed import SCATTER
from wavesim.ops.linear import BROADCAST
from wavesim.ops.movement import IOTA, PLACE, is_view


def _is_better_inside(node: Node) -> bool:
    """Whether storing the result would cost more memory traffic than computing it costs time."""
    if node.op in (CONSTANT, IOTA) or is_view(node):
        return True
    stored = sum(v.type.size for v in node.inputs if v.made_by(BROADCAST) is None)
    cheap = isinstance(node.op, Elementwise) and node.op.cost < SLOW
    # Left as a few points in zeros, a sum with it can become an update of just those points.
    return (cheap or node.op in (PLACE, SCATTER)) and node.outputs[0].type.size > max(8 * stored, 1)


@functools.lru_cache(maxsize=256)
def hoist(body: Graph, constants: int) -> tuple[Graph, Graph]:
    """A graph from a body's constants to new ones, and the body that takes those instead.

    A body's inputs are the trip number, `constants` values that never change, and the rest.
    """
    given = body.inputs[1 : 1 + constants]
    fixed = set(given)
    pending = [(value, False) for value in body.outputs]
    for node in body.nodes:
        if fixed.issuperset(node.inputs):
            fixed.update(node.outputs)
        else:
            pending += _needs(node)
    hoisted: dict[Value, None] = {}
    seen = set()
    for value, in_memory in pending:  # Grows as it goes.
        if value not in fixed or (value, in_memory) in seen:
            continue
        seen.add((value, in_memory))
        if value.node is not None and not in_memory and _is_better_inside(value.node):
            pending += _needs(value.node)
        else:
            hoisted[value] = None
    inputs = [body.inputs[0], *hoisted, *body.inputs[1 + constants :]]
    return subgraph(given, hoisted), subgraph(inputs, body.outputs)


def _needs(node: Node) -> list[tuple[Value, bool]]:
    """Each input, and whether the node reads it from memory rather than computing it in place."""
    whole = node.op.reads_memory
    return [
        (value, bool(value.shape) and (whole or (node.op.looks_up and place == 0)))
        for place, value in enumerate(node.inputs)
    ]
