"""Deciding which values are stored and which share a loop nest. All the others are inlined.

The walk goes from the outputs backwards, so each value is judged knowing every place it is read.
"""

import dataclasses
import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable
from typing import NamedTuple

from wavesim.compiler.access import Box, Index, Read, hull, identity, read, reads, volume, whole_box
from wavesim.compiler.points import DROP, PICK, SMALLEST_TILED, parts
from wavesim.compiler.sparse import RIM
from wavesim.core.graph import Graph, Node, Shape, Value, ancestors
from wavesim.core.op import CONSTANT
from wavesim.ops.elementwise import Elementwise
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.movement import IOTA, PLACE, SLICE, UPDATE, is_view, squeezed
from wavesim.ops.reductions import Reduction
from wavesim.ops.stencil import STENCIL

# The extra operations per cell that are cheaper than storing a value. A stencil that is read at
# several offsets gets little: inlining the stages of RK4 would multiply its work.
_SPARE_POINTWISE, _SPARE_STENCIL = 14, 12
_MOST_COPIES, _MOST_COPIED_CODE, _MOST_CODE = 256, 400, 1200  # These bound the time to compile.
_SMALL = 1 << 12
_THIN = 1 / 8

Uses = dict[Index, Box]


class Prices(NamedTuple):
    """What differs between devices in the choice of what to store."""

    windows: bool  # Whether one computation serves all the shifts along a row.
    rim: float  # What a nest of its own costs a thin rim, in operations on each cell of a field.
    rows: bool  # Whether the nest that writes a row of a record may store other values too.
    contracts: bool  # Whether its compiler may fuse a product into a sum, with one rounding.


ON_CPU = Prices(windows=True, rim=0, rows=False, contracts=True)
ON_GPU = Prices(windows=False, rim=2, rows=True, contracts=False)


@dataclasses.dataclass(eq=False)
class Group:
    """One step of a plan: a loop nest over `space`, or else a `node` that runs by itself."""

    space: Shape | None
    node: Node | None = None
    shared: bool = False  # Whether more values may join it.
    stored: list[Value] = dataclasses.field(default_factory=list)
    computed: dict[Value, Uses] = dataclasses.field(default_factory=dict)
    loaded: dict[Value, Uses] = dataclasses.field(default_factory=dict)
    readers: list[Group] = dataclasses.field(default_factory=list)
    exact: Container[Value] = ()  # Those values whose operands must be rounded first.
    code: int = 0
    reason: str | None = None  # Why the groups that read it could not compute it themselves.


def is_fusable(node: Node) -> bool:
    fusable = (CONSTANT, IOTA, PLACE, STENCIL, GATHER)
    return node.op in fusable or is_view(node) or isinstance(node.op, Elementwise | Reduction)


def _only_moves(node: Node) -> bool:
    return (
        node.op in (CONSTANT, IOTA)
        or is_view(node)
        or (node.op is GATHER and not node.inputs[1].shape)
        or (node.op is PLACE and not node.params["add"])
    )


def _is_probe(node: Node, result: Value) -> bool:
    return node.op is SLICE and node.inputs[0].type.size > max(_SMALL, 8 * result.type.size)


def estimates(nodes: Iterable[Node]) -> tuple[dict[Value, int], set[Value]]:
    """The operations in each value if all before it were inlined, and which of them shift."""
    cost: dict[Value, int] = defaultdict(lambda: 1)
    shifting: set[Value] = set()
    for node in nodes:
        if not is_fusable(node) or isinstance(node.op, Reduction):
            continue
        (value,), op = node.outputs, node.op
        # A smaller operand is stored or hoisted, so it costs little here.
        operands = {v for v in node.inputs if v.shape or not value.shape}
        if op is STENCIL:
            # A costly input will have been stored.
            total = len(node.params["taps"]) * (min(cost[node.inputs[0]], 3) + 1)
        elif _only_moves(node):
            total = max((cost[v] for v in operands), default=0)
        else:
            total = getattr(op, "cost", 1) + sum(cost[v] for v in operands)
        cost[value] = min(total, 1 << 20)
        if op in (STENCIL, SLICE) or not shifting.isdisjoint(operands):
            shifting.add(value)
    return cost, shifting


