"""Where a table's headings, data and footer are, among rows of cells."""

import enum
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wavesim.readers.errors import ReadError, quoted
from wavesim.readers.names import Heading, is_unit, split_heading, tidy
from wavesim.readers.numbers import LONGEST_VALUE, is_number, split_unit
from wavesim.readers.times import time_kind

HEAD_ROWS = 1200  # the rows that are searched for the start of the data
FOOTER_ROWS = 200
MOST_COLUMNS = 16384
GAPS: tuple[str, ...] = ("", "-", "--", "---", "\u2013", "\u2014", "?", "#N/A", "<NA>", "-nan")
GAPS += tuple(
    spelling
    for word in ("NaN", "NaT", "NA", "N/A", "n.a.", "None", "Null")
    for spelling in (word, word.lower(), word.upper())
)

_HEADER_ROWS = 4
_RULE = re.compile(r"[-=_*:+|]+")
_SUMMARY = re.compile(
    r"(?:grand |sub-?)?(?:totals?|sum|summe|gesamt|somme|mean|mittelwert|moyenne|average|median"
    r"|minimum|maximum|std?\.? ?dev\w*|standard deviation)\b.*",
    re.IGNORECASE,
)
# These could also be the name of a sample, a person or an element.
_SHORT_SUMMARY = re.compile(r"(?:avg|min|max|std|sd|count|rows|n)\W*|\D+:", re.IGNORECASE)
_SUMMARIES = (_SUMMARY, _SHORT_SUMMARY)
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?\W*", re.IGNORECASE)
_SPOILED_NUMBER = re.compile(r"\d[.,]\d|^[-+<>~]?\d+\S?$")


class Kind(enum.Enum):
    GAP = enum.auto()
    VALUE = enum.auto()
    TEXT = enum.auto()


@dataclass(frozen=True)
class Options:
    """What the caller says about a file. `read_table` describes each."""

    delimiter: str | None = None
    decimal: str | None = None
    header: int | bool | None = None
    times: str | None = None
    missing: tuple[str, ...] = ()

    @functools.cached_property
    def gaps(self) -> frozenset[str]:
        return frozenset(GAPS + self.missing)

    def kind(self, cell: str) -> Kind:
        if cell in self.gaps:
            return Kind.GAP
        is_value = len(cell) <= LONGEST_VALUE and (
            is_number(cell) or time_kind(cell) or is_unit(split_unit(cell)[1])
        )
        return Kind.VALUE if is_value else Kind.TEXT


