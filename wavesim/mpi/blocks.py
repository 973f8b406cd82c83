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
from wavesim.compiler.access import Box, volume
from wavesim.compiler.sweep import SWEEP
from wavesim.control.loop import COUNT, loop
from wavesim.core.dispatch import apply, bind, replay
from wavesim.core.graph import Graph, Type, Value
from wavesim.core.tensor import Tensor
from wavesim.core.trace import trace_graph
from wavesim.cpu import resident
from wavesim.mpi.arrays import Array, Boxes, Fetch, assembled, owned, ranks
from wavesim.mpi.shares import Share, merged
from wavesim.mpi.steps import Step
from wavesim.ops.indexed import SCATTER
from wavesim.ops.linear import scalar, zeros

DEEPEST = 128
# What a block costs besides its steps: a pass through memory, as steps, and its messages, as cells.
_STARTING, _MEETING = 1.5, 2_000_000


def _own(step: Step, values: Sequence[Value]) -> list[Boxes]:
    return [owned(value.shape, step.splits[value]) for value in values]


def _growing(step: Step, windows: Sequence[Boxes]) -> Iterator[list[Boxes]]:
    """The windows of the early carry that give these after one step, after two, and so on."""
    graph, passed = step.early, _own(step, step.passed)
    carry = graph.inputs[step.fixed :]
    # Values that lie alike share their windows, so that they can still swap their memory.
    kinds = [(v.shape, own) for v, own in zip(carry, _own(step, carry), strict=True)]
    while True:
        share = Share(graph, step.splits, [*windows, *passed])
        found: dict[object, list[Box]] = defaultdict(list)
        for kind, old, new in zip(kinds, carry, graph.outputs, strict=False):
            found[kind] += [*share.boxes[old], *share.boxes[new]]
        yield (windows := [merged(found[kind]) for kind in kinds])


def _cheapest(step: Step, most: int, weight: int) -> tuple[int, list[Boxes]]:
    """How many steps a block takes, and the windows for that. `weight` scales the halo's cost."""
    own = _own(step, step.early.inputs[step.fixed :])
    cells, tried, costs = sum(volume(b) for boxes in own for b in boxes), {}, {}
    for depth, windows in zip(range(1, most + 1), _growing(step, own), strict=False):
        if not depth & depth - 1:
            halo = sum(volume(box) for boxes in windows for box in boxes) - cells
            tried[depth] = windows
            costs[depth] = weight * halo + (_STARTING * cells + _MEETING) / depth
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


def _as_loop(local: Graph, constants: int, stacks: Sequence[Type]) -> Graph:
    def run(steps: Tensor, *rest: Tensor) -> Sequence[Tensor]:
        carry = [*rest[constants:], *map(zeros, stacks)]
        return loop(_stacking(local, stacks), steps, rest[:constants], carry, conditional=False)

    return trace_graph(run, [COUNT, *local.input_types])


def _as_sweep(
    advance: Graph, back: Graph, constants: int, kept: Mask, stacks: Sequence[Type]
) -> Graph:
    params = {
        "advance": _stacking(advance, []),
        "back": _stacking(back, stacks),
        "constants": constants,
        "kept": kept,
        "names": tuple(range(len(kept))),
    }

    def run(*given: Tensor) -> Sequence[Tensor]:
        return bind(SWEEP, [*given, *map(zeros, stacks), scalar(0, COUNT.dtype)], params)

    state = back.input_types[constants + sum(kept) :]
    return trace_graph(run, [COUNT, *advance.input_types, *state])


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
        self._fetch = Fetch([*fixed[1:], *self._primal, *self._windows], resident.empty)
        count = sum(map(len, fixed))
        if advance is None:
            graph = _as_loop(local, count, stacks)
        else:
            forward = _share(advance, self._primal, fixed).local()
            marks = tuple(on for on, boxes in zip(kept, self._primal, strict=True) for _ in boxes)
            graph = _as_sweep(forward, local, count, marks, stacks)
        self._executable = resident.ResidentExecutable(graph)

    def given(self, constants: Sequence[Array]) -> list[np.ndarray]:
        """This rank's parts of the constants."""
        return [*map(resident.resident, self._fetch(constants))]

    def __call__(
        self,
        span: tuple[int, int],
        constants: Sequence[Array],
        parts: Sequence[np.ndarray],
        carry: Sequence[Array],
        spent: bool,
        primal: Sequence[Array] = (),
    ) -> list[Array]:
        """The carry after a span of at most `depth` trips. `parts` are what `given` gave.

        If `carry` is `spent`, which means that an earlier block made it, it is written over.
        """
        step, (start, stop) = self._step, span
        windows = self._fetch([*primal, *chosen(carry, step.is_early)], self._constants)
        numbers = [np.array(number, COUNT.dtype) for number in (stop - start, start)]
        values, count = step.early.inputs[step.fixed :], sum(map(len, self._windows))
        inputs = [*numbers, *parts, *windows]
        marks = (False,) * (len(inputs) - count) + (spent,) * count
        made = ranks().together("computing", lambda: self._executable.run(inputs, marks))
        splits = [step.splits[value] for value in values]
        early = assembled([value.type for value in values], splits, self._windows, made)
        stacks = made[count:]
        if self._reverses:
            stacks = [np.roll(stack[::-1], stop - start, axis=0) for stack in stacks]
        return step.finish(stop - start, constants, stacks, early, carry)
