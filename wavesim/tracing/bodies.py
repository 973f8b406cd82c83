"""Tracing the body of a loop or branch, which Python runs once however often it really runs."""

import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from wavesim.arrays.conversion import asarray, with_weakness
from wavesim.control.loop import COUNT, loop
from wavesim.core import dtypes
from wavesim.core.dtypes import kind_of
from wavesim.core.graph import Type
from wavesim.core.tensor import Tensor
from wavesim.core.trace import Trace
from wavesim.errors import DTypeError, ShapeError, TracingError
from wavesim.ops.elementwise import convert
from wavesim.ops.linear import zeros
from wavesim.tracing.snapshot import Snapshot

_MOST_RETRACES = 16


def without_side_effects[T](
    record: Callable[[], tuple[T, Trace]],
    roots: Mapping[str, Any],
    ignored: Iterable[types.CellType] = (),
) -> T:
    """What `record` gives, if it changes no Python state beyond making variables on first use."""
    ignored = list(ignored)
    original = snapshot = Snapshot(roots, ignored)
    try:
        for first in (True, False):
            result, trace = record()
            snapshot.refuse_random_draws()
            changed = snapshot.changed()
            if changed is None:
                return result
            if not first or not trace.made_variables:
                break
            snapshot = Snapshot(roots, ignored)
        raise TracingError(
            f"The body of a compiled loop or branch changes `{changed}`, but Python runs that body "
            "only once, to compile it. Rebind a plain name, assign to a ws.Variable, or collect "
            "results with ws.scan or ws.TensorArray. The built-in range runs in Python."
        )
    except BaseException:
        original.restore()
        raise


class CarryMismatch(ShapeError):
    """A loop's carry leaves a trip with another shape or structure than it entered with."""


class Trip:
    """One traced run of a loop's body."""

    def __init__(self, carry: Sequence[Tensor]) -> None:
        self.trace = Trace(limited=True, block=True)
        self.number = self.trace.input(COUNT, weak=True)
        self.start = list(carry)
        self.inputs = [self.trace.input(tensor.type, tensor.weak) for tensor in carry]
        self.outputs: list[Tensor] = []
        self.extra: Any = None  # Whatever else the body wants to keep from its last run.

    def add_carry(self, type: Type, update: Callable[[Tensor], Tensor]) -> None:
        """Carry one more value, which starts as zeros. Call this after setting `outputs`."""
        self.inputs.append(self.trace.input(type))
        self.outputs.append(update(self.inputs[-1]))

    def run(self, count: Tensor, *, conditional: bool = False) -> list[Tensor]:
        """The final carry after `count` trips. Variables that the body assigns are assigned."""
        trace = self.trace
        written = trace.written()
        read = [variable for variable in trace.initial if variable not in trace.assigned]
        start = [*self.start, *[zeros(tensor.type) for tensor in self.inputs[len(self.start) :]]]
        carried = [*self.inputs, *[trace.entry_value(variable) for variable in written]]
        outputs = [*self.outputs, *[trace.assigned[variable] for variable in written]]
        body = trace.graph([self.number, *[trace.initial[v] for v in read]], outputs, after=carried)
        constants = [*[variable.read() for variable in read], *trace.captures.values()]
        start += [variable.read() for variable in written]
        final = loop(body, count, constants, start, conditional=conditional)
        for variable, tensor in zip(written, final[len(self.inputs) :], strict=True):
            variable.assign(tensor)
        weak = [tensor.weak for tensor in self.start] + [
            tensor.weak for tensor in self.outputs[len(self.start) :]
        ]
        return [with_weakness(tensor, flag) for tensor, flag in zip(final, weak, strict=False)]


def settled_trip(
    body: Callable[[Trip], None],
    carry: Sequence[Tensor],
    names: Sequence[str],
    roots: Mapping[str, Any],
    ignored: Iterable[types.CellType] = (),
) -> Trip:
    """Trace `body`, which sets a trip's outputs, until each carry keeps its type."""

    def record() -> tuple[Trip, Trace]:
        trip = Trip(carry)
        with trip.trace:
            body(trip)
        return trip, trip.trace

    for _ in range(_MOST_RETRACES):
        trip = without_side_effects(record, roots, ignored)
        settled = [_settled(*row) for row in zip(carry, trip.outputs, names, strict=False)]
        if all(new is old for new, old in zip(settled, carry, strict=True)):
            with trip.trace:
                for place, start in enumerate(carry):
                    trip.outputs[place] = convert(trip.outputs[place], start.dtype)
            return trip
        carry = settled
    raise DTypeError(f"The dtypes of {', '.join(names)} keep changing. Convert them to one dtype.")


def _settled(start: Tensor, result: Tensor, name: str) -> Tensor:
    """`start`, with the type that a carry has once it has been through the loop."""
    if start.shape != result.shape:
        raise CarryMismatch(
            f"{name} enters the loop with shape {start.shape} but leaves a trip with shape "
            f"{result.shape}. A compiled loop needs fixed shapes: start it at its full shape, "
            "or use the built-in range."
        )
    weak = start.weak and result.weak
    dtype = dtypes.common(kind_of(start), kind_of(result)) if result.weak else result.dtype
    if not dtypes.can_hold(dtype, start):
        dtype = dtypes.common(start.dtype, dtype)  # Never round the start to whole numbers.
    return with_weakness(convert(start, dtype), weak)


def trip_count(count: Any) -> Tensor:
    tensor = asarray(count)
    if tensor.shape or tensor.dtype.kind not in "iu":
        raise DTypeError(
            f"A loop's bounds must be integers, but one is {tensor.type}. Convert it with int()."
        )
    return convert(tensor, dtypes.INT)
