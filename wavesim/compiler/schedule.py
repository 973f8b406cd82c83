"""Which steps a loop's gradient computes again, to stay inside its memory. Integers only.

The steps are cut into segments. A segment is run forward keeping what its adjoint reads, then
reversed. Snapshots of the whole state let each segment start, and are placed by Griewank's
binomial rule (1992), which needs the fewest extra steps.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from wavesim import settings
from wavesim.errors import GradientError

_ALWAYS_AFFORDABLE = 32 << 20
_CACHED_HISTORY = 12 << 20
_MOST_SWEEPS = 200
_MOST_TRIED = 4096


class Storage(NamedTuple):
    """The bytes in a snapshot, in what one step keeps, and in the arrays being worked on."""

    snapshot: int
    step: int
    working: int


class Schedule(NamedTuple):
    steps: int
    segment: int
    snapshots: int  # Besides the loop's first state.

    @property
    def segments(self) -> int:
        return -(-self.steps // self.segment)

    def bytes(self, storage: Storage) -> int:
        return self.snapshots * storage.snapshot + self.segment * storage.step

    @property
    def sweeps(self) -> float:
        """About how many times each step is run forward."""
        slots = self.snapshots + 1
        repeats = _repeats(self.segments, slots)
        return 1 + repeats - _reach(slots + 1, repeats - 1) / max(self.segments, 1)


def _reach(slots: int, repeats: int) -> int:
    """How many segments can be reversed with this many snapshots and extra runs of each."""
    return math.comb(slots + repeats, slots) if repeats >= 0 else 0


def _repeats(segments: int, slots: int) -> int:
    if slots == 1:
        return max(segments - 1, 0)
    repeats = 0
    while _reach(slots, repeats) < segments:
        repeats += 1
    return repeats


@functools.lru_cache(maxsize=64)
def choose(steps: int, storage: Storage, budget: int | None, share: float) -> Schedule:
    """The quickest schedule inside `share` of the budget, or a frugal one if none is set."""
    total = int(share * (settings.usable_memory() // 4 if budget is None else budget))
    room = max(total - storage.working, total // 2)
    whole = Schedule(steps, max(steps, 1), 0)
    if whole.bytes(storage) <= (min(room, _ALWAYS_AFFORDABLE) if budget is None else room):
        return whole
    # Of those that run each step twice, take one whose history stays in the cache if that costs
    # little memory, and else the least in memory.
    frugal = min(steps, max(1, round(math.sqrt(steps * storage.snapshot / storage.step))))
    cached = min(frugal, _CACHED_HISTORY // storage.step)
    for segment in (cached, frugal) if 4 * cached >= frugal else (frugal,):
        twice = Schedule(steps, segment, max(0, -(-steps // segment) - 2))
        if twice.bytes(storage) <= room:
            return twice
    most = min((total - storage.step) // storage.snapshot, _MOST_TRIED)
    candidates = [
        Schedule(steps, max(1, (room - snapshots * storage.snapshot) // storage.step), snapshots)
        for snapshots in range(max(0, min(most, (room - storage.step) // storage.snapshot)) + 1)
    ]
    best = min(candidates, key=lambda schedule: schedule.sweeps)
    if total < storage.step or best.sweeps > _MOST_SWEEPS:
        enough = (2 * (8 * storage.snapshot + storage.step)) / share
        raise GradientError(
            f"A memory budget of {settings.format_bytes(total / share)} is too small for the "
            f"gradient of {steps} steps, each with {settings.format_bytes(storage.snapshot)} of "
            f"state. Allow at least {settings.format_bytes(enough)} with ws.options(memory=...)."
        )
    return best


@functools.lru_cache(maxsize=16)
def actions(schedule: Schedule) -> np.ndarray:
    """Rows of `(start, stop, reverse)`. Each starts from the snapshot on top of a stack.

    With `reverse`, pop it, and run these steps forward and back. Without, leave it, run these
    steps and push the result.
    """
    short = schedule.segments * schedule.segment - schedule.steps  # The first segment is shorter.
    rows: list[tuple[int, int, int]] = []
    stack, end = [0], schedule.segments
    while end > 0:
        start, slots = stack[-1], schedule.snapshots + 2 - len(stack)
        if end - start == 1:
            rows.append((start, end, 1))
            end = stack.pop()
        else:
            repeats = _repeats(end - start, slots)
            ahead = min(_reach(slots, repeats - 1), end - start - _reach(slots - 1, repeats - 1))
            rows.append((start, start + ahead, 0))
            stack.append(start + ahead)
    table = np.array(rows, np.int64).reshape(-1, 3)
    table[:, :2] = np.maximum(table[:, :2] * schedule.segment - short, 0)
    return table
