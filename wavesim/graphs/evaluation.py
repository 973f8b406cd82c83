"""The values of a graph's nodes inside one trace, and their gradients."""

from collections.abc import Iterable, Mapping
from typing import Any

from wavesim import tree
from wavesim.autodiff.tape import GradientTape
from wavesim.core.dispatch import state
from wavesim.core.tensor import Tensor
from wavesim.core.trace import back_in
from wavesim.core.variable import Variable
from wavesim.graphs.building import Graph, GraphError, Node, Operation, reader, reading

Key = tuple[Operation, int | None]


class Run:
    """The values of a graph's nodes in one trace."""

    def __init__(self, graph: Graph, fed: Mapping[Key, Tensor]) -> None:
        self.graph, self.fed, self._trace = graph, dict(fed), state.trace
        self.results: dict[Operation, Any] = {}

    def run(self, nodes: Iterable[Node]) -> None:
        """Run what `nodes` need, in the order it was built, which orders its assignments."""
        needed = {node.operation for node in nodes if (node.operation, node.place) not in self.fed}
        known = {operation for operation, _ in self.fed} | self.results.keys()
        for operation in reversed(self.graph.operations):
            if operation in needed and operation not in self.results:
                needed.update(set(operation.inputs) - known)
        for operation in self.graph.operations:
            if operation in needed and operation not in self.results and operation.op != "variable":
                if operation.call is None:
                    raise GraphError(
                        f"The fetches need the placeholder {operation.name!r}, of shape "
                        f"{operation.shape} and dtype {operation.dtype}. Give it in feed_dict."
                    )
                self.results[operation] = operation.call()

    def __call__(self, node: Node) -> Any:
        if (self.graph.own(node).operation, node.place) in self.fed:
            return self.fed[node.operation, node.place]
        if node.operation not in self.results:
            with back_in(self._trace):
                self.run([node])
        result = self.results[node.operation]
        return result if node.place is None else tree.leaves(result)[node.place]


def gradient_of(target: Node, source: Node | Variable) -> Tensor:
    """In a run, the gradient of `target`. In a trial, something of its type."""
    outer, value, trace = reader.get(), source.read(), state.trace
    if not isinstance(outer, Run) or trace is None:
        return value
    # The target is traced again on a tape, from the values that the variables had before the run.
    watched = {(source.operation, source.place): value} if isinstance(source, Node) else {}
    assigned, trace.assigned = trace.assigned, {}
    try:
        with reading(Run(outer.graph, outer.fed | watched)), GradientTape() as tape:
            followed = value if watched else source
            tape.watch(followed)
            result = target.read()
        return tape.gradient(result, followed)
    finally:
        trace.assigned = assigned
