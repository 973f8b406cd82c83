"""What each tile must compute and hold to take several steps alone, worked out back from the last.

A tile owns some cells. To have them after its steps it also computes a rim of its neighbours'
cells, which is wider the earlier the step. Every array here has a row for each tile, and boxes
gain a first axis of size 1, so that a scalar's box can be empty too.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wavesim.core.graph import Value
from wavesim.cuda.nests import Nest, Use
from wavesim.cuda.places import Places, Thing, domain, uses_of
from wavesim.cuda.rounds import Carried, cycle_of

_FAR = 1 << 29


class Boxes(NamedTuple):
    """An empty box lies inside out and far away, so that it changes no hull."""

    low: np.ndarray
    high: np.ndarray

    def __or__(self, other: Boxes | None) -> Boxes:
        if other is None:
            return self
        return Boxes(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    @property
    def sizes(self) -> np.ndarray:
        return np.maximum(self.high - self.low, 0)


def _boxes(low: np.ndarray, high: np.ndarray) -> Boxes:
    empty = (low >= high).any(-1, keepdims=True)
    return Boxes(np.where(empty, _FAR, low), np.where(empty, -_FAR, high))


def _clipped(boxes: Boxes, limits: Boxes, periods: np.ndarray) -> Boxes:
    """The hull of the part inside `limits`, or inside their copies a ring's length either way."""
    if not periods.any():
        return _boxes(np.maximum(boxes.low, limits.low), np.minimum(boxes.high, limits.high))
    found = None
    for turn in (-1, 0, 1):
        low = np.maximum(boxes.low, limits.low + turn * periods)
        high = np.minimum(boxes.high, limits.high + turn * periods)
        found = Boxes(np.where(low < high, low, _FAR), np.where(low < high, high, -_FAR)) | found
    assert found is not None
    return _boxes(*found)


