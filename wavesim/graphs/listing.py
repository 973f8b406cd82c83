"""A compiled function's graph, to list and draw."""

from collections.abc import Sequence

from wavesim.core import graph as core
from wavesim.graphs.building import Graph, Operation


def listed(graph: core.Graph, inputs: Sequence[tuple[str, str | None]]) -> Graph:
    """The operations of a traced graph, whose `inputs` have these kinds and names."""
    listing = Graph()
    makers: dict[core.Value, Operation] = {}

    def add(values: Sequence[core.Value], operation: Operation) -> None:
        makers.update(dict.fromkeys(values, operation))
        operation.shape, operation.dtype = values[0].type

    for value, (kind, name) in zip(graph.inputs, inputs, strict=True):
        add([value], listing.add(kind, name=name))
    for node in graph.nodes:
        add(node.outputs, listing.add(node.op.name, [makers[value] for value in node.inputs]))
    return listing
