"""Which values of a graph are split among the ranks, and which rank owns which of their rows.

Any answer gives right results. A good one has each rank own rows that lie near one another.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.autodiff.flat import chosen
from wavesim.compiler.access import Box, whole_box
from wavesim.compiler.sweep import SWEEP
from wavesim.control.call import COND
from wavesim.control.each import EACH
from wavesim.control.loop import LOOP
from wavesim.core.graph import Graph, Node, Params, Shape, Value
from wavesim.core.op import Op
from wavesim.ops.elementwise import Elementwise
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.library import ENSURE
from wavesim.ops.linear import BROADCAST
from wavesim.ops.movement import PERMUTE, PLACE, RESHAPE, SLICE
from wavesim.ops.reductions import Reduction
from wavesim.ops.stencil import STENCIL
from wavesim.ops.transfer import SPLIT


class Split(NamedTuple):
    """Row `i` of `axis` lies at `origin + step * i` on a line from 0 to 1, which ranks share.

    `weight` is the size of the smallest array that this was worked out through.
    """

    axis: int
    origin: float
    step: float
    weight: int

    @classmethod
    def even(cls, shape: Shape, axis: int = 0) -> Split:
        return cls(axis, 0.5 / shape[axis], 1 / shape[axis], math.prod(shape))

    def box(self, shape: Shape, rank: int, ranks: int) -> Box:
        """What one rank owns. The first and the last also own whatever lies beyond the line."""

        def edge(number: int) -> int:
            if number in (0, ranks):
                return shape[self.axis] * (bool(number) == (self.step > 0))
            row = math.ceil((number / ranks - self.origin) / self.step - 1e-6)
            return min(max(row, 0), shape[self.axis])

        box, ends = list(whole_box(shape)), (edge(rank), edge(rank + 1))
        box[self.axis] = min(ends), max(ends)
        return tuple(box)

    def _of_rows(self, start: float, step: float) -> Split:
        return self._replace(origin=self.origin + self.step * start, step=self.step * step)


Splits = tuple[Split | None, ...]  # None for a value that is the same on every rank.


def _best(splits: Iterable[Split | None]) -> Split | None:
    return max(filter(None, splits), key=lambda split: split.weight, default=None)


def surviving_axes(before: Shape, after: Shape) -> dict[int, int]:
    """Where a reshape puts each axis that it neither joins nor cuts."""
    places = {(math.prod(after[:k]), size): k for k, size in enumerate(after) if size > 1}
    keys = [(math.prod(before[:k]), size) for k, size in enumerate(before)]
    return {axis: places[key] for axis, key in enumerate(keys) if key in places}


def _through(node: Node, place: int, split: Split) -> Split | None:
    """The split of a node's result that follows from that of one input."""
    op, params, axis = node.op, node.params, split.axis
    before, after = node.inputs[place].shape, node.outputs[0].shape
    moved: int | None = None
    if op is SLICE:
        return split._of_rows(params["region"][axis].start, params["region"][axis].step)
    if op is PLACE and place:
        rows = params["regions"][place - 1][axis]
        return split._of_rows(-rows.start / rows.step, 1 / rows.step)
    if op is STENCIL:
        return split._of_rows((params["window"][axis] - 1) / 2, 1)
    if op in (PLACE, SCATTER, ENSURE) and not place:
        return split
    if op is GATHER and place:
        return split
    if op is PERMUTE:
        moved = params["axes"].index(axis)
    elif op is RESHAPE:
        moved = surviving_axes(before, after).get(axis)
    elif isinstance(op, Reduction) and axis not in params["axes"]:
        moved = axis - sum(other < axis for other in params["axes"])
    elif isinstance(op, Elementwise) or op in (BROADCAST, GATHER, SCATTER):
        # Counted from the last, the axes that are not looked up stay where they are.
        first: dict[Op, int] = {GATHER: len(node.inputs) - 1, SCATTER: len(node.inputs[-1].shape)}
        if axis >= first.get(op, 0) and before[axis] == after[axis - len(before)]:
            moved = axis - len(before) + len(after)
    return None if moved is None else split._replace(axis=moved)


def _of_results(node: Node, given: Splits) -> Sequence[Split | None]:
    op, params, result = node.op, node.params, node.outputs[0]
    if op is LOOP:
        return [*settled(params["body"], given)[1 + params["constants"] :], None, None]
    if op is SWEEP:
        return of_sweep(params, given)[1][-len(node.outputs) :]
    if op is COND:
        branches = [map(splits_of(g, given).get, g.outputs) for g in params["graphs"]]
        return [*map(_best, zip(*branches, strict=True))]
    if len(node.outputs) > 1 or not result.type.size:
        return [None] * len(node.outputs)
    if op is SPLIT:
        return [Split.even(result.shape, len(result.shape) + params["axis"])]
    best = _best(split and _through(node, place, split) for place, split in enumerate(given))
    return [best and best._replace(weight=min(best.weight, result.type.size))]


def splits_of(graph: Graph, given: Splits) -> dict[Value, Split | None]:
    found = dict(zip(graph.inputs, given, strict=True))
    for node in graph.nodes:
        made = _of_results(node, tuple(found[value] for value in node.inputs))
        found.update(zip(node.outputs, made, strict=True))
    return found


def settled(body: Graph, given: Splits) -> Splits:
    """The splits of a body's inputs, of which the last are its carry, over any number of trips."""
    fixed = len(given) - len(body.outputs)
    while True:
        found = splits_of(body, given)
        pairs = zip(given[fixed:], [found[value] for value in body.outputs], strict=True)
        before, given = given, (*given[:fixed], *map(_best, pairs))
        if given == before:
            return given


def of_sweep(params: Params, given: Splits) -> tuple[Splits, Splits]:
    """The splits of the inputs of a sweep's two graphs."""
    advance, back, kept = params["advance"], params["back"], params["kept"]
    count, fixed = len(advance.inputs), len(advance.inputs) - len(kept)
    forward = settled(advance, given[:count])
    state = given[count:][: len(back.outputs)]
    return forward, settled(back, (*forward[:fixed], *chosen(forward[fixed:], kept), *state))


def combination(node: Node, splits: dict[Value, Split | None]) -> Callable[..., object] | None:
    """If each rank has only a part of this node's result, the function that joins two parts."""
    split = splits[node.inputs[0]] if node.inputs else None
    if split is None or splits[node.outputs[0]] is not None:
        return None
    if isinstance(node.op, Reduction):
        return node.op.combine.function
    return np.add if node.op is GATHER else None


@functools.lru_cache(maxsize=2048)
def asks_for_ranks(graph: Graph) -> bool:
    """Whether it holds a map or a split, at any depth."""
    return any(
        node.op in (EACH, SPLIT) or any(map(asks_for_ranks, node.graphs)) for node in graph.nodes
    )
