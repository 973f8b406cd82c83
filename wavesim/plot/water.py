"""A height field drawn as sunlit water over a bed of pebbles."""

from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from PIL import Image

from wavesim.plot.errors import PlotError
from wavesim.plot.series import Series
from wavesim.plot.styles import MISSING_COLOR, SAMPLE_FRAMES, Shader, resize, shares, value_range

# From shadow, through the water's own green and the reflected sky, to the sun.
_COLORMAP = LinearSegmentedColormap.from_list(
    "water",
    [
        (0.00, "#04191c"),
        (0.18, "#0b3a3a"),
        (0.36, "#1b6662"),
        (0.54, "#3f93a0"),
        (0.72, "#8cc4d6"),
        (0.88, "#d8eef2"),
        (1.00, "#fffef4"),
    ],
).with_extremes(bad=MISSING_COLOR)
_GIF_LEVELS = 32
_SUN = (-0.6, -0.8)  # its direction in the picture, as (right, down)
_GLINT_TILT = 0.42  # the slope that mirrors the sun into the eye
_REFRACTION = 14.0  # pixels that the bed shifts under a slope of 1
_PEBBLE = 30  # pixels


@dataclass(frozen=True, kw_only=True)
class Water:
    """Heights as water, lit from the upper left. It shows slopes, so it has no colour bar.

    Args:
        steepness: Exaggerates the waves. The default suits the frames, whatever their units.
    """

    steepness: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.steepness < np.inf:
            raise PlotError(f"steepness must be a positive number, not {self.steepness}.")

    def fit(self, *series: Series) -> Shader:
        """Choose one exaggeration for all the frames."""
        if any(len(each.axes) != 2 for each in series):
            raise PlotError("Water needs heights shaped (x, y). Leave style out for a line.")
        (low, high), size = value_range(series), series[0].picture_size

        def slopes(image: np.ndarray) -> tuple[np.ndarray, ...]:
            height = shares(image, (low + high) / 2, high - low or 1.0)
            with np.errstate(invalid="ignore"):
                return np.gradient(resize(height, size, Image.Resampling.BICUBIC))

        images = (each.image(index) for each in series for index in each.spread(SAMPLE_FRAMES))
        gain = 0.6 * self.steepness / (max(_steep_slope(*slopes(image)) for image in images) or 1.0)
        pond = _Pond(*size)

        def tones(image: np.ndarray) -> np.ndarray:
            down, right = slopes(image)
            with np.errstate(invalid="ignore", over="ignore"):
                return pond.light(gain * right, gain * down)

        return Shader(tones, _COLORMAP, limits=None, gif_levels=_GIF_LEVELS)


def _steep_slope(down: np.ndarray, right: np.ndarray) -> float:
    """A slope that few places exceed, so that one splash does not flatten every ripple."""
    slopes = np.hypot(down[::3, ::3], right[::3, ::3])
    slopes = slopes[np.isfinite(slopes)]
    return max(float(np.percentile(slopes, 97)), float(slopes.max()) / 40) if slopes.size else 0.0


class _Pond:
    """The still parts of the picture, and the light on a surface above them."""

    def __init__(self, width: int, height: int) -> None:
        self._rows, self._columns = np.indices((height, width), dtype=np.float32)
        down, right = self._rows / height - 0.5, self._columns / width - 0.5
        self._sky = 0.16 * (_SUN[0] * right + _SUN[1] * down) - 0.16 * (right**2 + down**2)
        self._bed = _pebbles(self._rows, self._columns)

    def light(self, right: np.ndarray, down: np.ndarray) -> np.ndarray:
        """The tone of each pixel, given the surface's slopes."""
        length = np.sqrt(1 + right * right + down * down)
        normal_right, normal_down = -right / length, -down / length
        facing = _SUN[0] * normal_right + _SUN[1] * normal_down
        across = _SUN[1] * normal_right - _SUN[0] * normal_down
        glint = np.maximum(1 - 22 * ((facing - _GLINT_TILT) ** 2 + across**2), 0) ** 2
        grazing = 1 - 1 / length  # steep water mirrors more of the sky, whichever way it faces
        bed = self._refracted_bed(normal_right, normal_down)
        return 0.37 + self._sky + 0.11 * bed + 0.46 * facing + 0.35 * grazing + 0.42 * glint

    def _refracted_bed(self, normal_right: np.ndarray, normal_down: np.ndarray) -> np.ndarray:
        rows = (self._rows + 0.5 - _REFRACTION * normal_down).astype(np.int32)
        columns = (self._columns + 0.5 - _REFRACTION * normal_right).astype(np.int32)
        return self._bed.take(rows * self._bed.shape[1] + columns, mode="clip")


def _pebbles(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Rounded stones, from about -1 in the gaps to 1 on top. They are the same in every picture."""
    height, width = rows.shape
    random = np.random.default_rng(0)
    bed = np.full((height, width), -0.7, dtype=np.float32)
    for _ in range(3 * height * width // _PEBBLE**2):
        row, column = random.integers(height), random.integers(width)
        near = np.s_[
            max(row - _PEBBLE, 0) : row + _PEBBLE, max(column - _PEBBLE, 0) : column + _PEBBLE
        ]
        down, right = rows[near] - row, columns[near] - column
        offset = (right + 1j * down) * np.exp(1j * random.uniform(0, np.pi))
        radius = _PEBBLE * random.uniform(0.3, 0.8)
        distance = np.hypot(offset.real, offset.imag * random.uniform(1.1, 1.6)) / radius
        stone = random.uniform(-0.1, 0.7) - 0.4 * distance**2
        stone += 0.3 * (_SUN[0] * right + _SUN[1] * down) / radius
        bed[near] += np.clip(2.5 * (1 - distance) + 0.5, 0, 1) * (stone - bed[near])
    return bed
