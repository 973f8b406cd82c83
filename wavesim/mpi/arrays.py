"""An array of which each rank holds some rows, and the messages that bring it any others."""

import functools
import itertools
import math
import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from wavesim import world
from wavesim.compiler.access import Box, overlap, volume, whole_box
from wavesim.core.graph import Shape, Type
from wavesim.mpi.splits import Split

Boxes = tuple[Box, ...]  # Of one array. They do not touch.
Held = dict[Box, np.ndarray]
Empty = Callable[[Shape, np.dtype], np.ndarray]
Array = Any  # A NumPy array that is the same on every rank, or a SplitArray.

_SMALLEST_SPLIT = 1 << 21  # Items.
_SERVING = "waiting for rank 0 to work alone"


def is_large(shape: Shape) -> bool:
    """If not, a result goes to every rank, so that any one of them can use it alone."""
    return bool(shape) and math.prod(shape) >= _SMALLEST_SPLIT


def ranks() -> world.World:
    assert world.current is not None
    return world.current


def extent_of(box: Box) -> Shape:
    return tuple(high - low for low, high in box)


def contains(outer: Box, inner: Box) -> bool:
    return overlap(outer, inner) == inner


def part_of(array: np.ndarray, held: Box, box: Box) -> np.ndarray:
    """The view of `box` in an array that holds the box `held`."""
    pairs = zip(box, held, strict=True)
    region: list[Any] = [slice(low - start, high - start) for (low, high), (start, _) in pairs]
    return np.asarray(array)[*region, ...]


def owned(shape: Shape, split: Split | None) -> Boxes:
    """This rank's part of a value, which is all of one that is not split."""
    box = whole_box(shape) if split is None else split.box(shape, ranks().rank, ranks().size)
    return (box,) if volume(box) else ()


class SplitArray:
    """`held` has this rank's own rows, perhaps among others that may be out of date.

    All ranks make them in one order, so each has the same `number` everywhere.
    """

    __slots__ = ("__weakref__", "dtype", "held", "number", "shape", "split")
    living: ClassVar[weakref.WeakValueDictionary[int, SplitArray]] = weakref.WeakValueDictionary()
    _numbers = itertools.count()
    served = False  # Whether rank 0 is working alone, and the others wait for its requests.

    def __init__(self, type: Type, split: Split, held: Held) -> None:
        (self.shape, self.dtype), self.split, self.held = type, split, held
        self.number = next(self._numbers)
        self.living[self.number] = self

    @property
    def nbytes(self) -> int:
        return Type(self.shape, self.dtype).nbytes

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: slice) -> np.ndarray:
        """These rows of the first axis, whole."""
        box = (rows.indices(self.shape[0])[:2], *whole_box(self.shape[1:]))
        ranks().meet(_SERVING if self.served else f"gathering {Type(self.shape, self.dtype)}")
        if self.served:
            ranks().first((self.number, box))
        return self.gathered(box)[0]

    def gathered(self, box: Box) -> list[np.ndarray]:
        """`box` for every rank, or for rank 0 alone while it is served."""
        wanted = [(box,)] * (1 if self.served else ranks().size)
        return _fetched(self, _Route(self.shape, self.split, wanted))

    def own(self, box: Box) -> np.ndarray:
        return next(part_of(x, held, box) for held, x in self.held.items() if contains(held, box))


def split_of(array: Array) -> Split | None:
    return array.split if isinstance(array, SplitArray) else None


class _Route:
    """What this rank sends and receives, for each rank to get the boxes that it has `wanted`."""

    def __init__(self, shape: Shape, split: Split, wanted: Sequence[Boxes]) -> None:
        me, size = ranks().rank, ranks().size
        self.own, self.wanted = split.box(shape, me, size), wanted[me] if me < len(wanted) else ()
        self.sent = [
            (rank, part)
            for rank, boxes in enumerate(wanted)
            for box in boxes
            if rank != me and volume(part := overlap(box, self.own))
        ]
        self.received = [
            (rank, box, part)
            for rank in range(size)
            for box in self.wanted
            if rank != me and volume(part := overlap(box, split.box(shape, rank, size)))
        ]


