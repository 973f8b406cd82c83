"""Loops and their reverses on the GPU, where a history is a stack with a row for each step."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from wavesim import settings
from wavesim.autodiff.flat import Mask, chosen
from wavesim.compiler.driver import Driver
from wavesim.compiler.schedule import Schedule, choose
from wavesim.compiler.sweep import histories, shares, storage
from wavesim.core.graph import Graph, Params
from wavesim.cuda.bodies import MOST_ROWS, Body, backwards, forwards
from wavesim.cuda.card import Array, Card
from wavesim.cuda.repeater import Repeater


class Loops(Driver):
    """`repeater` makes the repeater of a body, and is told whether it stops by its carry."""

    def __init__(self, card: Card, repeater: Callable[[Body, bool], Repeater]) -> None:
        super().__init__()
        self._card, remembered = card, functools.lru_cache(maxsize=128)
        self._forwards = remembered(lambda stops, *body: repeater(forwards(*body), stops))
        self._backwards = remembered(lambda *body: repeater(backwards(*body), False))

    def number(self, value: int) -> Array:
        return self._card.upload(np.array(value, np.int64))

    def read(self, array: Array) -> int:
        return int(self._card.download(array))

    def copy(self, array: Array) -> Array:
        return array.copy()

    def recorded(self, sweep: Params) -> Mask:
        return sweep["kept"]

    def schedule(self, sweep: Params, steps: int, share: float) -> Schedule:
        budget = settings.current.get().memory
        if budget is None:
            # Rounded, so that one program keeps one schedule while free memory comes and goes.
            eighth, free = self._card.limits.memory // 8, self._card.available()
            budget = min(free // eighth - 1, 4) * eighth if free >= 2 * eighth else free // 2
        sizes = storage(sweep, lambda type: type.nbytes)
        budget = min(budget, MOST_ROWS * max(sizes.step, 1))
        return choose(steps, sizes, budget, shares(sweep, share)[0])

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
        (start, stop), types = span, [value.type for value in chosen(histories(body), kept)]
        stacks = [self._card.empty((stop - start, *shape), dtype) for shape, dtype in types]
        repeater = self._forwards(stops, body, len(constants), kept)
        run = repeater.given([*constants, self.number(start)], share)
        trip, *made = run(stop - start, [self.number(start), *carry, *stacks])
        return trip, made[: len(carry)], stacks

    def back(
        self,
        params: Params,
        constants: Sequence[Array],
        span: tuple[int, int],
        history: Sequence[Array],
        state: list[Array],
        share: float,
    ) -> list[Array]:
        (start, stop), repeater = (
            span,
            self._backwards(params["back"], len(constants), len(history)),
        )
        run = repeater.given([*constants, *history, self.number(start)], share)
        return run(stop - start, [self.number(stop - 1), *state])[1:]
