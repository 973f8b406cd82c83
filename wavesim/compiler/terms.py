"""The scalar terms of a fused group, with only the guards that a region of positions needs."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wavesim.compiler.access import (
    Box,
    Coordinate,
    Index,
    Read,
    hull,
    identity,
    overlap,
    read,
    reads,
    volume,
    whole_box,
)
from wavesim.compiler.fusion import Group, Uses, estimates
from wavesim.compiler.kernel import (
    Address,
    Body,
    Bound,
    Load,
    Number,
    Operation,
    Position,
    Recent,
    Store,
    Term,
    Vectors,
    number,
)
from wavesim.compiler.points import PICK, parts
from wavesim.core import dtypes
from wavesim.core.graph import Node, Value
from wavesim.core.op import CONSTANT
from wavesim.ops.elementwise import (
    ADD,
    AND,
    MULTIPLY,
    NEGATIVE,
    SCALE,
    SUBTRACT,
    WHERE,
    Elementwise,
)
from wavesim.ops.indexed import GATHER
from wavesim.ops.movement import IOTA, PLACE, UPDATE
from wavesim.ops.reductions import SUM, Reduction
from wavesim.ops.stencil import STENCIL, weighted_sum

# Where shifts are slow, a window pays only if it saves more than so many operations, or if it
# serves so many shifts that they share their work.
_CHEAPER_AGAIN, _MANY_SHIFTS = 16, 6


def _roots(value: Value, group: Group) -> list[Read]:
    """What storing `value` reads: the thing to store, then any indices."""
    node, box = value.node, whole_box(group.space or ())
    assert node is not None
    if node is not group.node:
        over = node.inputs[0] if isinstance(node.op, Reduction) else value
        return [Read(over, identity(over.shape), box)]
    operands = parts(node).operands
    return [read(v, identity(operands[0].shape)[: len(v.shape)], box) for v in operands]


class Needs:
    """Which items of which values a group needs in the rows of `box`.

    With `vectors`, some are needed only through windows, and those are needed a vector `ahead`.
    """

    def __init__(self, group: Group, box: Box, vectors: Vectors | None = None) -> None:
        self.group = group
        self.now: dict[Value, Uses] = defaultdict(dict)
        self.ahead: dict[Value, Uses] = defaultdict(dict)
        self.windows: list[Read] = []
        self.recent: dict[tuple[Value, Index], tuple[int, int]] = {}
        for value in group.stored:
            self._add(self.now, [root._replace(box=box) for root in _roots(value, group)])
        costs, _ = estimates(v.node for v in reversed(group.computed) if vectors and v.node)
        for value in [*group.computed, *group.loaded]:
            if vectors:
                fewest = 2 if value in group.computed else 3
                if vectors.slow_shifts:
                    fewest = min(2 + _CHEAPER_AGAIN // max(costs[value], 1), _MANY_SHIFTS)
                self._slide(value, box, vectors.lanes, fewest)
            if value.node is not None and value in group.computed:
                for stream in (self.now, self.ahead):
                    for index, needed in stream[value].items():
                        self._add(stream, reads(value.node, index, needed))

    @staticmethod
    def _add(stream: dict[Value, Uses], wanted: Iterable[Read | None]) -> None:
        for value, index, box in filter(None, wanted):
            stream[value][index] = hull(stream[value].get(index, box), box)

    def _slide(self, value: Value, box: Box, lanes: int, fewest: int) -> None:
        """Serve the reads of `value` that differ only in their shift along a row from a window."""
        last, uses = len(box) - 1, self.now[value]
        families: dict[Index, dict[int, Index]] = defaultdict(dict)
        for index, needed in uses.items():
            along = [c.offset for c in index if c.axis == last and c.step == 1]
            if along and 2 * volume(needed[-1:]) >= volume(box[-1:]):
                families[_moved(index, last, -along[0])][along[0]] = index
        for origin, members in families.items():
            middle = sorted(members)[len(members) // 2]
            near = {o - middle: index for o, index in members.items() if abs(o - middle) <= lanes}
            if len(near) < fewest:
                continue
            boxes = []
            for shift, index in near.items():
                *rows, (low, high) = uses.pop(index)
                boxes.append((*rows, (low + shift - lanes, high + shift - lanes)))
                self.recent[value, index] = len(self.windows), shift
            source = _moved(origin, last, middle + lanes)
            self.windows.append(Read(value, source, functools.reduce(hull, boxes)))
            self._add(self.ahead, self.windows[-1:])


def _moved(index: Index, axis: int, distance: int) -> Index:
    return tuple(c.mapped(1, distance) if c.axis == axis else c for c in index)


class Terms:
    """Makes each term once."""

    def __init__(self) -> None:
        self._made: dict[Any, Any] = {}

    def make[T: Term](self, kind: type[T], dtype: np.dtype, axes: Any, *fields: Any) -> T:
        key = (kind, dtype, *fields)
        if key not in self._made:
            self._made[key] = kind(dtype, frozenset(axes), *fields)
        return self._made[key]

    def number(self, value: Any, dtype: np.dtype) -> Term:
        return self.make(Number, dtype, (), number(value, dtype))

    def apply(self, op: Elementwise, *operands: Term, dtype: np.dtype | None = None) -> Term:
        dtype = dtype or operands[-1].dtype
        zero = [isinstance(term, Number) and term.is_zero for term in operands]
        if (op in (ADD, SUBTRACT) and zero[1]) or (op is SCALE and zero[0]):
            return operands[0]
        if op in (ADD, SUBTRACT) and zero[0]:
            return operands[1] if op is ADD else self.apply(NEGATIVE, operands[1])
        return self.exactly(op, *operands, dtype=dtype)

    def exactly(self, op: Elementwise, *operands: Term, dtype: np.dtype) -> Term:
        axes = frozenset().union(*[term.axes for term in operands])
        return self.make(Operation, dtype, axes, op.template, operands, op.cost)

    def both(self, bounds: Sequence[Term]) -> Term | None:
        join = functools.partial(self.exactly, AND, dtype=dtypes.BOOL)
        return functools.reduce(join, bounds) if bounds else None


class Builder:
    """The terms at the positions in `region`: of the stores, or with `ahead`, of the windows."""

    def __init__(self, needs: Needs, terms: Terms, region: Box, *, ahead: bool = False) -> None:
        self._group, self._terms, self._region = needs.group, terms, region
        self._needs = needs.ahead if ahead else needs.now
        self._made: dict[tuple[Value, Index], Term] = {}
        self._guards: dict[Term, set[Term]] = {}
        self.cuts: list[set[int]] = [set() for _ in region]  # Where any guard changes.
        for (value, index), place in needs.recent.items() if not ahead else ():
            self._made[value, index] = terms.make(Recent, value.dtype, range(len(region)), *place)
        for value in reversed(self._group.computed):
            for index, box in self._needs[value].items():
                if value.node is not None and volume(overlap(box, region)):
                    self._made[value, index] = self._compute(value.node, index, box)

    def windows(self, wanted: Sequence[Read]) -> tuple[Term, ...]:
        return tuple(
            self._get(item)
            if volume(overlap(item.box, self._region))
            else self._terms.number(0, item.value.dtype)
            for item in wanted
        )

    def body(self, windows: tuple[Term, ...] = ()) -> Body:
        return Body(tuple(self._store(value) for value in reversed(self._group.stored)), windows)

    def _store(self, value: Value) -> Store:
        node, roots = value.node, _roots(value, self._group)
        assert node is not None
        index, (term, *indices) = roots[0].item, [self._get(root) for root in roots]
        if isinstance(node.op, Reduction):
            kept = tuple(c for axis, c in enumerate(index) if axis not in node.params["axes"])
            return Store(value, kept, term, node.op)
        if node is not self._group.node:
            return Store(value, index, term)
        if node.op is PICK:
            return Store(value, index, self._load(node.inputs[0], (term, *indices), roots[0].box))
        if node.op is UPDATE:
            (region,) = node.params["regions"]
            address: Address = tuple(
                c.mapped(r.step, r.start) for c, r in zip(index, region, strict=True)
            )
        else:
            address = (*indices, *index[len(roots[1].item) :])
        return Store(value, address, term, SUM if node.params["add"] else None)

    def _get(self, item: Read | None) -> Term:
        assert item is not None
        value, index, _ = item
        if (value, index) not in self._made:
            if value not in self._group.loaded:  # A window spans cells that none of its shifts use.
                return self._terms.number(0, value.dtype)
            self._made[value, index] = self._load(value, index, self._needs[value][index])
        return self._made[value, index]

    def _load(self, array: Value, address: Address, box: Box) -> Term:
        axes = {a for c in address for a in (c.axes if isinstance(c, Term) else [c.axis])} - {-1}
        bounds = [bound for bound in self._bounds(box, self._region) if bound.axis in axes]
        load = self._terms.make(Load, array.dtype, axes, array, address, self._terms.both(bounds))
        self._guards[load] = set(bounds)
        return load

    def _bounds(self, box: Box, known: Box) -> list[Bound]:
        """What a position in `known` must meet to be in `box`."""
        found = []
        for axis, (limits, given) in enumerate(zip(box, known, strict=True)):
            self.cuts[axis].update(limits)
            for upper, needed in enumerate((limits[0] > given[0], limits[1] < given[1])):
                if needed:
                    fields = (axis, bool(upper), limits[upper])
                    found.append(self._terms.make(Bound, dtypes.BOOL, [axis], *fields))
        return found

    def _compute(self, node: Node, index: Index, box: Box) -> Term:
        op, dtype, terms = node.op, node.outputs[0].dtype, self._terms
        if op is CONSTANT:
            return terms.make(Number, dtype, (), node.params["data"])
        if op is IOTA:
            return self._position(index[0])
        wanted = reads(node, index, box)
        if op is PLACE:
            return self._place(wanted, node.params["add"], overlap(box, self._region))
        given = [self._get(item) for item in wanted]
        if op is GATHER:
            return self._load(node.inputs[0], (*given, *index[len(node.inputs[1].shape) :]), box)
        if op is STENCIL:
            taps = node.params["taps"]
            by_offset = {offset: part for (offset, _), part in zip(taps, given, strict=True)}
            return weighted_sum(taps, by_offset.__getitem__, functools.partial(self._combine, node))
        if isinstance(op, Elementwise):
            # Only the zeros of padding are folded away, so `-0.0 + 0.0` is still zero.
            padding, given = all(value.shape for value in node.inputs), self._rounded(node, *given)
            return (terms.apply if padding else terms.exactly)(op, *given, dtype=dtype)
        return given[0]

    def _rounded(self, node: Node, *operands: Term) -> list[Term]:
        """The operands as `node` takes them."""
        is_exact = node.outputs[0] in self._group.exact
        return [
            self._terms.make(Operation, term.dtype, term.axes, "rounded({0})", (term,), 0)
            if is_exact and isinstance(term, Operation) and term.dtype.kind == "f"
            else term
            for term in operands
        ]

    def _combine(self, node: Node, name: str, left: Term, right: Any) -> Term:
        if name != "multiply":
            op = ADD if name == "add" else SUBTRACT
            return self._terms.apply(op, *self._rounded(node, left, right))
        if isinstance(left, Number) and left.is_zero and math.isfinite(right):
            return left
        return self._terms.apply(MULTIPLY, left, self._terms.number(right, left.dtype))

    def _position(self, coordinate: Coordinate) -> Term:
        terms, (axis, step, offset) = self._terms, coordinate
        if step == 0:
            return terms.number(offset, dtypes.INT)
        term: Term = terms.make(Position, dtypes.INT, [axis], axis)
        term = term if step == 1 else terms.apply(MULTIPLY, term, terms.number(step, dtypes.INT))
        return terms.apply(ADD, term, terms.number(offset, dtypes.INT))

    def _place(self, wanted: list[Read | None], add: bool, known: Box) -> Term:
        present = [item if item and volume(overlap(item.box, known)) else None for item in wanted]
        base, *pieces = present
        result = None if base is None else self._get(base)
        beneath = result
        for piece in filter(None, pieces):
            term, bounds = self._get(piece), self._bounds(piece.box, known)
            if add:
                assert beneath is not None
                term = self._terms.apply(ADD, beneath, term)
            guard = self._terms.both(bounds)
            on_zero = isinstance(result, Number) and result.is_zero
            if (
                result is None
                or guard is None
                or (on_zero and self._guards.get(term, set()) >= set(bounds))
            ):
                result = term  # A guarded load is zero outside its guard already.
            else:
                result = self._terms.exactly(WHERE, guard, term, result, dtype=term.dtype)
        assert result is not None
        return result