def _fetched(array: SplitArray, route: _Route, empty: Empty | None = None) -> list[np.ndarray]:
    made = {}
    for box in route.wanted:
        own = overlap(box, route.own)
        if box in array.held and (own == box or array.held[box].flags.writeable):
            made[box] = array.held[box]
            continue
        if own == box and empty is None:
            made[box] = array.own(box)
            continue
        made[box] = (empty or np.empty)(extent_of(box), array.dtype)
        if volume(own):
            part_of(made[box], box, own)[...] = array.own(own)
    targets = [(rank, part_of(made[box], box, part)) for rank, box, part in route.received]
    buffers = [(rank, np.ascontiguousarray(target)) for rank, target in targets]
    sent = [(rank, np.ascontiguousarray(array.own(part))) for rank, part in route.sent]
    ranks().exchange(sent, buffers)
    for (_, target), (_, buffer) in zip(targets, buffers, strict=True):
        if buffer is not target:
            target[...] = buffer
    return list(made.values())


class Fetch:
    """Brings this rank these boxes of some arrays, each time they have new values.

    With a way to make `empty` ones, each array goes on to hold them in place of what it held. The
    next fetch then only renews the halo, and no second copy is kept.
    """

    def __init__(self, boxes: Sequence[Boxes], empty: Empty | None = None) -> None:
        self._boxes, self._empty, everyone = boxes, empty, ranks().each(boxes)
        self._route = functools.cache(
            lambda place, shape, split: _Route(shape, split, [theirs[place] for theirs in everyone])
        )

    def __call__(self, arrays: Sequence[Array], first: int = 0) -> list[np.ndarray]:
        """The boxes of the arrays from the `first` on, in one list."""
        found = []
        for place, array in enumerate(arrays, first):
            if not isinstance(array, SplitArray):
                found += [part_of(array, whole_box(array.shape), b) for b in self._boxes[place]]
                continue
            route = self._route(place, array.shape, array.split)
            parts = _fetched(array, route, self._empty)
            if self._empty and any(contains(box, route.own) for box in route.wanted):
                array.held = dict(zip(route.wanted, parts, strict=True))
            found += parts
        return found


def assembled(
    types: Sequence[Type],
    splits: Sequence[Split | None],
    boxes: Sequence[Boxes],
    parts: Sequence[np.ndarray],
) -> list[Array]:
    """Arrays from one list of their boxes' values."""
    remaining, arrays = iter(parts), list[Array]()
    for type, split, own in zip(types, splits, boxes, strict=True):
        held = {box: next(remaining) for box in own}
        if split is not None:
            arrays.append(SplitArray(type, split, held))
        else:
            arrays.append(held[own[0]] if held else np.empty(*type))
    return arrays


def whole(array: Array) -> np.ndarray:
    """All of an array, on every rank."""
    return array.gathered(whole_box(array.shape))[0] if isinstance(array, SplitArray) else array


def serving(work: Callable[[], Any]) -> Any:
    """The result of `work` on rank 0, to which the others send the rows that it asks for."""
    SplitArray.served = True
    try:
        if ranks().rank == 0:
            result = ranks().together(_SERVING, work)
            ranks().first((None, result))
            return result
        while True:
            ranks().meet(_SERVING)
            number, request = ranks().first(None)
            if number is None:
                return request
            SplitArray.living[number].gathered(request)
    finally:
        SplitArray.served = False


def checksum(arrays: Sequence[Array]) -> int:
    """Of what should be the same on every rank."""
    total = 0
    for array in arrays:
        if isinstance(array, SplitArray):
            total = zlib.crc32(repr(array.split).encode(), total)
        else:
            distinct = array[*[slice(None if stride else 1) for stride in array.strides], ...]
            total = zlib.crc32(np.ascontiguousarray(distinct).data, total)
    return total
