"""Values that must come out the same, to the last bit, wherever they are computed.

A CPU's compiler fuses a product into a sum in some places and not in others. That is harmless
until the sum meets a jump: `floor(x)` may then pick one cell in the nest that makes an index, and
the next cell in the nest that makes its weight. So such a sum takes its products rounded.
"""

from collections import Counter
from collections.abc import Sequence

from wavesim.compiler.fusion import Group
from wavesim.core.graph import Node, Value
from wavesim.ops.elementwise import Elementwise

_STEPS = {
    "floor",
    "ceil",
    "trunc",
    "rint",
    "sign",
    "copysign",
    "remainder",
    "floor_divide",
    "atan2",
}
_FAR_FROM_ROUNDING = {"isnan", "isinf", "isfinite"}


def _jumps(node: Node) -> bool:
    if not isinstance(node.op, Elementwise) or node.op.name in _FAR_FROM_ROUNDING:
        return False
    return node.op.name in _STEPS or node.outputs[0].dtype.kind != "f"


def repeated_before_jumps(groups: Sequence[Group]) -> set[Value]:
    """The floats that are computed in several places, and reach a jump without being stored."""
    copies: Counter[Value] = Counter()
    for group in groups:
        copies.update({value: len(uses) for value, uses in group.computed.items()})
    stored = {value for group in groups for value in group.stored if copies[value] <= 1}
    pending = [v for made in copies if made.node and _jumps(made.node) for v in made.node.inputs]
    reached = set()
    while pending:
        value = pending.pop()
        if value.node and value.dtype.kind == "f" and value not in reached and value not in stored:
            reached.add(value)
            pending += value.node.inputs
    return {value for value in reached if copies[value] > 1}
