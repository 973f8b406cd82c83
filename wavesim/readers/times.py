"""Dates and times of day, as seconds."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from wavesim.readers.errors import CellError, quoted

DAY = 86400

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = re.compile(
    rf"(?=\S)(?:(?P<date>{DATE})(?:[T_]|,? +|$))?"
    r"(?:(?P<first>\d{1,6}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d|60))?"
    r"(?:[.,:](?P<fraction>\d{1,9}))? ?(?P<half>[AP]M)?"
    r" ?(?P<place>Z|UTC|[A-Z]{2,3}T)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE | re.ASCII,
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? ", re.IGNORECASE)
_YEAR_LAST = re.compile(r"^(\w{3} \d\d?) (\d\d:\S+(?: [A-Z]+)?) (\d{4})$")  # as `date` prints it
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_SHORTEST_ISO = len("2024-01-31 12:00")
# Each date is reduced to three fields with slashes between them. Dots mean that the day is first.
_ORDERS = {
    "ymd": ("%Y/%m/%d",),
    "dmy": ("%d/%m/%Y", "%d/%m/%y", "%d/%b/%Y", "%d/%b/%y", "%d/%B/%Y"),
    "mdy": ("%m/%d/%Y", "%m/%d/%y", "%b/%d/%Y", "%B/%d/%Y"),
}
_DATE_FORMATS = {**_ORDERS, "ymd": ("%Y/%m/%d", "%y/%m/%d")}
TIME_OPTIONS = (*_ORDERS, "h:m", "m:s", "excel", "number")


class Moments(NamedTuple):
    """Times as days since 1970 and seconds into the day, which keeps every digit of both."""

    days: np.ndarray
    seconds: np.ndarray

    def elapsed(self) -> np.ndarray:
        """Seconds since the earliest."""
        first = np.nanargmin(self.days * DAY + self.seconds)
        return (self.days - self.days[first]) * DAY + (self.seconds - self.seconds[first])


def _match(cell: str) -> re.Match[str] | None:
    cell = " ".join(cell.split())
    if cell[:1].isalpha():
        cell = _YEAR_LAST.sub(r"\1 \3 \2", _WEEKDAY.sub("", cell))
    return _TIME.fullmatch(cell)


def time_kind(cell: str) -> str | None:
    """Whether `cell` is a "date", a "clock" time or a "timestamp" with both. None if neither."""
    if (found := _match(cell)) is None or not (found["date"] or found["first"]):
        return None
    return "date" if not found["first"] else "timestamp" if found["date"] else "clock"


def seconds(cells: Sequence[str | None], times: str | None) -> np.ndarray:
    """Seconds since the earliest of `cells`, with NaN for None."""
    dates: list[str | None] = [None] * len(cells)
    clock = np.full(len(cells), np.nan)
    dated = place = None
    for row, cell in enumerate(cells):
        if cell is None:
            continue
        found = _match(cell)
        if found and dated is None:
            dated, place = bool(found["date"]), found["place"]
        if not found or bool(found["date"]) != dated or not (dated or found["first"]):
            raise not_a_time(row, cell)
        if found["place"] != place and found["first"] and not found["zone"]:
            problem = f"{quoted(cell)} changes the time zone. Write zones as offsets, like +02:00."
            raise CellError(row, problem)
        dates[row], clock[row] = found["date"], _clock(found, row, times)
    if not dated:
        return Moments(_midnights_passed(clock), clock).elapsed()
    return _only_reading(dates, clock, times)


def not_a_time(row: int, cell: str) -> CellError:
    return CellError(
        row,
        f"{quoted(cell)} is not a date or time like the others. Correct it, or if it marks a gap "
        "pass",
        ("missing", cell.strip()[:60]),
    )


def iso_timestamps(cells: np.ndarray) -> np.ndarray | None:
    """The commonest kind of time as datetime64, at pandas' speed. None unless all cells are so."""
    import pandas as pd

    if not _ISO.match(str(cells[0])):
        return None
    try:
        # pandas would also take "now", or a timestamp that is cut off after its year.
        if min(map(len, cells[pd.notna(cells)])) < _SHORTEST_ISO:
            return None
        return pd.to_datetime(cells, format="ISO8601", utc=True).tz_localize(None).to_numpy()
    except TypeError, ValueError:
        return None


def _clock(found: re.Match[str], row: int, times: str | None) -> float:
    """Seconds into the day, less the zone's offset."""
    date, first, second, third, fraction, half, _, zone = found.groups()
    if first is None:
        return 0.0
    if third is None and not (date or half or zone):
        if not fraction and times not in ("h:m", "m:s"):
            raise CellError(
                row,
                f"{quoted(found[0])} may be hours and minutes, or minutes and seconds. Pass",
                ("times", "h:m"),
                ("times", "m:s"),
            )
        if fraction or times == "m:s":
            first, second, third = "0", first, second
    hours = int(first)
    if hours > (12 if half else 24 if date else np.inf):
        raise not_a_time(row, found[0])
    if half:
        hours = hours % 12 + 12 * (half.upper() == "PM")
    total = 3600 * hours + 60 * int(second) + float(f"{third or 0}.{fraction or 0}")
    if zone:
        offset = 3600 * int(zone[1:3]) + 60 * int(zone[3:].lstrip(":") or 0)
        total -= offset if zone[0] == "+" else -offset
    return total


def _midnights_passed(clock: np.ndarray) -> np.ndarray:
    """A clock with no date has passed midnight where it steps back by more than half a day."""
    days, known = np.zeros_like(clock), np.isfinite(clock)
    if clock[known].max() < DAY:
        steps = np.diff(clock[known], prepend=clock[known][0])
        newest_first = np.sum(steps < 0) > np.sum(steps > 0)
        days[known] = -np.cumsum(steps > DAY / 2) if newest_first else np.cumsum(steps < -DAY / 2)
    return days


def _only_reading(dates: list[str | None], clock: np.ndarray, times: str | None) -> np.ndarray:
    """The elapsed times, provided that every order of day and month that fits gives the same."""
    distinct = [date for date in dict.fromkeys(dates) if date is not None]
    if times in _ORDERS:
        orders = {times: (*_DATE_FORMATS[times], *_ORDERS["ymd"])}
    else:
        dotted = "." in distinct[0]
        orders = {name: f for name, f in _ORDERS.items() if not (dotted and name == "mdy")}
    days = {name: {date: _day(date, forms) for date in distinct} for name, forms in orders.items()}
    readings = {
        name: Moments(np.array([found.get(date or "", np.nan) for date in dates]), clock).elapsed()
        for name, found in days.items()
        if np.isfinite(list(found.values())).all()
    }
    if not readings:
        best = min(days.values(), key=lambda found: np.isnan(list(found.values())).sum())
        wrong = next(date for date in distinct if np.isnan(best[date]))
        raise not_a_time(dates.index(wrong), wrong)
    first, *others = readings.values()
    if any(not np.array_equal(first, other, equal_nan=True) for other in others):
        raise CellError(
            dates.index(distinct[0]),
            f"{quoted(distinct[0])} may have the day or the month first, and no other date "
            "settles it. Pass",
            *(("times", name) for name in readings),
        )
    return first


def _day(date: str, formats: Sequence[str]) -> float:
    fields = "/".join(re.findall(r"[^\W_]+", date))
    for form in formats:
        try:
            return float((datetime.strptime(fields, form) - datetime(1970, 1, 1)).days)
        except ValueError:
            continue
    return np.nan
