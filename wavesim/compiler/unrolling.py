"""Library calls on tiny matrices and rows, written out as arithmetic that fuses and vectorises."""

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from wavesim.arrays.maths import log, where
from wavesim.arrays.shaping import stack, unstack
from wavesim.compiler.bundles import LONGEST_SHORT
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Params, Value
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.errors import GradientError
from wavesim.ops.elementwise import STAND_IN, STOP_GRADIENT, convert, scale
from wavesim.ops.library import ENSURE, SINGULAR_DETERMINANT
from wavesim.ops.linear import zeros
from wavesim.ops.sharing import LONGEST_UNROLLED

_MOST_CALLS = 16  # In one graph, since each takes up to 0.1 s to compile.
_WIDE = np.dtype(np.float64)  # NumPy hands LAPACK no other.
_NOISE = 2.0**-46  # Of what was taken from a pivot. One this small has two digits at most.
Tensors = Sequence[Tensor]
Rows = list[list[Tensor]]


def unrolled(graph: Graph, *, split: bool) -> Graph:
    """`graph` with its tiny calls written out. Results and gradients are the same, to rounding.

    A longer sort beats NumPy's only where the items of a row are `split` into arrays of their own.
    """

    def is_tiny(op: Op, inputs: Sequence[Tensor | Value]) -> bool:
        if op.name not in _FUNCTIONS or not all(inputs[-1].shape):
            return False
        longest = LONGEST_SHORT if split and op.name == "sort" else LONGEST_UNROLLED
        return inputs[0].shape[-1] <= longest and inputs[-1].shape[-1] <= LONGEST_SHORT

    def run(op: Op, inputs: Tensors, params: Params) -> Tensors:
        return _FUNCTIONS[op.name](*inputs) if is_tiny(op, inputs) else bind(op, inputs, params)

    if not 0 < sum(is_tiny(node.op, node.inputs) for node in graph.nodes) <= _MOST_CALLS:
        return graph
    return trace_graph(lambda *inputs: replay(graph, inputs, run), graph.input_types)


def _rows(matrix: Tensor) -> Rows:
    return [list(unstack(row, axis=-1)) for row in unstack(convert(matrix, _WIDE), axis=-2)]


def _swapped(swap: Tensor, first: Tensors, second: Tensors) -> tuple[list[Tensor], list[Tensor]]:
    pairs = list(zip(first, second, strict=True))
    return [where(swap, y, x) for x, y in pairs], [where(swap, x, y) for x, y in pairs]


def _eliminated(rows: Rows) -> tuple[Rows, list[Tensor], list[Tensor]]:
    """Each row of the upper triangle from its pivot on, where two rows changed places, and the
    total size of what was taken from each pivot, which bounds its rounding error.
    """
    upper, swaps, losses = [], [], []
    taken = [[zeros(x.type) for x in row[: len(rows)]] for row in rows]
    while rows:
        (top, *rows), (lost, *taken) = rows, taken
        for place, row in enumerate(rows):
            swaps.append(abs(row[0]) > abs(top[0]))
            top, rows[place] = _swapped(swaps[-1], top, row)
            lost, taken[place] = _swapped(swaps[-1], lost, taken[place])
        upper.append(top)
        losses.append(lost[0])
        for place, (first, *row) in enumerate(rows):
            factor = first / where(top[0] == 0, 1, top[0])
            # `scale` rounds its product. A fused one would leave a singular matrix a tiny pivot.
            terms = [scale(factor, above) for above in top[1:]]
            rows[place] = [x - term for x, term in zip(row, terms, strict=True)]
            taken[place] = [x + abs(t) for x, t in zip(taken[place][1:], terms, strict=False)]
    return upper, swaps, losses


def _solve(a: Tensor, b: Tensor) -> Tensors:
    """A pivot that is only rounding error counts as zero, since LAPACK's may well be zero."""
    upper, _, losses = _eliminated([x + y for x, y in zip(_rows(a), _rows(b), strict=True)])
    # As a difference, the test lets infinite items through, as LAPACK does.
    noise = [abs(row[0]) - _NOISE * lost <= 0 for row, lost in zip(upper, losses, strict=True)]
    solution: Rows = []
    for pivot, *row in reversed(upper):
        rest = row[len(solution) :]
        for factor, known in zip(row, solution, strict=False):
            rest = [x - factor * y for x, y in zip(rest, known, strict=True)]
        solution.insert(0, [x / pivot for x in rest])
    result = stack([stack([convert(x, a.dtype) for x in row], -1) for row in solution], -2)
    failure = {"message": "Singular matrix", "error": np.linalg.LinAlgError, "origin": ""}
    return [apply(ENSURE, result, ~functools.reduce(operator.or_, noise).any(), **failure)]


def _slogdet(a: Tensor) -> Tensors:
    upper, swaps, _ = _eliminated(_rows(a))
    regular = functools.reduce(operator.and_, [row[0] != 0 for row in upper])
    negative = functools.reduce(operator.xor, [*swaps, *[row[0] < 0 for row in upper]])
    sign = convert(where(regular, where(negative, -1.0, 1.0), 0.0), a.dtype)
    size = convert(functools.reduce(operator.add, [log(abs(row[0])) for row in upper]), a.dtype)
    failure = {"message": SINGULAR_DETERMINANT, "error": GradientError, "origin": ""}
    checked = apply(ENSURE, size, regular.all(), **failure)
    return [sign, apply(STAND_IN, apply(STOP_GRADIENT, size), checked)]


def _sort(x: Tensor) -> Tensors:
    """By insertion, which keeps equal items in their order. NaN is the largest."""
    items = list(unstack(x, axis=-1))
    for end in range(len(items)):
        for place in range(end, 0, -1):
            low, high = items[place - 1 : place + 1]
            swap = ~(low <= high) & (high == high)
            items[place - 1 : place + 1] = where(swap, high, low), where(swap, low, high)
    return [stack(items, -1)]


_FUNCTIONS: dict[str, Callable[..., Tensors]] = {
    "solve": _solve,
    "slogdet": _slogdet,
    "sort": _sort,
}
