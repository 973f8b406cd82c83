"""The frames to draw, with their coordinates and labels, whatever holds them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wavesim.errors import ShapeError
from wavesim.plot.errors import PlotError
from wavesim.plot.inputs import (
    as_array,
    as_axes,
    as_frames,
    cell_edges,
    coordinates,
    literal,
    nearest,
)
from wavesim.storage import SavedField

_PICTURE_AREA = 500 * 500
_WIDEST_ASPECT = 4.0


class Series:
    """Frames cut down to lines or planes. A saved field is read a frame at a time.

    The axes in `at` are cut there. While more than `rank` remain, others are cut in the middle.
    """

    def __init__(
        self,
        frames: Any,
        *,
        name: str | None = None,
        times: ArrayLike | None = None,
        axes: Any = None,
        units: Mapping[str, str] | None = None,
        at: Mapping[str, float] | None = None,
        y_down: bool = False,
        rank: int = 2,
    ) -> None:
        self._frames = frames = as_frames(frames)
        if not isinstance(units, Mapping | None):
            raise PlotError(f'units is a dict by name, as in {{"x": "m"}}, not {units!r}.')
        self.units = dict(units or {})
        solid = getattr(axes, "obstacles", None)
        if isinstance(frames, SavedField):
            solid = frames.obstacles if solid is None else solid
            self.units = {**frames.units, **self.units}
            name = frames.name if name is None else name
            times = frames.times if times is None else times
            axes = frames.axes if axes is None else axes
        if frames.ndim < 2:
            raise ShapeError(
                f"Cannot draw frames of shape {frames.shape}. Pass (time, x) or (time, x, y), or "
                "draw a value through time with ws.plot.traces."
            )
        if 0 in frames.shape:
            raise ShapeError(f"The frames have shape {frames.shape}, so there is nothing to draw.")
        count, *shape = frames.shape
        self._solid = solid if solid is not None and list(solid.shape) == shape else None
        self.name = name or ""
        self.y_down = y_down
        self.times = None if times is None else coordinates(times, "times")
        if self.times is not None and self.times.shape != (count,):
            raise ShapeError(f"There are {count} frames, and times has shape {self.times.shape}.")
        self._indices = range(count)
        self._numbered = True
        self.all_axes = as_axes(axes, shape)
        self.cuts = _cuts(self.all_axes, {} if at is None else at, rank)
        self.axes = {axis: along for axis, along in self.all_axes.items() if axis not in self.cuts}

    @classmethod
    def single(cls, values: Any, *, time: float | None = None, **options: Any) -> Self:
        """One frame: an array, or that of a saved field nearest `time`, by default the last."""
        if isinstance(values, SavedField):
            series = cls(values, **options)
            index = len(values) - 1 if time is None else nearest("time", values.times, time)
            series._indices = range(index, index + 1)
            return series
        array = as_array(values)
        if not 1 <= array.ndim <= 3:
            raise ShapeError(f"A field has 1, 2 or 3 axes, and this one has shape {array.shape}.")
        series = cls(array[None], times=None if time is None else [time], **options)
        series._numbered = False
        return series

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> np.ndarray:
        start = self._indices[index]
        return self._read(slice(start, start + 1))[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def whole(self) -> np.ndarray:
        """Every frame at once."""
        return self._read(slice(self._indices.start, self._indices.stop))

    def _read(self, frames: slice) -> np.ndarray:
        cuts = tuple(self.cuts.get(axis, slice(None)) for axis in self.all_axes)
        values = self._frames[frames, *cuts]
        if self._solid is not None:
            values = np.where(self._solid[cuts], np.nan, values)
        values = np.abs(values) if values.dtype.kind == "c" else values
        return values if values.dtype in (np.float32, np.float64) else values.astype(float)

    def spread(self, count: int) -> list[int]:
        """The indices of up to `count` evenly spaced frames, ending with the last."""
        indices = np.linspace(len(self) - 1, 0, min(count, len(self)))
        return indices[::-1].round().astype(int).tolist()

    def label(self, name: str, form: str = "{}") -> str:
        """The name of the field or of an axis, put into `form`, with its unit."""
        unit = self.units.get(name)
        return literal(f"{form.format(name)} ({unit})" if unit else form.format(name))

    @cached_property
    def value_label(self) -> str:
        """What the drawn values are."""
        if self._frames.dtype.kind != "c":
            return self.label(self.name)
        return self.label(self.name, "|{}|" if self.name else "magnitude")

    def time(self, index: int) -> float | None:
        """When a frame was taken, if that is known."""
        return None if self.times is None else float(self.times[self._indices[index]])

    def caption(self, index: int) -> str:
        """When a frame was taken, and where it was cut."""
        when = f"frame {index}" if self._numbered else ""
        if (time := self.time(index)) is not None:
            when = self._equation("t", f"{time:{self._time_format}}", "time")
        return ", ".join(filter(None, [when, self.place]))

    @cached_property
    def place(self) -> str:
        """Where the frames were cut."""
        return ", ".join(
            self._equation(axis, f"{self.all_axes[axis][index]:.4g}", axis)
            for axis, index in self.cuts.items()
        )

    def _equation(self, symbol: str, value: str, name: str) -> str:
        return literal(f"{symbol} = {value} {self.units.get(name, '')}")

    @cached_property
    def _time_format(self) -> str:
        """One form for all frames, so that the clock stays steady. It is exact if it can be."""
        times = np.zeros(1) if self.times is None else self.times
        step = np.ptp(times) / max(len(times) - 1, 1)
        if not 1e-4 < step < 1e5:
            return ".6g"
        fewest = max(0, int(np.ceil(0.3 - np.log10(step))))
        for decimals in range(fewest, fewest + 3):
            if np.abs(times.round(decimals) - times).max() < 1e-5 * step:
                return f".{decimals}f"
        return f".{fewest + 1}f"

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The least and the greatest finite value in any frame."""
        low, high = np.inf, -np.inf
        for frame in self:
            least, greatest = frame.min(), frame.max()
            if not (np.isfinite(least) and np.isfinite(greatest)):
                finite = frame[np.isfinite(frame)]
                least, greatest = finite.min(initial=np.inf), finite.max(initial=-np.inf)
            low, high = min(low, float(least)), max(high, float(greatest))
        if low > high:
            raise PlotError("Every value is NaN or infinite, so there is nothing to draw.")
        return low, high

    @cached_property
    def extent(self) -> tuple[float, float, float, float]:
        """The left, right, bottom and top edges of a 2-D frame."""
        x, y = (np.sort(cell_edges(*axis)) for axis in self.axes.items())
        return (x[0], x[-1], y[-1], y[0]) if self.y_down else (x[0], x[-1], y[0], y[-1])

    @cached_property
    def picture_size(self) -> tuple[int, int]:
        """Width and height in pixels: true to shape, unless that would be a sliver."""
        if len(self.axes) == 1:
            return 640, 320
        left, right, bottom, top = self.extent
        aspect = np.clip((right - left) / abs(top - bottom), 1 / _WIDEST_ASPECT, _WIDEST_ASPECT)
        return round((_PICTURE_AREA * aspect) ** 0.5), round((_PICTURE_AREA / aspect) ** 0.5)

    def image(self, index: int) -> np.ndarray:
        """A 2-D frame in the order of an image, with its top row first."""
        x_step, y_step = (1 if axis[-1] >= axis[0] else -1 for axis in self.axes.values())
        return self[index].T[:: y_step if self.y_down else -y_step, ::x_step]


def _cuts(axes: Mapping[str, np.ndarray], at: Mapping[str, float], rank: int) -> dict[str, int]:
    """The index at which each surplus axis is cut."""
    if not isinstance(at, Mapping) or not set(at) < set(axes):
        raise PlotError(
            f"Cannot slice at {at!r}. Give positions by name on some of the axes {list(axes)}, "
            "and leave at least one to draw."
        )
    cuts = {axis: nearest(axis, axes[axis], place) for axis, place in at.items()}
    # A saved field numbers the axes that are not the grid's, such as that of its components.
    uncut = sorted((axis for axis in axes if axis not in cuts), key=lambda a: "_index" in str(a))
    return cuts | {axis: len(axes[axis]) // 2 for axis in uncut[rank:]}
