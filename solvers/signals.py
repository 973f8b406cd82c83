"""Functions of time that drive sources and boundaries."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError

from .errors import SetupError
from .values import FINITE, POSITIVE, Value, as_tensor, checked, choose, keep, require

_STEPS_PER_FEATURE, _STEPS_BETWEEN_JUMPS = 8, 60
_NOTICEABLE = 0.02  # of a table's range
_heard: ContextVar[list[Signal] | None] = ContextVar("signals", default=None)


@contextmanager
def listening() -> Iterator[list[Signal]]:
    """A block that lists the signals that are called in it."""
    token = _heard.set(heard := list[Signal]())
    try:
        yield heard
    finally:
        _heard.reset(token)


class Signal(ABC):
    """A function of time that takes many times at once. Any function of one time also serves."""

    @abstractmethod
    def __call__(self, t: Value) -> ws.Tensor:
        """The values at `t`. The signal's own axes, if any, follow those of `t`."""

    def highest_frequency(self) -> float | None:
        """The frequency above which the signal holds little, if that is known."""
        return None

    def longest_step(self) -> float:
        """The longest step that follows the signal well."""
        frequency = self.highest_frequency()
        return 1 / (_STEPS_PER_FEATURE * frequency) if frequency else math.inf

    def _times(self, t: Value) -> ws.Tensor:
        if (heard := _heard.get()) is not None:
            heard.append(self)
        return as_tensor(t, np.float64)


class _Pulse(Signal):
    """A shape of a given frequency. Each parameter is a scalar, or has an entry per position."""

    _bandwidth = 1.0

    def __init__(self, frequency: Value, delay: Value, amplitude: Value) -> None:
        self.frequency = keep(frequency, "frequency")
        self.delay = None if delay is None else keep(delay, "delay")
        self.amplitude = keep(amplitude, "amplitude")
        shapes = []
        for name, rule in (("frequency", POSITIVE), ("delay", FINITE), ("amplitude", FINITE)):
            if getattr(self, name) is not None:
                value = as_tensor(getattr(self, name), np.float64)
                shapes.append(checked(value, f"{type(self).__name__}'s {name}", rule).shape)
        if len(set(shapes) - {()}) > 1:
            raise ShapeError(
                f"{type(self).__name__}'s parameters must be scalars or share one shape, "
                f"but have {shapes}."
            )
        self._ndim = max(map(len, shapes))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(frequency={self.frequency!r}, delay={self.delay!r})"

    def __call__(self, t: Value) -> ws.Tensor:
        t = self._times(t)
        t = t.reshape(t.shape + (1,) * self._ndim)
        frequency = as_tensor(self.frequency, np.float64)
        if self.delay is None:
            periods = frequency * t - 1.5
        else:
            periods = frequency * (t - as_tensor(self.delay, np.float64))
        return as_tensor(self.amplitude, np.float64) * self._shape(periods)

    def highest_frequency(self) -> float | None:
        frequency = ws.peek(as_tensor(self.frequency, np.float64))
        return None if frequency is None else self._bandwidth * float(frequency.max())

    @abstractmethod
    def _shape(self, periods: ws.Tensor) -> ws.Tensor: ...


class Ricker(_Pulse):
    """The Ricker wavelet, which peaks at `amplitude` at time `delay`, by default 1.5 periods.

    Arrays give each position of a `PointSource` its own wavelet.
    """

    _bandwidth = 2.5

    def __init__(self, frequency: Value, delay: Value = None, *, amplitude: Value = 1.0) -> None:
        super().__init__(frequency, delay, amplitude)

    def _shape(self, periods: ws.Tensor) -> ws.Tensor:
        square = (math.pi * periods) ** 2
        return (1 - 2 * square) * ws.exp(-square)


class ToneBurst(_Pulse):
    """`cycles` periods of a sine under a Hann window, starting at time `delay`."""

    def __init__(
        self, frequency: Value, cycles: Value = 5, *, delay: Value = 0.0, amplitude: Value = 1.0
    ) -> None:
        super().__init__(frequency, 0.0 if delay is None else delay, amplitude)
        self.cycles = keep(cycles, "cycles")
        count = checked(as_tensor(self.cycles, np.float64), "ToneBurst's cycles", POSITIVE)
        if count.shape:
            raise ShapeError(f"ToneBurst's cycles must be a scalar, not of shape {count.shape}.")
        known = ws.peek(count)
        self._bandwidth = 1.0 if known is None else 1 + 2 / float(known)

    def _shape(self, periods: ws.Tensor) -> ws.Tensor:
        progress = periods / as_tensor(self.cycles, np.float64)
        tone = ws.sin(2 * math.pi * periods) * ws.sin(math.pi * progress) ** 2
        return ws.where((progress > 0) & (progress < 1), tone, 0.0)


