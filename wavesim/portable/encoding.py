"""A graph as plain lists and dicts, and back again through the checks."""

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim import errors
from wavesim.core import dtypes
from wavesim.core.graph import Graph, Type
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.errors import TracingError
from wavesim.portable.checks import checked_type, checked_use, expect

_MOST_NODES = 1_000_000
_ERRORS = {
    name: kind
    for module in (builtins, errors)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Exception)
}


def encoded(graph: Graph) -> dict[str, Any]:
    """Values are numbered as they appear: the inputs, then each node's results."""
    numbers = {value: number for number, value in enumerate(graph.inputs)}
    nodes = []
    for node in graph.nodes:
        if node.op.name == "callback":
            raise TracingError("A function that prints or calls back to Python cannot be saved.")
        # An origin is a path on this machine, and the followed inputs only a hint for a gradient.
        params = {k: "" if k == "origin" else v for k, v in node.params.items() if k != "followed"}
        given = [numbers[value] for value in node.inputs]
        nodes.append([node.op.name, given, {k: _plain(v) for k, v in params.items()}])
        numbers |= {value: len(numbers) + place for place, value in enumerate(node.outputs)}
    return {
        "inputs": [[list(value.shape), value.dtype.name] for value in graph.inputs],
        "nodes": nodes,
        "outputs": [numbers[value] for value in graph.outputs],
    }


def _plain(value: Any) -> Any:
    match value:
        case Graph():
            return {"graph": encoded(value)}
        case range():
            return {"range": [value.start, value.stop, value.step]}
        case np.dtype():
            return {"dtype": value.name}
        case bytes():
            return {"bytes": value.hex()}
        case type():
            return {"error": next(k.__name__ for k in value.__mro__ if k in _ERRORS.values())}
        case tuple():
            return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def decoded(plain: Any) -> Graph:
    """The graph that `encoded` describes. Any fault raises before the graph exists."""
    expect(len(plain["nodes"]) <= _MOST_NODES, f"it has more than {_MOST_NODES:,} operations")

    def replayed(*inputs: Tensor) -> list[Tensor]:
        values = list(inputs)

        def picked(numbers: Sequence[int]) -> list[Tensor]:
            expect(all(0 <= n < len(values) for n in numbers), "a value is used before it is made")
            return [values[number] for number in numbers]

        for name, given, params in plain["nodes"]:
            expect(name in Op.registry, f"this wavesim has no operation {name!r:.40}")
            rebuilt = {key: _rebuilt(value) for key, value in params.items()}
            values += checked_use(Op.registry[name], picked(given), rebuilt)
        return picked(plain["outputs"])

    types = [Type(tuple(shape), _dtype(name)) for shape, name in plain["inputs"]]
    return trace_graph(replayed, map(checked_type, types))


def _dtype(name: Any) -> np.dtype:
    return {dtype.name: dtype for dtype in dtypes.SUPPORTED}[name]


def _rebuilt(value: Any) -> Any:
    match value:
        case {"graph": graph}:
            return decoded(graph)
        case {"range": bounds}:
            return range(*bounds)
        case {"dtype": name}:
            return _dtype(name)
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"error": name}:
            return _ERRORS[name]
        case list():
            return tuple(map(_rebuilt, value))
    expect(isinstance(value, str | int | float), "an operation has a parameter of no known kind")
    return value
