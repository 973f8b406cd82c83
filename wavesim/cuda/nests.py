"""A plan's kernels as the GPU takes them: each a nest that one pattern of threads can run."""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from wavesim.compiler.access import Box, Coordinate, identity, overlap, whole_box
from wavesim.compiler.kernel import (
    Address,
    Body,
    Bound,
    Kernel,
    Load,
    Operation,
    Position,
    Store,
    Term,
    terms_of,
)
from wavesim.compiler.sparse import RIM
from wavesim.core.graph import Shape, Value
from wavesim.ops.elementwise import AND
from wavesim.ops.indexed import SCATTER
from wavesim.ops.movement import squeezed
from wavesim.ops.reductions import Reduction

Item = tuple[Coordinate | None, ...]  # None where the coordinate is known only at run time.


class Use(NamedTuple):
    """The items of `array` that a nest reads or writes at the positions in `box`."""

    array: Value
    item: Item
    box: Box


class Points(NamedTuple):
    """The first `axes` of a nest run over `count` points of `field`, which `order` sorts."""

    field: Value
    order: Value
    count: int  # type: ignore[assignment]
    axes: int
    are_cells: bool  # Whether they have an index for every axis of the field.


def item_of(address: Address) -> Item:
    return tuple(
        Coordinate(c.axis, 1, 0) if isinstance(c, Position) else None if isinstance(c, Term) else c
        for c in address
    )


def guarded_box(guard: Term, box: Box) -> Box | None:
    """The part of `box` where `guard` holds, if that tests nothing but the position."""
    ends, parts = list(box), [guard]
    for term in parts:  # Grows as it goes.
        parts += term.parts
        if isinstance(term, Bound):
            low, high = ends[term.axis]
            ends[term.axis] = (
                (low, min(high, term.limit)) if term.upper else (max(low, term.limit), high)
            )
        elif not isinstance(term, Operation) or term.template != AND.template:
            return None
    return tuple(ends)


@dataclasses.dataclass(frozen=True, eq=False)
class Nest:
    """As `Kernel`, but with a `base` there may be more results after the one that starts as that.

    With `parts`, a reduction leaves that many partial results, on a first axis.
    """

    space: Shape
    within: Callable[[Box], Body]
    core: Box
    boxes: dict[tuple[Value, Address | None], Box]  # Where each read is needed.
    base: Value | None = None
    points: Points | None = None
    parts: int = 1

    @cached_property
    def body(self) -> Body:
        return self.within(whole_box(self.space))

    @property
    def results(self) -> list[Value]:
        return [store.array for store in self.body.stores]

    def box_of(self, load: Load) -> Box:
        whole = whole_box(self.space)
        box = overlap(self.boxes.get((load.array, load.address), whole), whole)
        return box if load.guard is None else overlap(box, guarded_box(load.guard, whole) or box)

    @cached_property
    def inner(self) -> Box:
        """The core, and as much more as leaves out only thin rims. Strips in it are branches."""
        bounds = [term for term in terms_of(self.body) if isinstance(term, Bound)]
        box = []
        for axis, (size, (low, high)) in enumerate(zip(self.space, self.core, strict=True)):
            cuts = {0, size, *(bound.limit for bound in bounds if bound.axis == axis)}
            first = max(cut for cut in cuts if cut <= RIM) if low > RIM else low
            stop = min(cut for cut in cuts if cut >= size - RIM) if high < size - RIM else high
            box.append((first, stop))
        return tuple(box)

    @cached_property
    def reads(self) -> list[Use]:
        loads = [term for term in terms_of(self.body) if isinstance(term, Load)]
        found = [Use(load.array, item_of(load.address), self.box_of(load)) for load in loads]
        if self.points is not None:
            found.append(Use(self.points.order, (None,), whole_box(self.space)))
        return list(dict.fromkeys(found))

    @cached_property
    def writes(self) -> list[Use]:
        return [Use(s.array, item_of(s.address), whole_box(self.space)) for s in self.body.stores]

    @cached_property
    def sources(self) -> list[Value]:
        return list(dict.fromkeys(use.array for use in self.reads))

    @cached_property
    def shared_axes(self) -> tuple[int, ...]:
        """The axes along which different positions may write one item."""
        return max(map(self._dropped, self.body.stores), key=len)

    def _dropped(self, store: Store) -> tuple[int, ...]:
        named = {c.axis for c in item_of(store.address) if c is not None}
        return tuple(axis for axis in range(len(self.space)) if axis not in named)

    @property
    def reduces(self) -> bool:
        return self.base is None and bool(self.shared_axes)

    def can_overwrite(self, source: Value, result: Value) -> bool:
        """Whether each position reads only the item of `source` that it then writes in `result`."""
        here = identity(result.shape)
        return (
            source.type == result.type
            and squeezed(result.shape) == self.space
            and all(use.item == here for use in self.reads if use.array is source)
        )

    def only(self, results: Iterable[Value]) -> Nest:
        """The part of this nest that stores these."""
        wanted = set(results)

        def within(box: Box) -> Body:
            return Body(tuple(s for s in self.within(box).stores if s.array in wanted))

        base = self.base if self.results[0] in wanted else None
        return dataclasses.replace(self, within=within, base=base)

    def split(self, key: Callable[[Store], Hashable]) -> list[Nest]:
        groups = defaultdict(list)
        for store in self.body.stores:
            groups[key(store)].append(store.array)
        return [self] if len(groups) == 1 else [*map(self.only, groups.values())]

    def by_reduction(self) -> list[Nest]:
        """Nests that each reduce along one set of axes. Plain stores go with any of them."""
        return self.split(lambda store: self._dropped(store) or self.shared_axes)


def _updates(result: Value) -> bool:
    return result.made_by(SCATTER) is not None


def _is_whole(result: Value, kernel: Kernel) -> bool:
    return kernel.base is None and squeezed(result.shape) == kernel.space


def nest_of(kernel: Kernel) -> Nest:
    boxes = {(array, item): box for array, item, box in kernel.reads}
    points = None
    if kernel.order is not None:
        node = kernel.results[0].node
        assert node is not None
        shape, looked_up = node.params["points"], node.inputs[1].node
        field = looked_up.inputs[0] if node.params["looks"] and looked_up else kernel.results[0]
        are_cells = field is not kernel.results[0] or len(node.inputs) == 3 + len(field.shape)
        points = Points(field, kernel.order, math.prod(shape), len(squeezed(shape)), are_cells)

    @functools.cache
    def within(box: Box) -> Body:
        # A reduction along axes of size 1 has nothing to combine. The base's result goes first.
        return Body(
            tuple(
                s._replace(combine=None) if _is_whole(s.array, kernel) else s
                for s in sorted(kernel.within(box).stores, key=lambda s: not _updates(s.array))
            )
        )

    return Nest(kernel.space, within, kernel.core, boxes, kernel.base, points)  # type: ignore[arg-type]


def copying(source: Value, target: Value, combine: Reduction | None = None) -> Nest:
    """A nest that copies `source`, or with `combine` reduces it along its first axis."""
    space, index = squeezed(source.shape), identity(source.shape)
    load = Load(source.dtype, frozenset(range(len(space))), source, index, None)
    body = Body((Store(target, index[combine is not None :], load, combine),))
    return Nest(space, lambda _: body, whole_box(space), {})
