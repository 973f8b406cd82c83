"""Kernels: a box of positions, and the scalar work at each. Nothing here knows of a target."""

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavesim.compiler.access import Box, Coordinate, Index, identity, whole_box
from wavesim.core.graph import Shape, Value
from wavesim.ops.movement import squeezed
from wavesim.ops.reductions import Reduction

_GRAIN = 2048


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """A scalar that may vary along `axes` of the kernel. Equal terms are one object."""

    dtype: np.dtype
    axes: frozenset[int]

    @property
    def parts(self) -> tuple[Term, ...]:
        return ()


@dataclasses.dataclass(frozen=True, eq=False)
class Number(Term):
    data: bytes

    @property
    def is_zero(self) -> bool:
        return not any(self.data)


@dataclasses.dataclass(frozen=True, eq=False)
class Position(Term):
    axis: int


@dataclasses.dataclass(frozen=True, eq=False)
class Bound(Term):
    """Whether the position along `axis` is at least `limit`, or with `upper`, below it."""

    axis: int
    upper: bool
    limit: int


@dataclasses.dataclass(frozen=True, eq=False)
class Operation(Term):
    template: str  # As in the op table.
    operands: tuple[Term, ...]
    cost: int

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.operands


@dataclasses.dataclass(frozen=True, eq=False)
class Recent(Term):
    """What one of the body's `windows` holds `shift` positions along the last axis."""

    window: int
    shift: int


Address = tuple[Coordinate | Term, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Load(Term):
    """An item of `array`. Where `guard` is false, memory is not touched and the result is zero."""

    array: Value
    address: Address
    guard: Term | None

    @property
    def parts(self) -> tuple[Term, ...]:
        return tuple(part for part in (*self.address, self.guard) if isinstance(part, Term))


class Store(NamedTuple):
    """Write `term` to `array`, or with `combine`, fold it into what is there."""

    array: Value
    address: Address
    term: Term
    combine: Reduction | None = None


class Body(NamedTuple):
    """The work at one vector of positions.

    A value that is read at several shifts along the last axis is computed once, one vector ahead,
    as one of `windows`. The shifted values are then shuffled out of its last three vectors.
    """

    stores: tuple[Store, ...]
    windows: tuple[Term, ...] = ()


class Vectors(NamedTuple):
    """What the choice of a kernel's bodies needs to know of where it will run."""

    lanes: int
    slow_shifts: bool
    costly_guards: bool  # Whether even a small kernel is worth more code to be rid of them.


class Segment(NamedTuple):
    """A body for the vectors of a row up to `stop`. A `ragged` one may pass the row's end."""

    stop: int
    body: Body
    ragged: bool


class Interior(NamedTuple):
    """The rows in `box`, cut into segments that each have only the guards they need."""

    box: Box
    warm_ups: tuple[Body, ...]  # Fill the windows, at the vectors before a row starts.
    segments: tuple[Segment, ...]


class Touch(NamedTuple):
    """The items of `array` used at the positions in `box`. With no `item`, it could be any."""

    array: Value
    item: Index | None
    box: Box


def terms_of(body: Body) -> list[Term]:
    """Every term that `body` needs, each after its parts."""
    done: dict[Term, None] = {}
    pending = [*body.windows]
    pending += [t for s in body.stores for t in (s.term, *s.address) if isinstance(t, Term)]
    pending.reverse()
    while pending:
        missing = [part for part in pending[-1].parts if part not in done]
        if missing:
            pending += reversed(missing)
        else:
            done[pending.pop()] = None
    return list(done)


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """A loop nest over `space`, cut into tasks along its first axis.

    `guarded` is right everywhere, even a little past the end of the last axis. `interiors` gives
    quicker bodies for a target's vectors; a row takes the first that holds it. `within`
    gives the body for any box, which for `core` has no guards. With a `base`, the one result starts
    as that array. With an `order`, a task is the points that lie in one row of `indexed`.
    """

    space: Shape
    guarded: Body
    interiors: Callable[[Vectors], list[Interior]]
    within: Callable[[Box], Body]
    core: Box
    reads: tuple[Touch, ...]
    cost: int  # Roughly the operations at each position.
    reason: str | None
    base: Value | None = None
    order: Value | None = None
    indexed: Value | None = None

    @cached_property
    def writes(self) -> list[Touch]:
        touches = []
        for array, address, *_ in self.guarded.stores:
            fixed = tuple(c for c in address if isinstance(c, Coordinate))
            touches.append(Touch(array, fixed if fixed == address else None, whole_box(self.space)))
        return touches

    @property
    def results(self) -> list[Value]:
        return [touch.array for touch in self.writes]

    @property
    def plain_results(self) -> list[Value]:
        """Those of which it writes each item once, and reads none."""
        is_nest = self.base is None and self.order is None
        return [store.array for store in self.guarded.stores if is_nest and store.combine is None]

    @cached_property
    def sources(self) -> list[Value]:
        return list(dict.fromkeys(touch.array for touch in self.reads))

    @property
    def work(self) -> int:
        return math.prod(self.space) * self.cost

    @property
    def is_parallel(self) -> bool:
        """Whether different tasks write to different places."""
        return self.order is not None or all(
            any(isinstance(c, Coordinate) and c.axis == 0 for c in store.address)
            for store in self.guarded.stores
        )

    @cached_property
    def grain(self) -> int:
        """The positions of the first axis in one task: one, unless that axis runs along a row."""
        down_a_column = any(
            item is not None and len(squeezed(array.shape)) > 1 and item[row_axis(array)].axis == 0
            for array, item, _ in (*self.reads, *self.writes)
        )
        return _GRAIN if len(self.space) == 1 and self.order is None and not down_a_column else 1

    @property
    def tasks(self) -> int:
        if self.indexed is not None:
            return self.indexed.shape[0]
        return -(-self.space[0] // self.grain) if self.is_parallel else 1

    def can_overwrite(self, source: Value, result: Value) -> bool:
        """Whether `result` may take the memory of `source`, if nothing else needs that."""
        here = identity(result.shape)
        (store,) = [store for store in self.guarded.stores if store.array is result]
        return (
            source.type == result.type
            and store.combine is None
            and all(touch.item == here for touch in self.reads if touch.array is source)
        )


def row_axis(array: Value) -> int:
    """The axis that counts an array's rows: the first that is longer than 1."""
    return next(axis for axis, size in enumerate(array.shape) if size > 1)


def number(value: Any, dtype: np.dtype) -> bytes:
    return np.array(value, dtype).tobytes()
