"""An array as a bundle of separate ones, an array for each place along its short axes."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from wavesim.core.graph import Shape, Type
from wavesim.core.tensor import Tensor
from wavesim.ops.linear import zeros
from wavesim.ops.movement import cut, place, reshape

LONGEST_SHORT = 9  # As many as a tensor in three dimensions has, or a lattice gas in two.
Axes = tuple[int, ...]
Fixed = Mapping[int, int]  # A place along each of some axes.


def short_axes(shape: Shape) -> Axes:
    return tuple(axis for axis, size in enumerate(shape) if size <= LONGEST_SHORT)


def cells(shape: Shape) -> int:
    """The size of each part, if all the short axes were split."""
    return math.prod(without(shape, short_axes(shape)))


def without[T](items: Iterable[T], axes: Iterable[int]) -> tuple[T, ...]:
    return tuple(item for axis, item in enumerate(items) if axis not in axes)


def places(shape: Shape, axes: Axes) -> Iterator[dict[int, int]]:
    for indices in itertools.product(*[range(shape[axis]) for axis in axes]):
        yield dict(zip(axes, indices, strict=True))


def _region(shape: Shape, fixed: Fixed, dropped: Iterable[int]) -> tuple[range, ...]:
    spans = [range(fixed[a], fixed[a] + 1) if a in fixed else range(n) for a, n in enumerate(shape)]
    return without(spans, dropped)


class Bundle(NamedTuple):
    """An array of this `shape`. Its `parts` lack the `axes`, and are in the order of `places`."""

    shape: Shape
    axes: Axes
    parts: Sequence[Tensor]

    def must_join(self, fixed: Iterable[int]) -> bool:
        return any(self.shape[axis] > 1 and axis not in fixed for axis in self.axes)

    def at(self, fixed: Fixed) -> Tensor:
        """The items at these places, without their axes. This cuts and joins parts as it must."""
        shape, pieces, regions = without(self.shape, fixed), [], []
        for own, part in zip(places(self.shape, self.axes), self.parts, strict=True):
            if all(fixed.get(axis, index) == index for axis, index in own.items()):
                regions.append(_region(self.shape, own, fixed))
                piece = cut(part, _region(self.shape, fixed, own))
                pieces.append(reshape(piece, tuple(map(len, regions[-1]))))
        return place(zeros(Type(shape, self.parts[0].dtype)), pieces, regions)


def whole(x: Tensor) -> Bundle:
    return Bundle(x.shape, (), [x])


def bundled(shape: Shape, axes: Iterable[int], part: Callable[[Fixed], Tensor]) -> Bundle:
    ordered = tuple(sorted(set(axes)))
    return Bundle(shape, ordered, [part(fixed) for fixed in places(shape, ordered)])