def _after_changes(graph: Graph) -> dict[Value, frozenset[Value]]:
    """For each look-up of a few items in an array that is updated, what follows from the update."""
    updates = {node.inputs[0]: node for node in graph.nodes if node.op in (SCATTER, UPDATE)}

    @functools.cache
    def following(update: Node) -> frozenset[Value]:
        found = set(update.outputs)
        for node in graph.nodes:
            found.update(() if found.isdisjoint(node.inputs) else node.outputs)
        return frozenset(found)

    return {
        node.outputs[0]: following(updates[node.inputs[0]])
        for node in graph.nodes
        if node.op is GATHER and node.inputs[0] in updates
        if 4 * node.outputs[0].type.size <= node.inputs[0].type.size
    }


class _Fusion:
    def __init__(self, graph: Graph, prices: Prices) -> None:
        self._prices = prices
        dense = [node.outputs[0] for node in graph.nodes if isinstance(node.op, Elementwise)]
        self._largest = max((value.type.size for value in dense), default=0)
        self.groups: list[Group] = []
        self._fields = [squeezed(v.shape) for v in graph.inputs if v.type.size >= SMALLEST_TILED]
        self._cost, self._shifting = estimates(graph.nodes)
        self._uses: dict[Value, dict[Group, Uses]] = defaultdict(dict)
        self._in_memory: dict[Value, list[Group]] = {value: [] for value in graph.outputs}
        self._kept_apart: dict[Value, str] = {}
        self._after_change = _after_changes(graph)
        for node in reversed(graph.nodes):
            if not node.outputs[0].type.size and is_fusable(node):
                self._alone(node, None, [])
            elif node.op in (SCATTER, UPDATE, PICK, DROP):
                self._update(node)
            elif is_fusable(node):
                self._fuse(node)
            else:
                self._alone(node, None, node.inputs)
        for value in graph.inputs:
            self._load(value, None)
        for group in self.groups:
            if group.node is not None and group.node.op in (SCATTER, UPDATE, DROP):
                self._wait_for_readers(group, group.node.inputs[0])

    def _wait_for_readers(self, update: Group, array: Value) -> None:
        """Have an update follow all else that reads its array, if it can, and so need no copy."""
        others = [group for group in self._in_memory[array] if group is not update]
        later = _downstream([update]) if others else ()
        for group in others:
            if group not in later:
                group.readers.append(update)

    def _use(self, group: Group, wanted: Iterable[Read | None]) -> None:
        for value, index, box in filter(None, wanted):
            uses = self._uses[value].setdefault(group, {})
            group.code += index not in uses and 8 * volume(box) > math.prod(group.space or ())
            uses[index] = hull(uses.get(index, box), box)

    def _load(self, value: Value, source: Group | None) -> None:
        """Every group that uses `value` reads it from memory, after `source` has stored it."""
        for group, uses in self._uses.pop(value, {}).items():
            if group is not source:
                group.loaded[value] = uses
                self._in_memory.setdefault(value, []).append(group)
        if source is not None:
            source.readers += self._in_memory.get(value, [])

    def _alone(self, node: Node, space: Shape | None, in_memory: Iterable[Value]) -> Group:
        group = Group(space, node, stored=list(node.outputs))
        self.groups.append(group)
        for value in node.outputs:
            self._load(value, group)
        for value in in_memory:
            self._in_memory.setdefault(value, []).append(group)
        return group

    def _update(self, node: Node) -> None:
        array, order, operands = parts(node)
        index, space = identity(operands[0].shape), squeezed(operands[0].shape)
        group = self._alone(node, space, filter(None, [array, order]))
        is_row = node.op is SCATTER and not (node.params["add"] or operands[1].shape)
        group.shared = self._prices.rows and is_row and len(space) > 1
        for value in operands:
            self._use(group, [read(value, index[: len(value.shape)], whole_box(space))])
            nodes = ancestors([value], _Before(-1 if array.node is None else array.node.order))
            if node.op is not PICK and any(array in earlier.inputs for earlier in nodes):
                self._kept_apart[value] = "it is read from the array that it then changes"
            elif node.op is SCATTER and any(_is_probe(earlier, value) for earlier in nodes):
                self._kept_apart[value] = "a probe is read inside the time tiles"

    def _fuse(self, node: Node) -> None:
        (value,) = node.outputs
        uses = self._uses.get(value, {})
        reason = self._reason_to_store(node, uses)
        must_store = value in self._in_memory
        if must_store and not _only_moves(node) and not self._is_shifted(value, uses):
            reason = reason or ""
        if reason is None:
            for group, wanted in self._uses.pop(value, {}).items():
                self._compute(group, node, wanted)
        if reason is not None or must_store:
            group = self._home(node, list(uses))
            group.stored.append(value)
            self._load(value, group)
            if reason and group.readers and group.space:
                group.reason = group.reason or reason
            over = node.inputs[0] if isinstance(node.op, Reduction) else value
            index, box = identity(over.shape), whole_box(squeezed(over.shape))
            if over is value:
                self._compute(group, node, {index: box})
            else:
                self._use(group, [Read(over, index, box)])

    def _compute(self, group: Group, node: Node, wanted: Uses) -> None:
        known = group.computed.setdefault(node.outputs[0], {})
        for index, box in wanted.items():
            known[index] = hull(known.get(index, box), box)
            self._use(group, reads(node, index, known[index]))
        if node.op is GATHER:
            self._in_memory.setdefault(node.inputs[0], []).append(group)

    @staticmethod
    def _is_shifted(value: Value, uses: dict[Group, Uses]) -> bool:
        index = identity(value.shape)
        return any(wanted.keys() != {index} for wanted in uses.values())

    def _is_after_change(self, value: Value, group: Group) -> bool:
        """Whether looking `value` up in this group would force an update to copy its array."""
        return not self._after_change.get(value, frozenset()).isdisjoint(group.stored)

    def _reason_to_store(self, node: Node, uses: dict[Group, Uses]) -> str | None:
        (value,) = node.outputs
        if isinstance(node.op, Reduction):
            return "a reduction must finish before it is read"
        if value in self._kept_apart:
            return self._kept_apart[value]
        if any(self._is_after_change(value, group) for group in uses):
            return "it is read from an array that changes before it is used"
        # A value is computed outside the loops over the axes after the last that it varies along,
        # and one window may serve all its shifts along a row.
        shares: dict[Hashable, float] = defaultdict(float)
        code, copies = 0.0, 0
        for group, wanted in uses.items():
            for index, box in wanted.items():
                share = (
                    volume(box[: 1 + max((c.axis for c in index), default=-1)]) / value.type.size
                )
                # On a thin rim, as when a boundary's adjoint folds back, most terms are padding.
                weight = 1 if share > _THIN else _THIN
                slides = self._prices.windows and weight == 1
                row = tuple(c[:2] if c.axis == len(box) - 1 and slides else c for c in index)
                shares[group, row] = max(shares[group, row], share * weight)
                code, copies = code + weight, copies + 1
        if _only_moves(node):
            return "it is read in too many ways" if code > _MOST_COPIES and value.shape else None
        cost, cells = self._cost[value], value.type.size
        if any(group.code > _MOST_CODE for group in uses):
            return "the kernel would take too long to compile"
        is_rim = 0 < min(value.shape, default=0) <= RIM and cells <= _THIN * self._largest
        rim = self._prices.rim * self._largest / cells if is_rim else 0
        is_broadcast = not rim and any(math.prod(g.space or ()) > 4 * cells for g in uses)
        if cost > _SPARE_STENCIL and is_broadcast:
            return "it is broadcast"
        times = sum(shares.values()) + (value in self._in_memory)
        spare = _SPARE_STENCIL if value in self._shifting else _SPARE_POINTWISE
        if (times - 1) * cost <= spare + rim and (code - 1) * cost <= _MOST_COPIED_CODE:
            return None
        if copies == len(uses):
            return "several nests read it" if len(uses) > 1 else "it is broadcast"
        what = "a stencil" if value in self._shifting else "costly work"
        return f"{what} is read at {copies} offsets"

    def _home(self, node: Node, near: list[Group]) -> Group:
        """The group that stores the result of `node`: one of the same shape, if that is legal."""
        (value,) = node.outputs
        reduction = isinstance(node.op, Reduction)
        shape = node.inputs[0].shape if reduction else value.shape
        space = squeezed(shape)
        # Summing over the rows keeps a nest on one thread, which should not slow others.
        first = next((axis for axis, size in enumerate(shape) if size > 1), None)
        serial = reduction and first in node.params["axes"] and len(space) > 1
        # A sum of the rows' sums runs after any time tiles, and would take others out of them.
        finishing = reduction and node.inputs[0].made_by(node.op) is not None
        shared = not finishing and (not serial or math.prod(space) <= _SMALL)
        uses, from_memory = self._uses.get(value, {}), self._in_memory.get(value, [])
        too_late = _downstream([*uses, *from_memory]).union(from_memory)
        # Strips of one shape may lie at opposite ends of a field, and so in different time tiles.
        strip = len(space) > 1 and any(
            len(field) == len(space) and 4 * space[0] < field[0] and abs(field[1] - space[1]) < 32
            for field in self._fields
        )
        # A row of a record draws in what is made from its values, and no other strip.
        near += [g for v in node.inputs for g in self._uses.get(v, ()) if g.node and g.shared]
        others = [g for g in self.groups if not g.node or value.type.size >= self._largest]
        for group in [*near, *(() if strip else others)] if shared else ():
            is_open = group.shared and not (reduction and group.node)
            is_open &= not self._is_after_change(value, group)
            if is_open and group.space == space and group.code <= _MOST_CODE:
                own = {group: uses[group]} if group in uses else {}
                if group not in too_late and not (
                    own and (reduction or self._is_shifted(value, own))
                ):
                    return group
        self.groups.append(Group(space, shared=shared))
        return self.groups[-1]


