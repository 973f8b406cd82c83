"""A scalar loss over a space, as the searches that need only gradients see it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wavesim.fitting.errors import FAILED_TRIAL, FitError
from wavesim.fitting.space import Block, Space

FIRST_STEP = 0.02  # Of a parameter's scale.


class Point(NamedTuple):
    x: np.ndarray
    loss: float
    gradient: np.ndarray


class Objective:
    """Evaluates trials, and judges them with no reference to units.

    Attributes:
        scale: The size of a large change in each coordinate.
        precision: The rounding unit of the loss.
        failure: Why the last trial that failed did so.
    """

    def __init__(
        self,
        evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]],
        space: Space,
        precision: float,
    ) -> None:
        self._evaluate, self.space, self.precision = evaluate, space, precision
        self.scale = np.ones(space.size)
        self.evaluations = 0
        self.failure = ""

    def evaluate(self, x: np.ndarray) -> Point:
        self.evaluations += 1
        return Point(x, *self._evaluate(x))

    def start(self, x: np.ndarray) -> Point:
        """The first point, from which this also takes its scales."""
        point = self.evaluate(x)
        if not math.isfinite(point.loss):
            raise FitError(
                f"The loss is {point.loss} at the start. Choose a start where the model is "
                "defined, and leave out missing data, as ws.fitting.difference does."
            )
        self.scale = self.space.scales(point.x, itemwise=False)
        for block in self.space.moving:
            slopes, scale = np.abs(point.gradient[block.part]), self.scale[block.part]
            if not np.isfinite(slopes).all():
                raise FitError(
                    f"The gradient by {block.name!r} is not finite at the start: it holds NaN or "
                    "infinity. Start away from where the loss has no slope, as at sqrt(0)."
                )
            if not scale.any():  # A start at zero has the scale at which it would explain the loss.
                steepest = slopes.max()
                total = slopes @ (slopes / steepest) if steepest else 0.0
                scale[:] = abs(point.loss) / total if point.loss and total else 1.0
        return point

    def trial(self, x: np.ndarray) -> Point | None:
        """The point at `x`, or None if the loss or its gradient fails there."""
        try:
            point = self.evaluate(x)
        except FAILED_TRIAL as error:
            self.failure = str(error)
            return None
        if math.isfinite(point.loss) and np.isfinite(point.gradient).all():
            return point
        self.failure = "The loss or its gradient was not finite."
        return None

    def free(self, point: Point) -> np.ndarray:
        """The coordinates that no bound holds."""
        x, gradient = point.x, point.gradient
        return ~(
            (x <= self.space.lower) & (gradient > 0) | (x >= self.space.upper) & (gradient < 0)
        )

    def downhill(self, point: Point, block: Block | None = None) -> np.ndarray:
        """A cautious step of steepest descent, in one parameter or in all."""
        part = slice(None) if block is None else block.part
        step = np.zeros(self.space.size)
        step[part] = -(point.gradient * self.scale * self.free(point))[part]
        largest = np.abs(step).max()
        return step / largest * self.scale * FIRST_STEP if largest else step

    def grow(self, x: np.ndarray) -> None:
        """Let the scales follow values that have outgrown their start."""
        self.scale = np.maximum(self.scale, self.space.scales(x, itemwise=False))

    def is_small(self, step: np.ndarray, x: np.ndarray, share: float) -> bool:
        """Whether `step` changes no parameter by more than `share` of its size."""
        sizes = np.maximum(self.space.magnitudes(x), math.sqrt(self.precision) * self.scale)
        return all(
            np.abs(step[block.part]).max() <= share * sizes[block.part].max()
            for block in self.space.moving
        )

    def is_idle(self, before: Point, after: Point, tolerance: float) -> bool:
        """Whether an iteration achieved nothing that can be told from rounding."""
        moved, size, change = after.x - before.x, abs(after.loss), abs(before.loss - after.loss)
        if change <= 4 * self.precision * size:  # The slopes show a gain too small for the loss to.
            change = abs((before.gradient + after.gradient) @ moved) / 2
        return change <= tolerance * size or self.is_small(moved, after.x, 4 * self.precision)

    def doubt(self, point: Point, tolerance: float) -> str:
        """Why `point`, where a search has come to rest, may be no minimum; or nothing.

        It trusts slopes, which stay accurate where differences of the loss are lost in rounding.
        """
        for block in self.space.moving:
            step = self.downhill(point, block)
            if step.any():
                if not self._is_bottom(point, step, tolerance):
                    return (
                        f"it stalled while the loss still slopes in {block.name!r}, so the loss "
                        "is not smooth there, or every step fails"
                        + (f". The last failure was: {self.failure}" if self.failure else "")
                    ).rstrip(".")
            elif point.loss and not point.gradient[block.part].any():
                step[block.part] = FIRST_STEP * self.scale[block.part]
                step[point.x >= self.space.upper] *= -1
                near = self.trial(self.space.rounded(point.x + step))
                if near is None or near.loss <= point.loss or not near.gradient[block.part].any():
                    return f"the loss has no slope in {block.name!r} here, to say where it belongs"
        return ""

    def _is_bottom(self, point: Point, step: np.ndarray, tolerance: float) -> bool:
        """Whether the slope along `step` turns before there is anything to gain."""
        loose = math.sqrt(self.precision)
        for length in (1.0, 1e-2, 1e-4):
            near = self.trial(self.space.rounded(point.x + length * step))
            if near is None:
                continue
            moved = near.x - point.x
            here, there = point.gradient @ moved, near.gradient @ moved
            share = here / (here - there) if there > here else 1.0 if not here else math.inf
            if -here * share / 2 <= max(loose, tolerance) * abs(point.loss):
                return True
            if share <= 1 and self.is_small(share * moved, point.x, loose):
                return True
            if share <= 1 and (np.abs(share * moved) <= self.precision**0.75 * self.scale).all():
                return True
            if near.loss - point.loss <= 4 * (there - here):  # A shorter step would tell no more.
                break
        return False
