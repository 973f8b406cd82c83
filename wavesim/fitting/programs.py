"""Functions of tensors that are traced once and for all.

`ws.function` checks on each call that the arrays around a function are unchanged, and runs a
simulation that blows up again to find out where. Within one fit, both would only cost time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import wavesim as ws
from wavesim.compiler.prune import ready_to_run
from wavesim.control.batching import run_batched
from wavesim.control.call import call
from wavesim.core.graph import Value
from wavesim.core.trace import Trace
from wavesim.errors import ShapeError


class Program:
    """`function`, compiled for tensors like `examples` unless it is to run `eager`.

    Attributes:
        outputs: The tree that it returns, of tensors that may have shapes and dtypes alone.
    """

    def __init__(
        self, function: Callable[..., Any], examples: Sequence[ws.Tensor], *, eager: bool
    ) -> None:
        self._eager = function if eager else None
        if eager:
            self.outputs = function(*examples)
            return
        with Trace() as trace:
            inputs = [trace.input(example.type, example.weak) for example in examples]
            self.outputs = function(*inputs)
            leaves, self._structure = ws.tree.flatten(self.outputs)
            graph = trace.graph(inputs, leaves, after=trace.initial.values())
        self._graph = ready_to_run(graph)
        self._held = [*trace.captures.values(), *(variable.read() for variable in trace.initial)]

    def __call__(self, *inputs: ws.Tensor) -> Any:
        if self._eager is not None:
            return self._eager(*inputs)
        return ws.tree.unflatten(self._structure, call(self._graph, [*inputs, *self._held]))

    def batched(self, shared: Sequence[ws.Tensor], rows: Sequence[ws.Tensor]) -> Any:
        """As `ws.vmap`, over the later inputs."""
        if self._eager is not None:
            return ws.vmap(lambda *row: self(*shared, *row))(*rows)
        mapped = (False,) * len(shared) + (True,) * len(rows) + (False,) * len(self._held)
        inputs = [*shared, *rows, *self._held]
        results = run_batched(self._graph, inputs, mapped, rows[0].shape[0])
        return ws.tree.unflatten(self._structure, results)


def refuse_outer_difference(value: Value) -> None:
    """Raise if `value` is, but for a factor, a column minus a flat array of the same length."""
    while len(value.shape) == 2 and value.shape[0] == value.shape[1] > 1 and value.node:
        node, count = value.node, value.shape[0]
        if node.op.name in ("add", "subtract"):
            if {given.shape for given in node.inputs} == {(count, 1), (count,)}:
                raise ShapeError(
                    f"The residuals have the shape {value.shape}, because arrays of the shapes "
                    f"({count}, 1) and ({count},) were broadcast together. Ravel the first."
                )
            return
        square = [given for given in node.inputs if given.shape == value.shape]
        if len(square) != 1 or node.op.name not in ("multiply", "divide", "negative"):
            return
        value = square[0]
