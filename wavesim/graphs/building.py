"""`Graph` and `placeholder`. A node is a call that waits for a session to trace it."""

import collections
import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from wavesim import tree
from wavesim.arrays.conversion import asarray
from wavesim.core import dtypes
from wavesim.core.deferring import Pending
from wavesim.core.dispatch import state
from wavesim.core.graph import Type
from wavesim.core.operand import Operand
from wavesim.core.tensor import Tensor
from wavesim.core.trace import Trace
from wavesim.core.variable import Variable
from wavesim.errors import ShapeError, WavesimError
from wavesim.rewriting import with_loops

# Sizes that stand in for open ones. What differs between the two trials is open too.
_STAND_INS = (720, 1680)
# While a session or a trial traces a graph, what gives each of its nodes a value.
reader: ContextVar[Callable[[Node], Tensor] | None] = ContextVar("wavesim.reader", default=None)


class GraphError(WavesimError, ValueError):
    """A graph or a session that is used wrongly."""


class Operation:
    """One step of a graph: its `name`, its kind `op`, and the operations that are its `inputs`.

    `shape` and `dtype` are those of its first result, with None for what is open.
    """

    def __init__(self, name: str, op: str, inputs: Sequence[Operation]) -> None:
        self.name, self.op, self.inputs = name, op, tuple(inputs)
        self.shape: tuple[int | None, ...] | None = None
        self.dtype: np.dtype | None = None
        self.call: Callable[[], Any] | None = None

    def __repr__(self) -> str:
        return f"{self.name} = {self.op}({', '.join(each.name for each in self.inputs)})"


class Node(Operand):
    """A result of an operation. It has a `place` among the results, unless it is all of them."""

    def __init__(
        self, graph: Graph, operation: Operation, place: int | None, trials: Sequence[Any] = ()
    ) -> None:
        self.graph, self.operation, self.place = graph, operation, place
        self.trials = [(x.type, x.weak) for x in trials]
        if self.trials:
            first, last = self.trials[0][0], self.trials[-1][0]
            sizes = zip(first.shape, last.shape, strict=False)
            self.shape = tuple(a if a == b else None for a, b in sizes)  # type: ignore[misc]
            self.dtype, self.weak = first.dtype, self.trials[0][1]

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "weak"):
            raise Pending(self.graph, f"The {name} of {self.name!r}")
        raise AttributeError(name)

    @property
    def name(self) -> str:
        return self.operation.name

    def read(self) -> Tensor:
        if (read := reader.get()) is None:
            raise Pending(self.graph, repr(self.name))
        return read(self)

    def __len__(self) -> int:
        if self.shape[:1] == (None,):
            raise Pending(self.graph, f"The length of {self.name!r}")
        return super().__len__()

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"Node({self.name!r}, shape={self.operation.shape}, dtype={self.operation.dtype})"


