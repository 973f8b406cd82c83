"""Choosing the size of a loop's tiles and how many steps a launch takes, by estimating the time.

The estimate only ranks the choices. All of them give the same bits.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wavesim.compiler.access import volume
from wavesim.compiler.kernel import Load, terms_of
from wavesim.core.graph import Shape
from wavesim.cuda.card import Limits
from wavesim.cuda.nests import Nest, item_of
from wavesim.cuda.printer import run_length
from wavesim.cuda.statements import stencil_axis
from wavesim.cuda.windows import Boxes, Step, Windows

RUN = 4  # Positions that a thread takes at once.
_DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_SIZES = (
    1,
    2,
    *range(4, 24, 4),
    *range(24, 128, 8),
    152,
    184,
    216,
    248,
    376,
    504,
    1000,
    2000,
    8000,
)
_MOST_CELLS, _MOST_TRIED = 24_000, 400
_RESERVED = 1024  # Bytes of shared memory that the driver takes for each block.
_THREADS = 1024  # On one processor, each with 64 registers.

# Microseconds, and rates per microsecond, as estimated for an H100.
_LAUNCH, _START, _STAGE = 2.2, 1.5, 0.12
_OPERATIONS, _BYTES, _CACHED_BYTES, _CACHE = 130_000, 20_000, 35_000, 30 << 20


class Choice(NamedTuple):
    """`counts` tiles along each axis take `depth` steps, `together` of them on each processor."""

    time: float
    counts: Shape
    depth: int
    together: int

    @property
    def threads(self) -> int:
        return _THREADS // max(self.together, 2)


def run_of(nest: Nest, windows: Windows) -> tuple[int, int]:
    """The axis along which a thread takes several positions, and how many."""
    if len(nest.space) < 2 or nest.points is not None:
        return 0, 1
    axis = stencil_axis(nest)
    body = terms_of(nest.within((*nest.core[:-1], (0, nest.space[-1]))))
    # A run may pass the end of its box, and windows have spare rows only after their last.
    steps = [
        c.step
        for t in body
        if isinstance(t, Load) and t.array in windows.held
        for c in t.address
        if getattr(c, "axis", None) == axis and hasattr(c, "step")
    ]
    return axis, run_length(nest, RUN) if set(steps) <= {1} else 1


def padded(width: np.ndarray) -> np.ndarray:
    """The threads for a row, so that no warp straddles two rows unevenly."""
    return np.where(
        width > 16, -(-width // 32) * 32, 2 ** np.ceil(np.log2(np.maximum(width, 1))).astype(int)
    )


def tiles_of(grid: Shape, counts: np.ndarray, numbers: np.ndarray) -> Boxes:
    """The boxes of the tiles with these `numbers` along each axis."""
    size = np.array(grid, np.int64)
    return Boxes(*[np.int32((numbers + end) * size // counts) for end in (0, 1)])  # type: ignore[arg-type]


def window_bytes(sizes: np.ndarray, itemsize: int) -> np.ndarray:
    """For each tile on the second last axis. Only a window's first long axis varies in size."""
    most = sizes.max(-2, keepdims=True)
    first = (np.cumsum(most > 1, -1) == 1) & (most > 1)
    items = np.where(first, sizes + RUN - 1, most).prod(-1, dtype=np.int64) * sizes[..., 0]
    return -(-items * itemsize // 16) * 16


def fitting(shared: np.ndarray, limits: Limits) -> np.ndarray:
    """How many blocks with these bytes of shared memory fit on one processor."""
    return (limits.shared + _RESERVED) // (shared + _RESERVED)


def _operations(nest: Nest, axis: int, run: int) -> float:
    """The instructions for one position, of which the reads are shared along a run."""
    body = nest.within(nest.core)
    terms = [term for term in terms_of(body) if term.axes]
    loads = [(term.array, item_of(term.address)) for term in terms if isinstance(term, Load)]
    reads = {
        (array, *[c.mapped(1, ahead) if c and c.axis == axis else c for c in item])
        for array, item in loads
        for ahead in range(run)
    }
    work = sum(getattr(term, "cost", 0) * term.dtype.itemsize / 4 for term in terms)
    return work + 2 * len(body.stores) + (2 * len(reads) + 30) / run


def _candidates(grid: Shape, processors: int) -> np.ndarray:
    options = [sorted({-(-size // tile) for tile in _SIZES}) for size in grid]
    found = set(itertools.product(*options))
    # A small grid is quickest when every processor has as many tiles as the others.
    for counts, axis, rounds in itertools.product(list(found), range(len(grid)), (1, 2, 4)):
        others = math.prod(counts) // counts[axis]
        if 0 < (count := rounds * processors // others) <= grid[axis]:
            found.add((*counts[:axis], count, *counts[axis + 1 :]))
    cells = math.prod(grid)

    def suits(counts: Shape) -> bool:
        wide = not grid or grid[-1] >= 20 * counts[-1] or counts[-1] == 1
        return (
            wide and min(cells / processors / 2, 2000) <= cells / math.prod(counts) <= _MOST_CELLS
        )

    def rim(counts: Shape) -> float:
        tile = [size / count for size, count in zip(grid, counts, strict=True)]
        return (
            sum(1 / side for side in tile[-2:])
            * math.prod(tile[-2:]) ** 0.5
            * math.prod(tile[:-2]) ** 0.5
        )

    best = sorted(sorted(filter(suits, found)), key=rim)[:_MOST_TRIED]
    return np.array(best, np.int64).reshape(len(best), len(grid))


def _stepwise_time(windows: Windows, limits: Limits) -> float:
    """Of one step that is not tiled."""
    traffic = [
        max(min(volume(use.box), array.type.size) for use in uses if use.array is array)
        * array.dtype.itemsize
        for nest in windows.nests
        for uses in (nest.reads, nest.writes)
        for array in {use.array for use in uses}
    ]
    return (
        _LAUNCH * len(windows.body.stages) + sum(traffic) / _bandwidth(windows) / limits.processors
    )


def _bandwidth(windows: Windows) -> float:
    carried = sum(value.type.nbytes for value in windows.body.entering if value in windows.held)
    return _CACHED_BYTES if 2 * carried < _CACHE else _BYTES


def choices(windows: Windows, limits: Limits) -> list[Choice]:
    """Those that seem to fit and to beat a launch for each stage, the quickest first."""
    grid = windows.places.grid
    counts = _candidates(grid, limits.processors)
    if not len(counts):
        return []
    # Along each of the last two axes, the first, the middle and the last tile stand for them all.
    # Along any other the last does, which is never the smaller.
    samples = [range(3) if axis >= len(grid) - 2 else [3] for axis in range(len(grid))]
    which, each = np.array([*itertools.product(*samples)], np.int64)[None], counts[:, None]
    numbers = np.choose(which, [each * 0, (each - 1) // 2, each - 1, each - 1])
    weights = np.choose(which, [each * 0 + 1, np.maximum(each - 2, 0), each > 1, each]).prod(-1)
    tiles = tiles_of(grid, each, numbers)
    estimate = _Estimate(windows, limits, weights)
    found, steps = list[Choice](), list[Step]()
    flat = Boxes(*[end.reshape(weights.size, len(grid)) for end in tiles])
    for step in itertools.islice(windows.steps(flat), _DEPTHS[-1]):
        steps.append(step)
        if len(steps) in _DEPTHS:
            times, together = estimate.of(steps)
            if not together.any() or (found and times.min() > 1.3 * min(found).time):
                break
            rows = zip(times.tolist(), map(tuple, counts.tolist()), together.tolist(), strict=True)
            found += [Choice(time, shape, len(steps), fit) for time, shape, fit in rows if fit]
    plain = _stepwise_time(windows, limits)
    return sorted(choice for choice in found if choice.time < plain)


class _Estimate:
    """Arrays have an axis for the candidates, and one for their tiles, which have `weights`."""

    def __init__(self, windows: Windows, limits: Limits, weights: np.ndarray) -> None:
        self._windows, self._limits, self._weights = windows, limits, weights
        self._runs = {nest: run_of(nest, windows) for nest in windows.nests}
        self._costs = {nest: _operations(nest, *run) for nest, run in self._runs.items()}

    def _sizes(self, boxes: Boxes) -> np.ndarray:
        return boxes.sizes.reshape(*self._weights.shape, -1).astype(np.int64)

    def _work(self, nest: Nest, steps: Sequence[Step]) -> tuple[np.ndarray, np.ndarray]:
        """For each step: the operations, and whether there are any."""
        nothing = np.zeros((len(steps), *self._weights.shape))
        if nest not in steps[-1].computed:
            return nothing, nothing
        sizes = np.array(
            [self._sizes(step.computed[nest]) for step in steps if nest in step.computed]
        )
        sizes = np.pad(sizes, [(len(steps) - len(sizes), 0), (0, 0), (0, 0), (0, 0)])
        if nest.points is not None:
            return nothing, sizes[..., 0] * 2
        axis, run = self._runs[nest]
        if len(nest.space) > 1:
            sizes[..., axis + 1] = -(-sizes[..., axis + 1] // run) * run
            sizes[..., -1] = padded(sizes[..., -1].max((0, 2), keepdims=True))
        return sizes.prod(-1) * self._costs[nest], sizes[..., 0]

    def of(self, steps: Sequence[Step]) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's time for one step, and how many of its tiles fit on a processor."""
        windows, limits, weights = self._windows, self._limits, self._weights
        shared = 4 * (len(steps) + 1) * (5 * len(windows.nests) + len(windows.ring)) + sum(
            window_bytes(self._sizes(steps[-1].windows[ring]), ring.dtype.itemsize)
            for ring in windows.ring.values()
            if ring in steps[-1].windows
        )
        fit = fitting(np.max(shared + 0 * weights, -1), limits)
        tiles = weights.sum(-1)
        together = np.minimum(
            np.where(fit >= 4, 4, np.minimum(fit, 2)),
            np.where(tiles > 2 * limits.processors, 4, -(-tiles // limits.processors)),
        )
        waiting, busy = np.full(weights.shape, _START), np.zeros(weights.shape)
        for stage in windows.body.stages:
            operations, active = zip(*[self._work(nest, steps) for nest in stage], strict=True)
            busy += np.sum(operations, (0, 1)) / _OPERATIONS
            waiting += np.max(active, 0).sum(0) * _STAGE
        for value, boxes in steps[-1].entering.items():
            cells = self._sizes(boxes).prod(-1) + value.type.size / tiles[:, None]
            busy += cells * (value.dtype.itemsize / _bandwidth(windows) + 10 / _OPERATIONS)
        rounds = np.ceil(tiles / limits.processors)
        mean_busy, mean_waiting = ((x * weights).sum(-1) / tiles for x in (busy, waiting))
        # Tiles that share a processor hide one another's waits.
        total = rounds * (
            mean_busy * np.where(together > 1, 1, 1.2) + mean_waiting / np.maximum(together, 1)
        )
        time = _LAUNCH + np.maximum(total, (busy * 1.2 + waiting).max(-1))
        return np.where(together > 0, time / len(steps), np.inf), together
