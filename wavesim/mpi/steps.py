"""A loop's step in two parts: what each rank can do alone, and what needs sums over all ranks.

If the second, late part never feeds back into the split values, it can wait for several steps.
"""

from collections.abc import Sequence

import numpy as np

from wavesim.autodiff.flat import chosen, spread
from wavesim.control.each import EACH
from wavesim.control.loop import COUNT, loop
from wavesim.core.dispatch import apply, replay
from wavesim.core.graph import Graph, Type, Value
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.mpi.arrays import Array, ranks, whole
from wavesim.mpi.splits import Splits, asks_for_ranks, combination, splits_of
from wavesim.mpi.stages import run_locally, stands_alone
from wavesim.ops.indexed import GATHER


class Step:
    """`early` takes the inputs of `body` but for the late part of its carry. It gives the rest of
    the carry, and then the `passed` values, which the late part is worked out from.
    """

    def __init__(self, body: Graph, constants: int, given: Splits) -> None:
        self._body, self.splits = body, splits_of(body, given)
        self.fixed = len(body.inputs) - len(body.outputs)
        self._joined = {n.outputs[0]: f for n in body.nodes if (f := combination(n, self.splits))}
        carry, late = body.inputs[self.fixed :], self._late()
        self.is_late = [value in late for value in carry]
        self.is_early = [not on for on in self.is_late]
        after = [n for n in body.nodes if n.outputs[0] in late and n.outputs[0] not in self._joined]
        used = [*[v for node in after for v in node.inputs], *chosen(body.outputs, self.is_late)]
        self._constants, steady = (
            body.inputs[1 : 1 + constants],
            set(body.inputs[1 : 1 + constants]),
        )
        for node in body.nodes:
            if steady.issuperset(node.inputs) and node.outputs[0] not in late:
                steady.update(node.outputs)
        self.passed = [
            value
            for value in dict.fromkeys(used)
            if value in self._joined or not (value in late or value in steady)
        ]
        self.early = Graph(
            [*body.inputs[: self.fixed], *chosen(carry, self.is_early)],
            [*chosen(body.outputs, self.is_early), *self.passed],
        )
        inputs = [*self._constants, *self.passed, *chosen(carry, self.is_late)]
        self._after = Graph(inputs, chosen(body.outputs, self.is_late))
        self.can_wait = not (
            any(self.splits[value] for value in (*late, *used))
            or any(v in late for n in body.nodes if n.outputs[0] in self._joined for v in n.inputs)
            or any(
                node.op.name == "callback"
                or node.op is EACH
                or any(map(asks_for_ranks, node.graphs))
                or any(self.splits[value] for value in node.inputs)
                for node in filter(stands_alone, body.nodes)
            )
        )
        self._late_loops: dict[int, Graph] = {}

    def _late(self) -> set[Value]:
        body, late, count = self._body, set(self._joined), -1
        while count < (count := len(late)):
            for node in body.nodes:
                if not late.isdisjoint(node.inputs):
                    late.update(node.outputs)
            pairs = zip(body.inputs[self.fixed :], body.outputs, strict=True)
            late.update([old for old, new in pairs if new in late])
        return late

    def stack_types(self, rows: int) -> list[Type]:
        return [Type((rows, *value.shape), value.dtype) for value in self.passed]

    def finish(
        self,
        steps: int,
        constants: Sequence[Array],
        stacks: Sequence[np.ndarray],
        early: Sequence[Array],
        before: Sequence[Array],
    ) -> list[Array]:
        """The whole carry after some steps, from a stack of each passed value in their order."""
        if not any(self.is_late):
            return list(early)
        stacks = [
            ranks().combined(stack, self._joined[value]) if value in self._joined else stack
            for value, stack in zip(self.passed, stacks, strict=True)
        ]
        rows = len(stacks[0])
        if rows not in self._late_loops:
            self._late_loops[rows] = self._late_loop(rows)
        needed = map(whole, chosen(constants, self._after.used_inputs))
        given = [np.array(steps, COUNT.dtype), *needed, *stacks, *chosen(before, self.is_late)]
        late = run_locally(self._late_loops[rows], given)
        pairs = zip(spread(early, self.is_early), spread(late, self.is_late), strict=True)
        return [b if a is None else a for a, b in pairs]

    def _late_loop(self, rows: int) -> Graph:
        needed = chosen(self._constants, self._after.used_inputs)
        carry = self._after.inputs[len(self._constants) + len(self.passed) :]
        after = Graph([*needed, *self.passed, *carry], self._after.outputs)
        first, stop = len(needed), len(needed) + len(self.passed)
        types = [
            COUNT,
            *[v.type for v in needed],
            *self.stack_types(rows),
            *[v.type for v in carry],
        ]

        def step(row: Tensor, *rest: Tensor) -> list[Tensor]:
            passed = [apply(GATHER, stack, row) for stack in rest[first:stop]]
            return replay(after, [*rest[:first], *passed, *rest[stop:]])

        body = trace_graph(step, types)
        return trace_graph(
            lambda count, *rest: loop(body, count, rest[:stop], rest[stop:], conditional=False),
            types,
        )
