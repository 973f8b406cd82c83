"""A table of named columns."""

import difflib
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from wavesim.readers.columns import TIME_KINDS, Column
from wavesim.readers.errors import CellError, MissingColumnError, ReadError, quoted
from wavesim.readers.names import matches
from wavesim.readers.numbers import is_number, number

_LISTED = 12


class Table:
    """The columns of a file, as `read_table` finds them.

    `table["Time (s)"]`, `table["time"]` and `table[0]` each give a new NumPy array. Numbers are
    float64 with NaN in the gaps, dates and times are seconds since the earliest, and text is text.

    Attributes:
        source: The file, and for a workbook the sheet.
        has_header: Whether the file names its columns. If not, they are `col1`, `col2`...
        notes: A sentence for each thing that was left out, such as a row of totals.
    """

    def __init__(
        self,
        source: str,
        columns: Sequence[Column],
        *,
        line_of: Callable[[int], int],
        has_header: bool,
        mark: str | None = ".",
        notes: Sequence[str] = (),
    ) -> None:
        """`mark` is the decimal mark for columns that do not show theirs, if it is known."""
        self.source, self.has_header, self.notes = source, has_header, tuple(notes)
        self._columns, self._line_of, self._mark = list(columns), line_of, mark
        self._numbers: dict[int, np.ndarray] = {}

    @property
    def columns(self) -> tuple[str, ...]:
        """The headings, as the file has them."""
        return tuple(column.heading.name for column in self._columns)

    @property
    def units(self) -> tuple[str, ...]:
        """Each column's unit, or "" if the file gives none. Nothing is converted."""
        return tuple(
            "s" if column.kind in TIME_KINDS else column.heading.unit or column.suffix
            for column in self._columns
        )

    @property
    def kinds(self) -> tuple[str, ...]:
        """What each column holds: "number", "time", "truth", "text" or "empty"."""
        return tuple("time" if c.kind in TIME_KINDS else c.kind for c in self._columns)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), len(self._columns)

    def __len__(self) -> int:
        return len(self._columns[0].cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def keys(self) -> tuple[str, ...]:
        """The headings, so that `dict(table)` has every column."""
        return self.columns

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self._matches(name))

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows from {self.source}: {self._listing()}>"

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.stack([self.numbers(i) for i in range(self.shape[1])], axis=1, dtype=dtype)

    def __getitem__(self, key: str | int) -> np.ndarray:
        column = self._columns[self.index(key)]
        if column.kind != "text":
            return self.numbers(key)
        return np.array(["" if cell is None else str(cell) for cell in column.cells], object)

    def index(self, key: str | int) -> int:
        """The position of a column. Case, spacing and a unit matter only to tell two apart."""
        if not isinstance(key, str):
            count = len(self._columns)
            if not -count <= operator.index(key) < count:
                raise MissingColumnError(
                    f"{self.source} has no column {key}. Its {count} are {self._listing()}."
                )
            return key % count
        found = self._matches(key)
        if len(found) > 1:
            listed = " and ".join(
                f"{quoted(self.columns[i])} (col{i + 1})" for i in found[:_LISTED]
            )
            raise MissingColumnError(
                f"{quoted(key)} could be {listed} in {self.source}. Name one of them exactly."
            )
        if not found:
            close = difflib.get_close_matches(key[:100], self.columns, n=1)
            raise MissingColumnError(
                f"{self.source} has no column {quoted(key)}. "
                + ("Its columns are" if self.has_header else "It has no headings, so they are")
                + f" {self._listing()}."
                + (f" Did you mean {quoted(close[0])}?" if close else "")
            )
        return found[0]

    def numbers(self, key: str | int) -> np.ndarray:
        """A column as float64. Unlike indexing, this refuses text."""
        index = self.index(key)
        with self._located(index):
            if self._columns[index].kind in TIME_KINDS:
                return self._converted(index).copy()
            return self._columns[index].with_dates_decoded(self._converted(index)).copy()

    def line(self, row: int) -> int:
        """The line of the file that a row came from. Rows count from 0, and lines from 1."""
        return self._line_of(int(row))

    def place(self, row: int, key: str | int | None = None) -> str:
        """The file, line and column of a cell, for a message."""
        place = f"{self.source}, line {self.line(row)}"
        return place if key is None else f"{place}, column {quoted(self.columns[self.index(key)])}"

    def check(self) -> None:
        """Raise for the first cell that is not a number, in a column where most are."""
        for index, column in enumerate(self._columns):
            if column.kind == "number":
                with self._located(index):
                    self._converted(index)

    def _converted(self, index: int) -> np.ndarray:
        if index not in self._numbers:
            column = self._columns[index]
            if column.kind in TIME_KINDS:
                self._numbers[index] = column.seconds(self._dates_beside(index))
            else:
                values = column.numbers(self._table_mark)
                for gap in filter(is_number, column.options.missing):
                    point = number(gap, ".")
                    marker = number(gap, ",") if point is None else point
                    values = np.where(values == marker, np.nan, values)
                self._numbers[index] = values
        return self._numbers[index]

    def _dates_beside(self, index: int) -> Column | None:
        if self._columns[index].kind != "clock":
            return None
        beside = self._columns[max(index - 1, 0) : index + 2]
        return next((column for column in beside if column.kind == "date"), None)

    def _table_mark(self) -> str | None:
        shown = set().union(*(column.marks() for column in self._columns))
        if self._mark in (".", ","):
            shown.add(self._mark)
        return shown.pop() if len(shown) == 1 else None if shown else self._mark

    @contextmanager
    def _located(self, index: int) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            place = self.place(error.row, index)
            raise ReadError(f"{place}: {error.problem}", *error.choices) from None

    def _matches(self, name: str) -> list[int]:
        return matches(name, [column.heading for column in self._columns])

    def _listing(self) -> str:
        more = len(self._columns) - _LISTED
        return ", ".join(map(quoted, self.columns[:_LISTED])) + f" and {more} more" * (more > 0)
