"""From the cells below the headings to a table, for text and workbooks alike."""

from collections.abc import Callable, Sequence

import numpy as np

from wavesim.readers.columns import Column
from wavesim.readers.errors import ReadError, quoted
from wavesim.readers.layout import Layout, Options, is_total
from wavesim.readers.names import Heading
from wavesim.readers.table import Table


class Body:
    """Columns of cells from which rows can be dropped, with each row's line kept in step.

    A column is an array of floats, or of objects: floats, stripped text, and None for a gap.
    """

    def __init__(
        self, source: str, cells: list[np.ndarray], line_of: Callable[[int], int], layout: Layout
    ) -> None:
        self.source, self.cells, self.layout = source, cells, layout
        self.notes: list[str] = []
        self.records = np.arange(len(cells[0]))
        self._line_of = line_of
        self._drop(np.logical_and.reduce([self.gaps(i) for i in range(len(cells))]))
        self._drop_labelled_rows()

    def line(self, row: int) -> int:
        return self._line_of(self.records[row])

    def gaps(self, column: int) -> np.ndarray:
        cells = self.cells[column]
        return np.equal(cells, np.array(None)) if cells.dtype == object else np.isnan(cells)

    def _drop(self, rows: np.ndarray) -> None:
        if rows.any():
            self.cells, self.records = [cells[~rows] for cells in self.cells], self.records[~rows]

    def _drop_labelled_rows(self) -> None:
        """Loggers repeat their headings when they restart, and sheets have subtotals."""
        first = self.layout.values[0]
        for header in self.layout.header:
            same = np.full(len(self.records), any(header.cells[first : first + 1]))
            for cells, name in zip(self.cells, header.cells, strict=False):
                if name and name != "-":
                    same &= cells.dtype == object and cells == name
            self._drop_noted(same, "repeats the headings")
        labels = self.cells[0]
        if labels.dtype == object:
            distinct = (cell for cell in set(labels) if isinstance(cell, str) and cell[0].isalpha())
            totals = np.zeros(len(labels), bool)
            for label in filter(is_total, distinct):
                totals |= labels == label
            if not totals[0]:
                self._drop_noted(totals, "holds totals")

    def _drop_noted(self, rows: np.ndarray, reason: str) -> None:
        if count := int(rows.sum()):
            others = f", with {count - 1:,} more like it" * (count > 1)
            self.notes.append(
                f"Line {self.line(int(rows.argmax()))} {reason} and is left out{others}."
            )
            self._drop(rows)

    def note_footer(self, line: int | None, text: str) -> None:
        if line is not None:
            self.notes.append(f"The footer from line {line} on is left out: {quoted(text)}.")

    def table(self, options: Options, mark: str | None) -> Table:
        """The columns that have a heading or a cell."""
        headings, columns = self.layout.headings, []
        for index, cells in enumerate(self.cells):
            heading = headings[index] if index < len(headings) else Heading("")
            if heading.name or not self.gaps(index).all():
                heading = heading._replace(name=heading.name or f"col{len(columns) + 1}")
                columns.append(Column(heading, cells, options))
        records, line_of = self.records, self._line_of
        if not len(records):
            raise ReadError(f"{self.source} has no rows of numbers.")
        return Table(
            self.source,
            columns,
            line_of=lambda row: line_of(records[row]),
            has_header=bool(headings),
            mark=mark,
            notes=self.notes,
        )


def cleaned(cells: Sequence[object] | np.ndarray, options: Options) -> np.ndarray:
    """`cells` as floats if none is text, or else with text stripped and gaps as None."""
    gaps = options.gaps
    stripped = (cell.strip() if isinstance(cell, str) else cell for cell in cells)
    kept = [None if cell in gaps or cell != cell else cell for cell in stripped]
    return np.array(kept, object if any(isinstance(cell, str) for cell in kept) else float)
