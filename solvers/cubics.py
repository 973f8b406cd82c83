"""A record's values at times that lie between steps."""

import numpy as np

import wavesim as ws

from .timeline import Timeline
from .values import Value


class Cubics:
    """Interpolation at `times`, through a record's rows at whole steps and its row at the end.

    Attributes:
        rows: How many rows at whole steps it takes.
    """

    def __init__(self, timeline: Timeline, times: ws.Tensor) -> None:
        self._whole, self._nodes = timeline.steps + 1, np.arange(timeline.steps + 1.0)
        if timeline.remainder:
            # Two nodes that nearly coincide would amplify rounding errors.
            self._whole -= timeline.remainder <= timeline.dt / 4 and timeline.steps > 0
            end = timeline.steps + timeline.remainder / timeline.dt
            self._nodes = np.append(self._nodes[: self._whole], end)
        self._used, self._place = min(4, len(self._nodes)), (times - timeline.start) / timeline.dt
        before = ws.astype(ws.floor(self._place), ws.int64) - 1
        self._first_node: Value = ws.clip(before, 0, len(self._nodes) - self._used)
        self._first_row: Value = self._first_node
        self.rows = self._whole

    def thin(self) -> np.ndarray | None:
        """Take rows only at the steps that this gives, or at all if it cannot spare many."""
        first = ws.peek(self._first_node)
        if first is None:
            return None
        nodes = np.union1d(0, first[:, None] + np.arange(self._used))
        if 2 * len(nodes) > self._whole:
            return None
        steps = nodes[nodes < self._whole]
        self._first_node, self._first_row = first, np.searchsorted(nodes, first)
        self.rows = len(steps)
        return steps

    def values(self, rows: ws.Tensor, last: ws.Tensor) -> ws.Tensor:
        """A row for each time."""
        if len(self._nodes) > self._whole:
            rows = ws.concat([rows[: self.rows], last[None]])
        near = [ws.asarray(self._nodes)[self._first_node + k] for k in range(self._used)]
        result: Value = 0.0
        for k, node in enumerate(near):
            weight = ws.ones_like(self._place)
            for other in near[:k] + near[k + 1 :]:
                weight = weight * (self._place - other) / (node - other)
            if np.issubdtype(rows.dtype, np.floating):
                weight = ws.astype(weight, rows.dtype)
            weight = weight.reshape((-1,) + (1,) * (rows.ndim - 1))
            result = result + weight * rows[self._first_row + k]
        return result
