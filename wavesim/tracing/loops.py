"""`scan`, `fori_loop` and `while_loop`: loops written as functions."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim import settings, tree
from wavesim.arrays.conversion import asarray
from wavesim.arrays.shaping import stack
from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.graph import Type
from wavesim.core.tensor import Tensor
from wavesim.core.trace import is_tracing
from wavesim.errors import ShapeError
from wavesim.ops.elementwise import convert
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.rewriting import with_loops
from wavesim.tracing.bodies import Trip, settled_trip, trip_count
from wavesim.tracing.names import Held
from wavesim.tracing.tensor_array import TensorArray


def runs_in_python() -> bool:
    """Whether loops now run line by line, as `options(eager=True)` asks, with nothing traced."""
    return settings.current.get().eager and not is_tracing()


def predicate(value: Any, what: str) -> Tensor:
    tensor = asarray(value)
    if tensor.shape:
        raise ShapeError(f"{what} has shape {tensor.shape}. Reduce it with ws.any or ws.all.")
    return convert(tensor, dtypes.BOOL)


class _Carry:
    """The tree that a loop hands from trip to trip."""

    def __init__(self, init: Any) -> None:
        self._held = Held("carry", init, lambda leaf: not isinstance(leaf, TensorArray))
        self.start, self.names = self._held.tensors(), self._held.paths()

    def packed(self, tensors: Sequence[Tensor]) -> Any:
        return self._held.holding(iter(tensors))

    def unpacked(self, carry: Any) -> list[Tensor]:
        tree.flatten_like(self._held.structure, carry, "The carry that the body returns")
        tensors = self._held.successors(carry)
        if tensors is None:
            raise ShapeError("The body of a loop must return the TensorArrays that it was given.")
        return tensors


def _length(rows: Sequence[Tensor], length: int | None) -> int:
    lengths = {row.shape[0] if row.shape else None for row in rows}
    lengths |= set() if length is None else {operator.index(length)}
    found = lengths.pop() if len(lengths) == 1 else None
    if found is None or found < 0:
        raise ShapeError(
            "scan needs one length, from the first axis of each of xs or from `length`, but got "
            f"the shapes {[row.shape for row in rows]} and length={length}."
        )
    return found


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`, as one compiled loop.

    Returns the last carry and the `y`s stacked. Each of them may be a tree, or None.
    Without `xs`, give `length`. With `reverse`, the rows are taken from the last to the first.
    `unroll` is JAX's hint to its compiler, and changes nothing here.
    """
    carry = _Carry(init)
    leaves, xs_structure = tree.flatten(xs)
    rows = [asarray(leaf) for leaf in leaves]
    count = _length(rows, length)

    def step(tensors: Sequence[Tensor], row: Tensor) -> tuple[list[Tensor], Any]:
        x = tree.unflatten(xs_structure, [apply(GATHER, source, row) for source in rows])
        result = with_loops(f)(carry.packed(tensors), x)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ShapeError("The body of scan must return a pair: (carry, y), or (carry, None).")
        return carry.unpacked(result[0]), tree.map(asarray, result[1])

    if runs_in_python() and count:
        tensors, ys = carry.start, [None] * count
        for row in range(count)[:: -1 if reverse else 1]:
            tensors, ys[row] = step(tensors, asarray(row))
        return carry.packed(tensors), tree.map(lambda *y: stack(y), *ys)

    def body(trip: Trip) -> None:
        row = count - 1 - trip.number if reverse else trip.number
        trip.outputs, y = step(trip.inputs, row)
        leaves, trip.extra = tree.flatten(y)
        for leaf in leaves:
            # Adding to zeros, unlike writing, leaves the cotangent as it is on the way back.
            def write(ys: Tensor, y: Tensor = leaf) -> Tensor:
                return apply(SCATTER, ys, y, row, add=y.dtype.kind in "fc")

            trip.add_carry(Type((count, *leaf.shape), leaf.dtype), write)

    trip = settled_trip(body, carry.start, carry.names, {"f": f})
    final, split = trip.run(trip_count(count)), len(carry.start)
    return carry.packed(final[:split]), tree.unflatten(trip.extra, final[split:])


def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    """Run `carry = body_fun(i, carry)` for `i` from `lower` up to `upper`, as one compiled loop.

    The bounds may be integer tensors, so that a new count needs no new trace.
    """
    carry = _Carry(init_val)
    first = trip_count(lower)
    count = trip_count(upper) - first

    def step(number: Any, tensors: Sequence[Tensor]) -> list[Tensor]:
        index = first + number
        index.weak = True
        return carry.unpacked(with_loops(body_fun)(index, carry.packed(tensors)))

    if runs_in_python():
        tensors = carry.start
        for number in range(count):
            tensors = step(number, tensors)
        return carry.packed(tensors)

    def body(trip: Trip) -> None:
        trip.outputs = step(trip.number, trip.inputs)

    trip = settled_trip(body, carry.start, carry.names, {"body_fun": body_fun})
    return carry.packed(trip.run(count))


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """Run `carry = body_fun(carry)` while `cond_fun(carry)` is true, as one compiled loop.

    It is differentiable in both modes, for the number of trips that it made.
    """
    carry = _Carry(init_val)

    def with_verdict(tensors: Sequence[Tensor]) -> list[Tensor]:
        verdict = with_loops(cond_fun)(carry.packed(tensors))
        return [predicate(verdict, "The condition of while_loop"), *tensors]

    def step(tensors: Sequence[Tensor]) -> list[Tensor]:
        return with_verdict(carry.unpacked(with_loops(body_fun)(carry.packed(tensors[1:]))))

    tensors = with_verdict(carry.start)
    if runs_in_python():
        while tensors[0]:
            tensors = step(tensors)
        return carry.packed(tensors[1:])

    def body(trip: Trip) -> None:
        trip.outputs = step(trip.inputs)

    roots = {"cond_fun": cond_fun, "body_fun": body_fun}
    trip = settled_trip(body, tensors, ["the condition", *carry.names], roots)
    return carry.packed(trip.run(trip_count(np.iinfo(np.int64).max), conditional=True)[1:])
