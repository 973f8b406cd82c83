"""`ws.range`: a Python `for` loop as one compiled loop."""

import builtins
import operator
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wavesim import tree
from wavesim.arrays.checks import ensure
from wavesim.arrays.conversion import asarray, with_weakness
from wavesim.core.graph import Graph
from wavesim.core.tensor import Tensor
from wavesim.core.trace import is_tracing
from wavesim.errors import TracingError
from wavesim.rewriting import CompiledIterable
from wavesim.tracing.bodies import CarryMismatch, Trip, settled_trip, trip_count
from wavesim.tracing.reachable import MISSING, cell_value
from wavesim.tracing.snapshot import same


class range(CompiledIterable):
    """Like the built-in `range`, but a `for` over it inside `ws.function` is one compiled loop.

    The names that the body assigns are carried from trip to trip, and must keep their shapes.
    The bounds may be integer tensors. Outside compiled code it is an ordinary range.
    """

    def __init__(self, start: Any, stop: Any = None, step: int = 1) -> None:
        self.start: Any = 0 if stop is None else start
        self.stop: Any = start if stop is None else stop
        self.step = operator.index(step)
        if self.step == 0:
            raise ValueError("The step of a range must not be zero.")
        for bound in (self.start, self.stop):
            trip_count(bound)

    def __len__(self) -> int:
        return len(builtins.range(self.start, self.stop, self.step))

    def __repr__(self) -> str:
        return f"ws.range({self.start}, {self.stop}, {self.step})"

    def __iter__(self) -> Iterator[int]:
        if is_tracing():
            raise TracingError(
                "ws.range compiles only as `for i in ws.range(n):`, in a function whose source "
                "Python can find: not in a comprehension, enumerate or zip, nor in code from exec, "
                "standard input or a file edited since. Use ws.scan, or the built-in range."
            )
        return iter(builtins.range(self.start, self.stop, self.step))

    def loop(self, body: types.FunctionType, names: tuple[str, ...], exit: str | None) -> None:
        if exit is not None:
            raise TracingError(
                f"A loop over ws.range cannot hold `{exit}`. Use ws.while_loop or ws.cond, "
                "or the built-in range, which unrolls."
            )
        known = not any(hasattr(bound, "read") for bound in (self.start, self.stop))
        count = len(self) if known else -((trip_count(self.start) - self.stop) // self.step)
        scope = _Scope(body, names)
        try:
            scope.run(self.start, self.step, count)
        except CarryMismatch:
            if not known or count == 0:
                raise
            # Shapes often settle after one trip, as when a sum of arrays starts from 0.0.
            body(self.start)
            _Scope(body, names).run(self.start + self.step, self.step, count - 1)


def _is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "biufc"
    return isinstance(leaf, Tensor | int | float | complex)


class _Name:
    """The value of a local name, split into the leaves that a loop carries and the rest."""

    def __init__(self, name: str, value: Any) -> None:
        self.name, self.value = name, value
        self.leaves, self.structure = tree.flatten(value)
        self.carried = [_is_numeric(leaf) for leaf in self.leaves]

    def tensors(self) -> list[Tensor]:
        return [asarray(leaf) for leaf, on in zip(self.leaves, self.carried, strict=True) if on]

    def paths(self) -> list[str]:
        paths = tree.paths(self.structure, self.name)
        return [f"`{path}`" for path, on in zip(paths, self.carried, strict=True) if on]

    def holding(self, tensors: Iterator[Tensor]) -> Any:
        pairs = zip(self.leaves, self.carried, strict=True)
        return tree.unflatten(self.structure, [next(tensors) if on else x for x, on in pairs])

    def successors(self, value: Any) -> list[Tensor] | None:
        """The tensors of `value` in place of ours, or None if more than those has changed."""
        try:
            leaves = tree.flatten_like(self.structure, value)
        except ValueError:
            return None
        rows = list(zip(leaves, self.leaves, self.carried, strict=True))
        if all(_is_numeric(new) if on else same(new, old) for new, old, on in rows):
            return [asarray(new) for new, _, on in rows if on]
        return None


class _Scope:
    """The names that a loop's body assigns, which it reaches through its closure."""

    def __init__(self, body: types.FunctionType, names: Sequence[str]) -> None:
        self._body = body
        closure = dict(zip(body.__code__.co_freevars, body.__closure__ or (), strict=True))
        self._cells = {name: closure[name] for name in names}
        self._before = {name: cell_value(cell) for name, cell in self._cells.items()}
        self._bound = [_Name(*item) for item in self._before.items() if item[1] is not MISSING]

    def _set(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            self._cells[name].cell_contents = value
            if value is MISSING:
                del self._cells[name].cell_contents

    def run(self, start: Any, step: int, count: Any) -> None:
        def body(trip: Trip) -> None:
            inputs = iter(trip.inputs)
            self._set(self._before | {name.name: name.holding(inputs) for name in self._bound})
            self._body(with_weakness(start + step * trip.number, True))
            self._collect(trip)

        try:
            trip = settled_trip(
                body,
                [tensor for name in self._bound for tensor in name.tensors()],
                [path for name in self._bound for path in name.paths()],
                {"body": self._body},
                self._cells.values(),
            )
        finally:
            self._set(self._before)
        final = iter(trip.run(trip_count(count)))
        self._set({name.name: name.holding(final) for name in self._bound})
        for name in trip.extra:
            message = f"`{name.name}` is used after a loop that made no trips, so it has no value."
            checked = (ensure(tensor, count > 0, message, error=NameError) for tensor in final)
            if not isinstance(count, int) or count > 0:
                self._set({name.name: name.holding(checked)})
            else:
                name.holding(final)

    def _collect(self, trip: Trip) -> None:
        """Take the trip's outputs from the names as the body has left them."""
        after = {name: cell_value(cell) for name, cell in self._cells.items()}
        leaves = [x for value in after.values() for x in tree.leaves(value) if type(x) is Tensor]
        results = [*map(trip.trace.lift, [*leaves, *trip.trace.assigned.values()])]
        used = iter(Graph(map(trip.trace.lift, trip.inputs), results).used_inputs)
        inputs = iter(trip.inputs)
        for name in self._bound:
            entering = [next(inputs) for on in name.carried if on]
            was_read = any([next(used) for _ in entering])  # noqa: C419
            leaving = name.successors(after[name.name])
            fits = leaving is not None and [x.shape for x in leaving] == [x.shape for x in entering]
            if not fits and not was_read and entering and all(name.carried):
                leaving = entering  # A temporary, whose name was used before for something else.
            elif leaving is None:
                raise CarryMismatch(
                    f"`{name.name}` enters the loop as {name.value!r:.60} but leaves a trip as "
                    f"{after[name.name]!r:.60}. In a compiled loop only the values of tensors can "
                    "change. Collect results with ws.scan, or use the built-in range."
                )
            else:
                del after[name.name]
            trip.outputs += leaving
        trip.extra = [_Name(*item) for item in after.items() if item[1] is not MISSING]
        for name in trip.extra:
            name.carried = [type(leaf) is Tensor for leaf in name.leaves]
            for tensor in name.tensors():
                trip.add_carry(tensor.type, lambda _, last=tensor: last)  # type: ignore[misc]
