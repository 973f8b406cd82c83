"""Still pictures."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from wavesim.plot.errors import PlotError
from wavesim.plot.panels import color_scale, draw_line, draw_picture, fit_style
from wavesim.plot.series import Series
from wavesim.plot.styles import Style
from wavesim.storage import PathLike, atomic_path

_PIXELS_PER_INCH = 125  # of a panel's picture, in a sheet of stills


@contextmanager
def figure(path: PathLike, *, size: tuple[float, float] = (10.0, 4.0)) -> Iterator[Figure]:
    """Give a Matplotlib figure to draw on, and save it whole when the block ends.

    Args:
        path: The file, in any format that Matplotlib writes, such as .png, .svg or .pdf.
        size: Width and height in inches.
    """
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise PlotError(f"Cannot write a picture to {path}. End its name in .png, .svg or .pdf.")
    sheet = Figure(figsize=size, layout="compressed")
    yield sheet
    with atomic_path(path) as temporary:
        sheet.savefig(temporary, format=suffix)


def stills(
    frames: Any,
    path: PathLike,
    *,
    count: int = 6,
    style: Style | None = None,
    name: str | None = None,
    times: ArrayLike | None = None,
    axes: Mapping[str, ArrayLike] | None = None,
    units: Mapping[str, str] | None = None,
) -> Path:
    """Draw `count` evenly spaced frames side by side on one scale, and return the path.

    The path is as for `figure`, and the other arguments are those of `animate`.
    """
    if count < 1:
        raise PlotError(f"count must be at least 1, not {count}.")
    series = Series(frames, name=name, times=times, axes=axes, units=units)
    shader = fit_style(style, series)
    scale, palette = color_scale(series, shader), shader.palette(255)
    indices = series.spread(count)
    width, height = (pixels / _PIXELS_PER_INCH for pixels in series.picture_size)
    rows = min(len(indices), max(1, round(math.sqrt(len(indices) * width / height / 1.6))))
    columns = math.ceil(len(indices) / rows)
    size = (columns * width + (0.7 if scale is None else 1.7), rows * (height + 0.3) + 0.5)
    with figure(path, size=size) as sheet:
        for place, index in enumerate(indices):
            ax = sheet.add_subplot(rows, columns, place + 1, title=series.caption(index))
            if len(series.axes) == 1:
                draw_line(ax, series, shader, index)
            else:
                draw_picture(ax, series, shader.paint(index, palette))
            ax.label_outer()
        if scale is not None:
            sheet.colorbar(scale, ax=sheet.axes, label=series.label(series.name), aspect=30)
    return Path(path)
