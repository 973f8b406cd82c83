"""Tables in text files. The first and last lines are studied here, and pandas reads the rest."""

import functools
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wavesim.readers.body import Body, cleaned
from wavesim.readers.dialects import COMMENT, SPACES, Dialect, likely_dialects, without_remarks
from wavesim.readers.errors import ReadError, quoted
from wavesim.readers.layout import (
    FOOTER_ROWS,
    HEAD_ROWS,
    Kind,
    Layout,
    Options,
    Row,
    find_layout,
    footer_start,
)
from wavesim.readers.names import Heading
from wavesim.readers.numbers import marks_shown
from wavesim.readers.table import Table
from wavesim.readers.times import DATE

_HEAD_CHARACTERS = 300_000  # of a wide table, fewer rows are studied
_FEWEST_HEAD_ROWS = 12
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]*(?=\n)', re.IGNORECASE)
_COMMENT_LINE = re.compile(rf"\n(?:{COMMENT}.*|[ \t]*[-=+|]{{3}}[-=+|: \t]*(?=\n|$))")
_SPACED_TIMESTAMP = re.compile(rf"\b({DATE}) +(?=\d\d?:\d\d)", re.IGNORECASE)
_SPACED_HALF = re.compile(r"(?<=:\d\d) (?=[AP]M\b)")


def read_text(text: str, source: str, options: Options) -> Table:
    """The table in `text`, whose lines end in a newline alone."""
    if declared := _SEPARATOR_LINE.match(text):
        text = text[declared.end() :]
        options = replace(options, delimiter=options.delimiter or declared[1])
    text = without_remarks(text)
    head = _head(text, options)
    found, errors = [], []
    for dialect in likely_dialects(head, source, options):
        for joined in (False, True) if dialect.delimiter == SPACES else (False,):
            lines = [_joined_timestamps(line) for line in head] if joined else head
            if joined and lines == head:
                continue
            try:
                found.append((dialect, joined, _layout(lines, dialect)))
            except ReadError as error:
                errors.append(error)
                continue
            if found[-1][2].headings:
                break
        if found and found[-1][2].headings:
            del found[:-1]
            break
    if errors and not (found and found[0][2].headings):
        raise errors[0]
    dialect, joined, layout = found[0]
    return _Reader(_joined_timestamps(text) if joined else text, dialect, layout).table()


def _head(text: str, options: Options) -> list[str]:
    """The lines in which the start of the data is sought."""
    lines, position, stated = [], 0, int(options.header or 0)
    while position < len(text) and len(lines) < stated + HEAD_ROWS:
        if position > _HEAD_CHARACTERS and len(lines) > stated + _FEWEST_HEAD_ROWS:
            break
        end = text.find("\n", position)
        end = len(text) if end < 0 else end
        lines.append(text[position:end])
        position = end + 1
    return lines


def _joined_timestamps(text: str) -> str:
    """Where spaces separate cells, a date and a time under one heading become one cell."""
    return _SPACED_HALF.sub("", _SPACED_TIMESTAMP.sub(r"\1T", text))


def _layout(lines: Sequence[str], dialect: Dialect) -> Layout:
    rows = [dialect.row(*record) for record in dialect.records(lines, 1)]
    layout = find_layout(rows, dialect.source, dialect.options, dialect.headings)
    usual = [row for row in layout.data if row.values == layout.values]
    numbered = [row.cells[0] for row in usual[:3]] in (["0", "1", "2"], ["1", "2", "3"])
    if numbered and dialect.delimiter == SPACES and not layout.headings:
        # R and pandas print the rows' numbers with no heading above them.
        def after_index(row: Row, count: int) -> list[str] | None:
            names = dialect.headings(row, count - 1) if count > 2 else None
            return names and ["", *names]

        return find_layout(rows, dialect.source, dialect.options, after_index)
    if not layout.headings or len(layout.headings) > layout.values[-1]:
        return layout
    if numbered and dialect.delimiter != "," and len(layout.headings) == layout.values[-1]:
        return layout._replace(headings=[Heading(""), *layout.headings], header=[])
    raise _too_many(dialect, usual[0], len(layout.headings), layout.header[0].line)


def _too_many(dialect: Dialect, row: Row, expected: int, header: int | None = None) -> ReadError:
    others = "the other rows have" if header is None else f"the headings on line {header} name"
    problem = (
        f"{dialect.source}, line {row.line}, column {expected + 1}: {quoted(row.text.strip())} "
        f"has {row.used} cells, but {others} {expected}. "
    )
    if dialect.delimiter == ",":
        problem += "If commas lie inside numbers, save the file with semicolons or quotes. "
    if header is None:
        return ReadError(problem + "Correct the line, or put # before it.")
    return ReadError(problem + "If that line is only a title, pass", ("header", False))