class _Reach:
    """A nest's uses of one array, as maps between boxes of positions and boxes of items."""

    def __init__(self, uses: Sequence[Use], periods: Sequence[int]) -> None:
        self.array, self._periods = uses[0].array, np.array([0, *periods], np.int32)
        box = np.array([[(0, 1), *use.box] for use in uses], np.int32)
        self._limits = Boxes(*[np.asfortranarray(box[..., end]) for end in (0, 1)])
        rows = [
            [(0, 0, 0, 0)]
            + [
                (0, 0, 0, size - 1) if c is None else (c.axis + 1, c.step, c.offset, c.offset)
                for c, size in zip(use.item, self.array.shape, strict=True)
            ]
            for use in uses
        ]
        table = np.array(rows, np.int32)
        self._axes, self._steps = table[..., 0], table[..., 1]
        self._first, self._last = table[..., 2], table[..., 3]

    def items(self, positions: Boxes) -> Boxes:
        # NumPy is several times quicker with the long axis, that of the tiles, innermost.
        ends = [np.asfortranarray(end)[:, None] for end in positions]
        inside = _clipped(Boxes(*ends), self._limits, self._periods)
        which, empty = np.arange(len(self._axes))[:, None], inside.low[..., :1] > 0
        a = self._steps * inside.low[:, which, self._axes]
        b = self._steps * (inside.high[:, which, self._axes] - 1)
        low = np.where(empty, _FAR, np.minimum(a, b) + self._first)
        high = np.where(empty, -_FAR, np.maximum(a, b) + self._last + 1)
        return Boxes(low.min(1), high.max(1))

    def positions(self, items: Boxes) -> Boxes:
        """Those at which the one use, a store, writes any of `items`."""
        low = np.full((len(items.low), len(self._periods)), -_FAR, np.int32)
        high = -low
        for k, (axis, step, offset) in enumerate(
            zip(self._axes[0], self._steps[0], self._first[0], strict=True)
        ):
            first, last = items.low[:, k] - offset, items.high[:, k] - 1 - offset
            if step == 0:
                high[:, 0] = np.where((first <= 0) & (last >= 0), high[:, 0], 0)
                continue
            first, last = (first, last) if step > 0 else (-last, -first)
            low[:, axis], high[:, axis] = -(-first // abs(step)), last // abs(step) + 1
        return _clipped(Boxes(low, high), self._limits, self._periods)


class Step(NamedTuple):
    """What each nest computes in one step, and what the carry must hold before it.

    `windows` has what is held of each ring of buffers, from this step to the last.
    """

    computed: dict[Nest, Boxes]
    entering: dict[Value, Boxes]
    windows: dict[Value, Boxes]


class Windows:
    """`held` are the arrays that tiles keep in shared memory. The others stay where they are."""

    def __init__(self, body: Carried, places: Places, held: set[Value]) -> None:
        self.body, self.places, self.held = body, places, held
        self.nests = [nest for stage in body.stages for nest in stage]
        self._reads = {nest: self._reaches(nest, nest.reads) for nest in self.nests}
        self._writes = {nest: self._reaches(nest, nest.writes) for nest in self.nests}
        # Buffers that take turns with their memory need one shape of window.
        self.ring: dict[Value, Value] = {}
        for buffer in dict.fromkeys(home for array, home in body.home.items() if array in held):
            for other in cycle_of(buffer, body.turns):
                self.ring.setdefault(other, buffer)

    def _reaches(self, nest: Nest, uses: Sequence[Use]) -> list[_Reach]:
        by_array = defaultdict(list)
        for use in uses_of(nest, uses):
            if use.array in self.held:
                by_array[use.array].append(use._replace(item=self.places.turned(nest, *use)))
        return [_Reach(uses, self.places.periods(nest)) for uses in by_array.values()]

    def owned(self, thing: Thing, tiles: Boxes) -> Boxes:
        """The part of `thing` in each of `tiles`, which are boxes of the grid."""
        shape = np.array([1, *domain(thing)], np.int32)
        low, high = (
            np.zeros((len(tiles.low), len(shape)), np.int32),
            np.tile(shape, (len(tiles.low), 1)),
        )
        for k, (axis, origin) in enumerate(self.places.of[thing]):
            # The first and last tiles also take whatever lies beyond the grid.
            first = np.where(tiles.low[:, k] > 0, tiles.low[:, k] - origin, -_FAR)
            stop = np.where(tiles.high[:, k] < self.places.grid[k], tiles.high[:, k] - origin, _FAR)
            own = 0 if axis is None else axis + 1
            low[:, own], high[:, own] = (
                np.maximum(low[:, own], first),
                np.minimum(high[:, own], stop),
            )
        return _boxes(low, high)

    def steps(self, tiles: Boxes) -> Iterator[Step]:
        """The last step, the one before it, and so on."""
        body = self.body
        pairs = [
            pair for pair in zip(body.entering, body.leaving, strict=True) if pair[0] in self.held
        ]
        entering = {value: self.owned(value, tiles) for value, _ in pairs}
        windows: dict[Value, Boxes] = {}

        def hold(array: Value, boxes: Boxes) -> None:
            ring = self.ring[body.home[array]]
            windows[ring] = boxes | windows.get(ring)

        while True:
            needed, computed = {new: entering[old] for old, new in pairs}, {}
            for nest in reversed(self.nests):
                stored = {reach.array: reach for reach in self._writes[nest]}
                boxes = self.owned(nest, tiles) if len(stored) < len(nest.results) else None
                for array in stored.keys() & needed.keys():
                    boxes = stored[array].positions(needed[array]) | boxes
                if nest.base in self.held and nest.results[0] in needed:
                    needed[nest.base] = needed[nest.results[0]] | needed.get(nest.base)
                if boxes is not None:
                    computed[nest] = boxes
                    for reach in self._reads[nest]:
                        needed[reach.array] = reach.items(boxes) | needed.get(reach.array)
                    for array, reach in stored.items():
                        hold(array, reach.items(boxes))
            # Each step needs at least what the next does, so a launch may skip its first steps.
            entering = {value: boxes | needed.get(value) for value, boxes in entering.items()}
            for array, boxes in (*needed.items(), *entering.items()):
                hold(array, boxes)
            yield Step(computed, entering, dict(windows))
