"""Each op on bundles, as ops on their parts."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence

from wavesim.compiler.bundles import (
    Axes,
    Bundle,
    Fixed,
    bundled,
    cells,
    places,
    short_axes,
    whole,
    without,
)
from wavesim.core.dispatch import apply, bind
from wavesim.core.graph import Node, Shape
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.ops.elementwise import STAND_IN, STOP_GRADIENT, Elementwise, convert, scale
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.library import CUMULATIVE_SUM, ENSURE
from wavesim.ops.linear import BROADCAST, broadcast
from wavesim.ops.movement import PERMUTE, PLACE, RESHAPE, SLICE, cut, permute, place, reshape
from wavesim.ops.reductions import MAX, MIN, SUM, Reduction, kept_shape
from wavesim.ops.stencil import STENCIL


class Inseparable(Exception):
    """An op needs the components of a field side by side."""


class Splitter:
    """Applies ops to bundles. A field, which has at least `fewest` cells, is never joined."""

    def __init__(self, fewest: int) -> None:
        self._fewest = fewest

    def field_axes(self, shape: Shape) -> Axes:
        return short_axes(shape) if cells(shape) >= self._fewest else ()

    def at(self, x: Bundle, fixed: Fixed) -> Tensor:
        if x.must_join(fixed) and self.field_axes(x.shape):
            raise Inseparable
        return x.at(fixed)

    def run(self, node: Node, inputs: Sequence[Bundle]) -> list[Bundle]:
        if not all(value.type.size for value in (*node.inputs, *node.outputs)):
            raise Inseparable
        rule = Splitter._elementwise if isinstance(node.op, Elementwise) else _RULES.get(node.op)
        if rule is not None:
            return [rule(self, node, *inputs)]
        return list(map(whole, bind(node.op, [self.at(x, {}) for x in inputs], node.params)))

    def _result(self, node: Node, axes: Iterable[int], part: Callable[[Fixed], Tensor]) -> Bundle:
        """It is split along those `axes` that are short, and any more that a field has."""
        shape = node.outputs[0].shape
        return bundled(shape, {*axes, *self.field_axes(shape)} & {*short_axes(shape)}, part)

    def _aligned(self, x: Bundle, fixed: Fixed, rank: int) -> Tensor:
        """What `x` broadcasts to these places in an array with `rank` axes."""
        lead = rank - len(x.shape)
        own = {a - lead: min(i, x.shape[a - lead] - 1) for a, i in fixed.items() if a >= lead}
        return self.at(x, own)

    def _elementwise(self, node: Node, *inputs: Bundle) -> Bundle:
        shape = node.outputs[0].shape

        def part(fixed: Fixed) -> Tensor:
            operands = [self._aligned(x, fixed, len(shape)) for x in inputs]
            if node.op is BROADCAST:
                return broadcast(operands[0], without(shape, fixed))
            return apply(node.op, *operands, **node.params)

        axes = [axis + len(shape) - len(x.shape) for x in inputs for axis in x.axes]
        return self._result(node, axes, part)

    def _ensure(self, node: Node, x: Bundle, *rest: Bundle) -> Bundle:
        others = [self.at(other, {}) for other in rest]
        return x._replace(parts=[apply(ENSURE, part, *others, **node.params) for part in x.parts])

    def _slice(self, node: Node, x: Bundle) -> Bundle:
        region = node.params["region"]

        def part(fixed: Fixed) -> Tensor:
            source = self.at(x, {axis: region[axis][index] for axis, index in fixed.items()})
            return cut(source, without(region, fixed))

        return self._result(node, x.axes, part)

    def _place(self, node: Node, base: Bundle, *pieces: Bundle) -> Bundle:
        def part(fixed: Fixed) -> Tensor:
            placed, regions = [], []
            for piece, region in zip(pieces, node.params["regions"], strict=True):
                if all(index in region[axis] for axis, index in fixed.items()):
                    placed.append(self.at(piece, {a: region[a].index(i) for a, i in fixed.items()}))
                    regions.append(without(region, fixed))
            return place(self.at(base, fixed), placed, regions, add=node.params["add"])

        return self._result(node, [axis for x in (base, *pieces) for axis in x.axes], part)

    def _permute(self, node: Node, x: Bundle) -> Bundle:
        order = node.params["axes"]

        def part(fixed: Fixed) -> Tensor:
            rest = without(order, fixed)
            source = self.at(x, {order[axis]: index for axis, index in fixed.items()})
            return permute(source, tuple(map(sorted(rest).index, rest)))

        return self._result(node, map(order.index, x.axes), part)

    def _reshape(self, node: Node, x: Bundle) -> Bundle:
        shape = node.outputs[0].shape
        before, after = (
            {(math.prod(s[:axis]), size): axis for axis, size in enumerate(s) if size > 1}
            for s in (x.shape, shape)
        )
        unchanged = {after[key]: before[key] for key in before.keys() & after.keys()}
        axes = [axis for axis in unchanged if unchanged[axis] in x.axes]
        axes += [axis for axis in self.field_axes(shape) if shape[axis] == 1]

        def part(fixed: Fixed) -> Tensor:
            own = {unchanged[axis]: index for axis, index in fixed.items() if axis in unchanged}
            own |= {axis: 0 for axis in x.axes if x.shape[axis] == 1}
            return reshape(self.at(x, own), without(shape, fixed))

        return bundled(shape, axes, part)

    def _stencil(self, node: Node, x: Bundle) -> Bundle:
        window = node.params["window"]

        def part(fixed: Fixed) -> Tensor:
            layers: dict[Shape, list[tuple[Shape, float]]] = {}
            for offset, weight in node.params["taps"]:
                source = tuple(index + offset[axis] for axis, index in fixed.items())
                layers.setdefault(source, []).append((without(offset, fixed), weight))
            terms = [
                apply(
                    STENCIL,
                    self.at(x, dict(zip(fixed, source, strict=True))),
                    taps=tuple(taps),
                    window=without(window, fixed),
                )
                for source, taps in layers.items()
            ]
            return _combined(SUM, terms, ())

        return self._result(node, x.axes, part)

    def _cumulative_sum(self, node: Node, x: Bundle) -> Bundle:
        along = node.params["axis"]

        def part(fixed: Fixed) -> Tensor:
            if along in fixed:
                terms = [self.at(x, {**fixed, along: index}) for index in range(fixed[along] + 1)]
                return _combined(SUM, terms, ())
            axis = without(range(len(x.shape)), fixed).index(along)
            return apply(CUMULATIVE_SUM, self.at(x, fixed), axis=axis)

        return self._result(node, x.axes, part)

    def _reduce(self, node: Node, x: Bundle) -> Bundle:
        op, reduced = node.op, node.params["axes"]
        assert isinstance(op, Reduction)
        kept = without(range(len(x.shape)), reduced)
        across = tuple(axis for axis in x.axes if axis in reduced)

        def part(fixed: Fixed) -> Tensor:
            own = {kept[axis]: index for axis, index in fixed.items()}
            terms = [self.at(x, own | each) for each in places(x.shape, across)]
            left = without(range(len(x.shape)), [*own, *across])
            axes = tuple(place for place, axis in enumerate(left) if axis in reduced)
            if op is not SUM and len(terms) > 1 and terms[0].dtype.kind == "f":
                return _extreme(op, terms, axes)
            return _combined(op, terms, axes)

        return self._result(node, [kept.index(axis) for axis in x.axes if axis in kept], part)

    def _gather(self, node: Node, x: Bundle, *indices: Bundle) -> Bundle:
        picked = len(indices[0].shape)
        shift = picked - len(indices)

        def part(fixed: Fixed) -> Tensor:
            source = self.at(x, {a - shift: i for a, i in fixed.items() if a >= picked})
            chosen = {axis: index for axis, index in fixed.items() if axis < picked}
            return apply(GATHER, source, *[self.at(each, chosen) for each in indices])

        axes = [axis + shift for axis in x.axes if axis >= len(indices)]
        return self._result(node, [*axes, *[a for each in indices for a in each.axes]], part)

    def _scatter(self, node: Node, base: Bundle, change: Bundle, *indices: Bundle) -> Bundle:
        shift = len(indices[0].shape) - len(indices)
        axes = [*base.axes, *[axis - shift for axis in change.axes]]
        targets = [self.at(each, {}) for each in indices]

        def part(fixed: Fixed) -> Tensor:
            moved = self.at(change, {axis + shift: index for axis, index in fixed.items()})
            return apply(SCATTER, self.at(base, fixed), moved, *targets, **node.params)

        return bundled(base.shape, [axis for axis in axes if axis >= len(indices)], part)


def _combined(op: Reduction, terms: Iterable[Tensor], axes: Axes) -> Tensor:
    total = functools.reduce(functools.partial(apply, op.combine), terms)
    return apply(op, total, axes=axes) if axes else total


def _extreme(op: Reduction, terms: Sequence[Tensor], axes: Axes) -> Tensor:
    """All the items that tie share its gradient evenly, as they would not in a chain of pairs."""
    result, kept = _combined(op, terms, axes), kept_shape(terms[0].shape, axes)
    chosen = [convert(x == reshape(result, kept), x.dtype) for x in terms]
    share = 1 / reshape(_combined(SUM, chosen, axes), kept)
    shared = [scale(x, on * share) for x, on in zip(terms, chosen, strict=True)]
    return apply(STAND_IN, apply(STOP_GRADIENT, result), _combined(SUM, shared, axes))


_RULES: dict[Op, Callable[..., Bundle]] = {
    BROADCAST: Splitter._elementwise,
    ENSURE: Splitter._ensure,
    SLICE: Splitter._slice,
    PLACE: Splitter._place,
    PERMUTE: Splitter._permute,
    RESHAPE: Splitter._reshape,
    STENCIL: Splitter._stencil,
    CUMULATIVE_SUM: Splitter._cumulative_sum,
    **dict.fromkeys([SUM, MAX, MIN], Splitter._reduce),
    GATHER: Splitter._gather,
    SCATTER: Splitter._scatter,
}
