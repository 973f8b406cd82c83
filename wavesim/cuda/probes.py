"""Taking a loop's records out of it: probes, sums and other small results that never feed back.

Such a result needs cells from many tiles. So each step only stacks the cells, and the rest of the
work is done afterwards, for many steps at once.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from wavesim.arrays.maths import minimum
from wavesim.autodiff.flat import chosen
from wavesim.compiler.points import DROP
from wavesim.control.batching import run_batched
from wavesim.control.loop import COUNT
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Node, Type, Value
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.cuda.bodies import MOST_ROWS, Body, stack_of
from wavesim.cuda.points import invariants, order_of
from wavesim.ops.elementwise import ADD, CONVERT, convert, where
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.movement import IOTA, SLICE, reshape
from wavesim.ops.reductions import SUM, Reduction

_SMALLEST_FIELD = 1 << 11  # Cells; one tile holds all of a smaller one.


class Record(NamedTuple):
    """A value of the carry that `node` only adds to or scatters into, from `given`."""

    place: int
    node: Node
    given: list[Value]


class Probes:
    """`main` is the body without its `records`. Its carry ends with a row and a stack of each of
    the `stacked` values, which the records follow from.
    """

    def __init__(self, body: Body) -> None:
        self._graph, self._split = body.graph, 1 + body.constants
        self._fixed = invariants(*body)
        sizes = [v.type.size for v in body.graph.outputs if v.made_by(SCATTER) is None]
        self._field = max(max(sizes) // 4, _SMALLEST_FIELD)
        self.records, self.stacked = list[Record](), list[Value]()
        for record in self._candidates():
            cut = self._cut(record.given, record.node.outputs[0].shape[:1] == (MOST_ROWS,))
            if cut is not None:
                self.records.append(record)
                self.stacked += [value for value in cut if value not in self.stacked]
        places = {record.place for record in self.records}
        self.stays = tuple(place not in places for place in range(len(body.graph.outputs)))
        self.main = Body(self._main(), body.constants) if self.records else body
        self.finish = functools.cache(self._finish)

    def _candidates(self) -> list[Record]:
        graph, found = self._graph, []
        uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])
        for place, (old, new) in enumerate(
            zip(graph.inputs[self._split :], graph.outputs, strict=True)
        ):
            node = new.made_by(ADD) or new.made_by(SCATTER)
            if node and old is node.inputs[0] and uses[old] == uses[new] == 1:
                found.append(Record(place, node, list(node.inputs[1:])))
        return found

    def _is_field(self, value: Value) -> bool:
        return value not in self._fixed and value.type.size >= self._field

    def _cut(self, given: Sequence[Value], is_history: bool) -> list[Value] | None:
        """What to stack for `given` to follow, if that takes a few cells from a field."""
        if any(map(self._is_field, given)):
            return None
        seen, cut, probes = list(dict.fromkeys(given)), [], False
        for value in seen:  # Grows as it goes.
            node = value.node
            if value in self._fixed:
                continue
            if node is None:
                cut.append(value)
            elif not any(map(self._is_field, node.inputs)):
                seen += [v for v in dict.fromkeys(node.inputs) if v not in seen]
            elif isinstance(node.op, Reduction):
                widened = node.inputs[0].made_by(CONVERT)
                cut, probes = [*cut, (widened or node).inputs[0]], True
            elif node.op in (GATHER, SLICE):
                cut, probes = [*cut, value], probes or node.op is GATHER or not is_history
            else:
                return None
        return list(dict.fromkeys(cut)) if probes else None

    def _main(self) -> Graph:
        graph, split = self._graph, self._split
        inputs = [*graph.inputs[:split], *chosen(graph.inputs[split:], self.stays)]
        outputs = chosen(graph.outputs, self.stays)
        picks = {
            value: node
            for value in self.stacked
            if (node := value.made_by(GATHER)) and self._fixed.issuperset(node.inputs[1:])
            if len(node.inputs) == 1 + len(node.inputs[0].shape)
        }
        shown = [*outputs, *self.stacked, *[v for node in picks.values() for v in node.inputs[1:]]]

        def step(*given: Tensor) -> list[Tensor]:
            made = dict(zip(shown, replay(Graph(inputs, shown), given[: len(inputs)]), strict=True))
            row, *stacks = given[len(inputs) :]
            pushed = []
            for stack, value in zip(stacks, self.stacked, strict=True):
                if value not in picks:
                    pushed.append(apply(SCATTER, stack, made[value], row, add=False))
                    continue
                field, *indices = picks[value].inputs
                order = order_of([made[index] for index in indices], field.shape)
                params = {"add": False, "points": value.shape, "looks": True}
                pushed += bind(DROP, [stack, made[value], row, order], params)
            return [*[made[value] for value in outputs], row + 1, *pushed]

        stacks = [stack_of(value.type) for value in self.stacked]
        return trace_graph(step, [*[value.type for value in inputs], COUNT, *stacks])

    def _finish(self, rows: int) -> Graph:
        """The records after some steps, from the constants, that number, stacks of so many `rows`
        and the records before.
        """
        constants = self._graph.inputs[1 : self._split]
        each = Graph([*constants, *self.stacked], [v for r in self.records for v in r.given])
        marks = (False,) * len(constants) + (True,) * len(self.stacked)

        def finish(*given: Tensor) -> list[Tensor]:
            count, *rest = given[len(constants) :]
            row = apply(IOTA, size=rows)
            # The spare rows repeat the last one, which is harmless to write again.
            stacks = [apply(GATHER, x, minimum(row, count - 1)) for x in rest[: len(self.stacked)]]
            made = iter(run_batched(each, [*given[: len(constants)], *stacks], marks, rows))
            return [
                _recorded(record.node, before, [next(made) for _ in record.given], row < count)
                for record, before in zip(self.records, rest[len(self.stacked) :], strict=True)
            ]

        stacks = [Type((rows, *value.shape), value.dtype) for value in self.stacked]
        records = [record.node.outputs[0].type for record in self.records]
        return trace_graph(finish, [*[v.type for v in constants], COUNT, *stacks, *records])


def _recorded(node: Node, before: Tensor, given: Sequence[Tensor], taken: Tensor) -> Tensor:
    values, *indices = given
    if node.params.get("add", True):
        values = where(reshape(taken, taken.shape + (1,) * (values.ndim - 1)), values, False)
    if node.op is SCATTER:
        return apply(SCATTER, before, values, *indices, **node.params)
    total = apply(SUM, convert(values, SUM.accumulator(values.dtype)), axes=(0,))
    return before + convert(total, before.dtype)
