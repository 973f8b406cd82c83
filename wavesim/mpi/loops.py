"""Loops and their reverses over split values: in blocks of steps, or else step by step."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from wavesim import settings
from wavesim.autodiff.flat import Mask, chosen
from wavesim.compiler import schedule
from wavesim.compiler.driver import Driver
from wavesim.compiler.sweep import storage
from wavesim.control.loop import COUNT
from wavesim.core.graph import Graph, Params
from wavesim.mpi.arrays import Array, ranks, split_of
from wavesim.mpi.blocks import DEEPEST, Blocks
from wavesim.mpi.splits import Splits, of_sweep, settled
from wavesim.mpi.steps import Step


def _apart(steps: int) -> int:
    """The steps between the states of a history. Each rank computes those between again."""
    return min(max(_most(math.isqrt(steps)), 8), DEEPEST)


def _budget() -> int:
    return settings.current.get().memory or settings.usable_memory() // 4


def _spans(start: int, stop: int, length: int) -> Iterator[tuple[int, int]]:
    """One at a time, since a loop that stops by its carry has no end to speak of."""
    return itertools.pairwise(itertools.chain(range(start, stop, length), [stop]))


def _most(steps: int) -> int:
    return min(1 << (max(steps, 1) - 1).bit_length(), DEEPEST)


@functools.lru_cache(maxsize=128)
def _forwards(body: Graph, given: Splits, most: int) -> Blocks | None:
    constants = len(body.inputs) - len(body.outputs) - 1
    step = Step(body, constants, settled(body, given))
    return Blocks(step, constants, most) if step.can_wait and any(step.splits.values()) else None


@functools.lru_cache(maxsize=128)
def _backwards(sweep: tuple[tuple[str, object], ...], given: Splits, most: int) -> Blocks | None:
    params: Params = dict(sweep)
    constants, (forward, backward) = params["constants"], of_sweep(params, given)
    advance, back = (
        Step(params["advance"], constants, forward),
        Step(params["back"], constants, backward),
    )
    if advance.can_wait and back.can_wait and not advance.passed and any(back.splits.values()):
        return Blocks(back, constants, most, advance, params["kept"])
    return None


class Loops(Driver):
    """`run` runs a graph once, with a share of the budget. A history has states by their trips."""

    def __init__(self, run: Callable[[Graph, Sequence[Array], float], list[Array]]) -> None:
        super().__init__()
        self._run = run

    def number(self, value: int) -> Array:
        return np.array(value, COUNT.dtype)

    def read(self, array: Array) -> int:
        return int(array)

    def copy(self, array: Array) -> Array:
        return array

    def recorded(self, sweep: Params) -> Mask:
        return (True,) * len(sweep["names"])

    def schedule(self, sweep: Params, steps: int, share: float) -> schedule.Schedule:
        sizes = storage(sweep, lambda type: -(-type.nbytes // ranks().size))
        budget, found = min(ranks().each(_budget())), schedule.Schedule(steps, steps, 0)
        for _ in range(2):  # A shorter segment has its states closer together.
            apart = _apart(found.segment)
            # A block's own history counts as work, which never takes over half of the budget.
            sparse = sizes._replace(
                step=-(-sizes.snapshot // apart), working=sizes.working + apart * sizes.step
            )
            found = schedule.choose(steps, sparse, budget, share)
        return found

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
        history: list[dict[int, Array]] = [{} for _ in chosen(carry, kept)]
        length = _apart(span[1] - span[0]) if any(kept) else max(span[1] - span[0], 1)
        given, carry = (None, *map(split_of, (*constants, *carry))), list(carry)
        blocks = None if stops else _forwards(body, given, _most(min(length, span[1] - span[0])))
        parts = blocks.given(constants) if blocks else []
        for first, end in _spans(*span, length):
            for states, value in zip(history, chosen(carry, kept), strict=True):
                states[first] = value
            for start, stop in _spans(first, end, blocks.depth if blocks else 1):
                if blocks:
                    carry = blocks((start, stop), constants, parts, carry, start > first)
                elif stops and not carry[0]:
                    return self.number(start), carry, history
                else:
                    carry = self._run(body, [self.number(start), *constants, *carry], share)
        return self.number(span[1]), carry, history

    def back(
        self,
        params: Params,
        constants: Sequence[Array],
        span: tuple[int, int],
        history: Sequence[Array],
        state: list[Array],
        share: float,
    ) -> list[Array]:
        first = [states[span[0]] for states in history]
        given = (None, *map(split_of, (*constants, *first, *state)))
        apart = _apart(span[1] - span[0])
        most = _most(min(span[1] - span[0], apart if history else DEEPEST))
        blocks = _backwards(tuple(params.items()), given, most)
        parts, depth = (blocks.given(constants), blocks.depth) if blocks else ([], 1)
        inner = dataclasses.replace(settings.current.get(), memory=int(_budget() * share / 2))
        nothing = (False,) * len(history)
        pending = [
            (start, stop, [states.pop(start) for states in history])
            for start, stop in _spans(*span, apart if history else depth)
        ]
        while pending:
            start, stop, carry = pending.pop()
            if stop - start > depth:
                middle = start + (-(-(stop - start) // depth) + 1) // 2 * depth
                later = self.advance(
                    params["advance"], nothing, constants, (start, middle), carry, share
                )
                pending += [(start, middle, carry), (middle, stop, later[1])]
            elif blocks:
                with settings.using(inner):
                    state = blocks((start, stop), constants, parts, state, stop < span[1], carry)
            else:
                read = [self.number(start), *constants, *chosen(carry, params["kept"]), *state]
                state = self._run(params["back"], read, share / 2)
        return state