@dataclass
class Row:
    """A line of a file, or a row of a sheet. A comment's cells leave out its mark."""

    line: int
    cells: list[str]
    kinds: list[Kind]
    comment: bool = False
    text: str = ""

    @functools.cached_property
    def values(self) -> tuple[int, ...]:
        return tuple(i for i, kind in enumerate(self.kinds) if kind is Kind.VALUE)

    @property
    def used(self) -> int:
        """The cells up to the last that is not empty."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)

    @property
    def blank(self) -> bool:
        return all(not cell or _RULE.fullmatch(cell) for cell in self.cells)


class Layout(NamedTuple):
    """What the first rows say about a table.

    Attributes:
        data: Those of the rows that belong to the data, without blanks or comments.
        values: The columns that usually hold a number or a time.
        headings: One for each column, or none at all.
        header: The rows that the headings came from.
    """

    data: list[Row]
    values: tuple[int, ...]
    headings: list[Heading]
    header: list[Row]


# Splits a row of headings in a way that gives this many, or returns None.
Splitter = Callable[[Row, int], list[str] | None]


def find_layout(rows: Sequence[Row], source: str, options: Options, split: Splitter) -> Layout:
    """Tell titles, details, headings and units from the data below them."""
    rows = list(rows)
    stated = options.header if type(options.header) is int else 0
    candidates = [row for row in rows if row.line > stated and not (row.comment or row.blank)]
    values = _usual_values(candidates)
    if not values:
        shown = f" Line {candidates[-1].line} is {_shown(candidates[-1])}." if candidates else ""
        comments = " Lines that start with #, % or // are comments." * any(r.comment for r in rows)
        raise ReadError(f"{source} has no rows of numbers.{shown}{comments}")
    start = _data_start(candidates, values, stated)
    data = candidates[start:]
    above = [row for row in rows if stated <= row.line < data[0].line and not row.blank]
    if options.header is False:
        return Layout(data, values, [], [])
    width = max(row.used for row in data if row.values == values)
    lines = [
        (row, names)
        for row in (above[:_HEADER_ROWS] if stated else above[-_HEADER_ROWS:])
        if (names := split(row, values[-1] + 1) or split(row, width))
    ]
    if not lines:
        return Layout(data, values, [], [])
    chosen = 0 if stated else _names_row(lines, values)
    if not stated and not _names_enough(*lines[chosen], values):
        return Layout(data, values, [], [])
    return Layout(data, values, _headings(lines, chosen), [row for row, _ in lines[chosen:]])


def _shown(row: Row) -> str:
    return quoted(row.text.strip() or " | ".join(row.cells))


def _usual_values(rows: list[Row]) -> tuple[int, ...]:
    """The pattern of values that most rows have. Rows that are mostly words count for little."""
    weights: dict[tuple[int, ...], float] = defaultdict(float)
    for row in rows:
        if values := row.values:
            share = len(values) / (len(values) + row.kinds.count(Kind.TEXT))
            weights[values] += len(values) * share**2
    return max(weights, key=weights.__getitem__, default=())


def _data_start(rows: list[Row], values: tuple[int, ...], stated: int) -> int:
    usual = [i for i, row in enumerate(rows) if row.values == values]
    first = usual[0]
    # A block of details may hold a row or two that look like data, and then a gap and the headings.
    for i in range(first + 1, usual[min(2, len(usual) - 1)]):
        if _is_heading(rows[i], values) and rows[i].line > rows[i - 1].line + 1 and not stated:
            first = next(j for j in usual if j > i)
            break

    # Rows with gaps or with a spoiled cell belong to the data, where they are reported.
    start = first
    while start and not _is_words(rows[start - 1], values):
        start -= 1
    if stated or (start and _is_heading(rows[start - 1], values)):
        return start
    while first > start and _could_be_data(rows[first - 1], rows[usual[-1]], values):
        first -= 1
    return first


def _is_words(row: Row, values: tuple[int, ...]) -> bool:
    # A column of counts may have the unit 1.
    units = all(is_unit(cell) for cell in row.cells if cell)
    return Kind.TEXT in row.kinds and (units or not set(row.values) & set(values))


def _is_heading(row: Row, values: tuple[int, ...]) -> bool:
    return _is_words(row, values) and _names_enough(row, row.cells, values)


def _names_enough(row: Row, names: list[str], values: tuple[int, ...]) -> bool:
    """A title fills one cell. Headings fill more, though an index may have none."""
    filled = sum(map(bool, names))
    return filled >= min(2, len(values)) or (values == (0, 1) and not names[0])


def _could_be_data(row: Row, usual: Row, values: tuple[int, ...]) -> bool:
    """In a table with no row of words above it, whether `row` is data or headings like `t 1 2`."""
    if len(row.cells) != len(usual.cells):
        return False
    words = [row.cells[i] for i in values if row.kinds[i] is Kind.TEXT]
    return row.kinds[values[0]] is not Kind.TEXT or bool(_SPOILED_NUMBER.search(words[0]))


def _names_row(lines: list[tuple[Row, list[str]]], values: tuple[int, ...]) -> int:
    """The nearest of the fullest rows, unless it holds only units."""

    def merit(index: int) -> tuple[int, ...]:
        row, names = lines[index]
        filled = [name for name in names if name]
        detail = bool(filled) and filled[0].endswith((":", "="))
        named = {names[i] for i in values if i < len(names)} - {""}
        enough = _names_enough(row, names, values)
        # Headings such as `T, V` look like units, but have no row as full just above them.
        over, over_names = lines[max(index - 1, 0)]
        units = (
            all(map(is_unit, filled))
            and over.line == row.line - 1
            and over.comment <= row.comment
            and sum(map(bool, over_names)) >= len(filled)
        )
        return enough, not detail, not units, len(named), not row.comment, not row.values, index

    return max(range(len(lines)), key=merit)


def _headings(lines: list[tuple[Row, list[str]]], chosen: int) -> list[Heading]:
    row, names = lines[chosen]
    below = [cells for _, cells in lines[chosen + 1 :]]
    has_group = chosen and lines[chosen - 1][0].line == row.line - 1
    groups = lines[chosen - 1][1] if has_group else []
    headings, group, counts = [], "", Counter(names)
    for i, name in enumerate(names):
        own_group = groups[i] if i < len(groups) else ""
        group = own_group or group  # a merged cell spans the empty ones after it
        under = [cells[i] for cells in below if i < len(cells) and cells[i]]
        units = [text for text in under if is_unit(text)] or under
        unit = split_heading(name)[1] or (tidy(units[0]).strip("()[]{}") if units else "")
        aliases = [f"{group} {name}", own_group] if group else []
        aliases += [text for text in under if not is_unit(text)]
        if group and name and counts[name] > 1:
            name, aliases = f"{group} {name}", [name]
        headings.append(Heading(name or own_group, unit, tuple(aliases)))
    return headings


def footer_start(tail: Sequence[Row], layout: Layout) -> Row | None:
    """The first row of the notes and totals that end `tail`, or None if it has none."""
    footer: list[Row] = []
    apart = False
    for row in reversed(tail):
        if row.line <= layout.data[0].line:
            break
        if row.comment or Kind.TEXT not in row.kinds:
            if row.values and not row.comment:
                break
            apart = bool(footer)
        elif _is_note(row, layout) or any(_has_label(row, layout, p) for p in _SUMMARIES):
            footer.append(row)
        else:
            break
    if len(footer) == 1 and footer[0].values == layout.values and not apart:
        return footer[0] if _has_label(footer[0], layout, _SUMMARY) else None
    return footer[-1] if footer else None


def _has_label(row: Row, layout: Layout, labels: re.Pattern[str]) -> bool:
    """Whether `row` starts with one of `labels`, in a column where the data have none."""
    column = next(i for i, cell in enumerate(row.cells) if cell)
    usual = "".join(layout.data[0].cells[column : column + 1])
    return bool(labels.fullmatch(row.cells[column][:80])) and not labels.fullmatch(usual[:80])


def _is_note(row: Row, layout: Layout) -> bool:
    """Words with no value in a column of values, or a line of prose that has a number in it."""
    first = next(i for i, cell in enumerate(row.cells) if cell)
    if row.kinds[first] is not Kind.TEXT or _SPOILED_NUMBER.match(row.cells[first]):
        return False
    if not set(row.values) & set(layout.values):
        return not any(_SPOILED_NUMBER.search(cell) for cell in row.cells[first + 1 :])
    return first in layout.values and row.used != layout.data[0].used


def is_total(cell: str) -> bool:
    """Whether `cell` labels a row of totals, which may lie between blocks of data."""
    return bool(_TOTAL.fullmatch(cell[:80]))


def check_width(width: int, source: str) -> None:
    if width > MOST_COLUMNS:
        raise ReadError(
            f"{source} has {width:,} cells in a row, and the limit is {MOST_COLUMNS:,}. "
            "Save each series as a column."
        )
