"""Reading the outside data that some scenarios take."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wavesim.readers import ReadError, Table, read_raw, read_table
from wavesim.readers.files import decoded, table_bytes

_MARMOUSI_SHAPE = (601, 221)
_MONAI_SIZE = (5.488, 3.402)  # m
_MONAI_DEPTH = 0.135  # m, at the paddle
_ESRI_HEADER = 1000  # characters at most
_MOST_STEPS = 20_000_000
_SECONDS = {"": 1, "s": 1, "sec": 1, "second": 1, "ms": 1e-3, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600}

DataError = ReadError  # A file is missing, or does not hold what a scenario needs.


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
    values = read_raw(path, _MARMOUSI_SHAPE).ravel()
    wanted = "The Marmousi model is 601 x 221 speeds as raw little-endian float32"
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
    rows = _rows(path)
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
    rows = _rows(path)
    top = decoded(table_bytes(path), str(path), None)[:_ESRI_HEADER].lower()
    pairs = re.findall(r"^ *([a-z_]+)[ \t]+(-?\d+\.?\d*(?:e[+-]?\d+)?)\s*$", top, re.MULTILINE)
    header = {key: float(value) for key, value in pairs}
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


def _rows(path: Path) -> np.ndarray:
    """A table's columns of numbers, which must have no gaps."""
    table = read_table(path)
    columns = [i for i, kind in enumerate(table.kinds) if kind not in ("text", "empty")]
    rows = np.column_stack([table.numbers(i) for i in columns])
    if (gaps := np.argwhere(~np.isfinite(rows))).size:
        row, column = gaps[0]
        raise DataError(
            f"Line {table.line(row)} of {path} is not {len(columns)} numbers: "
            f"{table.columns[columns[column]]!r} is {rows[row, column]}. Fill it in."
        )
    return rows


def time_column(table: Table) -> int:
    """The position of a log's column "Time", or else of its first."""
    return table.index("time") if "time" in table else 0


def log_times(table: Table) -> np.ndarray:
    """A log's times in s from its first row."""
    index = time_column(table)
    unit = table.units[index].lower()
    seconds = _SECONDS.get(unit, _SECONDS.get(unit.removesuffix("s")))
    if seconds is None:
        raise DataError(f"The times of {table.source} are in {unit!r}. Use s, ms, min or h.")
    times = seconds * table.numbers(index)
    rising = np.isfinite(times) & np.append(True, np.diff(times) > 0)
    if not rising.all():
        raise DataError(
            f"{table.place(int(rising.argmin()), index)}: each row needs a time that is later than "
            "the last one's. Correct the row, or delete it."
        )
    if len(times) < 10:
        raise DataError(f"{table.source} has {len(times)} rows, and a fit needs 10 or more.")
    return times - times[0]


def check_duration(duration: float, dt: float) -> None:
    """Refuse a log that would take hours to fit, which mostly means times in the wrong unit."""
    if duration > _MOST_STEPS * dt:
        raise DataError(
            f"A log of {duration:g} s takes over {_MOST_STEPS:,} steps of {dt:.2g} s. Check the "
            "units of times and lengths, or fit a shorter part of it."
        )


def readings(table: Table, key: str | int) -> np.ndarray:
    """A sensor's column, which may have gaps but must have some values."""
    values = table.numbers(key)
    if np.isinf(values).any() or np.isfinite(values).sum() < 2:
        row = int(np.isinf(values).argmax())
        raise DataError(
            f"{table.place(row, key)}: a sensor needs finite values, not {values[row]}."
        )
    return values
