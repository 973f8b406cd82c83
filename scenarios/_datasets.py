"""Reading the outside data that some scenarios take."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from wavesim.errors import WavesimError

_MARMOUSI_SHAPE = (601, 221)
_MONAI_SIZE = (5.488, 3.402)  # m
_MONAI_DEPTH = 0.135  # m, at the paddle


class DataError(WavesimError, ValueError):
    """A file is missing, or does not hold what a scenario needs."""


class Tank(NamedTuple):
    """The Monai valley experiment.

    Attributes:
        bed: Its height in m, indexed `[x, y]`.
        spacing: The distance between its samples in m.
        incident: Rows of the time in s and the incident wave's height in m.
        measured: Rows of the time in s and the three gauges' heights in cm.
    """

    bed: np.ndarray
    spacing: float
    incident: np.ndarray
    measured: np.ndarray


def marmousi(path: Path) -> np.ndarray:
    """The speeds in m/s, indexed `[x, depth]`, from a raw file in km/s or m/s and either order."""
    raw, size = _read(path), 4 * math.prod(_MARMOUSI_SHAPE)
    wanted = "The Marmousi model is 601 x 221 speeds as raw little-endian float32"
    if len(raw) != size:
        raise DataError(f"{path} has {len(raw):,} bytes, not {size:,}. {wanted}.")
    values = np.frombuffer(raw, "<f4")
    unit = next((u for u in (1000, 1) if np.all((values > 1e3 / u) & (values < 7e3 / u))), None)
    if unit is None:
        raise DataError(f"{path} holds values that are not 1 to 7 km/s. {wanted}.")
    for speed in (values.reshape(_MARMOUSI_SHAPE[::-1]).T, values.reshape(_MARMOUSI_SHAPE)):
        if np.ptp(speed[:, 0]) < 0.05 * speed.min():  # only the right order has water on top
            return unit * speed
    raise DataError(f"{path} has no water along its top in either order of axes. {wanted}.")


def monai(folder: Path) -> Tank:
    """The three files of the benchmark, under the names that ANUGA gives them."""
    path = folder / "Benchmark_2_Bathymetry.asc"
    bed, spacing = _raster(path)
    size = (np.array(bed.shape) - 1) * spacing
    if not np.allclose([*size, -bed[0].mean()], [*_MONAI_SIZE, _MONAI_DEPTH], rtol=0.05):
        raise DataError(
            f"{path} covers {size[0]:g} x {size[1]:g} and starts at a height of {bed[0].mean():g}. "
            f"The tank is {_MONAI_SIZE[0]} x {_MONAI_SIZE[1]} m and starts at {-_MONAI_DEPTH} m."
        )
    incident = _series(folder / "Benchmark_2_input.txt", 2, "m", _MONAI_DEPTH)
    measured = _series(folder / "output_ch5-7-9.txt", 4, "cm", 100 * _MONAI_DEPTH)
    return Tank(bed, spacing, incident, measured)


def _series(path: Path, columns: int, unit: str, depth: float) -> np.ndarray:
    """Rows of a time and some heights, which must be those of a wave in water of this depth."""
    _, rows = _table(path)
    if rows.shape[1] != columns:
        raise DataError(f"{path} has {rows.shape[1]} columns, not a time and {columns - 1} more.")
    if len(rows) < 2 or np.any(np.diff(rows[:, 0]) <= 0) or not rows[0, 0] < 1 < 15 < rows[-1, 0]:
        raise DataError(
            f"The first column of {path} must be times in s that increase from 0 past 15."
        )
    if not depth / 50 < (top := rows[:, 1:].max()) < depth:
        raise DataError(f"{path} peaks at {top:g}, so its heights cannot be in {unit}.")
    return rows


def _raster(path: Path) -> tuple[np.ndarray, float]:
    """An ESRI ASCII grid, indexed `[x, y]`, and its spacing."""
    lines, rows = _table(path)
    header = {cells[0].lower(): _number(cells[1]) for cells in lines if len(cells) == 2}
    if not header.get("cellsize", 0) > 0 or rows.shape != (
        header.get("nrows"),
        header.get("ncols"),
    ):
        raise DataError(
            f"{path} is not a whole ESRI ASCII grid. Its header must give cellsize, and the nrows "
            f"and ncols of its {rows.shape[0]} x {rows.shape[1]} values."
        )
    if np.any(rows == header.get("nodata_value")):
        raise DataError(f"{path} has cells with no data. Fill them in.")
    return rows[::-1].T, header["cellsize"]


def _table(path: Path) -> tuple[list[list[str]], np.ndarray]:
    """The cells of the header's lines, and the numbers below them."""
    header: list[list[str]] = []
    rows: list[list[float]] = []
    for number, line in enumerate(str(from_bytes(_read(path)).best() or "").splitlines(), start=1):
        cells = _cells(line)
        values = [_number(cell) for cell in cells]
        mostly_numbers = 2 * sum(map(math.isfinite, values)) > len(values)
        if not rows and cells and math.isnan(values[0]) and not mostly_numbers:
            header.append(cells)
        elif cells:
            while len(values) > 1 and math.isnan(values[-1]):  # a remark after the numbers
                values.pop()
            rows.append(values)
            if len(values) != len(rows[0]) or not all(map(math.isfinite, values)):
                raise DataError(
                    f"Line {number} of {path} is not {len(rows[0])} numbers: {line[:60]!r}."
                )
    if not rows:
        raise DataError(f"{path} has no rows of numbers.")
    return header, np.array(rows)


def _cells(line: str) -> list[str]:
    line = line.partition("#")[0].replace('"', "").strip()
    # A comma separates cells only where nothing else does. Otherwise it is a decimal mark.
    commas = "." in line or not re.search(r"[\s;|]", line)
    return re.findall(r"[^\s;|,]+" if commas else r"[^\s;|]+", line)


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
