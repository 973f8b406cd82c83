"""The times that a run passes through."""

import math
from typing import NamedTuple

import numpy as np

import wavesim as ws

from .errors import SetupError
from .values import Value, as_tensor, require

_ROUNDING = 1e-7  # of a step: how near `until` must be to a whole number of them to count as one


class Timeline(NamedTuple):
    """`steps` whole steps of `dt` from `start`, and then one of `remainder` if that is not zero."""

    start: float
    dt: float
    steps: int
    remainder: float
    end: float

    @classmethod
    def of_steps(cls, start: float, dt: float, steps: int) -> Timeline:
        """The run of so many steps."""
        return cls(start, dt, steps, 0.0, start + steps * dt)

    @classmethod
    def until(cls, start: float, dt: float, end: float) -> Timeline:
        """The run that ends at `end`."""
        if end < start:
            raise SetupError(f"until={end:g} is before the start of the run, at t={start:g}.")
        exact = (end - start) / dt
        slack = _ROUNDING + 1e-14 * abs(end) / dt
        steps = math.floor(exact + slack)
        remainder = (exact - steps) * dt if exact - steps > slack else 0.0
        return cls(start, dt, steps, remainder, end)

    def time(self, step: Value) -> Value:
        """The time after so many steps. It is never a running sum, which would drift."""
        return self.start + step * self.dt

    def every(self, stride: int) -> np.ndarray:
        """The start, and the time of each `stride`th step."""
        return self.time(np.arange(0, self.steps + 1, stride))

    def within(self, times: Value, owner: str) -> ws.Tensor:
        """Check that the run passes through `times`."""
        times = as_tensor(times, np.float64)
        slack = _ROUNDING * (self.dt + abs(self.end))
        first, last = ws.min(ws.stop_gradient(times)), ws.max(ws.stop_gradient(times))
        message = (
            f"The record {owner!r} asks for times from {{:g}} to {{:g}}, but the run goes from "
            f"{self.start:g} to {self.end:g}."
        )
        inside = (first >= self.start - slack) & (last <= self.end + slack)
        return require(times, inside, message, first, last, error=SetupError)
