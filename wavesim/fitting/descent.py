"""Gradient descent by one of `ws.optimizers`, in coordinates that have no units."""

from typing import Any

import numpy as np

import wavesim as ws
from wavesim.fitting.objective import Objective, Point

_PATIENCE = 10  # Iterations in a row that achieve nothing.
_MOST_HALVINGS = 40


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
        self._unit = float(np.abs(point.gradient * objective.scale * objective.free(point)).max())
        self._first_scale, self._first_loss = objective.scale, point.loss
        self._trust, self._idle = 1.0, 0

    def state(self) -> dict[str, Any]:
        return {
            "optimizer": self._optimizer.get_state([self._variable]),
            "best": tuple(self.best),
            "first": (self._unit, self._first_scale, self._first_loss),
            "trust": self._trust,
            "idle": self._idle,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._optimizer.set_state([self._variable], state["optimizer"])
        self.best, self._trust, self._idle = Point(*state["best"]), state["trust"], state["idle"]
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
        for _ in range(_MOST_HALVINGS):
            after = objective.trial(objective.space.rounded(before.x + self._trust * step))
            if after is not None:
                break
            self._trust /= 2
        else:
            return False
        # Climbing ever further above the start is divergence, and not momentum or noise.
        if after.loss - self._first_loss > 2 * max(before.loss - self._first_loss, 0):
            self._trust /= 2
        elif after.loss < self.best.loss:
            self._trust = min(1.0, 1.1 * self._trust)
        self._idle = self._idle + 1 if objective.is_idle(before, after, self._tolerance) else 0
        self.point = after
        if after.loss < self.best.loss:
            self.best = after
        return True
