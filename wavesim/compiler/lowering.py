"""From a graph to its plan: a kernel for each fused group, and the nodes that run by themselves."""

import dataclasses
import functools
import itertools
import math
from typing import NamedTuple

from wavesim.compiler.access import Box, volume, whole_box
from wavesim.compiler.fusion import ON_CPU, Group, Prices, fuse
from wavesim.compiler.kernel import Body, Interior, Kernel, Segment, Touch, Vectors, terms_of
from wavesim.compiler.points import PICK, parts
from wavesim.compiler.rounding import before_jumps
from wavesim.compiler.terms import Builder, Needs, Terms
from wavesim.core.graph import Graph, Node
from wavesim.ops.indexed import GATHER

_SMALLEST_INTERIOR = 2048  # Cells; below this more copies of the code are not worth compiling.
_SHORTEST_UNGUARDED = 5  # Vectors in a row, which is enough for the same if guards are costly.
_WIDE_RIM = 1 / 32  # Of the rows; with every guard, one takes five times as long as an inner one.
_NARROWEST_WINDOWED = 4  # Vectors in a row; filling the windows costs about two.


class Plan(NamedTuple):
    graph: Graph
    steps: list[Kernel | Node]


@functools.lru_cache(maxsize=256)
def plan(graph: Graph, prices: Prices = ON_CPU) -> Plan:
    """The steps of an optimised graph."""
    groups = fuse(graph, prices)
    exact = before_jumps(graph) if prices.contracts else ()
    return Plan(graph, [_step(dataclasses.replace(group, exact=exact)) for group in groups])


def _step(group: Group) -> Kernel | Node:
    if group.space is None:
        assert group.node is not None
        return group.node
    space, terms = group.space, Terms()
    needs = Needs(group, whole_box(space))
    # Reaching past the last axis gives each load the guard that a part-filled vector needs.
    builder = Builder(needs, terms, whole_box((*space[:-1], space[-1] + 1) if space else ()))
    guarded = builder.body()
    box = tuple(map(_longest_run, builder.cuts, space, strict=True))

    def within(region: Box) -> Body:
        return Builder(needs, terms, region).body()

    inner = [t for t in terms_of(within(box)) if len(space) - 1 in t.axes]
    cost = len(guarded.stores) + sum(getattr(term, "cost", 1) for term in inner)

    reads = [Touch(v, index, at) for v, uses in group.loaded.items() for index, at in uses.items()]
    whole = [node.inputs[0] for v in group.computed if (node := v.made_by(GATHER))]
    base = order = indexed = None
    if group.node is not None:
        base, order, _ = parts(group.node)
        if order is not None:
            whole, indexed = [*whole, order], group.stored[0]
        if group.node.op is PICK:
            whole, indexed, base = [*whole, base], base, None
    reads += [Touch(array, None, whole_box(space)) for array in whole]
    has_inside = order is None and 8 * volume(box[:-1]) >= math.prod(space[:-1])
    boxes = [box[:-1]] if has_inside and space else []
    rim = (math.prod(space[:-1]) - volume(box[:-1])) * math.prod(space[-1:])
    if boxes and rim >= max(_SMALLEST_INTERIOR, _WIDE_RIM * math.prod(space)):
        boxes.append(whole_box(space[:-1]))

    @functools.cache
    def interiors(vectors: Vectors) -> list[Interior]:
        long_rows = math.prod(space[-1:]) >= _SHORTEST_UNGUARDED * vectors.lanes
        if math.prod(space) < _SMALLEST_INTERIOR and not (vectors.costly_guards and long_rows):
            return []
        return [_interior(group, terms, rows, vectors) for rows in boxes]

    return Kernel(
        space,
        guarded,
        interiors,
        within,
        box,
        tuple(reads),
        cost,
        group.reason,
        base,
        order,
        indexed,
    )


def _longest_run(cuts: set[int], size: int) -> tuple[int, int]:
    ends = sorted({0, size} | {cut for cut in cuts if 0 < cut < size})
    return max(itertools.pairwise(ends), key=lambda pair: pair[1] - pair[0])


def _interior(group: Group, terms: Terms, rows: Box, vectors: Vectors) -> Interior:
    assert group.space
    size, lanes = group.space[-1], vectors.lanes
    sliding = lanes > 1 and size >= _NARROWEST_WINDOWED * lanes
    needs = Needs(group, (*rows, (0, size)), vectors if sliding else None)
    cuts: set[int] = set()

    def body(start: int, stop: int, stores: bool = True) -> Body:
        ahead = Builder(needs, terms, (*rows, (start, stop)), ahead=True)
        made = Body((), ahead.windows(needs.windows))
        cuts.update(ahead.cuts[-1])
        if stores:
            now = Builder(needs, terms, (*rows, (start, stop)))
            made = now.body(made.windows)
            cuts.update(now.cuts[-1])
        return made

    whole_row = body(0, size + 1)
    low, high = _longest_run(cuts, size)
    start, stop = -(-low // lanes) * lanes, high // lanes * lanes
    segments = [Segment(size, whole_row, True)]
    if start < stop:
        segments = [Segment(start, body(0, start), False)] if start else []
        segments += [Segment(stop, body(start, stop), False)]
        # With an inner cell in its region, the last body is the same for rows of any length.
        segments += [Segment(size, body(min(stop, high - 1), size + 1), True)]
    # A task of a kernel with one axis may start anywhere along it.
    regions = [(-2 * lanes, -lanes), (-lanes, 0)] if rows else [(-2 * lanes, size + 1)] * 2
    warm_ups = tuple(body(*region, stores=False) for region in regions if needs.windows)
    return Interior(rows, warm_ups, tuple(segments))
