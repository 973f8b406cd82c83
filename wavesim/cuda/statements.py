"""The CUDA statements for a nest's body at a thread's position, or at a short run of positions."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.compiler.access import Box, volume, whole_box
from wavesim.compiler.kernel import (
    Address,
    Bound,
    Load,
    Number,
    Operation,
    Position,
    Store,
    Term,
    terms_of,
)
from wavesim.core.graph import Shape, Value
from wavesim.cuda.branches import Fork, Line, branched
from wavesim.cuda.expressions import Typed, c_type, expression, literal, stored_type
from wavesim.cuda.nests import Item, Nest, guarded_box, item_of
from wavesim.ops.elementwise import WHERE

_STRIP = 32  # Cells; in a nest so thin, nearly every warp touches the rim.
_FAR = 1 << 62
_NARROW = 1 << 30  # Items; below this a position and an offset fit an int.


def strides_of(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def index_type(count: int) -> str:
    return "int" if count < _NARROW else "long long"


def unravelled(number: str, names: Sequence[str], shape: Shape, kind: str = "int") -> list[str]:
    """Declarations of the coordinates of a flat position. The first is not wrapped."""
    lines = []
    for place, (name, size, stride) in enumerate(zip(names, shape, strides_of(shape), strict=True)):
        wrap = f" % {max(size, 1)}" if place else ""
        lines.append(f"const {kind} {name} = (unsigned {kind})({number}) / {max(stride, 1)}{wrap};")
    return lines


class Memory(NamedTuple):
    """Where an array is. A `window` holds part of it in shared memory, at unwrapped positions."""

    pointer: str
    strides: Shape
    constant: bool = False  # Whether nothing writes it during the launch.
    window: bool = False


class Statements:
    """Positions are the variables `p0`, `p1` and so on, and in windows `q0`, `q1` if `turned` is
    given. That gives an item's coordinates in its window.
    """

    def __init__(
        self,
        nest: Nest,
        memory: Mapping[Value, Memory],
        turned: Callable[[Value, Item, Box], Item] | None = None,
    ) -> None:
        self._nest, self._memory, self._turned = nest, memory, turned
        self._lines: dict[tuple[str, str], Line] = {}
        self._shift, self._wanted, self._passing = (0, 0), "", False

    def _named(self, kind: str, text: str, fork: Fork | None = None, key: str = "") -> str:
        """Equal expressions share a variable, which is how a run of positions shares its loads."""
        line = Line(f"v{len(self._lines)}", kind, text, fork)
        return self._lines.setdefault((kind, key or text), line).name

    def _ahead(self, axis: int) -> int:
        return self._shift[1] * (axis == self._shift[0])

    def _bound(self, axis: int, upper: bool, limit: int) -> str:
        return self._named("bool", f"p{axis} {'<' if upper else '>='} {limit - self._ahead(axis)}")

    def _place(self, array: Value, address: Address, box: Box, known: Mapping[Term, str]) -> str:
        memory, item, name = self._memory[array], item_of(address), "p"
        if memory.window and self._turned is not None:
            item, name = self._turned(array, item, box), "q"
        kind = index_type(array.type.size)
        parts, offset = [], 0
        for c, given, stride, size in zip(item, address, memory.strides, array.shape, strict=True):
            if c is None and stride:
                # A check in a loop is reported after the loop, so a bad index must do no harm.
                index = known[given]  # type: ignore[index]
                parts.append(f"((unsigned long long){index} < {size} ? {index} : 0) * {stride}")
            elif c is not None:
                offset += stride * (c.offset + c.step * self._ahead(c.axis))
                parts += [f"({kind}){name}{c.axis} * {c.step * stride}"] if c.step else []
        row = f"{memory.pointer} + ({' + '.join(parts) or 0})"
        return f"{self._named(stored_type(array.dtype) + '*', row)}[{offset}]"

    def _load(self, load: Load, region: Box, known: Mapping[Term, str]) -> str:
        box = self._nest.box_of(load)
        text = self._place(load.array, load.address, box, known)
        text = f"__ldg(&{text})" if self._memory[load.array].constant else text
        guards = [
            self._bound(axis, upper, limits[upper])
            for axis, (limits, given) in enumerate(zip(box, region, strict=True))
            for upper in (False, True)
            if (limits[1] < given[1] if upper else limits[0] > given[0])
        ]
        kind, key = c_type(load.dtype), " ".join([*guards, text])
        # Only what every position reads is sure to have spare rows in its window.
        guards += [self._wanted] if self._wanted and (guards or self._passing) else []
        return self._named(kind, f"{' && '.join(guards)} ? {text} : 0" if guards else text, key=key)

    def _term(self, term: Term, region: Box, known: Mapping[Term, str]) -> str:
        if isinstance(term, Number):
            return literal(np.frombuffer(term.data, term.dtype)[0], term.dtype)
        if isinstance(term, Bound):
            return self._bound(term.axis, term.upper, term.limit)
        if isinstance(term, Load):
            return self._load(term, region, known)
        if isinstance(term, Position):
            text = f"p{term.axis} + {self._ahead(term.axis)}"
        else:
            assert isinstance(term, Operation)
            operands = [Typed(known[operand], operand.dtype) for operand in term.operands]
            text = expression(term.template, operands, term.dtype)
        return self._named(c_type(term.dtype), text, self._fork(term, known))

    def _fork(self, term: Term, known: Mapping[Term, str]) -> Fork | None:
        if not isinstance(term, Operation) or term.template != WHERE.template:
            return None
        guard, inside, outside = term.operands
        box = guarded_box(guard, ((-_FAR, _FAR),) * len(self._nest.space))
        if box is None:
            return None
        moved = [(low - self._ahead(k), high - self._ahead(k)) for k, (low, high) in enumerate(box)]
        return Fork(tuple(moved), known[inside], known[outside])

    def evaluate(self, region: Box, axis: int = 0, ahead: int = 0) -> list[tuple[Store, str, str]]:
        """Compute the body at a position in `region`. Gives each store's place and value."""
        self._shift = axis, ahead
        body, known = self._nest.within(region), dict[Term, str]()
        for term in terms_of(body):
            known[term] = self._term(term, region, known)
        whole = whole_box(self._nest.space)
        return [
            (s, self._place(s.array, s.address, whole, known), known[s.term]) for s in body.stores
        ]

    def code(self, region: Box, after: Sequence[str]) -> list[str]:
        """What has been evaluated, and then `after`."""
        return branched([*self._lines.values()], after, region)

    def run(
        self, region: Box, axis: int = 0, count: int = 1, end: str = "", passing: bool = False
    ) -> list[str]:
        """A block for `count` positions along `axis`, of which only those before `end` store.

        With `passing`, the others may lie outside `region`.
        """
        stores, self._passing = [], passing
        for ahead in range(count):
            self._wanted = f"{ahead} < {end}" if end and ahead else ""
            guard = self._wanted and f"if ({self._wanted}) "
            for store, place, value in self.evaluate(region, axis, ahead):
                adds = store.combine is not None and self._nest.base is not None
                stores.append(
                    f"{guard}{place} = {combined(store, place, value) if adds else value};"
                )
        return ["{", *self.code(region, stores), "}"]


