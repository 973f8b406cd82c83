"""A loop, and the sweep that reverses it, for back ends that run them from Python."""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from wavesim.autodiff.flat import Mask, chosen
from wavesim.compiler.schedule import Schedule, actions
from wavesim.compiler.sweep import shares
from wavesim.core.graph import Graph, Node, Params
from wavesim.core.op import constant_of

Array = Any  # The back end's own.
Named = dict[int, Array]  # Values of a loop's carry, by their names.


@dataclasses.dataclass
class _Note:
    """What the latest loop left for its gradient: all of its history, or else some snapshots."""

    ticket: int
    schedule: Schedule
    history: Named
    snapshots: list[Named]


class Driver(ABC):
    """`share` is always a share of the memory budget."""

    def __init__(self) -> None:
        self._tickets = itertools.count(1)
        self._note: _Note | None = None

    @abstractmethod
    def number(self, value: int) -> Array: ...

    @abstractmethod
    def read(self, array: Array) -> int: ...

    @abstractmethod
    def copy(self, array: Array) -> Array:
        """An array that outlasts the steps that are taken from `array`."""

    @abstractmethod
    def recorded(self, sweep: Params) -> Mask:
        """The values of the carry whose history `back` needs."""

    @abstractmethod
    def schedule(self, sweep: Params, steps: int, share: float) -> Schedule: ...

    @abstractmethod
    def advance(
        self,
        body: Graph,
        kept: Mask,
        constants: Sequence[Array],
        span: tuple[int, int],
        carry: Sequence[Array],
        share: float,
        stops: bool = False,
    ) -> tuple[Array, list[Array], list[Array]]:
        """The trip reached, the carry then, and the history of the values that are `kept`."""

    @abstractmethod
    def back(
        self,
        params: Params,
        constants: Sequence[Array],
        span: tuple[int, int],
        history: Sequence[Array],
        state: list[Array],
        share: float,
    ) -> list[Array]:
        """The sweep's state at the start of `span`, from that at its end."""

    def forget(self) -> None:
        self._note = None

    def _count(self, node: Node, count: Array) -> int:
        known = constant_of(node.inputs[0])
        return max(0, self.read(count) if known is None else int(known))

    def loop(self, node: Node, inputs: list[Array], share: float) -> list[Array]:
        params, split = node.params, 1 + node.params["constants"]
        steps, constants, carry = self._count(node, inputs[0]), inputs[1:split], inputs[split:]
        names, sweep, note = params["names"], dict(params["sweep"] or ()), None
        wanted, stops = list[int](), list[int]()
        if sweep and steps:
            self.forget()
            note = _Note(next(self._tickets), self.schedule(sweep, steps, share), {}, [])
            leading = itertools.takewhile(lambda row: not row[2], actions(note.schedule))
            stops = [int(stop) for _, stop, _ in leading]
            wanted = [] if stops else chosen(sweep["names"], self.recorded(sweep))
        kept = tuple(name in wanted for name in names)
        for span in itertools.pairwise([0, *stops, steps]):
            trips, carry, history = self.advance(
                params["body"], kept, constants, span, carry, share, params["conditional"]
            )
            if note is not None and span[1] < steps:
                named = zip(names, carry, strict=True)
                note.snapshots.append({k: self.copy(x) for k, x in named if k in sweep["names"]})
        if note is not None:
            note.history, self._note = dict(zip(chosen(names, kept), history, strict=True)), note
        return [*carry, trips, self.number(0 if note is None else note.ticket)]

    def _claim(self, sweep: Params, steps: int, ticket: Array, share: float) -> _Note:
        """The note that goes with `ticket`, if it suits, or else an empty one."""
        note, self._note = self._note, None
        if note and note.schedule.steps == steps and note.ticket == self.read(ticket):
            needed = (
                chosen(sweep["names"], self.recorded(sweep)) if note.history else sweep["names"]
            )
            if (note.history or note.snapshots[0]).keys() >= set(needed):
                return note
        del note  # Its memory counts towards the budget.
        return _Note(0, self.schedule(sweep, steps, share), {}, [])

    def sweep(self, node: Node, inputs: list[Array], share: float) -> list[Array]:
        params, split = node.params, 1 + node.params["constants"]
        steps, constants, kept = (
            self._count(node, inputs[0]),
            inputs[1:split],
            self.recorded(params),
        )
        carry = inputs[split:][: len(kept)]
        state = inputs[split + len(kept) :][: len(node.outputs)]
        names, inner = params["names"], shares(params, share)[1]

        def advance(kept: Mask, span: tuple[int, int], carry: Sequence[Array]) -> Any:
            return self.advance(params["advance"], kept, constants, span, carry, inner)

        def back(span: tuple[int, int], history: Sequence[Array]) -> list[Array]:
            return self.back(params, constants, span, history, state, inner)

        if not any(kept) or not steps:
            return back((0, steps), []) if steps else state
        note = self._claim(params, steps, inputs[-1], share)
        if note.history:
            return back((0, steps), [note.history[name] for name in chosen(names, kept)])
        saved = [carry]
        for start, stop, reverse in actions(note.schedule).tolist():
            if reverse:
                state = back((start, stop), advance(kept, (start, stop), saved.pop())[2])
            elif note.snapshots:
                saved.append([*map(note.snapshots.pop(0).get, names)])
            else:
                copies = [*map(self.copy, saved[-1])]
                saved.append(advance((False,) * len(kept), (start, stop), copies)[1])
        return state
