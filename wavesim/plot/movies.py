"""Movies, written to a file or painted a frame at a time."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.colors import to_rgb
from numpy.typing import ArrayLike

from wavesim.plot.encoders import write_gif, write_mp4
from wavesim.plot.errors import PlotError
from wavesim.plot.inputs import number
from wavesim.plot.notebook import PicturePath
from wavesim.plot.panels import LINE_COLOR, fit_style, require_even
from wavesim.plot.screen import pictures
from wavesim.plot.series import Series
from wavesim.plot.styles import Style
from wavesim.storage import PathLike, atomic_path

_LARGEST_SIDE = 8192


def animate(
    frames: Any,
    path: PathLike,
    *,
    fps: float = 25,
    style: Style | None = None,
    name: str | None = None,
    times: ArrayLike | None = None,
    axes: Any = None,
    units: Mapping[str, str] | None = None,
    at: Mapping[str, float] | None = None,
    y_down: bool = False,
) -> Path:
    """Stream frames to a GIF or an MP4, and return the path, which a notebook plays.

    Args:
        frames: A saved field, an array or a tensor, with time first and then x, y and z.
        path: A name that ends in .gif or .mp4. An earlier file stays until this one is whole.
        fps: Frames a second.
        style: `Colors()`, the default, or `Water()`.
        name: What the values are. A saved field brings its own name, times, axes and units.
        times: The time of each frame.
        axes: A grid, or the coordinates along each axis of a frame, in order or by name.
        units: Units for the labels, by the name of the field, of an axis, or "time".
        at: Where to slice, as in {"z": 0.5}. A 3-D field is by default sliced halfway along z.
        y_down: Whether the second axis runs downward, as depth does.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".gif", ".mp4"):
        raise PlotError(f"Cannot write a movie to {path}. End its name in .gif or .mp4.")
    fps = number(fps, "fps", 0.01, 1000)
    series = Series(frames, name=name, times=times, axes=axes, units=units, at=at, y_down=y_down)
    require_even(series)
    shader = fit_style(style, series)
    # A GIF's palette has room only for the default style's black on white.
    with atomic_path(path) as temporary, matplotlib.style.context("default"):
        if suffix == ".mp4":
            write_mp4(pictures(series, shader, shader.palette(255)), temporary, fps)
        else:
            palette = shader.palette(shader.gif_levels)
            colors = np.concatenate([palette[:, :3], _fade("black", 32), _fade(LINE_COLOR, 16)])
            write_gif(pictures(series, shader, palette), temporary, fps, colors)
    return PicturePath(path)


def painter(
    example: Any, *, style: Style | None = None, size: tuple[int, int] | None = None
) -> Callable[[Any], np.ndarray]:
    """A function that turns a 2-D field into RGBA pixels, for a window or a page of your own.

    The pixels are shaped (row, column, 4), with x to the right and y up.

    Args:
        example: A field that sets the scale for all that follow.
        style: `Colors()`, the default, or `Water()`.
        size: Width and height in pixels.
    """

    def plane(values: Any) -> Series:
        series = Series.single(values)
        if len(series.axes) != 2:
            raise PlotError(f"A painter takes fields shaped (x, y), not {series[0].shape}.")
        return series

    first = plane(example)
    if size is not None:
        if np.shape(size) != (2,) or not 2 <= min(size) <= max(size) <= _LARGEST_SIDE:
            raise PlotError(f"size is a width and a height from 2 to {_LARGEST_SIDE}, not {size}.")
        first.picture_size = int(size[0]), int(size[1])
    shader = fit_style(style, first)
    palette = shader.palette(255)
    return lambda values: shader.paint(plane(values).image(0), palette)


def _fade(color: str, steps: int) -> np.ndarray:
    """The colours that smooth the edge of a stroke on white."""
    return np.linspace(255 * np.array(to_rgb(color)), (255, 255, 255), steps).astype(np.uint8)
