"""A graph run once, in stages: each rank computes its share, and between stages they talk."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim.control.call import CALL, INTERPRET, Nested
from wavesim.core.graph import Graph, Node, Value
from wavesim.core.op import Op
from wavesim.mpi.arrays import Array, Fetch, assembled, owned, ranks
from wavesim.mpi.shares import Share
from wavesim.mpi.splits import Splits, combination, splits_of
from wavesim.ops.linear import BROADCAST

Runner = Callable[[Node, list[Array], float], Sequence[Array]]  # Also takes a share of the budget.


def run_locally(graph: Graph, arrays: Sequence[np.ndarray], op: Op = CALL) -> list[np.ndarray]:
    """Run a graph on this rank's own arrays. If that fails on any rank, all raise."""

    def run() -> list[np.ndarray]:
        made = op.evaluate(arrays, {"graphs": (graph,)}) if graph.outputs else ()
        return [*map(np.asarray, made)]

    return ranks().together("computing", run)


def stands_alone(node: Node) -> bool:
    return isinstance(node.op, Nested) or node.op.name == "callback"


class _Stage:
    """From values that are stored to others. Each of those that are `joined` is made in parts."""

    def __init__(
        self, graph: Graph, splits: dict[Value, Any], joined: dict[Value, Any], op: Op
    ) -> None:
        self.inputs, self.outputs, self._joined, self._op = graph.inputs, graph.outputs, joined, op
        self._splits = [splits[value] for value in graph.outputs]
        self._boxes = [owned(value.shape, splits[value]) for value in graph.outputs]
        share = Share(graph, splits, self._boxes)
        self._fetch, self._local = Fetch(share.inputs), share.local()

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        parts = run_locally(self._local, self._fetch(arrays), self._op)
        made = assembled([value.type for value in self.outputs], self._splits, self._boxes, parts)
        return [
            ranks().combined(array, self._joined[value]) if value in self._joined else array
            for value, array in zip(self.outputs, made, strict=True)
        ]


class Stages:
    """`runner` runs the nodes that stand alone. An `eager` graph is not worth compiling."""

    def __init__(self, graph: Graph, given: Splits, runner: Runner, eager: bool = False) -> None:
        self._graph, self._runner, splits = graph, runner, splits_of(graph, given)
        joined = {n.outputs[0]: how for n in graph.nodes if (how := combination(n, splits))}
        level: dict[Value, int] = defaultdict(int)
        ending: dict[int, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            latest = max((level[value] for value in node.inputs), default=0)
            if stands_alone(node) or node.outputs[0] in joined:
                ending[latest].append(node)
                latest += 1
            level.update(dict.fromkeys(node.outputs, latest))
        stored, self._items = dict.fromkeys(graph.inputs), list[_Stage | Node]()

        def store(values: Sequence[Value]) -> None:
            # Copies of one value take no memory as a view.
            unstored = [value for value in values if value not in stored and not splits[value]]
            if views := {v: node for v in unstored if (node := v.made_by(BROADCAST))}:
                store([views[v].inputs[0] if v in views else v for v in values])
                self._items += [node for value, node in views.items() if value not in stored]
                stored.update(dict.fromkeys(views))
            # What several stages need and none has stored, each computes for itself.
            if new := [value for value in dict.fromkeys(values) if value not in stored]:
                part = Graph(stored, new)
                part = Graph([v for v, on in zip(stored, part.used_inputs, strict=True) if on], new)
                self._items.append(_Stage(part, splits, joined, INTERPRET if eager else CALL))
                stored.update(dict.fromkeys(new))

        for _, nodes in sorted(ending.items()):
            store([v for n in nodes for v in (n.inputs if stands_alone(n) else n.outputs)])
            for node in filter(stands_alone, nodes):
                self._items.append(node)
                stored.update(dict.fromkeys(node.outputs))
        store(graph.outputs)
        last = {value: item for item in self._items for value in item.inputs}
        self._last = last | dict.fromkeys(graph.outputs)

    def __call__(self, inputs: Sequence[Array], share: float = 1.0) -> list[Array]:
        memory = dict(zip(self._graph.inputs, inputs, strict=True))
        for item in self._items:
            given = [memory[value] for value in item.inputs]
            for value in item.inputs:
                if self._last[value] is item:
                    memory.pop(value, None)
            made = item(given) if isinstance(item, _Stage) else self._runner(item, given, share)
            memory.update(zip(item.outputs, made, strict=True))
            del made
        return [memory[value] for value in self._graph.outputs]
