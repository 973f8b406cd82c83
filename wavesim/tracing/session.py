"""`Session`: the part of a graph that some fetches need, traced and compiled for a feed."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wavesim import tree
from wavesim.arrays.conversion import asarray, numeric_array
from wavesim.core.operand import Operand
from wavesim.core.tensor import Tensor
from wavesim.errors import DTypeError, ShapeError
from wavesim.graphs.building import Graph, GraphError, Node, reading
from wavesim.graphs.evaluation import Key, Run
from wavesim.tracing.traced import Traced

_MOST_TRACES = 32


class Session:
    """Runs the nodes of one `Graph`, compiled. The graph's variables keep their values."""

    def __init__(self, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise GraphError(f"A Session needs a ws.Graph, not {graph!r:.60}. There is no default.")
        self.graph = graph
        self._traces: dict[Any, Traced] | None = {}

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of what was compiled."""
        self._traces = None

    def run(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any:
        """The values of a tree of nodes and variables, as NumPy arrays in that tree.

        Only what they need is run. `feed_dict` gives values to placeholders, or to other nodes.
        A variable is fetched as it is after the run.
        """
        if self._traces is None:
            raise GraphError("This Session is closed. Open another on the same graph.")
        leaves, structure = tree.flatten(fetches)
        for leaf in leaves:
            if not isinstance(leaf, Operand):
                raise GraphError(f"A fetch must be a node or a Variable, not {leaf!r:.60}.")
        nodes = [self.graph.own(leaf) for leaf in leaves if isinstance(leaf, Node)]
        feeds = dict(self._feed(*item) for item in (feed_dict or {}).items())
        values = list(feeds.values())
        key = (*map(id, nodes), *feeds, *[value.type for value in values])
        with reading(_refuse):
            traced = self._traces.get(key)
            if traced is None or not traced.reusable or not traced.holds(values):
                traced = Traced(_fetching(self.graph, nodes, list(feeds)), values, None, values)
                self._traces = dict([*self._traces.items()][-_MOST_TRACES:]) | {key: traced}
            made = iter(traced(values))
            found = [next(made) if isinstance(leaf, Node) else leaf for leaf in leaves]
            return tree.unflatten(structure, [tree.map(_as_numpy, value) for value in found])

    def _feed(self, node: Any, value: Any) -> tuple[Key, Tensor]:
        if not isinstance(node, Node):
            raise GraphError(f"The keys of feed_dict are placeholders or nodes, not {node!r:.60}.")
        array, known = numeric_array(value, copy=False), vars(self.graph.own(node))
        dtype, shape = known.get("dtype", array.dtype), known.get("shape", array.shape)
        if not np.can_cast(array.dtype, dtype, "same_kind") and not np.all(
            array == array.real.astype(dtype)
        ):
            raise DTypeError(
                f"{node.name!r} holds {dtype}, which cannot hold the {array.dtype} feed."
            )
        sizes = zip(shape, array.shape, strict=False)
        if len(shape) != array.ndim or any(size not in (None, fed) for size, fed in sizes):
            raise ShapeError(f"{node.name!r} has shape {shape}, but its feed has {array.shape}.")
        return (node.operation, node.place), asarray(array, dtype)


def _fetching(graph: Graph, nodes: list[Node], fed: list[Key]) -> Callable[..., list[Any]]:
    def fetch(*values: Tensor) -> list[Any]:
        run = Run(graph, dict(zip(fed, values, strict=True)))
        with reading(run):
            run.run(nodes)
            return [run(node) for node in nodes]

    return fetch


def _refuse(node: Node) -> Tensor:
    raise GraphError(f"{node.name!r} has no value outside the trace of a Session.")


def _as_numpy(value: Any) -> Any:
    return value.numpy()[()] if isinstance(value, Operand) else value
