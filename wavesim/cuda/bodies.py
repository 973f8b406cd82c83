"""A loop's body rewritten so that repeating it needs nothing from the host.

Its trip number, its history and its checks all become part of its carry. As in any loop, the
inputs are a trip number, which is now unused, the constants and the carry.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wavesim.autodiff.flat import Mask, chosen
from wavesim.compiler.sweep import histories, slot_count
from wavesim.control.loop import COUNT
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Node, Params, Type
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import where
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.library import ENSURE

# A stack is only ever written in place and read by row, so its type can claim this many rows.
# Then one kernel serves any number of steps.
MOST_ROWS = 1 << 24


class Body(NamedTuple):
    graph: Graph
    constants: int


def stack_of(type: Type) -> Type:
    return Type((MOST_ROWS, *type.shape), type.dtype)


def forwards(body: Graph, constants: int, kept: Mask) -> Body:
    """The carry is the trip, the body's own, and a stack for each value of it that is `kept`.

    One more constant, the last, is the trip of the stacks' first row.
    """
    fixed, carried = body.input_types[1 : 1 + constants], body.input_types[1 + constants :]
    plain, stored = len(carried) - slot_count(body), chosen(histories(body), kept)
    slots = body.inputs[1 + constants + plain :]
    whole = Graph(body.inputs, [*body.outputs[:plain], *slots, *stored])

    def step(_: Tensor, *rest: Tensor) -> list[Tensor]:
        first, trip, *carry = rest[constants:]
        carry, stacks = carry[: len(carried)], carry[len(carried) :]
        made = replay(whole, [trip, *rest[:constants], *carry])
        pairs = zip(stacks, made[len(carried) :], strict=True)
        pushed = [apply(SCATTER, stack, x, trip - first, add=False) for stack, x in pairs]
        return [trip + 1, *made[: len(carried)], *pushed]

    types = [COUNT, *fixed, COUNT, COUNT, *carried, *[stack_of(v.type) for v in stored]]
    return Body(trace_graph(step, types), constants + 1)


def backwards(back: Graph, constants: int, kept: int) -> Body:
    """The carry is the trip and the state. The last constants are the stacks and their start."""
    split = 1 + constants + kept

    def step(_: Tensor, *rest: Tensor) -> list[Tensor]:
        first, trip, *state = rest[split - 1 :]
        rows = [apply(GATHER, stack, trip - first) for stack in rest[constants : split - 1]]
        return [trip - 1, *replay(back, [trip, *rest[:constants], *rows, *state])]

    types = back.input_types
    stacks = map(stack_of, types[1 + constants : split])
    return Body(
        trace_graph(step, [*types[: 1 + constants], *stacks, COUNT, COUNT, *types[split:]]), split
    )


def with_late_checks(body: Graph) -> tuple[Graph, list[Node]]:
    """A body that notes its first failed check rather than raising, and its checks.

    The carry gains the number of that check, counted from 1, and then each check's details.
    """
    checks = [node for node in body.nodes if node.op is ENSURE]
    if not checks:
        return body, []
    count = len(body.inputs)

    def step(*inputs: Tensor) -> list[Tensor]:
        failed, earlier = inputs[count], iter(inputs[count + 1 :])
        numbers, details = iter(range(1, len(checks) + 1)), list[Tensor]()

        def run(op: Op, given: Sequence[Tensor], params: Params) -> Sequence[Tensor]:
            nonlocal failed
            if op is not ENSURE:
                return bind(op, given, params)
            details.extend(where(failed == 0, detail, next(earlier)) for detail in given[2:])
            failed = where((failed == 0) & ~given[1], next(numbers), failed)
            return given[:1]

        return [*replay(body, inputs[:count], run), failed, *details]

    shown = [value.type for node in checks for value in node.inputs[2:]]
    return trace_graph(step, [*body.input_types, COUNT, *shown]), checks
