"""Tables in text files. The first and last lines are studied here, and pandas reads the rest."""

import functools
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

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
from wavesim.readers.numbers import LIKELY_POINT, marks_shown
from wavesim.readers.table import Table
from wavesim.readers.times import DATE, iso_timestamps

_HEAD_CHARACTERS = 300_000  # of a wide table, fewer rows are studied
_FEWEST_HEAD_ROWS = 12
_ROWS_OF_A_FORMAT = 5  # this many with the same decimals show that a program wrote them
_LONG_RUN = 60
_SAMPLED_ROWS = 200
_SPARSEST = 10  # cells for each character
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]*(?=\n)', re.IGNORECASE)
_COMMENT_LINE = re.compile(rf"\n(?![0-9])(?:{COMMENT}.*|[ \t]*[-=+|]{{3}}[-=+|: \t]*(?=\n|$))")
_SPACED_TIMESTAMP = re.compile(rf"\b({DATE}) +(?=\d\d?:\d\d)", re.IGNORECASE)
_SPACED_HALF = re.compile(r"(?<=:\d\d) (?=[AP]M\b)")

_Reading = tuple[Dialect, bool, Layout]  # and between them, whether timestamps must be joined


def read_text(text: str, source: str, options: Options) -> Table:
    """The table in `text`, whose lines end in a newline alone."""
    if declared := _SEPARATOR_LINE.match(text):
        text = text[declared.end() :]
        options = replace(options, delimiter=options.delimiter or declared[1])
    text = without_remarks(text)
    dialect, joined, layout = _best_layout(_head(text, options), source, options)
    return _Reader(_joined_timestamps(text) if joined else text, dialect, layout).table()


def _best_layout(head: list[str], source: str, options: Options) -> _Reading:
    """The likeliest way to split the lines that matches their headings, or else the likeliest."""
    outcomes: list[_Reading | ReadError] = []
    for dialect in likely_dialects(head, source, options):
        ways = {False: head}
        if dialect.delimiter == SPACES and (joined := [*map(_joined_timestamps, head)]) != head:
            ways[True] = joined
        for is_joined, lines in ways.items():
            try:
                layout = _layout(lines, dialect)
            except ReadError as error:
                outcomes.append(error)
                continue
            if len(layout.headings) == 1 and outcomes and not isinstance(outcomes[0], ReadError):
                return _one_column_or_two(outcomes[0], (dialect, is_joined, layout))
            if layout.headings:
                return dialect, is_joined, layout
            outcomes.append((dialect, is_joined, layout))
    if isinstance(outcomes[0], ReadError):
        raise outcomes[0]
    return outcomes[0]


def _one_column_or_two(two: _Reading, one: _Reading) -> _Reading:
    """Below a single line of words, `1,5` is a number under its heading, or two under a title."""
    dialect, _, layout = one
    if dialect.options.decimal == ",":
        return one
    if dialect.options.decimal or layout.header[0].comment or two[0].delimiter != ",":
        return two
    row = next((row for row in layout.data if "," in row.text), layout.data[0])
    raise ReadError(
        f"{dialect.source}, line {row.line}: {quoted(row.text.strip())} may be one number with a "
        "decimal comma, or two numbers. Pass",
        ("decimal", ","),
        ("delimiter", ","),
    )


def _head(text: str, options: Options) -> list[str]:
    """The lines in which the start of the data is sought."""
    lines: list[str] = []
    position, stated = 0, int(options.header or 0)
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
    numbered = numbered and layout.values[:2] == (0, 1)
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


class _Stream(io.TextIOBase):
    """Text for pandas to read in pieces. `io.StringIO` would copy it at four bytes a character."""

    def __init__(self, text: str) -> None:
        self._text, self._position = text, 0

    def read(self, size: int | None = -1) -> str:
        start = self._position
        self._position = len(self._text) if size is None or size < 0 else start + size
        return self._text[start : self._position]


