"""One frame on one pair of Matplotlib axes, and the figures that hold such panels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from wavesim.plot.errors import PlotError
from wavesim.plot.inputs import cell_edges, is_even
from wavesim.plot.series import Series
from wavesim.plot.styles import Colors, Shader, Style

LINE_COLOR = "#1b6690"
_PIXELS_PER_INCH = 125  # of a panel's picture


def fit_style(style: Style | None, *series: Series) -> Shader:
    """The shader for a user's `style` argument."""
    if style is not None and (isinstance(style, type) or not hasattr(style, "fit")):
        raise PlotError(f"style must be ws.plot.Colors() or ws.plot.Water(), not {style!r}.")
    return (style or Colors()).fit(*series)


def require_even(series: Series) -> None:
    """Refuse a plane whose cells are not all one size, as pixels are."""
    for name, centres in series.axes.items():
        if len(series.axes) == 2 and not is_even(centres):
            raise PlotError(
                f"The axis {name!r} is not evenly spaced. Interpolate onto an even grid."
            )


def sheet_layout(series: Series, count: int, *, bars: int) -> tuple[int, int, tuple[float, float]]:
    """The rows, the columns and the size in inches of a figure for `count` frames."""
    width, height = (pixels / _PIXELS_PER_INCH for pixels in series.picture_size)
    rows = min(count, max(1, round(math.sqrt(count * width / height / 1.6))))
    if count <= 3:  # too few to fill a second row
        rows = count if width > 2.2 * height else 1
    columns = math.ceil(count / rows)
    rows = math.ceil(count / columns)
    bars = min(bars, columns) if len(series.axes) == 2 else 0
    return rows, columns, (columns * (width + 0.25) + 0.7 + 1.1 * bars, rows * (height + 0.3) + 0.5)


def page_layout() -> ConstrainedLayoutEngine:
    """Packs panels of a fixed shape closely, and leaves room at the edges for their labels."""
    return ConstrainedLayoutEngine(compress=True, w_pad=0.08, h_pad=0.08)


def given_axes(
    ax: Any, rows: int, columns: int, size: tuple[float, float], **layout: Any
) -> list[Axes]:
    """The user's axes, or those of a new figure that `pyplot.show` and notebooks display."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(rows, columns, figsize=size, layout=page_layout(), **layout)
    panels = list(np.ravel(ax))
    if len(panels) != rows * columns or not all(isinstance(panel, Axes) for panel in panels):
        raise PlotError(
            f"ax must be {rows * columns} Matplotlib axes, as from figure.subplots({rows}, "
            f"{columns}), not {ax!r}."
        )
    return panels


def draw_frame(ax: Axes, series: Series, shader: Shader, index: int) -> None:
    """Draw a frame as a line or a picture, on the shader's scale."""
    if len(series.axes) == 1:
        draw_line(ax, series, shader, index)
        return
    if shader.limits is None:
        require_even(series)
        picture = shader.paint(series.image(index), shader.palette(255))
        ax.imshow(picture, extent=series.extent, origin="upper", aspect="auto")
    else:
        colors: dict[str, Any] = {"cmap": shader.colormap, "norm": Normalize(*shader.limits)}
        if all(map(is_even, series.axes.values())):
            image = series.image(index).astype(float)
            ax.imshow(image, extent=series.extent, origin="upper", aspect="auto", **colors)
        else:
            x, y = (cell_edges(*axis) for axis in series.axes.items())
            ax.pcolormesh(x, y, series[index].T.astype(float), rasterized=True, zorder=0, **colors)
    lay_out(ax, series)


def draw_line(ax: Axes, series: Series, shader: Shader, index: int) -> Line2D:
    """Draw a 1-D frame, on a scale that holds every frame and any lines drawn earlier."""
    ((name, x),) = series.axes.items()
    earlier = ax.get_ylim() if ax.lines else ()
    (line,) = ax.plot(x, series[index], color=None if earlier else LINE_COLOR)
    if shader.limits is not None:
        low, high = shader.limits
        ends = (low - 0.05 * (high - low), high + 0.05 * (high - low), *earlier)
        ax.set_ylim(min(ends), max(ends))
    ax.set(xlabel=series.label(name), ylabel=series.value_label, xmargin=0, axisbelow=True)
    ax.grid(color="0.9")
    return line


def lay_out(ax: Axes, series: Series) -> None:
    """Give the axes a plane's limits, labels and shape."""
    width, height = series.picture_size
    x_label, y_label = map(series.label, series.axes)
    left, right, bottom, top = series.extent
    ax.set(xlim=(left, right), ylim=(bottom, top), xlabel=x_label, ylabel=y_label)
    ax.set_box_aspect(height / width)
    ax.grid(False)


def color_scale(series: Series, shader: Shader) -> ScalarMappable | None:
    """What a colour bar should show, if the frames need one."""
    if shader.limits is None or len(series.axes) == 1:
        return None
    return ScalarMappable(Normalize(*shader.limits), shader.colormap)


def add_colorbar(panels: Sequence[Axes], series: Series, shader: Shader) -> None:
    """Put one labelled colour bar beside the panels, if they need one."""
    if (scale := color_scale(series, shader)) is not None:
        # The bar of a lone panel follows its image, so that `set_clim` changes both.
        drawn = [*panels[0].images, *panels[0].collections] if len(panels) == 1 else []
        scale = next((artist for artist in drawn if artist.cmap is shader.colormap), scale)
        panels[0].figure.colorbar(scale, ax=list(panels), label=series.value_label, pad=0.02)
