"""Recording ops as a graph instead of running them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wavesim.core.dispatch import replay, state
from wavesim.core.graph import Graph, Node, Params, Type, Value
from wavesim.core.op import CONSTANT, Op, constant_of, constant_params
from wavesim.core.tensor import Tensor, escaped, symbolic
from wavesim.errors import TracingError

if TYPE_CHECKING:
    from wavesim.core.variable import Variable


MOST_OPERATIONS = 20_000


class Trace:
    """A graph being recorded, inside a `with` block.

    A tensor from outside becomes an extra input, a capture, rather than a constant. That keeps
    arrays out of graphs, and lets a gradient reach whatever a function closes over.
    """

    def __init__(self, *, limited: bool = False, block: bool = False) -> None:
        self._block = block  # Whether it is a branch or a loop's body, and no function of its own.
        self._limited = limited  # Whether it records the user's code, which may unroll without end.
        self.parent = state.trace
        self.open = False
        self.captures: dict[Value, Tensor] = {}
        self._captured: dict[int, Value] = {}
        self._nodes: dict[Any, Node] = {}
        # Variables hash by identity. `initial` has the input for each one's value on entry.
        self.initial: dict[Variable, Tensor] = {}
        self.assigned: dict[Variable, Tensor] = {}
        self.created: set[Variable] = set()
        self.made_variables = False  # Here or in a nested trace.
        # Inputs that stand for Python floats, and what the function has assumed of them.
        self.floats: dict[Value, float] = {}
        self.assumptions: list[Callable[[dict[Value, float]], bool]] = []
        self.pinned: set[Value] = set()  # The floats that those are about.
        # Captures that the function took to be constants, which no gradient may need to reach.
        self.frozen: list[Tensor] = []

    @property
    def root(self) -> Trace:
        return self if self.parent is None else self.parent.root

    def is_block_of(self, outer: Trace | None) -> bool:
        """Whether only branches and loops lie between this trace and `outer`."""
        parent = self.parent
        return self._block and parent is not None and (parent is outer or parent.is_block_of(outer))

    def __enter__(self) -> Trace:
        self._hidden = state.observers
        state.trace, state.observers, self.open = self, (), True
        return self

    def __exit__(self, *exception: object) -> None:
        state.trace, state.observers, self.open = self.parent, self._hidden, False
        self._hidden = ()  # Its tensors may outlive it, and must not keep a whole tape alive.
        self._nodes.clear()
        self.made_variables |= bool(self.created)
        if self.parent is not None:
            self.parent.made_variables |= self.made_variables

    def input(self, type: Type, weak: bool = False) -> Tensor:
        tensor = symbolic(Value(type), self)
        tensor.weak = weak
        return tensor

    def lift(self, tensor: Tensor) -> Value:
        """The value in this graph that stands for `tensor`."""
        if tensor._trace is self and tensor._value is not None:
            return tensor._value
        if tensor._data is None and not (tensor._trace is not None and tensor._trace.open):
            raise escaped(tensor)
        value = self._captured.get(id(tensor))
        if value is None:
            value = self._captured[id(tensor)] = Value(tensor.type)
            self.captures[value] = tensor
        return value

    def add(self, op: Op, inputs: Sequence[Tensor], params: Params) -> list[Tensor]:
        values = self._record(op, tuple([self.lift(tensor) for tensor in inputs]), params)
        return [symbolic(value, self, constant_of(value)) for value in values]

    def _record(self, op: Op, inputs: tuple[Value, ...], params: Params) -> Sequence[Value]:
        key = (op, inputs, *params.items())
        if key in self._nodes:
            return self._nodes[key].outputs
        if (same := op.simplify(inputs, params)) is not None:
            return (same,)
        types = op.infer([value.type for value in inputs], params)
        if inputs and op.folds and not types[0].shape:
            scalars: list[Any] = [constant_of(value) for value in inputs]
            if all(scalar is not None for scalar in scalars):
                with np.errstate(all="ignore"):
                    (result,) = op.evaluate(scalars, params)
                return self._record(CONSTANT, (), constant_params(result))
        if self._limited and len(self._nodes) >= MOST_OPERATIONS:
            raise TracingError(
                f"This code unrolls into more than {MOST_OPERATIONS:,} operations, too many to "
                "compile. Loop with ws.range in place of the built-in range, or with ws.scan."
            )
        self._nodes[key] = Node(op, inputs, params, types)
        return self._nodes[key].outputs

    def graph(
        self, inputs: Iterable[Tensor], outputs: Iterable[Tensor], after: Iterable[Tensor] = ()
    ) -> Graph:
        """The graph to `outputs` from `inputs`, then every capture, then the inputs `after`."""
        results = [self.lift(tensor) for tensor in outputs]
        return Graph([*map(self.lift, inputs), *self.captures, *map(self.lift, after)], results)

    def entry_value(self, variable: Variable) -> Tensor:
        """The input that stands for what `variable` holds when the graph starts."""
        if variable not in self.initial:
            self.initial[variable] = self.input(variable.type, variable.weak)
        return self.initial[variable]

    def current_value(self, variable: Variable) -> Tensor:
        return self.assigned[variable] if variable in self.assigned else self.entry_value(variable)

    def written(self) -> list[Variable]:
        """The variables from outside that were assigned."""
        return [variable for variable in self.assigned if variable not in self.created]


def trace_graph(function: Callable[..., Iterable[Tensor]], types: Iterable[Type]) -> Graph:
    """The graph of a function of our own, which closes over no tensor."""
    with Trace() as trace:
        inputs = [trace.input(type) for type in types]
        graph = trace.graph(inputs, function(*inputs))
    assert not trace.captures
    return graph


def subgraph(inputs: Iterable[Value], outputs: Iterable[Value]) -> Graph:
    """The part of a graph between these values, as a graph of its own."""
    part = Graph(inputs, outputs)
    return trace_graph(lambda *tensors: replay(part, tensors), part.input_types)


@contextlib.contextmanager
def back_in(outer: Trace | None) -> Iterator[None]:
    """Step out to a trace around the current one, or to eager code, and its derivatives."""
    inner = state.trace, state.observers
    try:
        while (trace := state.trace) is not outer and trace is not None:
            state.trace, state.observers = trace.parent, trace._hidden
        yield
    finally:
        state.trace, state.observers = inner


def is_tracing() -> bool:
    """Whether this code is being recorded for compiling, rather than run."""
    return state.trace is not None
