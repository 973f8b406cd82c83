"""The values whose sums must take their products rounded, as NumPy's do.

A CPU's compiler fuses a product into a sum in some places and not in others. That is harmless
until the sum meets a jump. `floor(x)` may then pick one cell in the nest that makes an index, and
the next cell in the nest that makes its weight. And `x * x - y * y` is not zero where `x` equals
`y`, but a rounding error, whose square root may be NaN.
"""

from wavesim.core.graph import Graph, Node, Value
from wavesim.ops.elementwise import Elementwise

_STEPS = {
    "floor",
    "ceil",
    "trunc",
    "rint",
    "remainder",
    "floor_divide",
    "sign",
    "copysign",
    "atan2",
}
_TO_NAN = {"sqrt", "pow", "log", "log1p", "log2", "log10", "asin", "acos", "acosh", "atanh"}
_FAR_FROM_ROUNDING = {"isnan", "isinf", "isfinite"}


def _jumps(node: Node) -> bool:
    if not isinstance(node.op, Elementwise) or node.op.name in _FAR_FROM_ROUNDING:
        return False
    return node.op.name in _STEPS or node.op.name in _TO_NAN or node.outputs[0].dtype.kind != "f"


def before_jumps(graph: Graph) -> set[Value]:
    """The floats from which the operand of a jump is made."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        if _jumps(node) or not found.isdisjoint(node.outputs):
            found.update(value for value in node.inputs if value.dtype.kind == "f")
    return found
