"""A graph run once: its stages launched in order, each buffer freed after its last use."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wavesim.autodiff.flat import Mask, chosen
from wavesim.core.graph import Graph, Node, Value
from wavesim.cuda import library
from wavesim.cuda.card import Array, Card, Code
from wavesim.cuda.points import with_sorted_points
from wavesim.cuda.printer import print_stage
from wavesim.cuda.stages import Consuming, Stage, Stages, is_empty, steps_of
from wavesim.ops.library import ENSURE

# From a loop's or a branch's inputs, and its share of the memory budget, to its results.
Runner = Callable[[list[Array], float], Sequence[Array]]
_MOST_NESTS = 16  # In one kernel, whose parameters are limited to 4 KiB.
_MOST_ARRAYS = 400


class Launch(NamedTuple):
    code: Code
    buffers: list[Value]


def launches_of(stage: Stage, home: dict[Value, Value]) -> list[Launch]:
    """One kernel for a stage, or several if it is very large."""
    arrays = sum(len(nest.sources) + len(nest.results) for nest in stage)
    if len(stage) > 1 and (len(stage) > _MOST_NESTS or arrays > _MOST_ARRAYS):
        half = len(stage) // 2
        return launches_of(stage[:half], home) + launches_of(stage[half:], home)
    return [Launch(*print_stage(stage, home))]


class Program:
    """It may overwrite the `owned` inputs, and with a mask of those its outputs are its own.

    `runner` gives the way to run a node that holds graphs, and None for any other.
    """

    def __init__(
        self, card: Card, graph: Graph, owned: Mask | None, runner: Callable[[Node], Runner | None]
    ) -> None:
        self._card, self._runner = card, functools.cache(runner)
        graph, steps = steps_of(with_sorted_points(graph))
        stages = Stages(graph, steps, chosen(graph.inputs, owned or ()), fresh=owned is not None)
        self._inputs, self._outputs, self._home = graph.inputs, stages.outputs, stages.home
        items: list[Launch | Consuming] = []
        for item in stages.items:
            items += [item] if isinstance(item, Consuming) else launches_of(item, self._home)
        card.prepare([item.code for item in items if isinstance(item, Launch)])
        last = {self._home[v]: k for k, item in enumerate(items) for v in _arrays(item)}
        last |= {self._home[value]: len(items) for value in self._outputs}
        self._items = [(item, list[Value]()) for item in items]
        for buffer, place in last.items():
            if place < len(items):
                self._items[place][1].append(buffer)

    def __call__(self, inputs: Sequence[Array], share: float = 1.0) -> list[Array]:
        card, memory = self._card, dict(zip(self._inputs, inputs, strict=True))
        for item, dying in self._items:
            if isinstance(item, Launch):
                for buffer in item.buffers:
                    if buffer not in memory:
                        memory[buffer] = card.empty(*buffer.type)
                card.launch(item.code, [card.address(memory[b]) for b in item.buffers])
            else:
                self._run(item, memory, share)
            for buffer in dying:
                del memory[buffer]
        return [self._array(value, memory) for value in self._outputs]

    def _array(self, value: Value, memory: dict[Value, Array]) -> Array:
        buffer = self._home[value]
        if not value.type.size:
            return self._card.empty(*value.type)
        return (
            memory[buffer] if buffer.shape == value.shape else memory[buffer].reshape(value.shape)
        )

    def _run(self, item: Consuming, memory: dict[Value, Array], share: float) -> None:
        card, node = self._card, item.node
        inputs = [self._array(value, memory) for value in item.inputs]
        if is_empty(node):
            made: Sequence[Array] = [card.empty(*value.type) for value in node.outputs]
        elif node.op is ENSURE:
            if not card.download(inputs[1]):
                node.op.evaluate([None, *map(card.download, inputs[1:])], node.params)  # type: ignore[list-item]
            return
        elif (run := self._runner(node)) is not None:
            made = run(inputs, share)
        else:
            made = library.evaluate(card, node.op, inputs, node.params)
            made = [y.astype(v.dtype, copy=False) for y, v in zip(made, node.outputs, strict=True)]
        memory.update(zip(node.outputs, made, strict=True))


def _arrays(item: Launch | Consuming) -> Sequence[Value]:
    arrays = item.buffers if isinstance(item, Launch) else [*item.inputs, *item.node.outputs]
    return [value for value in arrays if value.type.size]
