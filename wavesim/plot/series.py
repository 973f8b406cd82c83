"""The frames to draw, with their coordinates and labels, whatever holds them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wavesim.errors import DTypeError, ShapeError
from wavesim.plot.errors import PlotError
from wavesim.storage import SavedField, SavedFrames

_PICTURE_AREA = 500 * 500
_WIDEST_ASPECT = 4.0


class Series:
    """Frames shaped (time, x) or (time, x, y). A saved field is read a frame at a time."""

    def __init__(
        self,
        frames: Any,
        *,
        name: str | None = None,
        times: ArrayLike | None = None,
        axes: Mapping[str, ArrayLike] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(frames, SavedFrames):
            raise PlotError(f"Pass one field of the file, such as saved[{frames.fields[0]!r}].")
        if isinstance(frames, SavedField):
            name = frames.name if name is None else name
            times = frames.times if times is None else times
            axes = frames.axes if axes is None else axes
        else:
            frames = _as_array(frames)
        _check_frames(frames)
        count, *shape = frames.shape
        if axes is None:
            axes = {axis: np.arange(length) for axis, length in zip("xy", shape, strict=False)}
        self._frames = frames
        self._units = units or {}
        self.name = name or ""
        self.times = None if times is None else np.asarray(times, dtype=float)
        self.axes = {axis: np.asarray(values, dtype=float) for axis, values in axes.items()}
        if self.times is not None and self.times.shape != (count,):
            raise ShapeError(f"There are {count} frames, and times has shape {self.times.shape}.")
        if (shapes := [a.shape for a in self.axes.values()]) != [(length,) for length in shape]:
            raise ShapeError(
                f"Frames of shape {tuple(shape)} do not match axes of shapes {shapes}. Pass one "
                "1-D array of coordinates for each axis."
            )

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int) -> np.ndarray:
        frame = self._frames[index]
        return frame if frame.dtype in (np.float32, np.float64) else frame.astype(float)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def spread(self, count: int) -> list[int]:
        """The indices of up to `count` evenly spaced frames, ending with the last."""
        indices = np.linspace(len(self) - 1, 0, min(count, len(self)))
        return indices[::-1].round().astype(int).tolist()

    def label(self, name: str) -> str:
        """The name of the field or of an axis, with its unit."""
        return _literal(f"{name} ({self._units[name]})" if name in self._units else name)

    def caption(self, index: int) -> str:
        """When a frame was taken."""
        if self.times is None:
            return f"frame {index}"
        return _literal(
            f"t = {self.times[index]:{self._time_format}} {self._units.get('time', '')}"
        )

    @cached_property
    def _time_format(self) -> str:
        """Just enough decimals to tell frames apart, so that a running clock stays steady."""
        times = np.zeros(1) if self.times is None else self.times
        step = np.ptp(times) / max(len(times) - 1, 1)
        return f".{max(0, int(np.ceil(0.3 - np.log10(step))))}f" if 1e-4 < step < 1e5 else ".5g"

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The least and the greatest finite value in any frame."""
        low, high = np.inf, -np.inf
        for frame in self:
            finite = np.isfinite(frame)
            values = frame if finite.all() else frame[finite]
            low = min(low, float(values.min(initial=np.inf)))
            high = max(high, float(values.max(initial=-np.inf)))
        if low > high:
            raise PlotError("Every value is NaN or infinite, so there is nothing to draw.")
        return low, high

    @cached_property
    def extent(self) -> tuple[float, float, float, float]:
        """The left, right, bottom and top edges of a 2-D frame."""
        (left, right), (bottom, top) = (_edges(*axis) for axis in self.axes.items())
        return left, right, bottom, top

    @cached_property
    def picture_size(self) -> tuple[int, int]:
        """Width and height in pixels: true to shape, unless that would be a sliver."""
        if len(self.axes) == 1:
            return 640, 320
        left, right, bottom, top = self.extent
        aspect = np.clip((right - left) / (top - bottom), 1 / _WIDEST_ASPECT, _WIDEST_ASPECT)
        return round((_PICTURE_AREA * aspect) ** 0.5), round((_PICTURE_AREA / aspect) ** 0.5)

    def image(self, index: int) -> np.ndarray:
        """A 2-D frame in the order of an image, so that x runs to the right and y up."""
        x_step, y_step = (1 if axis[-1] >= axis[0] else -1 for axis in self.axes.values())
        return self[index].T[::-y_step, ::x_step]


def _literal(text: str) -> str:
    """Text that Matplotlib will not take for mathematics."""
    return text.strip().replace("$", r"\$")


def _as_array(frames: Any) -> np.ndarray:
    try:
        return np.asarray(frames.numpy() if hasattr(frames, "numpy") else frames)
    except ValueError as error:
        raise ShapeError("The frames differ in shape. Pass frames of one shape.") from error


def _check_frames(frames: SavedField | np.ndarray) -> None:
    if frames.dtype.kind not in "biuf":
        raise DTypeError(
            f"Cannot draw frames of {frames.dtype}. Pass real numbers: a saved field, an array or "
            "a tensor. Of complex numbers, take the real part or the magnitude."
        )
    if frames.ndim not in (2, 3):
        raise ShapeError(
            f"Cannot draw frames of shape {frames.shape}. Pass (time, x) or (time, x, y). Of a 3-D "
            "field take a slice, such as frames[:, :, :, 0]."
        )
    if 0 in frames.shape:
        raise ShapeError(f"The frames have shape {frames.shape}, so there is nothing to draw.")


def _edges(name: str, centres: np.ndarray) -> tuple[float, float]:
    step = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else 1.0
    if step == 0 or not np.allclose(np.diff(centres), step, rtol=0.05, atol=0):
        raise PlotError(f"The axis {name!r} is not evenly spaced. Interpolate onto an even grid.")
    return centres.min() - abs(step) / 2, centres.max() + abs(step) / 2
