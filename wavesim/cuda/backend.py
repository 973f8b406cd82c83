"""What the rest of wavesim asks of the GPU: to hold arrays, and to evaluate ops on them."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.arrays.shaping import stack
from wavesim.compiler.pairs import in_pairs
from wavesim.compiler.simplify import optimised
from wavesim.compiler.sweep import SWEEP
from wavesim.control.call import COND, alone
from wavesim.control.loop import LOOP
from wavesim.core import dtypes
from wavesim.core.dispatch import replay
from wavesim.core.graph import Graph, Node, Params, Type
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.cuda.batches import with_batched_maps
from wavesim.cuda.card import Array, Card
from wavesim.cuda.loops import Loops
from wavesim.cuda.program import Program, Runner
from wavesim.cuda.repeater import Repeater
from wavesim.devices import DeviceArray

_MOST_REMEMBERED = 1024  # Bytes; the same few numbers and tables are sent again and again.


class Gpu:
    """`token` is a tensor on the GPU, which a trace captures to be run there."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self._loops = Loops(card, lambda body, stops: Repeater(card, body, self._runner, stops))
        card.give_up_caches = self._loops.forget
        self._program = functools.lru_cache(maxsize=2048)(self._compiled)
        self._small = functools.lru_cache(maxsize=1024)(self._uploaded)
        self.token = Tensor(self.upload(np.zeros(())))

    def upload(self, array: Any) -> Any:
        if isinstance(array, DeviceArray):
            return array
        array = np.asarray(array)
        if array.nbytes <= _MOST_REMEMBERED:
            return self._small(array.tobytes(), array.shape, array.dtype)
        return DeviceArray(self.card.upload(array))

    def _uploaded(self, data: bytes, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        return DeviceArray(self.card.upload(np.frombuffer(data, dtype).reshape(shape)))

    def borrow(self, foreign: Any, copy: bool | None) -> Tensor:
        array = self.card.borrow(foreign, copy)
        dtypes.checked(array.dtype)
        return Tensor(DeviceArray(array))  # type: ignore[arg-type]

    def evaluate(self, op: Op, arrays: Sequence[Any], params: Params) -> list[DeviceArray]:
        graph = alone(op, arrays, params)
        with self.card.working():
            made = self._program(graph)([_as_pairs(self.upload(x).array) for x in arrays])
        return [
            DeviceArray(y.reshape(-1).view(dtype).reshape(shape) if dtype.kind == "c" else y)
            for y, (shape, dtype) in zip(made, graph.output_types, strict=True)
        ]

    def _compiled(self, graph: Graph) -> Program:
        graph = optimised(with_batched_maps(_on_pairs(graph)))
        return Program(self.card, graph, None, self._runner)

    def _runner(self, node: Node) -> Runner | None:
        if node.op in (LOOP, SWEEP):
            return functools.partial(
                self._loops.loop if node.op is LOOP else self._loops.sweep, node
            )
        if node.op is not COND:
            return None

        @functools.cache
        def branch(taken: bool) -> Program:
            return Program(self.card, node.params["graphs"][taken], (), self._runner)

        return lambda inputs, share: branch(bool(self.card.download(inputs[0])))(inputs, share)


def _as_pairs(array: Array) -> Array:
    if array.dtype.kind != "c":
        return array
    return array.reshape(-1).view(dtypes.real_part(array.dtype)).reshape(*array.shape, 2)


def _on_pairs(graph: Graph) -> Graph:
    """`graph` for complex arrays as they lie in memory: real ones with a last axis of two."""
    if all(value.dtype.kind != "c" for value in (*graph.inputs, *graph.outputs)):
        return in_pairs(graph)

    def paired(type: Type) -> Type:
        return (
            Type((*type.shape, 2), dtypes.real_part(type.dtype)) if type.dtype.kind == "c" else type
        )

    def run(*inputs: Tensor) -> list[Tensor]:
        parts = [
            part
            for x, value in zip(inputs, graph.inputs, strict=True)
            for part in ((x[..., 0], x[..., 1]) if value.dtype.kind == "c" else (x,))
        ]
        made = iter(replay(in_pairs(graph), parts))
        return [
            stack([next(made), next(made)], axis=-1) if value.dtype.kind == "c" else next(made)
            for value in graph.outputs
        ]

    return trace_graph(run, map(paired, graph.input_types))
