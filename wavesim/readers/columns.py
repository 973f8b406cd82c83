"""Turning a column's cells into numbers."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from wavesim.readers import times
from wavesim.readers.errors import CellError, quoted
from wavesim.readers.layout import Options
from wavesim.readers.names import Heading, split_heading
from wavesim.readers.numbers import LIKELY_POINT, MARKS, is_number, marks_shown, number, split_unit

TIME_KINDS = ("timestamp", "date", "clock")
_SAMPLE = 300
_TRUTHS = {"true": 1.0, "false": 0.0}
_DATE_NUMBERS = {  # from 1990 to 2050
    "excel": (32874, 54789, "as a spreadsheet's serial number of days"),
    "ymd": (19900100, 20500101, "as its year, month and day"),
}
_TIME_WORD = re.compile(r"(?:date|time|stamp|when|datum|zeit|stempel|fecha)+")
_ZONES = ("", "utc", "gmt", "local")


class Column:
    """One column's cells: floats, datetime64, or a mixture of floats, text and None for gaps."""

    def __init__(self, heading: Heading, cells: np.ndarray, options: Options) -> None:
        self.heading, self.cells, self.options = heading, cells, options
        self.kind, self.suffix = self._classify()

    def _classify(self) -> tuple[str, str]:
        """What most of the cells are, and the unit that most of them end in."""
        if self.cells.dtype.kind == "M":
            return "timestamp", ""
        if self.cells.dtype != object:
            return ("empty" if np.isnan(self.cells).all() else "number"), ""
        filled = self.cells[np.not_equal(self.cells, np.array(None))]
        counts = Counter(map(_kind_of, filled[:: len(filled) // _SAMPLE + 1]))
        if not counts:
            return "empty", ""
        if 2 * counts["text", ""] > counts.total():
            return "text", ""
        del counts["text", ""]
        return counts.most_common(1)[0][0]

    def texts(self) -> list[str]:
        """The distinct cells that are text."""
        if self.cells.dtype != object:
            return []
        return [cell for cell in dict.fromkeys(self.cells) if isinstance(cell, str)]

    def marks(self) -> set[str]:
        """The decimal marks that some cell needs."""
        if self.kind != "number":
            return set()
        texts = self.texts()
        return marks_shown(map(self._digits, texts[:: len(texts) // (10 * _SAMPLE) + 1]))

    def numbers(self, table_mark: Callable[[], str | None]) -> np.ndarray:
        """The cells as floats. `table_mark` gives the decimal mark if the cells do not show it."""
        if self.cells.dtype != object:
            return self.cells
        if self.kind == "truth":
            return self._translate({cell: _TRUTHS.get(cell.casefold()) for cell in self.texts()})
        marks = [self.options.decimal] if self.options.decimal else sorted(self.marks())
        if len(marks) == 1:
            return self._translate(self._reading(marks[0]))
        comma, point = self._reading(","), self._reading(".")
        failures = [[*reading.values()].count(None) for reading in (point, comma)]
        if failures[0] != failures[1] or marks:
            return self._translate(point if failures[0] <= failures[1] else comma)
        doubtful = next((cell for cell in point if point[cell] != comma[cell]), None)
        if doubtful is None:
            return self._translate(point)
        mark = table_mark()
        if mark is None or (mark == LIKELY_POINT and "," in doubtful):
            raise CellError(
                self._row_of(doubtful),
                f"{quoted(doubtful)} is {point[doubtful]:g} if the decimal mark is a point and "
                f"{comma[doubtful]:g} if it is a comma, and no other cell settles it. Pass",
                *(("decimal", mark) for mark in MARKS),
            )
        return self._translate(comma if mark == "," else point)

    def _digits(self, cell: str) -> str:
        return cell.removesuffix(self.suffix)

    def _reading(self, mark: str) -> dict[str, float | None]:
        return {cell: number(self._digits(cell), mark) for cell in self.texts()}

    def _row_of(self, cell: str) -> int:
        return self.cells.tolist().index(cell)

    def _translate(self, reading: dict[str, float | None]) -> np.ndarray:
        wrong = next((cell for cell, value in reading.items() if value is None), None)
        if wrong is None:
            return np.array([reading.get(cell, cell) for cell in self.cells], float)
        if is_number(wrong):
            problem = f"{quoted(wrong)} does not have the decimal mark of the others. Correct it."
            raise CellError(self._row_of(wrong), problem)
        raise CellError(
            self._row_of(wrong),
            f"{quoted(wrong)} is not a number. Correct it, or if it marks a gap pass",
            ("missing", wrong[:60]),
        )

    def seconds(self, dates: Column | None) -> np.ndarray:
        """Seconds since the earliest cell. A clock takes its days from the column `dates`."""
        if self.cells.dtype.kind == "M":
            return (self.cells - np.nanmin(self.cells)) / np.timedelta64(1, "s")
        cells = [cell if cell is None else str(cell) for cell in self.cells]
        if dates is not None:
            days = dates.cells
            cells = [
                day and cell and f"{day} {cell}" for day, cell in zip(days, cells, strict=True)
            ]
        return times.seconds(cells, self.options.times)

    def with_dates_decoded(self, values: np.ndarray) -> np.ndarray:
        """`values`, or seconds if they are dates written as numbers under a heading of time."""
        name, unit = split_heading(self.heading.name)
        words = re.findall(r"[^\W\d_][a-z]*", name.title() if name.isupper() else name)
        timely = [_TIME_WORD.fullmatch(word.casefold()) for word in words]
        form, unit = self.options.times, unit or self.heading.unit
        if not any(timely) or unit.casefold() not in _ZONES or form == "number":
            return values
        rows = np.flatnonzero(np.isfinite(values))
        low, high = values[rows].min(initial=np.inf), values[rows].max(initial=-np.inf)
        # Under a heading such as "Rise time", only values that are likely as dates are taken so.
        if form == "excel" and (all(timely) or _DATE_NUMBERS[form][0] < low):
            return np.round((values - low) * times.DAY, 3)
        for option, (first, last, meaning) in _DATE_NUMBERS.items():
            if not first < low <= high < last:
                continue
            if form == option:
                days = (f"{v // 1e4:.0f}-{v // 100 % 100:.0f}-{v % 100:g}" for v in values)
                return times.seconds([None if "nan" in day else day for day in days], form)
            raise CellError(
                rows[0],
                f"{values[rows[0]]:.12g} may be a date, {meaning}, or a plain number. Pass",
                ("times", option),
                ("times", "number"),
            )
        return values


def _kind_of(cell: object) -> tuple[str, str]:
    if not isinstance(cell, str) or is_number(cell):
        return "number", ""
    if kind := times.time_kind(cell):
        return kind, ""
    if unit := split_unit(cell)[1]:
        return "number", unit
    return ("truth" if cell.casefold() in _TRUTHS else "text"), ""
