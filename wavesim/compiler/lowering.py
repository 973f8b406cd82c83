"""From a graph to its plan: a kernel for each fused group, and the nodes that run by themselves."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wavesim.compiler.access import (
    Box,
    Coordinate,
    Index,
    Read,
    identity,
    overlap,
    read,
    reads,
    volume,
    whole_box,
)
from wavesim.compiler.fusion import Group, fuse
from wavesim.compiler.kernel import (
    Address,
    Bound,
    Kernel,
    Load,
    Number,
    Operation,
    Position,
    Store,
    Term,
    number,
)
from wavesim.core import dtypes
from wavesim.core.graph import Graph, Node, Value
from wavesim.core.op import CONSTANT, Op
from wavesim.ops.elementwise import ADD, MULTIPLY, NEGATIVE, SCALE, SUBTRACT, WHERE, Elementwise
from wavesim.ops.indexed import GATHER
from wavesim.ops.movement import IOTA, PLACE, UPDATE
from wavesim.ops.reductions import SUM, Reduction
from wavesim.ops.stencil import STENCIL, weighted_sum

T = TypeVar("T", bound=Term)
_SMALLEST_INTERIOR = 512  # Cells; below this a second copy of the code is not worth compiling.


class Plan(NamedTuple):
    graph: Graph
    steps: list[Kernel | Node]


@functools.lru_cache(maxsize=256)
def plan(graph: Graph) -> Plan:
    """The steps of an optimised graph."""
    return Plan(graph, [_step(group) for group in fuse(graph)])


def _step(group: Group) -> Kernel | Node:
    if group.space is None:
        assert group.node is not None
        return group.node
    space, terms = group.space, _Terms()
    # Reaching past the last axis gives each load the guard that a part-filled vector needs.
    everywhere = whole_box((*space[:-1], space[-1] + 1) if space else ())
    builder = _Builder(group, terms, everywhere)
    guarded = builder.stores()
    box = tuple(
        max(itertools.pairwise(sorted(cuts)), key=lambda p: p[1] - p[0]) for cuts in builder.cuts
    )
    worthwhile = volume(box) >= max(_SMALLEST_INTERIOR, math.prod(space) / 8)
    interior = _Builder(group, terms, box).stores() if worthwhile else None
    base = None if group.node is None else group.node.inputs[0]
    return Kernel(space, guarded, interior, box, base, group.reason)


class _Terms:
    """Makes each term once."""

    def __init__(self) -> None:
        self._made: dict[Any, Any] = {}

    def make(self, kind: type[T], dtype: np.dtype, axes: Any, *fields: Any) -> T:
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
        join = functools.partial(self.exactly, Op.registry["bitwise_and"], dtype=dtypes.BOOL)  # type: ignore[arg-type]
        return functools.reduce(join, bounds) if bounds else None


class _Builder:
    """The terms of a group at the positions in `region`."""

    def __init__(self, group: Group, terms: _Terms, region: Box) -> None:
        self._group, self._terms, self._region = group, terms, region
        self._made: dict[tuple[Value, Index], Term] = {}
        self._guards: dict[Term, set[Term]] = {}
        self.cuts = [{0, size} for size in group.space or ()]  # Where any guard changes.

    def stores(self) -> tuple[Store, ...]:
        group = self._group
        for value, uses in reversed(group.computed.items()):
            assert value.node is not None
            for index, box in uses.items():
                if volume(overlap(box, self._region)):
                    self._made[value, index] = self._compute(value.node, index, box)
        return tuple(self._store(value) for value in reversed(group.stored))

    def _store(self, value: Value) -> Store:
        node, box = value.node, whole_box(self._group.space or ())
        assert node is not None
        if isinstance(node.op, Reduction):
            index = identity(node.inputs[0].shape)
            address: Address = tuple(c for a, c in enumerate(index) if a not in node.params["axes"])
            return Store(value, address, self._get(Read(node.inputs[0], index, box)), node.op)
        if node is not self._group.node:
            return Store(value, identity(value.shape), self._made[value, identity(value.shape)])
        _, change, *indices = node.inputs
        index = identity(change.shape)
        if node.op is UPDATE:
            (region,) = node.params["regions"]
            address = tuple(c.mapped(r.step, r.start) for c, r in zip(index, region, strict=True))
        else:
            rank = len(indices[0].shape)
            address = (*[self._get(read(v, index[:rank], box)) for v in indices], *index[rank:])
        term = self._get(read(change, index, box))
        return Store(value, address, term, SUM if node.params["add"] else None)

    def _get(self, item: Read | None) -> Term:
        assert item is not None
        value, index, _ = item
        if (value, index) not in self._made:
            self._made[value, index] = self._load(value, index, self._group.loaded[value][index])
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
        parts = [self._get(item) for item in wanted]
        if op is GATHER:
            return self._load(node.inputs[0], (*parts, *index[len(node.inputs[1].shape) :]), box)
        if op is STENCIL:
            taps = node.params["taps"]
            by_offset = {offset: part for (offset, _), part in zip(taps, parts, strict=True)}
            return weighted_sum(taps, by_offset.__getitem__, self._combine)
        if isinstance(op, Elementwise):
            # Only the zeros of padding are folded away, so `-0.0 + 0.0` is still zero.
            padding = all(value.shape for value in node.inputs)
            return (terms.apply if padding else terms.exactly)(op, *parts, dtype=dtype)
        return parts[0]

    def _combine(self, name: str, left: Term, right: Any) -> Term:
        if name != "multiply":
            return self._terms.apply(ADD if name == "add" else SUBTRACT, left, right)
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
