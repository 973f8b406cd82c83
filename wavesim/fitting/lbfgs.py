"""Limited-memory BFGS, projected on to the bounds (Nocedal and Wright, chapter 7).

SciPy's L-BFGS-B cannot be resumed with its memory, or take back a step that fails.
"""

import math
from collections import deque
from typing import Any

import numpy as np

from wavesim.fitting.objective import Objective, Point

_MEMORY = 10
_DECREASE, _CURVATURE = 1e-4, 0.9  # Wolfe's conditions.
_MOST_TRIALS, _MOST_REFINEMENTS = 30, 3


class LBFGS:
    """A search that takes one step at a time from `point`, which is its best so far."""

    def __init__(self, objective: Objective, point: Point, tolerance: float) -> None:
        self._objective, self.point, self._tolerance = objective, point, tolerance
        self._pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
        self._idle = 0  # Searches in a row that have achieved nothing.

    @property
    def best(self) -> Point:
        return self.point

    def state(self) -> dict[str, Any]:
        return {"pairs": list(self._pairs), "idle": self._idle}

    def restore(self, state: dict[str, Any]) -> None:
        self._pairs.extend(state["pairs"])
        self._idle = state["idle"]

    def advance(self) -> bool:
        """Take a step, or return False if none is to be had.

        Before it gives up, it tries each parameter alone, since one whose scale is wrong is
        otherwise left behind by the rest.
        """
        objective, before = self._objective, self.point
        blocks = objective.space.moving
        while self._idle < 2 + len(blocks):
            direction = self._direction() if self._idle < 2 else None
            if direction is None:
                block = blocks[self._idle - 2] if self._idle >= 2 else None
                objective.grow(before.x)
                direction = objective.downhill(before, block)
            after = self._search(direction)
            if after is None:
                self._idle = max(2, self._idle + 1)
                continue
            if self._idle >= 2:
                self._pairs.clear()
            self._idle = self._idle + 1 if objective.is_idle(before, after, self._tolerance) else 0
            self._pairs.append((after.x - before.x, after.gradient - before.gradient))
            self.point = after
            return True
        return False

    def _direction(self) -> np.ndarray | None:
        """The quasi-Newton step in the coordinates that are off their bounds."""
        objective, point = self._objective, self.point
        free = objective.free(point)
        mask = None if free.all() else free
        step, kept = -point.gradient * free, []
        for moved, change in reversed(self._pairs):
            within = change if mask is None else change * mask
            curvature = moved @ within
            if curvature > 0:
                weight = (moved @ step) / curvature
                step -= weight * within
                kept.append((moved, change, curvature, weight))
        if not kept:
            return None
        scaled, curvature = kept[0][1] * free * objective.scale, kept[0][2]
        size = np.abs(scaled).max()  # Divided out, so that no square leaves the range of floats.
        step = (
            (step / size * objective.scale)
            * objective.scale
            * (curvature / size / np.sum((scaled / size) ** 2))
        )
        for moved, change, curvature, weight in reversed(kept):
            step += (weight - (change @ step) / curvature) * moved
            if mask is not None:
                step *= mask
        return step if np.isfinite(step).all() and step @ point.gradient < 0 else None

    def _search(self, direction: np.ndarray) -> Point | None:
        """A point along `direction`, bent at the bounds, whose loss is no higher."""
        objective, start = self._objective, self.point
        noise = 4 * objective.precision * abs(start.loss)
        short, long, length = 0.0, math.inf, 1.0
        best, previous, refinements = None, start.x, 0
        for _ in range(_MOST_TRIALS):
            x = objective.space.rounded(start.x + length * direction)
            if np.array_equal(x, previous):
                break
            previous, moved = x, x - start.x
            slope = start.gradient @ moved
            trial = objective.trial(x) if slope < 0 else None
            shrink = 0.25
            if trial is None:
                long = length
            else:
                rise, end_slope = trial.loss - start.loss, trial.gradient @ moved
                steep = end_slope < _CURVATURE * slope
                # Where the loss is flat to rounding, a slope that has eased still shows progress.
                enough = rise <= _DECREASE * slope or (rise <= 0 and abs(end_slope) < -slope / 2)
                if enough and (best is None or trial.loss <= best.loss):
                    best = trial
                    if not steep:
                        break
                    short = length
                elif steep and abs(rise) <= noise and long == math.inf:
                    short = length
                else:
                    long, shrink = (
                        length,
                        min(0.5, max(0.02, slope / (2 * (slope - rise)) if rise > slope else 0.5)),
                    )
                    if -slope <= noise:
                        break
            if long == math.inf:
                length *= 5
            elif best is not None and (refinements := refinements + 1) > _MOST_REFINEMENTS:
                break
            else:
                length = (short + long) / 2 if short else shrink * length
        return best
