"""Repeating a loop's body in the quickest way that it allows."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from wavesim.autodiff.flat import chosen, spread
from wavesim.control.hoisting import hoist
from wavesim.core.graph import Graph, Node
from wavesim.cuda.bodies import Body, with_late_checks
from wavesim.cuda.card import Array, Card
from wavesim.cuda.nests import Nest
from wavesim.cuda.points import with_sorted_points
from wavesim.cuda.probes import Probes
from wavesim.cuda.program import Program, Runner
from wavesim.cuda.rounds import Carried, Stepwise
from wavesim.cuda.stages import is_empty, steps_of
from wavesim.cuda.tileable import windows_of
from wavesim.cuda.tiles import tiled
from wavesim.ops.library import ENSURE
from wavesim.ops.movement import RESHAPE

_STACKED_BYTES, _FEWEST_ROWS, _MOST_ROWS = 256 << 20, 32, 4096


def _is_only_nests(graph: Graph) -> bool:
    nodes = [step for step in steps_of(graph)[1] if not isinstance(step, Nest)]
    return all(node.op in (ENSURE, RESHAPE) and not is_empty(node) for node in nodes)


class Repeater:
    """A body of nests alone runs in tiles if it can, and else as a CUDA graph of its stages. One
    with a branch, a loop or a library call, or that `stops` by its carry, is run from Python.
    """

    def __init__(
        self, card: Card, body: Body, runner: Callable[[Node], Runner | None], stops: bool = False
    ) -> None:
        self._card, self._stops = card, stops
        self._program = functools.cache(lambda graph, owned: Program(card, graph, owned, runner))
        graph, constants = with_sorted_points(*body), body.constants
        self._checks: list[Node] = []
        self._probes: Probes | None = None
        before, main = hoist(graph, constants)
        self._fast: Callable[..., list[Array]] | None = None
        if not stops and _is_only_nests(main):
            graph, self._checks = with_late_checks(graph)
            probes = Probes(Body(graph, constants))
            before, main = hoist(*probes.main)
            windows = windows_of(main, len(before.outputs))
            self._fast = None if windows is None else tiled(card, windows)
            if self._fast is None:
                before, main = hoist(graph, constants)
                self._fast = Stepwise(card, Carried(*steps_of(main), len(before.outputs)))
            elif probes.records:
                self._probes = probes
        self._before, self._main = self._program(before, None), main

    def given(self, constants: Sequence[Array], share: float) -> Callable[..., list[Array]]:
        """A function that takes so many steps from a carry, which it may overwrite."""
        hoisted = self._before(constants)
        if self._fast is None:
            return functools.partial(self._from_python, hoisted, share)
        return functools.partial(self._checked, constants, hoisted)

    def _from_python(
        self, constants: Sequence[Array], share: float, steps: int, carry: list[Array]
    ) -> list[Array]:
        step = self._program(self._main, (False,) * (1 + len(constants)) + (True,) * len(carry))
        for _ in range(steps):
            if self._stops and not self._card.download(carry[1]):
                break
            carry = step([None, *constants, *carry], share)
        return carry

    def _checked(
        self, constants: Sequence[Array], hoisted: Sequence[Array], steps: int, carry: list[Array]
    ) -> list[Array]:
        assert self._fast is not None
        card, count = self._card, len(carry)
        if self._checks:
            shown = [value.type for node in self._checks for value in node.inputs[2:]]
            carry = [*carry, card.xp.zeros((), np.int64), *[card.xp.zeros(*type) for type in shown]]
        if self._probes is None:
            carry = self._fast(steps, hoisted, carry)
        else:
            carry = self._recording(self._probes, constants, hoisted, steps, carry)
        if self._checks:
            failed, details = card.download(carry[count]), iter(carry[count + 1 :])
            for number, node in enumerate(self._checks, start=1):
                own = [next(details) for _ in node.inputs[2:]]
                if number == failed:
                    node.op.evaluate([None, False, *map(card.download, own)], node.params)  # type: ignore[list-item]
        return carry[:count]

    def _recording(
        self,
        probes: Probes,
        constants: Sequence[Array],
        hoisted: Sequence[Array],
        steps: int,
        carry: list[Array],
    ) -> list[Array]:
        assert self._fast is not None
        card, leaves = self._card, [not stays for stays in probes.stays]
        affordable = _STACKED_BYTES // sum(value.type.nbytes for value in probes.stacked)
        rows = min(1 << (steps - 1).bit_length(), 1 << affordable.bit_length() >> 1, _MOST_ROWS)
        rows = max(rows, _FEWEST_ROWS)
        stacks = [card.empty((rows, *value.shape), value.dtype) for value in probes.stacked]
        main, records = chosen(carry, probes.stays), chosen(carry, leaves)
        owned = (False,) * (len(constants) + 1 + len(stacks)) + (True,) * len(records)
        finish = self._program(probes.finish(rows), owned)
        for done in range(0, steps, rows):
            row = card.xp.zeros((), np.int64)
            made = self._fast(min(rows, steps - done), hoisted, [*main, row, *stacks])
            main, records = made[: len(main)], finish([*constants, *made[len(main) :], *records])
        pairs = zip(spread(main, probes.stays), spread(records, leaves), strict=True)
        return [record if value is None else value for value, record in pairs]
