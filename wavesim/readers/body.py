"""From the cells below the headings to a table, for text and workbooks alike."""

from collections.abc import Sequence

import numpy as np

from wavesim.readers.columns import Column
from wavesim.readers.errors import ReadError, quoted
from wavesim.readers.layout import Layout, Options, Row, is_total
from wavesim.readers.names import Heading
from wavesim.readers.table import Table

_ROWS_OF_A_SUM = 5  # in fewer, such as 1, 2, 3, 6, it may be chance


class Body:
    """Columns of cells from which rows can be dropped, with each row's line kept in step.

    A column is an array such as a `Column` holds.
    """

    def __init__(
        self,
        source: str,
        cells: list[np.ndarray],
        lines: Sequence[int],
        layout: Layout,
        footer: Row | None,
    ) -> None:
        self.source, self.cells, self.lines, self.layout = source, cells, lines, layout
        self.notes: list[str] = []
        self.records = np.arange(len(cells[0]))  # where each row was, before any were dropped
        self._drop_blank_rows()
        self._drop_labelled_rows()
        self._drop_sums()
        if footer is not None:
            text = quoted(footer.text.strip())
            self.notes.append(f"The footer from line {footer.line} on is left out: {text}.")

    def gaps(self, column: int) -> np.ndarray:
        cells = self.cells[column]
        return np.equal(cells, np.array(None)) if cells.dtype == object else np.isnan(cells)

    def _drop(self, rows: np.ndarray) -> None:
        if rows.any():
            self.cells, self.records = [cells[~rows] for cells in self.cells], self.records[~rows]

    def _drop_blank_rows(self) -> None:
        blank = np.ones(len(self.records), bool)
        for column in sorted(range(len(self.cells)), key=lambda i: self.cells[i].dtype == object):
            if blank.any():
                blank &= self.gaps(column)
        self._drop(blank)

    def _drop_labelled_rows(self) -> None:
        """Loggers repeat their headings when they restart, and sheets have subtotals."""
        first = self.layout.values[0]
        for header in self.layout.header:
            same = np.full(len(self.records), any(header.cells[first : first + 1]))
            for cells, name in zip(self.cells, header.cells, strict=False):
                if name and name != "-" and same.any():
                    same &= cells.dtype == object and cells == name
            self._drop_noted(same, "repeats the headings")
        labels = self.cells[0]
        if labels.dtype == object and len(labels):
            distinct = {cell for cell in labels if type(cell) is str and cell[0] in "gGsStT"}
            totals = np.zeros(len(labels), bool)
            for label in filter(is_total, distinct):
                totals |= labels == label
            if not totals[0]:
                self._drop_noted(totals, "holds totals")

    def _drop_sums(self) -> None:
        """A last row in which every number is its column's sum is a total, whatever its label."""
        columns = [c for c in self.cells if c.dtype == float and len(c) > _ROWS_OF_A_SUM]
        columns = [c for c in columns if np.isfinite(c[-1]) and c[-1] != 0]
        sums = (np.isclose(np.nansum(c[:-1]), c[-1], rtol=1e-9, atol=0) for c in columns)
        with np.errstate(all="ignore"):
            if len(columns) > 1 and all(sums):
                self._drop_noted(self.records == self.records[-1], "holds totals")

    def _drop_noted(self, rows: np.ndarray, reason: str) -> None:
        if count := int(rows.sum()):
            others = f", with {count - 1:,} more like it" * (count > 1)
            self.notes.append(
                f"Line {self.lines[self.records[rows.argmax()]]} {reason} and is left out{others}."
            )
            self._drop(rows)

    def table(self, options: Options, mark: str | None) -> Table:
        """The columns that have a heading or a cell."""
        headings = self.layout.headings
        columns: list[Column] = []
        for index, cells in enumerate(self.cells):
            heading = headings[index] if index < len(headings) else Heading("")
            if heading.name or not self.gaps(index).all():
                heading = heading._replace(name=heading.name or f"col{len(columns) + 1}")
                columns.append(Column(heading, cells, options))
        records, lines = self.records, self.lines
        if not len(records):
            raise ReadError(f"{self.source} has no rows of numbers.")
        return Table(
            self.source,
            columns,
            line_of=lambda row: lines[records[row]],
            has_header=bool(headings),
            mark=mark,
            notes=self.notes,
        )


def cleaned(cells: Sequence[object] | np.ndarray, options: Options) -> np.ndarray:
    """`cells` as floats if none is text, or else with text stripped and gaps as None."""
    import pandas as pd

    codes, distinct = pd.factorize(np.asarray(cells, object))
    # pandas turns some text into booleans and integers.
    stripped = [cell if type(cell) is float else str(cell).strip() for cell in distinct]
    kept = [None if cell in options.gaps else cell for cell in stripped]
    has_text = any(type(cell) is str for cell in kept)
    return np.array([*kept, None], object if has_text else float)[codes]  # a gap's code is -1
