"""Turning a column's cells into numbers."""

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
_SERIALS = (32874, 54789)  # 1990 to 2050, in a spreadsheet's days
_TIME_NAMES = ("date", "time", "timestamp", "datetime", "datum", "zeit", "zeitstempel")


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

    def seconds(self, dates: "Column | None") -> np.ndarray:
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

    def without_serials(self, values: np.ndarray) -> np.ndarray:
        """`values`, or seconds if they are a spreadsheet's day numbers under a heading of time."""
        name, unit = split_heading(self.heading.name)
        timely = "".join(filter(str.isalpha, name)).casefold() in _TIME_NAMES
        if not timely or unit or self.heading.unit or self.options.times == "number":
            return values
        known = np.flatnonzero(np.isfinite(values))
        if known.size and self.options.times == "excel":
            return np.round((values - values[known].min()) * times.DAY, 3)
        if known.size and np.all((values[known] > _SERIALS[0]) & (values[known] < _SERIALS[1])):
            raise CellError(
                known[0],
                f"{values[known[0]]:.12g} may be a date as a spreadsheet's serial number of days, "
                "or a plain number. Pass",
                ("times", "excel"),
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
