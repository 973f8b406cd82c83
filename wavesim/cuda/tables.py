"""The table from which each tile reads what to do: its boxes and its windows, step by step."""

import itertools
from collections.abc import Hashable

import numpy as np

from wavesim.core.graph import Shape, Value
from wavesim.cuda.shapes import Choice, tiles_of, window_bytes
from wavesim.cuda.statements import strides_of
from wavesim.cuda.windows import Boxes, Windows

MARKS = 31  # In one word.


class Words:
    """Columns of a table with a row for each tile, and where in a row each key's words begin."""

    def __init__(self) -> None:
        self.columns: list[np.ndarray] = []
        self.at: dict[Hashable, int] = {}

    def add(self, key: Hashable, *columns: np.ndarray) -> None:
        self.at[key] = len(self.columns)
        self.columns += columns

    def add_box(self, key: Hashable, boxes: Boxes) -> None:
        """Each axis's start and end, with the extra first axis too."""
        low, high = (end * (boxes.high[:, :1] > 0) for end in boxes)
        self.add(key, *[end[:, axis] for axis in range(low.shape[1]) for end in (low, high)])


class Table:
    """A tile's `words` are the `head`, with the boxes that it loads and stores, and then a `row`
    for each step. A row marks the nests that have work, and has their boxes and where each buffer
    starts. `extents` are the largest sizes of each box.
    """

    def __init__(self, windows: Windows, choice: Choice) -> None:
        body, grid, counts = windows.body, windows.places.grid, np.array(choice.counts, np.int64)
        numbers = np.array([*np.ndindex(choice.counts)], np.int64)
        tiles = tiles_of(grid, counts, numbers)
        steps = [*itertools.islice(windows.steps(tiles), choice.depth)][::-1]
        self.extents: dict[Hashable, Shape] = {}
        self.head = Words()
        for value, boxes in steps[0].entering.items():
            self._add(self.head, ("load", value), boxes)
            self._add(self.head, ("store", value), windows.owned(value, tiles))
        self.nests = [nest for nest in windows.nests if nest in steps[0].computed]
        self.strides: dict[Value, Shape] = {}
        starts, used = self._lay_out(windows, steps[0].windows, len(numbers))
        self.wraps_once = all(
            (boxes.low[:, axis] >= -period).all() and (boxes.high[:, axis] <= 2 * period).all()
            for ring, boxes in steps[0].windows.items()
            for axis, period in enumerate(windows.places.periods(ring), start=1)
            if period
        )
        columns = list(self.head.columns)
        for step in steps:
            self.row = Words()
            boxes_of = {
                nest: step.computed.get(nest) or _none(steps[0].computed[nest])
                for nest in self.nests
            }
            active = np.array([boxes.high[:, 0] > 0 for boxes in boxes_of.values()], np.int32)
            words = [active[k : k + MARKS] for k in range(0, len(active), MARKS)]
            self.row.add("marks", *[(1 << np.arange(len(word))) @ word for word in words])
            for nest, boxes in boxes_of.items():
                self._add(self.row, nest, boxes)
            for buffer, start in starts.items():
                self.row.add(buffer, start)
            columns += self.row.columns
            starts = {buffer: starts[body.turns.get(buffer, buffer)] for buffer in starts}
        self.words = np.stack(columns, axis=1).astype(np.int32)
        self.reserved = -(-self.words.shape[1] // 4) * 16  # Bytes, where the windows begin.
        self.shared = self.reserved + int(used.max())

    def _add(self, words: Words, key: Hashable, boxes: Boxes) -> None:
        words.add_box(key, boxes)
        most = boxes.sizes.max(0)[1:]
        self.extents[key] = tuple(np.maximum(most, self.extents.get(key, 1)).tolist())

    def _lay_out(
        self, windows: Windows, held: dict[Value, Boxes], tiles: int
    ) -> tuple[dict[Value, np.ndarray], np.ndarray]:
        """Where item zero of each buffer would be, in items, and the bytes that each tile uses."""
        starts, used = {}, np.zeros(tiles, np.int64)
        for buffer, ring in windows.ring.items():
            if ring in held:
                boxes, size = held[ring], buffer.dtype.itemsize
                self.strides[buffer] = strides_of(tuple(boxes.sizes.max(0)[1:].tolist()))
                low = boxes.low[:, 1:] * (boxes.high[:, :1] > 0)
                starts[buffer] = used // size - low @ np.array(self.strides[buffer], np.int64)
                used = used + window_bytes(boxes.sizes, size)
        return starts, used


def _none(like: Boxes) -> Boxes:
    return Boxes(0 * like.low, 0 * like.high)
