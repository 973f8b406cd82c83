"""A loop, and the sweep that reverses one from its snapshots and history."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from wavesim import settings
from wavesim.autodiff.flat import Mask, chosen
from wavesim.compiler import schedule
from wavesim.compiler.sweep import shares, storage
from wavesim.core.graph import Graph, Node, Params
from wavesim.core.op import constant_of
from wavesim.cuda.bodies import MOST_ROWS, Body, backwards, forwards
from wavesim.cuda.card import Array, Card
from wavesim.cuda.repeater import Repeater

Named = dict[int, Array]  # Values of a loop's carry, by their names.


@dataclasses.dataclass
class _Note:
    """What the latest loop left for its gradient: all of its history, or else some snapshots."""

    ticket: int
    schedule: schedule.Schedule
    history: Named
    snapshots: list[Named]


class Loops:
    """`repeater` makes the repeater of a body, and is told whether it stops by its carry."""

    def __init__(self, card: Card, repeater: Callable[[Body, bool], Repeater]) -> None:
        self._card, self._tickets = card, itertools.count(1)
        self._note: _Note | None = None
        remembered = functools.lru_cache(maxsize=128)
        self._forwards = remembered(lambda stops, *body: repeater(forwards(*body), stops))
        self._backwards = remembered(lambda *body: repeater(backwards(*body), False))

    def forget(self) -> None:
        self._note = None

    def _number(self, value: int) -> Array:
        return self._card.upload(np.array(value, np.int64))

    def _count(self, node: Node, count: Array) -> int:
        known = constant_of(node.inputs[0])
        return max(0, int(self._card.download(count) if known is None else known))

    def _schedule(self, sweep: Params, steps: int, share: float) -> schedule.Schedule:
        budget = settings.current.get().memory
        if budget is None:
            # Rounded, so that one program keeps one schedule while free memory comes and goes.
            eighth = self._card.limits.memory // 8
            available = self._card.available()
            budget = (
                min(available // eighth - 1, 4) * eighth
                if available >= 2 * eighth
                else available // 2
            )
        sizes = storage(sweep, lambda type: type.nbytes)
        return schedule.choose(
            steps, sizes, min(budget, MOST_ROWS * max(sizes.step, 1)), shares(sweep, share)[0]
        )

    def _advance(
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
        (start, stop), card = span, self._card
        types = chosen(body.output_types, kept)
        stacks = [card.empty((stop - start, *shape), dtype) for shape, dtype in types]
        run = self._forwards(stops, body, len(constants), kept)
        run = run.given([*constants, self._number(start)], share)
        trip, *made = run(stop - start, [self._number(start), *carry, *stacks])
        return trip, made[: len(carry)], stacks

    def loop(self, node: Node, inputs: list[Array], share: float) -> list[Array]:
        params, split = node.params, 1 + node.params["constants"]
        steps, constants, carry = self._count(node, inputs[0]), inputs[1:split], inputs[split:]
        names, sweep, note = params["names"], dict(params["sweep"] or ()), None
        wanted, stops = list[int](), list[int]()
        if sweep and steps:
            self.forget()
            note = _Note(next(self._tickets), self._schedule(sweep, steps, share), {}, [])
            leading = itertools.takewhile(lambda row: not row[2], schedule.actions(note.schedule))
            stops = [int(stop) for _, stop, _ in leading]
            wanted = [] if stops else chosen(sweep["names"], sweep["kept"])
        kept = tuple(name in wanted for name in names)
        for span in itertools.pairwise([0, *stops, steps]):
            trips, carry, stacks = self._advance(
                params["body"], kept, constants, span, carry, share, params["conditional"]
            )
            if note is not None and span[1] < steps:
                named = zip(names, carry, strict=True)
                note.snapshots.append({k: x.copy() for k, x in named if k in sweep["names"]})
        if note is not None:
            note.history, self._note = dict(zip(chosen(names, kept), stacks, strict=True)), note
        return [*carry, trips, self._number(0 if note is None else note.ticket)]

    def _claim(self, sweep: Params, steps: int, ticket: Array, share: float) -> _Note:
        """The note that goes with `ticket`, if it suits, or else an empty one."""
        note, self._note = self._note, None
        if note and note.schedule.steps == steps and note.ticket == self._card.download(ticket):
            needed = chosen(sweep["names"], sweep["kept"]) if note.history else sweep["names"]
            if (note.history or note.snapshots[0]).keys() >= set(needed):
                return note
        del note  # Its memory counts towards the budget.
        return _Note(0, self._schedule(sweep, steps, share), {}, [])

    def sweep(self, node: Node, inputs: list[Array], share: float) -> list[Array]:
        params, split = node.params, 1 + node.params["constants"]
        steps, constants, kept = self._count(node, inputs[0]), inputs[1:split], params["kept"]
        carry = inputs[split:][: len(kept)]
        state = inputs[split + len(kept) :][: len(node.outputs)]
        names, inner = params["names"], shares(params, share)[1]

        def back(start: int, stop: int, stacks: Sequence[Array]) -> list[Array]:
            run = self._backwards(params["back"], len(constants), len(stacks))
            run = run.given([*constants, *stacks, self._number(start)], inner)
            return run(stop - start, [self._number(stop - 1), *state])[1:]

        if not any(kept) or not steps:
            return back(0, steps, []) if steps else state
        note = self._claim(params, steps, inputs[-1], share)
        if note.history:
            return back(0, steps, [note.history[name] for name in chosen(names, kept)])
        saved, advance = [carry], functools.partial(self._advance, params["advance"])
        for start, stop, reverse in schedule.actions(note.schedule).tolist():
            if reverse:
                state = back(
                    start, stop, advance(kept, constants, (start, stop), saved.pop(), inner)[2]
                )
            elif note.snapshots:
                saved.append([*map(note.snapshots.pop(0).get, names)])
            else:
                copies = [x.copy() for x in saved[-1]]
                saved.append(
                    advance((False,) * len(kept), constants, (start, stop), copies, inner)[1]
                )
        return state
