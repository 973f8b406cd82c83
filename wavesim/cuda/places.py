"""Where a step's arrays and nests lie on one common grid, that of its largest nest.

Any placing gives right results. A good one puts each nest beside the cells that it touches.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wavesim.compiler.access import Box, Coordinate, volume, whole_box
from wavesim.core.graph import Shape, Value
from wavesim.cuda.nests import Item, Nest, Use


class Spot(NamedTuple):
    """Along one axis of the grid: the own `axis` that runs there, if any, and where it starts."""

    axis: int | None
    origin: int


Place = tuple[Spot, ...]
Thing = Value | Nest


def domain(thing: Thing) -> Shape:
    """What is cut into tiles. For a nest over points, that is the field which they lie in."""
    if isinstance(thing, Value):
        return thing.shape
    return thing.space if thing.points is None else thing.points.field.shape


def uses_of(nest: Nest, uses: Iterable[Use]) -> list[Use]:
    """These uses as functions of the position in the nest's domain."""
    if nest.points is None:
        return list(uses)
    field, box = nest.points.field, whole_box(domain(nest))
    here = tuple(Coordinate(axis, 1, 0) for axis in range(len(box)))
    return [
        Use(array, here if array is field else (None,) * len(array.shape), box)
        for array in dict.fromkeys(use.array for use in uses)
    ]


def _shift(uses: Sequence[Use], axis: int) -> int:
    """An array's coordinate minus the nest's position, in the middle of these uses."""
    shifts = []
    for _, item, box in uses:
        c = item[axis]
        assert c is not None
        shifts.append((c.step - 1) * (sum(box[c.axis]) // 2) + c.offset if c.step else c.offset)
    return sum(shifts) // len(shifts)


def _of_array(nest: Place, uses: Sequence[Use]) -> Place:
    along = {c.axis: axis for axis, c in enumerate(uses[0].item) if c is not None and c.step}
    return tuple(
        Spot(along[axis], origin - _shift(uses, along[axis]))
        if axis in along
        else Spot(None, origin + (0 if axis is None else sum(uses[0].box[axis]) // 2))
        for axis, origin in nest
    )


def _of_nest(array: Place, uses: Sequence[Use]) -> Place:
    spots = []
    for axis, origin in array:
        c = None if axis is None else uses[0].item[axis]
        if axis is None or c is None:
            spots.append(Spot(None, origin))
        else:
            spots.append(Spot(c.axis if c.step else None, origin + _shift(uses, axis)))
    return tuple(spots)


def _widest(uses: Sequence[Use]) -> list[Use]:
    """The uses with the largest box that run along the same axes."""

    def rank(use: Use) -> tuple[int, list[tuple[int, int]]]:
        return volume(use.box), [(-2, 0) if c is None else c[:2] for c in use.item]

    return [use for use in uses if rank(use) == max(map(rank, uses))]


class Places:
    """The place of each nest and of the arrays that vary. `alike` pairs arrays that share one."""

    def __init__(
        self, nests: Sequence[Nest], varying: set[Value], alike: Iterable[tuple[Value, Value]]
    ) -> None:
        links: dict[Thing, list[tuple[int, Thing, list[Use]]]] = defaultdict(list)
        for a, b in alike:
            links[a].append((1 << 62, b, []))
            links[b].append((1 << 62, a, []))
        self._uses = {nest: uses_of(nest, [*nest.writes, *nest.reads]) for nest in nests}
        for nest, uses in self._uses.items():
            for array in dict.fromkeys(use.array for use in uses if use.array in varying):
                widest = _widest([use for use in uses if use.array is array])
                cells = min(volume(widest[0].box), array.type.size)
                links[nest].append((2 * cells + (array in nest.results), array, widest))
                links[array].append((2 * cells + (array in nest.results), nest, widest))
        main = max(nests, key=lambda nest: volume(whole_box(nest.space)) * (nest.points is None))
        self.grid: Shape = main.space
        self.of: dict[Thing, Place] = {}
        count = itertools.count()
        start = tuple(Spot(k, 0) for k in range(len(self.grid)))
        pending: list[tuple[int, int, Thing, Place]] = [(0, next(count), main, start)]
        while pending:  # Along the heaviest links first.
            _, _, thing, place = heapq.heappop(pending)
            if self.of.setdefault(thing, place) is place:
                for weight, other, uses in links.pop(thing, ()):
                    derive = _of_array if isinstance(thing, Nest) else _of_nest
                    there = derive(place, uses) if uses else place
                    heapq.heappush(pending, (-weight, next(count), other, there))
        things: list[Thing] = [*nests, *varying]
        for thing in things:
            self.of.setdefault(thing, (Spot(None, 0),) * len(self.grid))
        self._varying, self.rings = varying, set(range(len(self.grid)))
        self.rings = {axis for axis in self.rings if self._is_ring(axis)}

    def periods(self, thing: Thing) -> list[int]:
        """For each of its axes, the length of the ring that it runs round, or 0."""
        around = {self.of[thing][axis].axis: self.grid[axis] for axis in self.rings}
        return [around.get(axis, 0) for axis in range(len(domain(thing)))]

    def turned(self, nest: Nest, array: Value, item: Item, box: Box) -> Item:
        """`item`, in which a cell at the far end of a ring is the neighbour that it stands for."""
        for axis in self.rings:
            item = self._turned(nest, Use(array, item, box), axis)
        return item

    def _turned(self, nest: Nest, use: Use, axis: int) -> Item:
        (own, start), (along, origin) = self.of[nest][axis], self.of[use.array][axis]
        c = None if along is None else use.item[along]
        if own is None or along is None or c is None:
            return use.item
        low, high = use.box[own]
        if c.step == 0 and high - low == 1:
            c = Coordinate(own, 1, c.offset - low)
        if (c.axis, c.step) == (own, 1):
            c = c.mapped(1, -self.grid[axis] * round((origin + c.offset - start) / self.grid[axis]))
        return (*use.item[:along], c, *use.item[along + 1 :])

    def _is_ring(self, axis: int) -> bool:
        """Whether some read crosses the ends of this axis, and every use can follow it round."""
        crosses = False
        for nest, uses in self._uses.items():
            own = self.of[nest][axis].axis
            for use in (use for use in uses if use.array in self._varying):
                along, item = self.of[use.array][axis].axis, self._turned(nest, use, axis)
                if along is not None and use.array.shape[along] > self.grid[axis]:
                    return False
                named = {k: c.step for k, c in enumerate(item) if c and c.step and c.axis == own}
                written = use.array in nest.results and (own, along) != (None, None)
                if (named or written) and named != {along: 1}:
                    return False
                if named and along is not None and own is not None:
                    plain, turned, first = use.item[along], item[along], use.box[own][0]
                    if plain is not None and turned is not None:
                        crosses |= plain.offset + plain.step * first != turned.offset + first
            if own is not None and domain(nest)[own] > self.grid[axis]:
                return False
        return crosses
