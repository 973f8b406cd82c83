"""`apply`: show an op to the derivatives being taken, then trace it or evaluate it."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wavesim import devices
from wavesim.core.graph import Graph, Params
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor, data_of
from wavesim.errors import GradientError

if TYPE_CHECKING:
    from wavesim.core.trace import Trace
    from wavesim.core.variable import Variable

Run = Callable[[Op, Sequence[Tensor], Params], Sequence[Tensor]]


class _State(threading.local):
    trace: Trace | None = None
    graph: Any = None  # The `ws.Graph` being built.
    # Outermost first. A trace hides those outside it: they see its whole graph as one op.
    observers: tuple[Observer, ...] = ()


state = _State()
_live: list[Observer] = []  # Of every thread, hidden ones too.


class Observer:
    """A derivative in the making, which sees each op on the tensors that it follows."""

    thread = 0

    def follows(self, tensor: Tensor) -> bool:
        raise NotImplementedError

    def among(self, tensors: Sequence[Tensor]) -> list[bool]:
        """Whether it follows each of these."""
        return [*map(self.follows, tensors)]

    def owns(self, tensor: Tensor) -> bool:
        """Whether `tensor` exists only for this derivative, unlike one that others may share."""
        return self.follows(tensor)

    def handle(
        self, op: Op, inputs: Sequence[Tensor], params: Params, followed: list[bool]
    ) -> Sequence[Tensor]:
        """Run the op. Only the observers outside this one are in force meanwhile."""
        raise NotImplementedError

    def notice(self, variable: Variable, tensor: Tensor) -> None:
        """`variable`, which holds `tensor`, is about to be read or assigned."""

    def start(self) -> None:
        self.thread = threading.get_ident()
        state.observers = (*state.observers, self)
        _live.append(self)

    def stop(self) -> None:
        state.observers = tuple(other for other in state.observers if other is not self)
        _live.remove(self)


def is_followed(tensor: Tensor) -> bool:
    """Whether a derivative is being taken through this very tensor."""
    thread = threading.get_ident()
    return any(
        observer.follows(tensor) if observer.thread == thread else observer.owns(tensor)
        for observer in tuple(_live)
    )


def is_plain() -> bool:
    """Whether ops are just evaluated, with nothing recording them."""
    return not _live and state.trace is None


def bind(op: Op, inputs: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
    """The results of `op`, as new tensor objects."""
    if _live:
        observers = state.observers
        level = len(observers)
        while level:
            level -= 1
            observer = observers[level]
            if True in (followed := observer.among(inputs)):
                state.observers = observers[:level]
                try:
                    return observer.handle(op, inputs, params, followed)
                finally:
                    state.observers = observers
        for observer in tuple(_live):
            if observer.thread != threading.get_ident() and any(map(observer.owns, inputs)):
                raise GradientError(
                    "A tensor that is being differentiated was used in another thread, which would "
                    "lose its gradient. Take the gradient inside each thread and add the results."
                )
    trace = state.trace
    if trace is not None:
        return trace.add(op, inputs, params)
    arrays = []
    for tensor in inputs:  # This is the cost of each eager op, and a comprehension would add to it.
        arrays.append(data_of(tensor) if tensor._data is None else tensor._data)
    if devices.gpu is not None or devices.ranks is not None:
        return [*map(Tensor, op.placed(arrays, params))]
    return [*map(Tensor, map(np.asarray, op.evaluate(arrays, params)))]


def apply(op: Op, *inputs: Tensor, **params: Any) -> Tensor:
    """`bind` for an op with one result."""
    return bind(op, inputs, params)[0]


def replay(graph: Graph, inputs: Sequence[Tensor], run: Run = bind) -> list[Tensor]:
    """Run the nodes of `graph` on `inputs`, each through `run`, which acts like `bind`."""
    tensors = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        results = run(node.op, [tensors[value] for value in node.inputs], node.params)
        tensors.update(zip(node.outputs, results, strict=True))
    return [tensors[value] for value in graph.outputs]
