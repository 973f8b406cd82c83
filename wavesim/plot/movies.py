"""Movies. Matplotlib draws the axes once, and each frame is then painted into them."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from wavesim.plot.encoders import write_gif, write_mp4
from wavesim.plot.errors import PlotError
from wavesim.plot.notebook import PicturePath
from wavesim.plot.panels import LINE_COLOR, color_scale, draw_line, fit_style, lay_out, require_even
from wavesim.plot.series import Series
from wavesim.plot.styles import Shader, Style
from wavesim.storage import PathLike, atomic_path

_DPI = 100
_MARGIN = 200  # pixels of room for labels, of which the unused part is cropped
_PADDING = 10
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
    if not 0.01 <= fps <= 1000:
        raise PlotError(f"fps must be from 0.01 to 1000, not {fps}.")
    series = Series(frames, name=name, times=times, axes=axes, units=units, at=at, y_down=y_down)
    require_even(series)
    shader = fit_style(style, series)
    # A GIF's palette has room only for the default style's black on white.
    with atomic_path(path) as temporary, matplotlib.style.context("default"):
        if suffix == ".mp4":
            write_mp4(_pictures(series, shader, shader.palette(255)), temporary, fps)
        else:
            palette = shader.palette(shader.gif_levels)
            colors = np.concatenate([palette[:, :3], _fade("black", 32), _fade(LINE_COLOR, 16)])
            write_gif(_pictures(series, shader, palette), temporary, fps, colors)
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


def _pictures(series: Series, shader: Shader, palette: np.ndarray) -> Iterator[np.ndarray]:
    """Each whole picture of the movie, as RGBA bytes of an even width and height."""
    width, height = series.picture_size
    page = np.array([width, height]) + 2 * _MARGIN
    figure = Figure(figsize=tuple(page / _DPI), dpi=_DPI)
    canvas = FigureCanvasAgg(figure)
    ax = figure.add_axes(tuple(np.divide([_MARGIN, _MARGIN, width, height], [*page, *page])))
    line = None
    if len(series.axes) == 1:
        line = draw_line(ax, series, shader, 0)
        line.set_animated(True)
    else:
        lay_out(ax, series)
    if (scale := color_scale(series, shader)) is not None:
        bar = ax.inset_axes((1 + 14 / width, 0, 16 / width, 1))
        figure.colorbar(scale, cax=bar, label=series.value_label)
    caption = ax.set_title(series.caption(len(series) - 1), animated=True)
    canvas.draw()

    left, bottom, right, top = ax.get_tightbbox().padded(_PADDING).extents  # type: ignore[union-attr]
    crop = _even_span(page[1] - top, page[1] - bottom, page[1]), _even_span(left, right, page[0])
    pixels = np.asarray(canvas.buffer_rgba())
    background = pixels[crop].copy()
    for index in range(len(series)):
        pixels[crop] = background
        if line is None:
            pixels[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = shader.paint(series.image(index), palette)
        else:
            line.set_ydata(series[index])
            ax.draw_artist(line)
        caption.set_text(series.caption(index))
        for artist in (caption, *ax.spines.values()):
            ax.draw_artist(artist)
        yield pixels[crop].copy()


def _even_span(start: float, stop: float, size: int) -> slice:
    first = max(int(start), 0)
    return slice(first, first + (min(int(stop), size) - first) // 2 * 2)
