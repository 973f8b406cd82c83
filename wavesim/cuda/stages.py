"""A plan's steps in stages of nests that can run at once, and the buffer that each array uses."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from wavesim.compiler.access import Box, hull, overlap, volume
from wavesim.compiler.fusion import ON_GPU
from wavesim.compiler.kernel import Kernel
from wavesim.compiler.lowering import plan
from wavesim.compiler.sweep import SWEEP
from wavesim.control.call import COND
from wavesim.control.loop import LOOP
from wavesim.core.graph import Graph, Node, Value
from wavesim.cuda.nests import Nest, Use, copying, nest_of
from wavesim.cuda.printer import in_parts
from wavesim.cuda.strips import with_fused_strips
from wavesim.ops.library import ENSURE
from wavesim.ops.movement import RESHAPE

Step = Nest | Node
Stage = list[Nest]


class Consuming(NamedTuple):
    """A node, and its inputs: copies where it would overwrite an array that is still needed."""

    node: Node
    inputs: list[Value]


def steps_of(graph: Graph) -> tuple[Graph, list[Step]]:
    """The plan of a graph, whose values are those of the equal graph that comes with it."""
    graph, planned = plan(with_fused_strips(graph), ON_GPU)
    whole = [nest_of(step) if isinstance(step, Kernel) else step for step in planned]
    read = {*graph.outputs, *(value for step in whole for value in _needs(step))}
    steps: list[Step] = []
    for step in whole:
        if isinstance(step, Node):
            steps.append(step)
        elif not read.isdisjoint(step.results):
            nest = step if read.issuperset(step.results) else step.only(read)
            steps += [part for same in nest.by_reduction() for part in in_parts(same)]
    return graph, steps


def is_empty(node: Node) -> bool:
    """Whether it has nothing to compute. Its inputs were then never stored."""
    return node.op not in (LOOP, SWEEP, COND) and not any(v.type.size for v in node.outputs)


def _needs(step: Step) -> Sequence[Value]:
    if isinstance(step, Nest):
        return [*step.sources, *filter(None, [step.base])]
    return () if is_empty(step) else step.inputs


def _consumed(node: Node) -> range:
    """The places of the inputs that a node works on in place."""
    if node.op not in (LOOP, SWEEP):
        return range(0)
    return range(
        1 + node.params["constants"],
        len(node.inputs) - (node.op is SWEEP and any(node.params["kept"])),
    )


def _extent(use: Use) -> Box:
    box = []
    for c, size in zip(use.item, use.array.shape, strict=True):
        if c is None:
            box.append((0, size))
            continue
        low, high = use.box[c.axis] if c.step else (0, 1)
        ends = sorted((c.step * low + c.offset, c.step * (high - 1) + c.offset))
        box.append((ends[0], ends[1] + 1))
    return tuple(box)


class _Touch(NamedTuple):
    """The box of `array` that holds all that a nest reads of it, or writes."""

    array: Value
    box: Box
    writes: bool

    def conflicts(self, other: _Touch) -> bool:
        reshaped = self.array.shape != other.array.shape
        return (self.writes or other.writes) and (
            reshaped or volume(overlap(self.box, other.box)) > 0
        )


def _touches(nest: Nest) -> list[_Touch]:
    boxes: dict[tuple[Value, bool], Box] = {}
    for writes, uses in ((False, nest.reads), (True, nest.writes)):
        for use in uses:
            extent = _extent(use)
            boxes[use.array, writes] = hull(boxes.get((use.array, writes), extent), extent)
    return [_Touch(array, box, writes) for (array, writes), box in boxes.items()]


Touched = dict[Value, list[tuple[int, _Touch]]]  # By buffer, with the stage of each.


class Stages:
    """`items` run in order. `home` gives each array's buffer, as the array that first had it.

    Only the `owned` inputs may be overwritten. With `fresh`, the `outputs` are buffers that share
    nothing with one another or with the other inputs.
    """

    def __init__(
        self, graph: Graph, steps: Sequence[Step], owned: Collection[Value], *, fresh: bool
    ) -> None:
        self.items: list[Stage | Consuming] = []
        self.outputs: list[Value] = []
        self.home = {value: value for value in graph.inputs}
        self._borrowed = set(graph.inputs) - set(owned)
        self._same: dict[Value, Value] = {}  # A checked or reshaped array is the one it came from.
        for step in steps:
            if isinstance(step, Node) and step.op in (ENSURE, RESHAPE) and _needs(step):
                self._same[step.outputs[0]] = self._origin(step.inputs[0])
        self._last = {self._origin(v): k for k, step in enumerate(steps) for v in _needs(step)}
        self._last |= dict.fromkeys(map(self._origin, graph.outputs), len(steps))
        self._pending: list[Nest] = []
        for place, step in enumerate(steps):
            if isinstance(step, Nest):
                self._add_nest(step, place)
            else:
                self._add_node(step, place)
        for value in graph.outputs:
            taken = self._origin(value) in {*self._borrowed, *map(self._origin, self.outputs)}
            self.outputs.append(self._copy(value) if fresh and taken else value)
        self._flush(len(steps))

    def _origin(self, value: Value) -> Value:
        return self._same.get(value, value)

    def _copy(self, value: Value) -> Value:
        copy = Value(value.type)
        self.home[copy] = copy
        self._pending += [copying(value, copy)] if value.type.size else []
        return copy

    def _writable(self, value: Value, place: int, others: Sequence[Value]) -> Value:
        origin = self._origin(value)
        free = self._last[origin] == place and origin not in self._borrowed
        return value if free and origin not in map(self._origin, others) else self._copy(value)

    def _add_nest(self, nest: Nest, place: int) -> None:
        self.home |= {value: value for value in nest.results}
        if nest.base is not None:
            base = self._writable(nest.base, place, nest.sources)
            nest = nest if base is nest.base else dataclasses.replace(nest, base=base)
            self.home[nest.results[0]] = self.home[base]
        self._pending.append(nest)

    def _add_node(self, node: Node, place: int) -> None:
        inputs = list(_needs(node))
        for k in _consumed(node):
            inputs[k] = self._writable(inputs[k], place, inputs[:k] + inputs[k + 1 :])
        if inputs and node.op is not RESHAPE:
            self._flush(place, inputs)
        aliases = node.outputs[0] in self._same
        self.home |= {v: self.home[node.inputs[0]] if aliases else v for v in node.outputs}
        if not (aliases and node.op is RESHAPE):
            self.items.append(Consuming(node, inputs))

    def _flush(self, place: int, kept: Sequence[Value] = ()) -> None:
        """Stage the pending nests, which all come before step `place`."""
        stages: dict[int, Stage] = defaultdict(list)
        touched: Touched = defaultdict(list)
        for nest in self._pending:
            touches = _touches(nest)
            after = [
                earlier + 1
                for touch in touches
                for earlier, other in touched[self.home[touch.array]]
                if touch.conflicts(other)
            ]
            level = max(after, default=0)
            stages[level].append(nest)
            for touch in touches:
                touched[self.home[touch.array]].append((level, touch))
        self._pending = []
        live = {self.home[v] for v, last in self._last.items() if last >= place and v in self.home}
        live |= {self.home[v] for v in (*self._borrowed, *kept, *self.outputs)}
        for level in range(len(stages)):
            for nest in stages[level]:
                self._overwrite(nest, level, touched, live)
            self.items.append(stages[level])

    def _overwrite(self, nest: Nest, level: int, touched: Touched, live: set[Value]) -> None:
        """Let results take the buffers of sources that every other nest is done with."""
        for result in nest.results[nest.base is not None :]:
            for source in nest.sources:
                buffer = self.home[source]
                late = [when for when, _ in touched[buffer] if when >= level]
                if buffer not in live and len(late) == 1 and nest.can_overwrite(source, result):
                    touched[buffer] += touched.pop(result)
                    live |= {buffer} if result in live else set()
                    self.home = {v: buffer if b is result else b for v, b in self.home.items()}
                    break
