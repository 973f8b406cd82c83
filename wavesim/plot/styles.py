"""How values become colours. A style is fitted once to all the frames, so they share one scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import matplotlib
import numpy as np
from matplotlib.colors import Colormap, is_color_like
from PIL import Image

from wavesim.plot.errors import PlotError
from wavesim.plot.inputs import coordinates, number
from wavesim.plot.series import Series

MISSING_COLOR = "0.5"
SAMPLE_FRAMES = 12
_SAMPLE_VALUES = 100_000  # of one frame
_ROUND_OFF = 1e-3  # a field whose other sign is below this share of its peak is not signed


@dataclass(frozen=True)
class Shader:
    """A style fitted to a series.

    Attributes:
        tones: Turns an image of values into a picture of positions from 0 to 1 on the colour map.
        colormap: The colour of each tone, and of a missing value.
        limits: The values at tones 0 and 1, or None where tones do not stand for values.
        gif_levels: How many tones a GIF keeps. Fewer make a smaller file.
    """

    tones: Callable[[np.ndarray], np.ndarray]
    colormap: Colormap
    limits: tuple[float, float] | None
    gif_levels: int = 191

    def palette(self, levels: int) -> np.ndarray:
        """Opaque RGBA bytes of `levels` tones, and then of a missing value, as seen on white."""
        colors = self.colormap(np.append(np.linspace(0, 1, levels), np.nan))
        colors[:, :3] = colors[:, :3] * colors[:, 3:] + (1 - colors[:, 3:])
        colors[:, 3] = 1
        return (255 * colors).astype(np.uint8)

    def paint(self, image: np.ndarray, palette: np.ndarray) -> np.ndarray:
        """The picture of an image of values, as RGBA bytes."""
        top = len(palette) - 2
        levels = np.clip(self.tones(image), 0, 1) * top + 0.5
        levels[np.isnan(levels)] = top + 1
        pixels = palette.view(np.uint32)[:, 0].take(levels.astype(np.intp))
        return pixels[..., None].view(np.uint8)


class Style(Protocol):
    """A way to colour 2-D frames."""

    def fit(self, *series: Series) -> Shader:
        """Choose one scale for all the frames. Pictures take the size of the first series."""
        ...


@dataclass(frozen=True, kw_only=True)
class Colors:
    """Values as colours, with a colour bar. For 1-D frames, `limits` is the range of the line.

    Args:
        cmap: A Matplotlib colour map or its name. By default, signed fields run from blue through
            white to red, and others use viridis.
        limits: The values at the ends of the scale. By default they span all the frames, and are
            symmetric about zero for a signed field.
        percentile: In place of `limits`, a scale that holds this percentage of the values, so that
            a loud source does not wash out its waves.
        missing: The colour of NaN. With "none", what was drawn earlier shows through.
    """

    cmap: str | Colormap | None = None
    limits: tuple[float, float] | None = None
    percentile: float | None = None
    missing: str = MISSING_COLOR

    def __post_init__(self) -> None:
        if (
            not isinstance(self.cmap, Colormap | None)
            and str(self.cmap) not in matplotlib.colormaps
        ):
            raise PlotError(f"Matplotlib has no colour map {self.cmap!r}. Try 'viridis' or 'RdBu'.")
        if self.limits is not None:
            limits = coordinates(self.limits, "limits")
            if limits.shape != (2,) or limits[0] >= limits[1]:
                raise PlotError(f"limits must be two numbers, the lower first, not {self.limits}.")
            object.__setattr__(self, "limits", tuple(limits.tolist()))
        if self.percentile is not None:
            number(self.percentile, "percentile", 1, 100)
            if self.limits is not None:
                raise PlotError("Give limits or a percentile, but not both.")
        if not is_color_like(self.missing):
            raise PlotError(f"missing must be a colour, such as 'white', not {self.missing!r}.")

    def fit(self, *series: Series) -> Shader:
        """Choose one scale for all the frames."""
        low, high = _limits(series, self.percentile) if self.limits is None else self.limits

        def tones(image: np.ndarray) -> np.ndarray:
            scaled = np.clip(shares(image, low, high - low), 0, 1)
            # Enlarging shows each cell as it is, and reducing averages.
            return resize(scaled, series[0].picture_size, Image.Resampling.BOX)

        cmap = matplotlib.colormaps.get_cmap(self.cmap or ("RdBu_r" if low == -high else "viridis"))
        return Shader(tones, cmap.with_extremes(bad=self.missing), (low, high))


def shares(values: np.ndarray, origin: float, span: float) -> np.ndarray:
    """How far values lie above `origin`, in units of `span`."""
    if not 1e-30 < span < 1e30:  # as in a run that blew up, where float32 would overflow
        values = values.astype(float)
    with np.errstate(over="ignore"):
        return (values - origin) / span


def resize(values: np.ndarray, size: tuple[int, int], method: Image.Resampling) -> np.ndarray:
    """Resample a picture of numbers to (width, height)."""
    values = np.ascontiguousarray(values, dtype=np.float32)
    if values.shape[::-1] == size:
        return values
    return np.asarray(Image.fromarray(values).resize(size, method))


def value_range(series: Sequence[Series]) -> tuple[float, float]:
    """The least and the greatest finite value in any of the series."""
    lows, highs = zip(*(each.value_range for each in series), strict=True)
    return min(lows), max(highs)


def _limits(series: Sequence[Series], percentile: float | None) -> tuple[float, float]:
    low, high = value_range(series)
    if percentile is not None and percentile < 100 and (sample := _sample(series)).size:
        inner = np.percentile(sample, [50 - percentile / 2, 50 + percentile / 2]).tolist()
        if _is_signed(*inner) or _is_signed(low, high):
            peak = float(np.percentile(np.abs(sample), percentile))
            inner = [-peak, peak]
        low, high = inner if inner[0] < inner[1] else (low, high)
    peak = max(-low, high)
    if _is_signed(low, high):
        return -peak, peak
    margin = 0.0 if low < high else (peak or 1.0)
    return low - margin, high + margin


def _is_signed(low: float, high: float) -> bool:
    return min(-low, high) > _ROUND_OFF * max(-low, high)


def _sample(series: Sequence[Series]) -> np.ndarray:
    """Finite values from all over the frames, in a bounded amount of memory."""
    random = np.random.default_rng(0)  # a regular stride could fall in step with a wave
    frames = (each[index].ravel() for each in series for index in each.spread(SAMPLE_FRAMES))
    values = np.concatenate(
        [f if f.size <= _SAMPLE_VALUES else random.choice(f, _SAMPLE_VALUES) for f in frames]
    )
    return values[np.isfinite(values)]
