"""A movie's pictures. Matplotlib draws the axes once, and each frame is then painted into them."""

from collections.abc import Iterator

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.text import Text
from PIL import Image, ImageDraw, ImageFont

from wavesim.plot.inputs import plain
from wavesim.plot.panels import color_scale, draw_line, lay_out
from wavesim.plot.series import Series
from wavesim.plot.styles import Shader

_DPI = 100
_MARGIN = 200  # pixels of room for labels, of which the unused part is cropped
_PADDING = 10
_CAPTION_HEIGHT = 26


def pictures(series: Series, shader: Shader, palette: np.ndarray) -> Iterator[np.ndarray]:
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
    title = ax.set_title(series.caption(len(series) - 1), animated=True, y=1)
    canvas.draw()

    left, bottom, right, top = ax.get_tightbbox().padded(_PADDING).extents  # type: ignore[union-attr]
    crop = _even_span(page[1] - top, page[1] - bottom, page[1]), _even_span(left, right, page[0])
    pixels = np.asarray(canvas.buffer_rgba())
    background = pixels[crop].copy()
    caption = _Caption(title, pixels[_MARGIN - _CAPTION_HEIGHT : _MARGIN - 1])
    # The first row and column lie under the frame of the axes.
    inside = pixels[_MARGIN + 1 : _MARGIN + height, _MARGIN + 1 : _MARGIN + width]
    for index in range(len(series)):
        if line is None:
            inside[:] = shader.paint(series.image(index), palette)[1:, 1:]
        else:
            pixels[crop] = background
            line.set_ydata(series[index])
            ax.draw_artist(line)
        caption.write(series.caption(index))
        yield pixels[crop].copy()


class _Caption:
    """The title's text, set by Pillow. Matplotlib takes longer over it than the whole field."""

    def __init__(self, title: Text, strip: np.ndarray) -> None:
        style = title.get_fontproperties()
        self._font = ImageFont.truetype(findfont(style), style.get_size_in_points() * _DPI / 72)
        self._strip = strip
        self._blank = Image.fromarray(strip.copy())

    def write(self, text: str) -> None:
        picture = self._blank.copy()
        foot = (picture.width // 2, picture.height - 7)
        ImageDraw.Draw(picture).text(foot, plain(text), "black", self._font, anchor="ms")
        self._strip[:] = np.asarray(picture)


def _even_span(start: float, stop: float, size: int) -> slice:
    first = max(int(start), 0)
    return slice(first, first + (min(int(stop), size) - first) // 2 * 2)