class Tabulated(Signal):
    """A signal from a table: `values[i]` at `times[i]`, which increase.

    `interpolation` is "linear", or "previous" for steps. Before and after the table, `outside`
    says whether to "hold" its end values or give "zero". Further axes of `values` run over the
    positions of a source or over a boundary's face.
    """

    def __init__(
        self, times: Value, values: Value, *, interpolation: str = "linear", outside: str = "hold"
    ) -> None:
        self.times, self.values = keep(times, "times"), keep(values, "values")
        self.interpolation = choose(interpolation, ("linear", "previous"), "interpolation")
        self.outside = choose(outside, ("hold", "zero"), "choice of outside")
        times, values = as_tensor(self.times, np.float64), as_tensor(self.values, np.float64)
        if times.ndim != 1 or len(times) < 2 or values.shape[:1] != times.shape:
            raise ShapeError(
                "A table needs two or more times and a value for each, but times has shape "
                f"{times.shape} and values has shape {values.shape}."
            )
        checked(times, "A table's times")
        try:
            checked(values, "A table's values")
        except SetupError as error:
            raise SetupError(
                f"{error} Leave out the rows with gaps, as np.isfinite finds them."
            ) from None
        gaps = times[1:] - times[:-1]
        message = "A table's times must increase, but do not after row {}."
        require(times, ws.all(gaps > 0), message, ws.argmin(gaps), error=SetupError)

    def __repr__(self) -> str:
        return f"Tabulated({len(self.times)} rows)"

    def __call__(self, t: Value) -> ws.Tensor:
        t = self._times(t)
        times, values = as_tensor(self.times, np.float64), as_tensor(self.values, np.float64)
        per_value = t.shape + (1,) * (values.ndim - 1)
        row = ws.clip(ws.searchsorted(times, t, side="right") - 1, 0, len(times) - 2)
        share = ((t - times[row]) / (times[row + 1] - times[row])).reshape(per_value)
        if self.interpolation == "previous":
            result = ws.where(share >= 1, values[row + 1], values[row])
        else:
            inside = ws.where(share < 0, 0.0, ws.where(share > 1, 1.0, share))
            result = values[row] + inside * (values[row + 1] - values[row])
        if self.outside == "zero":
            result = ws.where((share < 0) | (share > 1), 0.0, result)
        return result

    def longest_step(self) -> float:
        """A share of the shortest time in which the values both rise and fall noticeably."""
        times, values = (ws.peek(as_tensor(x, np.float64)) for x in (self.times, self.values))
        if times is None or values is None:
            return math.inf
        values = values.reshape(len(times), -1)
        if self.outside == "zero":
            times = np.pad(times, 1, mode="edge")
            values = np.pad(values, ((1, 1), (0, 0)))
        if not (spread := np.ptp(values, axis=0).max(initial=0)):
            return math.inf
        changes = np.diff(values, axis=0, prepend=values[:1])
        paths = [np.cumsum((sign * changes).max(axis=1, initial=0)) for sign in (1, -1)]
        # From each row, the first by which they have done both.
        ends = np.maximum(*[np.searchsorted(p, p[:-1] + _NOTICEABLE * spread) for p in paths])
        jumps = self.interpolation == "previous"
        starts, ends = np.flatnonzero(ends < len(times)) + jumps, ends[ends < len(times)]
        spans = times[ends] - times[starts]
        shortest = spans[spans > 0].min(initial=times[-1] - times[0])
        return float(shortest) / (_STEPS_BETWEEN_JUMPS if jumps else _STEPS_PER_FEATURE)

    def highest_frequency(self) -> float | None:
        times, values = (ws.peek(as_tensor(x, np.float64)) for x in (self.times, self.values))
        if times is None or values is None or values.ndim > 1:
            return None
        even, step = np.linspace(times[0], times[-1], len(times), retstep=True)
        energy = np.cumsum(np.abs(np.fft.rfft(np.interp(even, times, values))) ** 2)
        return float(np.fft.rfftfreq(len(even), step)[np.searchsorted(energy, 0.999 * energy[-1])])
