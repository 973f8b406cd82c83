"""The graph: immutable nodes that say what to compute, and nothing of how."""

import hashlib
import itertools
import math
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from wavesim.core.op import Op

Shape = tuple[int, ...]
Params = dict[str, Any]


class Type(NamedTuple):
    shape: Shape
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


class Value:
    """An array in a graph: one of its inputs, or a result of `node`."""

    __slots__ = ("dtype", "node", "shape", "type")

    def __init__(self, type: Type, node: Node | None = None) -> None:
        self.type = type
        self.shape, self.dtype = type
        self.node = node

    def made_by(self, op: Op) -> Node | None:
        return self.node if self.node is not None and self.node.op is op else None


class Node:
    """One use of an op. Nodes are numbered as they are made, which is an order they can run in."""

    __slots__ = ("inputs", "op", "order", "outputs", "params")
    _counter = itertools.count()

    def __init__(
        self, op: Op, inputs: Sequence[Value], params: Params, types: Iterable[Type]
    ) -> None:
        self.op = op
        self.inputs = tuple(inputs)
        self.params = params
        self.outputs = tuple(Value(type, self) for type in types)
        self.order = next(Node._counter)

    @property
    def graphs(self) -> list[Graph]:
        """The graphs among its parameters."""
        given = [*self.params.values(), *self.params.get("graphs", ())]
        return [graph for graph in given if isinstance(graph, Graph)]


def ancestors(values: Iterable[Value], given: Container[Value] = ()) -> list[Node]:
    """The nodes that make `values` from those `given`, in an order they can run in."""
    found: set[Node] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value.node is not None and value.node not in found and value not in given:
            found.add(value.node)
            pending += value.node.inputs
    return sorted(found, key=lambda node: node.order)


class Graph:
    """A function from arrays to arrays. It holds no array, and is equal to any of its structure."""

    def __init__(self, inputs: Iterable[Value], outputs: Iterable[Value]) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.nodes = ancestors(self.outputs, set(self.inputs))

    @property
    def input_types(self) -> list[Type]:
        return [value.type for value in self.inputs]

    @property
    def output_types(self) -> list[Type]:
        return [value.type for value in self.outputs]

    @cached_property
    def used_inputs(self) -> tuple[bool, ...]:
        used = {*self.outputs, *(value for node in self.nodes for value in node.inputs)}
        return tuple(value in used for value in self.inputs)

    @cached_property
    def influences(self) -> tuple[int, ...]:
        """For each output, a bit for each input that it has a derivative with respect to."""
        masks = {v: (v.dtype.kind in "fc") << place for place, v in enumerate(self.inputs)}
        for node in self.nodes:
            flowed = node.op.flow([masks[v] for v in node.inputs], len(node.outputs), node.params)
            for value, mask in zip(node.outputs, flowed, strict=True):
                masks[value] = mask if value.dtype.kind in "fc" else 0
        return tuple(masks[value] for value in self.outputs)

    @cached_property
    def fingerprint(self) -> str:
        numbers = {value: number for number, value in enumerate(self.inputs)}
        lines = [repr([(v.shape, v.dtype.char) for v in self.inputs])]
        for node in self.nodes:
            lines.append(f"{node.op.name}{[numbers[v] for v in node.inputs]}{node.params}")
            for value in node.outputs:
                numbers[value] = len(numbers)
        lines.append(repr([numbers[value] for value in self.outputs]))
        return hashlib.blake2b("\n".join(lines).encode(), digest_size=16).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"Graph({self.fingerprint})"


def inner_graphs(graph: Graph) -> list[Graph]:
    """`graph`, and those that its nodes hold at any depth."""
    return [graph, *[g for node in graph.nodes for part in node.graphs for g in inner_graphs(part)]]


def with_inner(params: Params, rewrite: Callable[[Graph], Graph]) -> Params:
    """A node's parameters, with each of its graphs rewritten."""
    changed: Params = {key: rewrite(params[key]) for key in params.keys() & {"body", "graph"}}
    if "graphs" in params:
        changed["graphs"] = tuple(map(rewrite, params["graphs"]))
    return params | changed


def flow_through(influences: Sequence[int], masks: Sequence[int]) -> list[int]:
    """For each output, the union of the masks of the inputs that influence it."""
    flowed = [0] * len(influences)
    for place, mask in enumerate(masks):
        if mask:
            for output, influence in enumerate(influences):
                flowed[output] |= mask * (influence >> place & 1)
    return flowed