class _Reader:
    """Reads the lines from the first row of data to the footer."""

    def __init__(self, text: str, dialect: Dialect, layout: Layout) -> None:
        self.dialect, self.layout, self.options = dialect, layout, dialect.options
        self.first = layout.data[0].line
        start = 0
        for _ in range(self.first - 1):
            start = text.index("\n", start) + 1
        self.ends_line = text.endswith("\n")
        self.text = text[start:]
        if any(mark in self.text for mark in ("#", "%", "//", "`", "--", "==")):
            self.text = _COMMENT_LINE.sub("\n", self.text)
        self.text = self.text.rstrip("\n ")
        self.tail = self._tail()
        self.footer = footer_start(self.tail, layout)
        if self.footer is not None:
            last = self.first + self.text.count("\n")
            self.text = self.text.rsplit("\n", last - self.footer + 1)[0]

    def _tail(self) -> list[Row]:
        lines = self.text[-_HEAD_CHARACTERS:].split("\n")
        lines = lines[len(self.text) > _HEAD_CHARACTERS :][-FOOTER_ROWS:]
        first = self.first + self.text.count("\n") - len(lines) + 1
        return [self.dialect.row(*record) for record in self.dialect.records(lines, first)]

    @functools.cached_property
    def records(self) -> list[tuple[int, str]]:
        """Every record's line and text, which only a message or a gap in the last column needs."""
        return list(self.dialect.records(self.text.split("\n"), self.first))

    def table(self) -> Table:
        layout, dialect = self.layout, self.dialect
        sample = (row.cells[i] for row in layout.data for i in row.values)
        shown = {self.options.decimal} if self.options.decimal else marks_shown(sample)
        # With semicolons, 1.234 is as likely to be a thousand as not.
        unshown = None if dialect.delimiter == ";" or shown else "?"
        mark = shown.pop() if len(shown) == 1 else unshown
        cells = self._cells("." if mark == "?" else mark)
        body = Body(dialect.source, cells, lambda record: self.records[record][0], layout)
        self._check_widths(body)
        self._check_ending()
        if self.footer is not None:
            body.note_footer(self.footer, next(r.text for r in self.tail if r.line == self.footer))
        return body.table(self.options, mark)

    def _cells(self, mark: str | None) -> list[np.ndarray]:
        """Floats for each column that has only plain numbers with this decimal mark, else text."""
        import pandas as pd

        known = [
            row for row in (*self.layout.data, *self.tail) if row.line < (self.footer or np.inf)
        ]
        width = max(len(self.layout.headings), *(len(row.cells) for row in known))
        while True:
            try:
                with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                    frame = pd.read_csv(
                        io.BytesIO(self.text.encode(errors="replace")),
                        sep=r"\s+" if self.dialect.delimiter == SPACES else self.dialect.delimiter,
                        names=range(width),
                        header=None,
                        decimal=mark or ".",
                        dtype=None if mark else object,
                        na_values=sorted(self.options.gaps),
                        keep_default_na=False,
                        skipinitialspace=True,
                        skip_blank_lines=False,
                        low_memory=False,
                    )
                break
            except pd.errors.ParserError as error:
                width = self._true_width(width, error)
        return [
            column.to_numpy(float)
            if column.dtype.kind in "iuf"
            else cleaned(
                [
                    str(cell) if cell is True or cell is False else cell
                    for cell in column.to_numpy(object)
                ],
                self.options,
            )
            for _, column in frame.items()
        ]

    def _true_width(self, width: int, error: Exception) -> int:
        """The most cells in any record, after pandas has met more than `width`."""
        line, text = max(self.records, key=lambda record: len(self.dialect.split(record[1])))
        widest = len(self.dialect.row(line, text).cells)
        if "EOF inside string" in str(error):
            line, text = self.records[-1]
            raise ReadError(
                f"{self.dialect.source}, line {line}: a quote in {quoted(text)} is never closed. "
                "If the file is cut off, copy it again or delete that line."
            ) from error
        if widest <= width:
            raise ReadError(f"{self.dialect.source} is not a table: {error}") from error
        return widest

    def _row(self, body: Body, row: int) -> Row:
        return self.dialect.row(*self.records[body.records[row]])

    def _check_widths(self, body: Body) -> None:
        """Refuse rows whose cells may have slipped into the wrong columns."""
        layout = self.layout
        usual = next(row for row in layout.data if row.values == layout.values)
        expected = max(len(layout.headings), usual.used if layout.headings else len(usual.cells))
        for extra in range(expected, len(body.cells)):
            filled = np.flatnonzero(~body.gaps(extra))
            for index in filled[:HEAD_ROWS] if extra == expected else ():
                row = self._row(body, index)
                if row.kinds[extra] is Kind.VALUE and row.kinds[extra - 1] is Kind.VALUE:
                    raise _too_many(self.dialect, row, expected)

        last = layout.values[-1]
        for index in np.flatnonzero(body.gaps(last)):
            line, text = self.records[body.records[index]]
            if (count := len(self.dialect.split(text))) <= last:
                cut = index == len(body.records) - 1
                raise ReadError(
                    f"{self.dialect.source}, line {line}, column {self._name(count)}: "
                    f"{quoted(text.strip())} has only {count} of {last + 1} cells. "
                    + (
                        "The file seems to be cut off: copy it again, or delete that line."
                        if cut
                        else "Write NaN for each missing value, or put # before the line."
                    )
                )

    def _check_ending(self) -> None:
        """A file that stops inside its last number has no newline, and too few digits."""
        rows = [row for row in self.tail if not row.blank]
        if self.ends_line or self.footer is not None or len(rows) < 6:
            return
        if len(rows[-1].cells) != self.layout.values[-1] + 1:
            return
        *usual, last = (
            re.sub(r"\d", "0", re.sub(r"^[+-]?\d*", "", r.cells[-1])).replace("+", "-")
            for r in rows
        )
        if len(set(usual)) == 1 and last != usual[0] and usual[0].startswith(last):
            raise ReadError(
                f"{self.dialect.source}, line {rows[-1].line}, column "
                f"{self._name(self.layout.values[-1])}: {quoted(rows[-1].cells[-1])} has fewer "
                "digits than the cells above it, so the file seems to be cut off. Copy it again, "
                "or if the value is whole, end the line with a newline."
            )

    def _name(self, column: int) -> str:
        headings = self.layout.headings
        named = column < len(headings) and headings[column].name
        return quoted(named) if named else str(column + 1)
