"""How values become colours. A style is fitted once to all the frames, so they share one scale."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import matplotlib
import numpy as np
from matplotlib.colors import Colormap
from PIL import Image

from wavesim.plot.errors import PlotError
from wavesim.plot.series import Series

_MISSING_COLOR = "0.5"
_ROUND_OFF = 1e-3  # a field whose other sign is below this share of its peak is not signed


@dataclass(frozen=True)
class Shader:
    """A style fitted to a series.

    Attributes:
        tones: Gives a frame's picture, by index, as positions from 0 to 1 along the colour map.
        colormap: The colour of each tone.
        limits: The values at tones 0 and 1, or None where tones do not stand for values.
        gif_levels: How many tones a GIF keeps. Fewer make a smaller file.
    """

    tones: Callable[[int], np.ndarray]
    colormap: Colormap
    limits: tuple[float, float] | None
    gif_levels: int = 191

    def palette(self, levels: int) -> np.ndarray:
        """RGBA bytes of `levels` tones, and then of a missing value."""
        colormap = self.colormap.with_extremes(bad=_MISSING_COLOR)
        palette = colormap(np.append(np.linspace(0, 1, levels), np.nan), bytes=True)
        palette[:, 3] = 255
        return palette

    def paint(self, index: int, palette: np.ndarray) -> np.ndarray:
        """A frame's picture as RGBA bytes."""
        top = len(palette) - 2
        levels = np.clip(self.tones(index), 0, 1) * top + 0.5
        levels[np.isnan(levels)] = top + 1
        return palette.take(levels.astype(np.intp), axis=0)


class Style(Protocol):
    """A way to colour 2-D frames."""

    def fit(self, series: Series) -> Shader:
        """Choose one scale for all the frames."""
        ...


@dataclass(frozen=True, kw_only=True)
class Colors:
    """Values as colours, with a colour bar. For 1-D frames, `limits` is the range of the line.

    Args:
        cmap: A Matplotlib colour map or its name. By default, signed fields run from blue through
            white to red, and others use viridis.
        limits: The values at the ends of the scale. By default they span all the frames, and are
            symmetric about zero for a signed field.
    """

    cmap: str | Colormap | None = None
    limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.cmap, str) and self.cmap not in matplotlib.colormaps:
            raise PlotError(f"Matplotlib has no colour map {self.cmap!r}. Try 'viridis' or 'RdBu'.")
        if (limits := self.limits) is not None and not (
            np.shape(limits) == (2,) and -np.inf < limits[0] < limits[1] < np.inf
        ):
            raise PlotError(f"limits must be two finite numbers, the lower first, not {limits}.")

    def fit(self, series: Series) -> Shader:
        """Choose one scale for all the frames."""
        low, high = _natural_limits(series) if self.limits is None else self.limits

        def tones(index: int) -> np.ndarray:
            with np.errstate(over="ignore"):
                scaled = (series.image(index) - low) / (high - low)
            # Enlarging shows each cell as it is, and reducing averages.
            return resize(np.clip(scaled, 0, 1), series.picture_size, Image.Resampling.BOX)

        cmap = self.cmap or ("RdBu_r" if low == -high else "viridis")
        return Shader(tones, matplotlib.colormaps.get_cmap(cmap), (low, high))


def resize(values: np.ndarray, size: tuple[int, int], method: Image.Resampling) -> np.ndarray:
    """Resample a picture of numbers to (width, height)."""
    values = np.ascontiguousarray(values, dtype=np.float32)
    if values.shape[::-1] == size:
        return values
    return np.asarray(Image.fromarray(values).resize(size, method))


def _natural_limits(series: Series) -> tuple[float, float]:
    low, high = series.value_range
    peak = max(-low, high)
    if min(-low, high) > _ROUND_OFF * peak:
        return -peak, peak
    margin = 0.0 if low < high else (peak or 1.0)
    return low - margin, high + margin