class _Reader:
    """Reads the lines from the first row of data to the footer."""

    def __init__(self, text: str, dialect: Dialect, layout: Layout) -> None:
        self.dialect, self.layout, self.options = dialect, layout, dialect.options
        self.first = layout.data[0].line
        start = 0
        for _ in range(self.first - 1):
            start = text.index("\n", start) + 1
        self.ends_line = text.endswith("\n")
        ending = text[-_HEAD_CHARACTERS:]
        end = len(text) - len(ending) + len(ending.rstrip("\n "))
        self.text = _COMMENT_LINE.sub("\n", text[start:end])
        self.lines = self.text.count("\n") + 1
        self.tail = self._tail()
        self.footer = footer_start(self.tail, layout)
        if self.footer is not None:
            self.text = self.text.rsplit("\n", self.first + self.lines - self.footer.line)[0]
            self.lines = self.footer.line - self.first
            self.tail = [row for row in self.tail if row.line < self.footer.line]

    def _tail(self) -> list[Row]:
        lines = self.text[-_HEAD_CHARACTERS:].split("\n")
        lines = lines[len(self.text) > _HEAD_CHARACTERS :][-FOOTER_ROWS:]
        first = self.first + self.lines - len(lines)
        return [self.dialect.row(*record) for record in self.dialect.records(lines, first)]

    @functools.cached_property
    def records(self) -> list[tuple[int, str]]:
        """Every record's line and text, which only an irregular file needs."""
        return list(self.dialect.records(self.text.split("\n"), self.first))

    def table(self) -> Table:
        layout, dialect = self.layout, self.dialect
        some = layout.data[:: len(layout.data) // _SAMPLED_ROWS + 1]
        sample = (row.cells[i] for row in some for i in row.values)
        shown = {self.options.decimal} if self.options.decimal else marks_shown(sample)
        # With semicolons, 1.234 is as likely to be a thousand as not.
        unshown = None if dialect.delimiter == ";" or shown else LIKELY_POINT
        mark = shown.pop() if len(shown) == 1 else unshown
        cells = self._cells("." if mark == LIKELY_POINT else mark)
        lines: Sequence[int] = range(self.first, self.first + self.lines)
        if len(cells[0]) < self.lines - self.text.endswith("\n"):
            lines = [line for line, _ in self.records]
        body = Body(dialect.source, cells, lines, layout, self.footer)
        self._check_long_rows(body)
        self._check_short_rows(body)
        self._check_ending()
        return body.table(self.options, mark)

    def _cells(self, mark: str | None) -> list[np.ndarray]:
        """Floats for each column that has only plain numbers with this decimal mark, else text."""
        import pandas as pd

        end = self.first + self.lines
        known = [row for row in (*self.layout.data, *self.tail) if row.line < end]
        width = max(len(self.layout.headings), *(len(row.cells) for row in known))
        while True:
            try:
                # pandas cuts short, in silence, a long row that starts one of its chunks. A spare
                # column catches the first cell too many.
                columns = self._parsed(width + 1, mark)
                break
            except pd.errors.ParserError as error:
                width = self._true_width(width + 1, error)
        if columns[-1].isna().all():
            columns.pop()
        return [
            column.to_numpy(float) if column.dtype.kind in "iuf" else self._objects(column)
            for column in columns
        ]

    def _parsed(self, width: int, mark: str | None) -> list[Any]:
        import pandas as pd

        if width * self.lines > _SPARSEST * (len(self.text) + _HEAD_CHARACTERS):
            raise ReadError(
                f"{self.dialect.source} has {width - 1:,} cells in one row, and few or none in the "
                "others. Correct that row, or remove the blank lines."
            )
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                _Stream(self.text),
                sep=r"\s+" if self.dialect.delimiter == SPACES else self.dialect.delimiter,
                names=range(width),
                header=None,
                decimal=mark or ".",
                dtype=None if mark else object,
                na_values=sorted(self.options.gaps),
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
        return [column for _, column in frame.items()]

    def _objects(self, column: Any) -> np.ndarray:
        cells = column.to_numpy(object)
        stamps = iso_timestamps(cells)
        return cleaned(cells, self.options) if stamps is None else stamps

    def _true_width(self, width: int, error: Exception) -> int:
        """The most cells in any record, after pandas has met more than `width`."""
        if "EOF inside string" in str(error):
            line, text = self.records[-1]
            raise ReadError(
                f"{self.dialect.source}, line {line}: a quote in {quoted(text)} is never closed. "
                "If the file is cut off, copy it again or delete that line."
            ) from error
        widest = max(len(self.dialect.split(text)) for _, text in self.records)
        if widest <= width:
            raise ReadError(f"{self.dialect.source} is not a table: {error}") from error
        return widest

    def _check_long_rows(self, body: Body) -> None:
        """A number after a row's last column may be the second half of the one before it."""
        layout = self.layout
        usual = next(row for row in layout.data if row.values == layout.values)
        expected = max(len(layout.headings), usual.used if layout.headings else len(usual.cells))
        if expected >= len(body.cells):
            return
        kind = self.options.kind
        for index in np.flatnonzero(~body.gaps(expected)):
            pair = (cells[index] for cells in body.cells[expected - 1 : expected + 1])
            if all(kind(str(cell)) is Kind.VALUE for cell in pair):
                row = self.dialect.row(*self.records[body.records[index]])
                raise _too_many(self.dialect, row, expected)

    def _check_short_rows(self, body: Body) -> None:
        """In a row with too few cells, nothing says which are missing."""
        last, delimiter = self.layout.values[-1], self.dialect.delimiter
        suspects = np.flatnonzero(body.gaps(last))
        countable = suspects.size and delimiter != SPACES and '"' not in self.text
        if countable and self.text.count(delimiter) == self.lines * (len(body.cells) - 1):
            return
        for index in suspects:
            line, text = self.records[body.records[index]]
            if (count := len(self.dialect.split(text))) <= last:
                advice = "Write NaN for each missing value, or put # before the line."
                if index == len(body.records) - 1:
                    advice = "The file seems to be cut off: copy it again, or delete that line."
                raise ReadError(
                    f"{self.dialect.source}, line {line}, column {self._name(count)}: "
                    f"{quoted(text.strip())} has only {count} of {last + 1} cells. {advice}"
                )

    def _check_ending(self) -> None:
        """A file that stops inside its last number has no newline, and too few digits."""
        rows = [row for row in self.tail if not row.blank]
        if self.ends_line or self.footer is not None or len(rows) <= _ROWS_OF_A_FORMAT:
            return
        if rows[-1].line != self.tail[-1].line or len(rows[-1].cells) != self.layout.values[-1] + 1:
            return
        *usual, last = (_format(row.cells[-1]) for row in rows)
        # Numbers that never end in a zero may have been written as briefly as possible.
        padded = any(row.cells[-1].endswith("0") for row in rows[:-1]) or len(rows) > _LONG_RUN
        if padded and len(set(usual)) == 1 and last != usual[0] and usual[0].startswith(last):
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


def _format(cell: str) -> str:
    """What follows a number's whole part, with its digits and signs made alike."""
    return re.sub(r"\d", "0", cell.lstrip("+-0123456789")).replace("+", "-")