def combined(store: Store, left: str, right: str) -> str:
    assert store.combine is not None
    dtype = store.term.dtype
    return expression(
        store.combine.combine.template, [Typed(left, dtype), Typed(right, dtype)], dtype
    )


def stencil_axis(nest: Nest) -> int:
    """The axis, but the last, along which neighbouring positions share the most reads."""

    def shifts(axis: int) -> int:
        along = [(u.array, c) for u in nest.reads for c in u.item if c and c.axis == axis]
        return len(set(along)) - len({array for array, _ in along})

    return max(range(len(nest.space) - 1), key=lambda axis: (shifts(axis), nest.space[axis]))


def _inside(nest: Nest, axis: int, count: int) -> list[str]:
    """For each axis, the test that a whole run lies in the nest's inner box."""
    return [
        f"p{k} >= {first} && p{k} <= {stop - (count if k == axis else 1)}"
        for k, (first, stop) in enumerate(nest.inner)
    ]


def _by_warp(test: str, quick: Sequence[str], general: Sequence[str]) -> list[str]:
    """A warp that took both branches would take longer than one that takes the second."""
    return [f"if (__all_sync(__activemask(), {test}))", *quick, "else", *general]


def runs(
    nest: Nest, make: Callable[[], Statements], axis: int, count: int, one: Sequence[str], end: str
) -> list[str]:
    """A run of `count` positions, with as few guards as it needs.

    `one` is the code for each of a run that lies on the rim.
    """
    whole = whole_box(nest.space)
    if not volume(nest.inner) or (count == 1 and nest.inner == whole):
        return list(one)
    *rows, last = _inside(nest, axis, count)
    lines = make().run(nest.inner, axis, count, end)
    if nest.inner[-1] != whole[-1]:
        lines = _by_warp(last, lines, make().run((*nest.inner[:-1], whole[-1]), axis, count, end))
    return [f"if ({' && '.join(rows)}) {{", *lines, "} else {", *one, "}"]


def guarded_runs(
    nest: Nest, make: Callable[[], Statements], axis: int, count: int, end: str
) -> list[str]:
    """As `runs`, but the rim takes a run at once too, since a whole tile waits for it."""
    whole = whole_box(nest.space)
    general = make().run(whole, axis, count, end, passing=True)
    if not volume(nest.inner) or nest.inner == whole or min(nest.space[-2:]) <= _STRIP:
        return general
    quick = make().run(nest.inner, axis, count, end)
    return _by_warp(" && ".join(_inside(nest, axis, count)), quick, general)
