"""Gradient descent by one of `ws.optimizers`, in coordinates that have no units."""

from typing import Any

import numpy as np

import wavesim as ws
from wavesim.fitting.objective import Objective, Point

_PATIENCE = 10  # Iterations in a row that achieve nothing.
_WINDOW = 25  # Iterations over which the loss is averaged.
_MOST_HALVINGS, _STEEPER = 40, 4


class Descent:
    """A search that takes one step at a time from `point`, and remembers the `best`.

    The optimiser sees each parameter over its scale, and a gradient whose largest item starts at
    one. So its learning rate is the share of their size by which the first step moves parameters.
    """

    def __init__(
        self,
        objective: Objective,
        point: Point,
        tolerance: float,
        optimizer: ws.optimizers.Optimizer,
    ) -> None:
        self._objective, self._tolerance, self._optimizer = objective, tolerance, optimizer
        self.point = self.best = point
        self._variable = ws.Variable(np.zeros(point.x.size), name="the parameters")
        self._first_scale, self._first_loss = objective.scale, point.loss
        self._unit = self._steepness(point)
        # Steps shrink for good if they diverge, and for a while if they fail.
        self._trust, self._share, self._idle = 1.0, 1.0, 0
        self._recent: tuple[float, ...] = ()

    def _steepness(self, point: Point) -> float:
        return float(np.abs(point.gradient * self._first_scale * self._objective.free(point)).max())

    def _diverges(self, point: Point) -> bool:
        """Whether `point` is worse than the start by more than momentum or noise would explain."""
        return point.loss > self._first_loss and self._steepness(point) > _STEEPER * self._unit

    def _anneal(self, loss: float) -> None:
        """Halve the steps if the loss has ceased to fall, as when they circle a minimum."""
        self._recent = (*self._recent, loss)
        if len(self._recent) == 2 * _WINDOW:
            earlier, self._recent = self._recent[:_WINDOW], self._recent[_WINDOW:]
            if sum(self._recent) >= sum(earlier):
                self._trust /= 2

    def state(self) -> dict[str, Any]:
        return {
            "optimizer": self._optimizer.get_state([self._variable]),
            "best": tuple(self.best),
            "first": (self._unit, self._first_scale, self._first_loss),
            "trust": (self._trust, self._share),
            "recent": self._recent,
            "idle": self._idle,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._optimizer.set_state([self._variable], state["optimizer"])
        self.best, self._idle = Point(*state["best"]), state["idle"]
        self._trust, self._share = state["trust"]
        self._recent = state["recent"]
        self._unit, self._first_scale, self._first_loss = state["first"]

    def advance(self) -> bool:
        """Take a step, or return False if steps have ceased to change anything."""
        objective, before = self._objective, self.point
        if self._idle >= _PATIENCE or not self._unit:
            return False
        objective.grow(before.x)
        position = before.x / objective.scale
        gradient = before.gradient * objective.free(before) * self._first_scale / self._unit
        self._variable.assign(position)
        self._optimizer.apply_gradients([(gradient, self._variable)])
        step = (self._variable.numpy() - position) * objective.scale
        self._share = min(1.0, 2 * self._share)
        for _ in range(_MOST_HALVINGS):
            x = objective.space.rounded(before.x + self._trust * self._share * step)
            if (after := objective.trial(x)) is None:
                self._share /= 2
            elif self._diverges(after):
                self._trust /= 2
            else:
                break
        else:
            return False
        self._idle = self._idle + 1 if objective.is_idle(before, after, self._tolerance) else 0
        self.point = after
        self._anneal(after.loss)
        if after.loss < self.best.loss:
            self.best = after
        return True
