"""Still pictures."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from wavesim.plot.errors import PlotError
from wavesim.plot.inputs import number
from wavesim.plot.notebook import PicturePath
from wavesim.plot.panels import add_colorbar, draw_frame, fit_style, page_layout, sheet_layout
from wavesim.plot.series import Series
from wavesim.plot.styles import Style
from wavesim.storage import PathLike, atomic_path

_MOST_STILLS = 100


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
    sheet = Figure(figsize=size, layout=page_layout())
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
    axes: Any = None,
    units: Mapping[str, str] | None = None,
    at: Mapping[str, float] | None = None,
    y_down: bool = False,
) -> Path:
    """Draw `count` evenly spaced frames side by side on one scale, and return the path.

    The path is as for `figure`, and the other arguments are those of `animate`.
    """
    count = round(number(count, "count", 1, _MOST_STILLS))
    series = Series(frames, name=name, times=times, axes=axes, units=units, at=at, y_down=y_down)
    shader = fit_style(style, series)
    indices = series.spread(count)
    rows, columns, size = sheet_layout(series, len(indices), bars=int(shader.limits is not None))
    with figure(path, size=size) as sheet:
        for place, index in enumerate(indices):
            ax = sheet.add_subplot(rows, columns, place + 1, title=series.caption(index))
            draw_frame(ax, series, shader, index)
            ax.tick_params(
                labelleft=place % columns == 0, labelbottom=place + columns >= len(indices)
            )
            ax.xaxis.label.set_visible(place + columns >= len(indices))
            ax.yaxis.label.set_visible(place % columns == 0)
        add_colorbar(sheet.axes, series, shader)
    return PicturePath(path)