class _Before:
    """The values made no later than a given node."""

    def __init__(self, order: int) -> None:
        self._order = order

    def __contains__(self, value: object) -> bool:
        return isinstance(value, Value) and (value.node is None or value.node.order <= self._order)


def _downstream(groups: Iterable[Group]) -> set[Group]:
    found: set[Group] = set()
    pending = [reader for group in groups for reader in group.readers]
    while pending:
        group = pending.pop()
        if group not in found:
            found.add(group)
            pending += group.readers
    return found


def fuse(graph: Graph, prices: Prices) -> list[Group]:
    """The groups of `graph`, in the order they run."""
    groups = _Fusion(graph, prices).groups
    waiting: dict[Group, int] = defaultdict(int)
    for group in groups:
        for reader in set(group.readers):
            waiting[reader] += 1
    # A step that can work in place goes last, when nothing else still needs its input.
    rank = {
        group: (group.node is not None and group.node.op is not PICK, -place)
        for place, group in enumerate(groups)
    }
    ready = [rank[group] for group in groups if not waiting[group]]
    heapq.heapify(ready)
    order = []
    while ready:
        order.append(groups[-heapq.heappop(ready)[1]])
        for reader in set(order[-1].readers):
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, rank[reader])
    assert len(order) == len(groups)
    return order
