"""One frame on one pair of Matplotlib axes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from wavesim.plot.errors import PlotError
from wavesim.plot.series import Series
from wavesim.plot.styles import Colors, Shader, Style

LINE_COLOR = "#1b6690"


def fit_style(style: Style | None, series: Series) -> Shader:
    """The shader for a user's `style` argument."""
    if style is not None and (isinstance(style, type) or not hasattr(style, "fit")):
        raise PlotError(f"style must be ws.plot.Colors() or ws.plot.Water(), not {style!r}.")
    return (style or Colors()).fit(series)


def draw_line(ax: Axes, series: Series, shader: Shader, index: int) -> Line2D:
    """Draw a 1-D frame, on a scale that holds every frame."""
    ((name, x),) = series.axes.items()
    (line,) = ax.plot(x, series[index], color=LINE_COLOR)
    if shader.limits is not None:
        low, high = shader.limits
        ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    ax.set(xlabel=series.label(name), ylabel=series.label(series.name), xmargin=0)
    ax.grid(color="0.9")
    return line


def draw_picture(ax: Axes, series: Series, picture: np.ndarray) -> None:
    """Draw a painted 2-D frame on physical axes."""
    width, height = series.picture_size
    x_name, y_name = series.axes
    ax.imshow(picture, extent=series.extent, origin="upper", aspect="auto")
    ax.set(xlabel=series.label(x_name), ylabel=series.label(y_name), box_aspect=height / width)


def color_scale(series: Series, shader: Shader) -> ScalarMappable | None:
    """What a colour bar should show, if the frames need one."""
    if shader.limits is None or len(series.axes) == 1:
        return None
    return ScalarMappable(Normalize(*shader.limits), shader.colormap)
