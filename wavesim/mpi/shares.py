"""One rank's share of a graph: the boxes that it needs of each value, and a graph for those."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from wavesim.compiler.access import Box, hull, overlap, volume, whole_box
from wavesim.core.dispatch import bind
from wavesim.core.graph import Graph, Node, Type, Value
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.mpi.arrays import Boxes, extent_of
from wavesim.mpi.boxes import Rule, has_rule, own_part, region_in, rule
from wavesim.mpi.splits import Split, combination
from wavesim.ops.linear import BROADCAST, zeros
from wavesim.ops.movement import cut, place


def merged(boxes: Iterable[Box]) -> Boxes:
    """Boxes that cover these, of which none touches another."""
    apart: list[Box] = []
    for box in filter(volume, boxes):
        while touching := [b for b in apart if all(lo <= hi for lo, hi in overlap(b, box))]:
            apart = [other for other in apart if other not in touching]
            box = functools.reduce(hull, touching, box)
        apart.append(box)
    return tuple(sorted(apart))


def types_of(values: Sequence[Value], boxes: Sequence[Boxes]) -> list[Type]:
    pairs = zip(values, boxes, strict=True)
    return [Type(extent_of(box), value.dtype) for value, own in pairs for box in own]


class Share:
    """What the `wanted` boxes of a graph's outputs need.

    A value that is `fixed` has those boxes whatever is asked of it, and reads as zero elsewhere.
    """

    def __init__(
        self,
        graph: Graph,
        splits: dict[Value, Split | None],
        wanted: Sequence[Boxes],
        fixed: Mapping[Value, Boxes] | None = None,
    ) -> None:
        self._graph, self._splits, self._wanted = graph, splits, wanted
        asked: dict[Value, list[Box]] = defaultdict(list)
        for value, boxes in zip(graph.outputs, wanted, strict=True):
            asked[value] += boxes
        self.boxes: dict[Value, Boxes] = dict(fixed or {})
        for node in reversed(graph.nodes):
            for value in node.outputs:
                self.boxes.setdefault(value, merged(asked[value]))
            if not any(self.boxes[value] for value in node.outputs):
                continue
            if has_rule(node):
                rules = [self._rule(node, box).needs for box in self.boxes[node.outputs[0]]]
            else:
                rules = [[whole_box(value.shape) for value in node.inputs]]
            for needs in rules:
                for value, box in zip(node.inputs, needs, strict=True):
                    asked[value] += [] if box is None else [box]
        for value in graph.inputs:
            self.boxes.setdefault(value, merged(asked[value]))
        self.inputs = [self.boxes[value] for value in graph.inputs]

    def _rule(self, node: Node, box: Box) -> Rule:
        if combination(node, self._splits) is None:
            return rule(node, box)
        split = self._splits[node.inputs[0]]
        assert split is not None
        return own_part(node, split, self.boxes.get(node.inputs[0], ()))

    def local(self) -> Graph:
        """From the boxes of the inputs to those of the outputs, each in one list."""
        return trace_graph(self._replay, types_of(self._graph.inputs, self.inputs))

    def _replay(self, *given: Tensor) -> list[Tensor]:
        remaining = iter(given)
        held = {v: {box: next(remaining) for box in self.boxes[v]} for v in self._graph.inputs}

        def made(node: Node, box: Box) -> Tensor:
            needs, make = self._rule(node, box)
            pairs = zip(node.inputs, needs, strict=True)
            return make(*[None if need is None else read(value, need) for value, need in pairs])

        def read(value: Value, box: Box) -> Tensor:
            blank = zeros(Type(extent_of(box), value.dtype))
            if (
                volume(box)
                and (node := value.made_by(BROADCAST))
                and value not in self._graph.inputs
            ):
                return made(node, box)  # Slicing would hide from the compiler that it is uniform.
            parts = [(overlap(box, b), b) for b in held[value] if volume(overlap(box, b))]
            pieces = [cut(held[value][b], region_in(b, part)) for part, b in parts]
            return place(blank, pieces, [region_in(box, part) for part, _ in parts])

        for node in self._graph.nodes:
            if has_rule(node):
                held[node.outputs[0]] = {b: made(node, b) for b in self.boxes[node.outputs[0]]}
            elif any(self.boxes[value] for value in node.outputs):
                results = bind(
                    node.op, [read(v, whole_box(v.shape)) for v in node.inputs], node.params
                )
                pairs = zip(node.outputs, results, strict=True)
                held |= {value: {whole_box(value.shape): result} for value, result in pairs}
        wanted = zip(self._graph.outputs, self._wanted, strict=True)
        return [read(value, box) for value, boxes in wanted for box in boxes]