class Graph:
    """A computation that is built inside a `with` block, and that a `Session` runs later.

    Inside the block, whatever uses a placeholder or a `Variable` gives a node in place of a value.
    `operations` lists the steps in order.
    """

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self._names: collections.Counter[str] = collections.Counter()
        self._variables: dict[Variable, Operation] = {}
        self._outer: list[Graph | None] = []

    def __enter__(self) -> Graph:
        if state.trace is not None:
            raise GraphError("A Graph cannot be built inside compiled code.")
        self._outer.append(state.graph)
        state.graph = self
        return self

    def __exit__(self, *exception: object) -> None:
        state.graph = self._outer.pop()

    def as_default(self) -> Graph:
        """This graph, for a `with` block that adds to it."""
        return self

    def __repr__(self) -> str:
        return "\n".join(["Graph:", *[f"  {operation}" for operation in self.operations]])

    def add(self, op: str, inputs: Sequence[Operation] = (), name: str | None = None) -> Operation:
        """A new operation, whose name no other has."""
        stem = name = name or op
        while self._names[name]:
            name = f"{stem}_{self._names[stem]}"
            self._names[stem] += 1
        self._names[name] += 1
        self.operations.append(Operation(name, op, inputs))
        return self.operations[-1]

    def own(self, node: Node) -> Node:
        """`node`, if it is one of this graph's."""
        if node.graph is not self:
            raise GraphError(f"{node.name!r} belongs to another Graph, and graphs share nothing.")
        return node

    def takes_nodes(self) -> bool:
        """Whether the user's own code is running, rather than a trace of what it calls."""
        return state.trace is None and not state.observers

    def deferred(self, function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        """The result of a call, with a node for each tensor. Trials find its shapes and errors."""
        if state.graph not in (None, self):
            raise GraphError("A node of one Graph is used in another, and graphs share nothing.")
        leaves, structure = tree.flatten((_listed(arguments), keywords))
        leaves = [x.copy() if isinstance(x, np.ndarray) else x for x in leaves]
        used = {self.own(leaf).operation: None for leaf in leaves if isinstance(leaf, Node)}
        variables: list[Variable] = []

        def call() -> Any:
            positional, named = tree.unflatten(structure, map(_value, leaves))
            return tree.map(_value_now, with_loops(function)(*positional, **named))

        results = []
        with contextlib.suppress(_OpenShape):
            for trial in range(len(_STAND_INS)):
                results.append(self._tried(call, trial, used, variables))
        kind = getattr(function, "__name__", "call").strip("_<>")
        operation = self.add(kind, [*map(self._variable, dict.fromkeys(variables)), *used])
        self.operations.append(self.operations.pop(self.operations.index(operation)))
        operation.call = call
        flat = [tree.flatten(result) for result in results]
        if len(flat) < len(_STAND_INS) or flat[0][1] != flat[1][1] or not flat[0][0]:
            return Node(self, operation, None)
        nodes = [
            Node(self, operation, place, pair if isinstance(pair[0], Tensor) else ())
            for place, pair in enumerate(zip(flat[0][0], flat[1][0], strict=True))
        ]
        if nodes[0].trials:
            operation.shape, operation.dtype = nodes[0].shape, nodes[0].dtype
        return tree.unflatten(flat[0][1], nodes)

    def _tried(self, call: Callable[[], Any], trial: int, used: Any, variables: Any) -> Any:
        is_open = False

        def read(node: Node) -> Tensor:
            nonlocal is_open
            used[self.own(node).operation] = None
            if not node.trials:
                raise _OpenShape
            is_open |= None in node.shape
            return trace.input(*node.trials[trial])

        try:
            with reading(read), Trace() as trace:
                return call()
        except ShapeError, IndexError:
            if not is_open:
                raise
            raise _OpenShape from None  # The feed's sizes may fit where the stand-ins do not.
        finally:
            variables += [*trace.initial, *trace.written()]

    def _variable(self, variable: Variable) -> Operation:
        if variable not in self._variables:
            operation = self._variables[variable] = self.add("variable", name=variable.name)
            operation.shape, operation.dtype = variable.shape, variable.dtype
        return self._variables[variable]

    def gradients(self, target: Node, sources: Any) -> Any:
        """Nodes for the gradient of the sum of `target` by a tree of nodes and variables."""
        from wavesim.graphs.evaluation import gradient_of

        def by(source: Any) -> Any:
            def gradient(*_: Any) -> Any:
                return gradient_of(target, source)

            return self.deferred(gradient, [target, source], {})

        return tree.map(by, sources)


class _OpenShape(Exception):
    """Nothing is known of a result before the feed is."""


@contextlib.contextmanager
def reading(read: Callable[[Node], Tensor]) -> Iterator[None]:
    building, state.graph, token = state.graph, None, reader.set(read)
    try:
        yield
    finally:
        state.graph = building
        reader.reset(token)


def _listed(arguments: Sequence[Any]) -> list[Any]:
    return [list(x) if isinstance(x, Iterator) else x for x in arguments]


def _value(leaf: Any) -> Any:
    return leaf.read() if isinstance(leaf, Node) else leaf


def _value_now(leaf: Any) -> Any:
    return asarray(leaf) if isinstance(leaf, Operand | np.ndarray) else leaf


def placeholder(
    dtype: Any, shape: Sequence[int | None] | None = None, name: str | None = None
) -> Any:
    """An input of the `Graph` being built. A shape or size of None comes with the feed."""
    graph = state.graph
    if graph is None:
        raise GraphError("A placeholder needs a graph: make it inside `with ws.Graph() as graph:`.")
    dtype, stand_ins = dtypes.checked(dtype), []
    if shape is not None:
        shape = tuple(None if size in (None, -1) else operator.index(size) for size in shape)
        types = [
            Type(tuple(n if size is None else size for size in shape), dtype) for n in _STAND_INS
        ]
        stand_ins = [Trace().input(type) for type in types]
    operation = graph.add("placeholder", name=name)
    operation.shape, operation.dtype = shape, dtype
    node = Node(graph, operation, 0, stand_ins)
    node.dtype, node.weak = dtype, False
    return node
