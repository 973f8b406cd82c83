"""Several steps of a loop, or of its reverse, after one exchange of halos.

Each rank holds a window of each split value: its own rows, and all that can reach them in so many
steps. It runs an ordinary loop on those, in time tiles, with zeros beyond. The error that this
makes creeps in from the window's ends, and stops just short of the rank's own rows.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from wavesim.autodiff.flat import Mask, chosen
from wavesim.compiler.access import volume
from wavesim.compiler.sweep import SWEEP
from wavesim.control.loop import COUNT, loop
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Type, Value
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.mpi.arrays import Array, Boxes, Fetch, assembled, owned, ranks
from wavesim.mpi.shares import Share, merged
from wavesim.mpi.stages import run_locally
from wavesim.mpi.steps import Step
from wavesim.ops.indexed import SCATTER
from wavesim.ops.linear import scalar, zeros

DEEPEST = 128
# What a block costs besides its steps: for each cell, as steps, and for the messages, as cells.
_COPYING, _MEETING = 8, 2_000_000


def _own(step: Step, values: Sequence[Value]) -> list[Boxes]:
    return [owned(value.shape, step.splits[value]) for value in values]


def _growing(step: Step, windows: Sequence[Boxes]) -> Iterator[list[Boxes]]:
    """The windows of the early carry that give these after one step, after two, and so on."""
    graph, passed = step.early, _own(step, step.passed)
    carry = graph.inputs[step.fixed :]
    while True:
        share = Share(graph, step.splits, [*windows, *passed])
        # Values of one shape share their windows, so that they can still swap their memory.
        found = defaultdict(list)
        for old, new in zip(carry, graph.outputs, strict=False):
            found[old.shape, step.splits[old] is None] += [*share.boxes[old], *share.boxes[new]]

        yield (windows := [merged(found[old.shape, step.splits[old] is None]) for old in carry])


def _cheapest(step: Step, most: int, weight: int) -> tuple[int, list[Boxes]]:
    """How many steps a block takes, and the windows for that. `weight` scales the halo's cost."""
    own = _own(step, step.early.inputs[step.fixed :])
    cells, tried, costs = sum(volume(b) for boxes in own for b in boxes), {}, {}
    for depth, windows in zip(range(1, most + 1), _growing(step, own), strict=False):
        if not depth & depth - 1:
            halo = sum(volume(box) for boxes in windows for box in boxes) - cells
            tried[depth] = windows
            costs[depth] = weight * halo + (_COPYING * cells + _MEETING) / depth
            if costs[depth] > min(costs.values()):
                break
    depth = min(ranks().each(min(costs, key=costs.__getitem__)))
    return depth, tried[depth]


def _share(step: Step, windows: Sequence[Boxes], fixed: Sequence[Boxes] = ()) -> Share:
    """One step on `windows`, perhaps with given boxes of the inputs before the carry."""
    graph, held = step.early, dict(zip(step.early.inputs, fixed, strict=False))
    pairs = zip(graph.outputs, windows, strict=False)
    for value, boxes in pairs:
        if value not in graph.inputs and step.splits[value] is not None:
            held[value] = merged([*held.get(value, ()), *boxes])
    held |= dict(zip(graph.inputs[step.fixed :], windows, strict=True))
    return Share(graph, step.splits, [*windows, *_own(step, step.passed)], held)


def _stacking(local: Graph, stacks: Sequence[Type]) -> Graph:
    """`local` as a loop's body, whose first constant is its first trip's number, and whose carry
    ends with a stack of each of the last results.
    """

    def step(row: Tensor, first: Tensor, *rest: Tensor) -> list[Tensor]:
        given, piles = rest[: len(rest) - len(stacks)], rest[len(rest) - len(stacks) :]
        made = replay(local, [first + row, *given])
        carry, rows = made[: len(made) - len(stacks)], made[len(made) - len(stacks) :]
        pairs = zip(piles, rows, strict=True)
        return [*carry, *[apply(SCATTER, pile, x, row, add=False) for pile, x in pairs]]

    return trace_graph(step, [COUNT, *local.input_types, *stacks])


class Blocks:
    """The steps of `step`. With `advance`, that is a sweep's step back, which reads what is `kept`
    of the other's carry.
    """

    def __init__(
        self, step: Step, constants: int, most: int, advance: Step | None = None, kept: Mask = ()
    ) -> None:
        self._step, self._constants, self._reverses = step, constants, advance is not None
        self.depth, self._windows = _cheapest(step, most, 1 + any(kept))
        needs, stacks = _share(step, self._windows).inputs, step.stack_types(self.depth)
        fixed, self._primal = [((),), *needs[1 : 1 + constants]], list[Boxes]()
        if advance is not None and kept:
            read = iter(needs[1 + constants :])
            growing = _growing(advance, [next(read) if on else () for on in kept])
            *_, self._primal = itertools.islice(growing, self.depth)
            pairs = zip(fixed, _share(advance, self._primal).inputs, strict=False)
            fixed = [merged([*a, *b]) for a, b in pairs]
        local = _share(step, self._windows, [*fixed, *chosen(self._primal, kept)]).local()
        self._fetch = Fetch([*fixed[1:], *self._primal, *self._windows])
        count, body = sum(map(len, fixed)), _stacking(local, stacks)
        types = [COUNT, *local.input_types[:count]]
        if advance is None:
            self._graph = trace_graph(
                lambda steps, *rest: loop(
                    body,
                    steps,
                    rest[:count],
                    [*rest[count:], *map(zeros, stacks)],
                    conditional=False,
                ),
                [COUNT, *local.input_types],
            )
            return
        forward = _share(advance, self._primal, fixed).local()
        marks = tuple(on for on, boxes in zip(kept, self._primal, strict=True) for _ in boxes)
        params = {
            "advance": _stacking(forward, []),
            "back": body,
            "constants": count,
            "kept": marks,
            "names": tuple(range(len(marks))),
        }
        state = local.input_types[count + sum(marks) :]
        self._graph = trace_graph(
            lambda *given: bind(
                SWEEP, [*given, *map(zeros, stacks), scalar(0, COUNT.dtype)], params
            ),
            [*types, *forward.input_types[count:], *state],
        )

    def given(self, constants: Sequence[Array]) -> list[np.ndarray]:
        """This rank's parts of the constants."""
        return self._fetch(constants)

    def __call__(
        self,
        span: tuple[int, int],
        constants: Sequence[Array],
        parts: Sequence[np.ndarray],
        carry: Sequence[Array],
        primal: Sequence[Array] = (),
    ) -> list[Array]:
        """The carry after a span of at most `depth` trips. `parts` are what `given` gave."""
        step, (start, stop) = self._step, span
        windows = self._fetch([*primal, *chosen(carry, step.is_early)], self._constants)
        numbers = [np.array(number, COUNT.dtype) for number in (stop - start, start)]
        made = run_locally(self._graph, [*numbers, *parts, *windows])
        values, count = step.early.inputs[step.fixed :], sum(map(len, self._windows))
        splits = [step.splits[value] for value in values]
        early = assembled([value.type for value in values], splits, self._windows, made)
        stacks = made[count:]
        if self._reverses:
            stacks = [np.roll(stack[::-1], stop - start, axis=0) for stack in stacks]
        return step.finish(stop - start, constants, stacks, early, carry)
