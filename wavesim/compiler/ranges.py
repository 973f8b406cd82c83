"""The least and greatest that each integer can be, and the work that this makes needless.

An index that is clipped, wrapped or counted out needs no check, which would stop fusion. Floats
have no range here, since any of them may be NaN.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.compiler.sparse import value_of
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Params, Value
from wavesim.core.op import Op, constant_of
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.ops.elementwise import AND, WHERE, where
from wavesim.ops.library import ENSURE
from wavesim.ops.linear import broadcast, scalar
from wavesim.ops.movement import IOTA

Tensors = Sequence[Tensor]


class Range(NamedTuple):
    low: int
    high: int


def _whole(dtype: np.dtype) -> Range:
    return Range(0, 1) if dtype.kind == "b" else Range(np.iinfo(dtype).min, np.iinfo(dtype).max)


# Each of these rises or falls with one operand while the other is held, so its extremes lie at
# the corners. Those of truth values are apart, since a sum of them is no sum of integers.
_OF_TRUTHS: dict[str, Callable[..., int]] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_invert": operator.not_,
}
_OF_INTEGERS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "maximum": max,
    "minimum": min,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
# Each item of the result equals an item of the first input, if it fits.
_CHOOSING = {"broadcast", "reshape", "permute", "slice", "gather", "max", "min", "convert"}


def _at_corners(function: Callable[..., int], operands: Sequence[Range]) -> Range:
    results = [int(function(*corner)) for corner in itertools.product(*operands)]
    return Range(min(results), max(results))


def _range_of(op: Op, operands: Sequence[Range], given: np.dtype) -> Range | None:
    """The range of a result that did not overflow. `given` is the dtype of the first operand."""
    first, last = operands[0], operands[-1]
    if op.name in _CHOOSING:
        return first
    if op is WHERE:
        return Range(min(operands[1].low, last.low), max(operands[1].high, last.high))
    if function := (_OF_TRUTHS if given.kind == "b" else _OF_INTEGERS).get(op.name):
        return _at_corners(function, operands)
    if op.name == "floor_divide" and last.low > 0:
        return _at_corners(operator.floordiv, operands)
    if op.name == "remainder" and last.low > 0:
        return Range(0, last.high - 1)
    if op is AND and last.low >= 0:
        return Range(0, last.high)
    return None


class _Narrowing:
    def __init__(self) -> None:
        self._ranges: dict[Value, Range] = {}

    def _of(self, x: Tensor) -> Range:
        known = constant_of(value_of(x))
        if known is not None:
            return Range(int(known), int(known))
        return self._ranges.get(value_of(x)) or _whole(x.dtype)

    def _found(self, op: Op, inputs: Tensors, result: Tensor) -> Range | None:
        if op is IOTA:
            return Range(0, result.size - 1)
        if not inputs or any(x.dtype.kind not in "biu" for x in (*inputs, result)):
            return None
        found, whole = (
            _range_of(op, [*map(self._of, inputs)], inputs[0].dtype),
            _whole(result.dtype),
        )
        return found if found and whole.low <= found.low and found.high <= whole.high else None

    def _remainder(self, x: Tensor, divisor: Tensor) -> Tensor | None:
        """Without a division, if `x` is at most one period out or the period a power of two."""
        (low, high), (period, most) = self._of(x), self._of(divisor)
        if period != most:
            return None
        if -period <= low and high < 2 * period:
            below = where(x < 0, x + divisor, x) if low < 0 else x
            return where(x >= divisor, x - divisor, below) if high >= period else below
        return apply(AND, x, scalar(period - 1, x.dtype)) if period.bit_count() == 1 else None

    def run(self, op: Op, inputs: Tensors, params: Params) -> Tensors:
        results = bind(op, inputs, params)
        if len(results) != 1 or not all(x.size for x in (*inputs, *results)):
            return results
        (result,) = results
        if op is ENSURE:
            return inputs[:1] if self._of(inputs[1]).low else results
        if op is WHERE and len(set(test := self._of(inputs[0]))) == 1:
            chosen = inputs[1 if test.low else 2]
            if chosen.shape == result.shape:
                return [chosen]
        found = self._found(op, inputs, result)
        if found is None:
            return results
        if result.dtype.kind == "b" and found.low == found.high:
            result = broadcast(scalar(found.low, result.dtype), result.shape)
        elif op.name == "remainder" and (cheaper := self._remainder(*inputs)) is not None:
            if cheaper is inputs[0]:
                found = self._of(cheaper)
            result = broadcast(cheaper, result.shape)
        self._ranges[value_of(result)] = found
        return [result]


def narrowed(graph: Graph) -> Graph:
    """`graph` without the checks that cannot fail, and with cheaper remainders."""
    if not any(node.op is ENSURE or node.op.name == "remainder" for node in graph.nodes):
        return graph
    return trace_graph(lambda *inputs: replay(graph, inputs, _Narrowing().run), graph.input_types)
