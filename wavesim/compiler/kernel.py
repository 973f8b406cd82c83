"""Kernels: a box of positions, and the scalar work at each. Nothing here knows of a target."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wavesim.compiler.access import Box, Coordinate, identity
from wavesim.core.graph import Shape, Value
from wavesim.ops.reductions import Reduction


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """A scalar that may vary along `axes` of the kernel. Equal terms are one object."""

    dtype: np.dtype
    axes: frozenset[int]

    @property
    def parts(self) -> tuple["Term", ...]:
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


def terms_of(stores: Iterable[Store]) -> list[Term]:
    """Every term that `stores` need, each after its parts."""
    done: dict[Term, None] = {}
    pending = [t for store in stores for t in (store.term, *store.address) if isinstance(t, Term)]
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
    """A loop nest over `space`.

    `guarded` is right everywhere, even a little past the end of the last axis. `interior` does the
    same inside `box`, with no guards. With a `base`, the one result starts as that array.
    """

    space: Shape
    guarded: tuple[Store, ...]
    interior: tuple[Store, ...] | None
    box: Box
    base: Value | None
    reason: str | None

    @property
    def results(self) -> list[Value]:
        return [store.array for store in self.guarded]

    @cached_property
    def loads(self) -> list[Load]:
        stores = itertools.chain(self.guarded, self.interior or ())
        return [term for term in terms_of(stores) if isinstance(term, Load)]

    @cached_property
    def sources(self) -> list[Value]:
        return list(dict.fromkeys(load.array for load in self.loads))

    @cached_property
    def cost(self) -> int:
        """Roughly the operations at each position of the interior."""
        terms = self._innermost()
        return len(self.guarded) + sum(getattr(term, "cost", 1) for term in terms)

    def _innermost(self) -> Iterator[Term]:
        terms = terms_of(self.interior or self.guarded)
        return (term for term in terms if len(self.space) - 1 in term.axes)

    @property
    def work(self) -> int:
        return math.prod(self.space) * self.cost

    @property
    def is_parallel(self) -> bool:
        """Whether positions that differ along the first axis write to different places."""
        return all(
            any(isinstance(c, Coordinate) and c.axis == 0 for c in store.address)
            for store in self.guarded
        )

    def can_overwrite(self, source: Value, result: Value) -> bool:
        """Whether `result` may take the memory of `source`, if nothing else needs that."""
        here = identity(result.shape)
        (store,) = [store for store in self.guarded if store.array is result]
        return (
            source.type == result.type
            and store.combine is None
            and all(load.address == here for load in self.loads if load.array is source)
        )


def number(value: Any, dtype: np.dtype) -> bytes:
    return np.array(value, dtype).tobytes()
