"""The hooks for `for` and `while`."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from wavesim import tree
from wavesim.arrays.checks import ensure
from wavesim.arrays.conversion import asarray
from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.graph import Graph
from wavesim.core.operand import Operand
from wavesim.core.tensor import Tensor
from wavesim.core.trace import is_tracing
from wavesim.errors import TracingError
from wavesim.ops.indexed import GATHER
from wavesim.rewriting import hook
from wavesim.rewriting.syntax import JUMP, RESULT, RUNNING
from wavesim.tracing.bodies import CarryMismatch, Trip, settled_trip, trip_count
from wavesim.tracing.conditions import and_, as_flag
from wavesim.tracing.if_statements import Block, guard
from wavesim.tracing.names import Held, Names, Unset, is_set, label
from wavesim.tracing.reachable import MISSING

_MOST_UNROLLED_ROWS = 4  # A tensor this short is more often a list of things than a sequence.
_ENDLESS = np.iinfo(np.int64).max
Stretch = tuple[Any, Callable[[Any], Any]]


class CompiledIterable:
    """Something that a `for` in compiled code runs over as a loop, rather than item by item."""

    def stretches(self) -> Iterable[Stretch]:
        """For each run of like items, their count and a function from a number to that item."""
        raise NotImplementedError


@hook
def for_(items: Any, body: Block, holder: Block, jumps: bool) -> None:
    """Run `body` for each item. With `jumps`, it may break or return."""
    loop = _Loop(body, holder, jumps)
    if is_tracing() and isinstance(items, CompiledIterable):
        for count, item in items.stretches():
            loop.counted(count, item)
        return
    if is_tracing() and isinstance(items, Operand) and len(items) > _MOST_UNROLLED_ROWS:
        rows = items.read()
        try:
            loop.compiled(len(rows), lambda row: body(apply(GATHER, rows, row)))
            return
        except TracingError, CarryMismatch, NameError:
            pass  # Unrolled, it may append to lists and change shapes.
    for item in items:
        loop.once(functools.partial(body, item))
        if loop.has_ended():
            break


@hook
def while_(test: Callable[[], Any], body: Block, holder: Block, jumps: bool) -> None:
    """Run trips in Python, until a tensor decides whether there is another."""
    loop = _Loop(body, holder, jumps, test)
    while not loop.has_ended():
        verdict = loop.verdict()
        if isinstance(verdict, Tensor):
            loop.compiled(_ENDLESS, lambda _: body(), verdict)
        if verdict is not True:
            return
        body()


class _Loop:
    def __init__(
        self, body: Block, holder: Block, jumps: bool, test: Callable[[], Any] | None = None
    ) -> None:
        self._body, self._holder, self._jumps, self._test = body, holder, jumps, test
        self._names = Names(holder)

    def has_ended(self) -> bool:
        return self._jumps and isinstance(jump := self._names[JUMP], int) and jump != RUNNING

    def once(self, trip: Block) -> None:
        guard(trip, self._holder) if self._jumps else trip()

    def verdict(self) -> bool | Tensor:
        """Whether there is another trip."""
        running = self._names[JUMP] == RUNNING if self._jumps else True
        if self._test is not None and running is not False:
            running = self._test() if running is True else and_(True, running, self._test)
        return as_flag(running) if is_tracing() and isinstance(running, Operand) else bool(running)

    def counted(self, count: Any, item: Callable[[Any], Any]) -> None:
        if self.has_ended():
            return
        try:
            self.compiled(count, lambda number: self._body(item(number)))
        except CarryMismatch, NameError:
            if not isinstance(count, int):
                raise
            # Shapes often settle after one trip, as when a sum of arrays starts from 0.0.
            if count > 0:
                self.once(lambda: self._body(item(0)))
            if count > 1 and not self.has_ended():
                self.compiled(count - 1, lambda number: self._body(item(number + 1)))

    def compiled(self, count: Any, run: Callable[[Tensor], None], first: Any = None) -> None:
        """Up to `count` trips of `run` as one loop. `first` is the verdict before them."""
        names, before = self._names, self._names.values()
        bound = [
            Held(name, value) for name, value in before.items() if is_set(value) and name != JUMP
        ]
        steering: list[Tensor] = []
        if self._jumps or self._test is not None:
            first = self.verdict() if first is None else first
            steering = [asarray(first, dtypes.BOOL), asarray(before.get(JUMP, RUNNING), dtypes.INT)]

        def body(trip: Trip) -> None:
            inputs = iter(trip.inputs[len(steering) :])
            names.set(before | {held.name: held.holding(inputs) for held in bound})
            names.set({JUMP: RUNNING} if JUMP in before else {})
            try:
                run(trip.number)
                if steering:
                    jump = names[JUMP] if self._jumps else RUNNING
                    trip.outputs += [
                        asarray(self.verdict(), dtypes.BOOL),
                        asarray(jump, dtypes.INT),
                    ]
            except Exception as error:
                if not isinstance(count, int) or steering:
                    error.is_speculative = True  # type: ignore[attr-defined]
                raise
            _collect(trip, bound, {n: x for n, x in names.values().items() if n != JUMP})

        try:
            trip = settled_trip(
                body,
                [*steering, *[tensor for held in bound for tensor in held.tensors()]],
                [
                    *["the jump"] * len(steering),
                    *[f"`{p}`" for held in bound for p in held.paths()],
                ],
                {"body": (self._body, self._test)},
                names.cells.values(),
            )
        finally:
            names.set(before)
        final = iter(trip.run(trip_count(count), conditional=bool(steering)))
        if steering:
            _, jump = next(final), next(final)
            names.set({JUMP: jump} if self._jumps else {})
        names.set({held.name: held.holding(final) for held in bound})
        ran = (count > 0) & (first if steering else True)
        for held in trip.extra:
            message = f"`{held.name}` is used after a loop that made no trips, so it has no value."
            checked = (ensure(tensor, ran, message, error=NameError) for tensor in final)
            names.set({held.name: held.holding(final if held.name == RESULT else checked)})


def _collect(trip: Trip, bound: list[Held], after: dict[str, Any]) -> None:
    """Take the trip's outputs from the names as the body has left them."""
    leaves = [x for value in after.values() for x in tree.leaves(value) if type(x) is Tensor]
    results = [*map(trip.trace.lift, [*trip.outputs, *leaves, *trip.trace.assigned.values()])]
    carried = trip.inputs[len(trip.outputs) :]
    used, inputs = iter(Graph(map(trip.trace.lift, carried), results).used_inputs), iter(carried)
    for held in bound:
        entering = [next(inputs) for on in held.carried if on]
        was_read = any([next(used) for _ in entering])  # noqa: C419
        value = after[held.name]
        leaving = held.successors(value)
        fits = leaving is not None and [x.shape for x in leaving] == [x.shape for x in entering]
        if not fits and not was_read and entering and all(held.carried) and held.name != RESULT:
            leaving = entering  # A temporary, whose name was used before for something else.
        elif leaving is None:
            raise CarryMismatch(
                value.reason
                if type(value) is Unset
                else f"`{label(held.name)}` enters the loop as {held.value!r:.60} but leaves a "
                f"trip as {value!r:.60}. In a compiled loop only the values of tensors can change. "
                "Collect results with ws.scan or ws.TensorArray, or use the built-in range."
            )
        else:
            del after[held.name]
        trip.outputs += leaving
    trip.extra = [
        Held(name, Unset(x.reason) if type(x) is Unset else x, lambda leaf: type(leaf) is Tensor)
        for name, x in after.items()
        if x is not MISSING
    ]
    for held in trip.extra:
        for tensor in held.tensors():
            trip.add_carry(tensor.type, lambda _, last=tensor: last)  # type: ignore[misc]
