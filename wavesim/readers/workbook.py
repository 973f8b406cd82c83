"""Tables in xlsx workbooks."""

import datetime
import io
import warnings
import zipfile
from typing import Any

import numpy as np

from wavesim.readers.body import Body, cleaned
from wavesim.readers.errors import ReadError, quoted
from wavesim.readers.layout import (
    FOOTER_ROWS,
    HEAD_ROWS,
    Options,
    Row,
    check_width,
    find_layout,
    footer_start,
)
from wavesim.readers.table import Table

LARGEST_UNPACKED = 2**29  # bytes
MOST_CELLS = 20_000_000
MOST_ROWS = 2**20
_GREATEST_RATIO = 200  # sheets of numbers unpack to 5 to 30 times their size
_ALWAYS_UNPACKED = 2**24
_ROWS_OF_A_TABLE = 3
_HEAD_CELLS = 50_000

Cells = list[list[float | str | None]]


def read_workbook(raw: bytes, source: str, sheet: str | int | None, options: Options) -> Table:
    """The table on `sheet`, or on the first visible sheet that has one."""
    import openpyxl

    try:
        _check_size(raw, source)
        with warnings.catch_warnings(action="ignore"):  # about styles and drawings
            book = openpyxl.load_workbook(
                io.BytesIO(raw), read_only=True, data_only=True, keep_links=False
            )
            return _first_table(_sheets(book.worksheets, sheet, source), source, options)
    except ReadError, MemoryError:
        raise
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl each have their own
        raise ReadError(
            f"{source} is cut off, damaged or not an xlsx workbook ({quoted(error)}). "
            "Save it again as .xlsx or CSV."
        ) from error


def _check_size(raw: bytes, source: str) -> None:
    # zipfile never unpacks more than a member declares.
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limit = min(LARGEST_UNPACKED, max(_ALWAYS_UNPACKED, _GREATEST_RATIO * len(raw)))
    if size > limit:
        raise ReadError(
            f"{source} unpacks to {size:,} bytes, and the limit for a workbook of its size is "
            f"{limit:,}. Save the sheet as CSV."
        )


def _sheets(sheets: list[Any], wanted: str | int | None, source: str) -> list[Any]:
    if wanted is None:
        return [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if isinstance(wanted, str):
        found = [sheet for sheet in sheets if sheet.title.casefold() == wanted.casefold()]
    else:
        found = sheets[wanted:][:1] if wanted >= -len(sheets) else []
    if not found:
        titles = ", ".join(quoted(sheet.title) for sheet in sheets)
        raise ReadError(f"{source} has no sheet {quoted(wanted)}. Its sheets are {titles}.")
    return found


def _first_table(sheets: list[Any], source: str, options: Options) -> Table:
    """Sheets of notes come before the data as often as after it."""
    tables, errors, budget = [], [], MOST_CELLS
    for sheet in sheets:
        place = f"{source}, sheet {quoted(sheet.title)}"
        cells = _cells(sheet, place, budget)
        budget -= sum(map(len, cells)) + len(cells)
        try:
            tables.append(_table(cells, place, options))
        except ReadError as error:
            errors.append(error)
            continue
        numeric = sum(kind != "text" for kind in tables[-1].kinds)
        if len(tables[-1]) >= _ROWS_OF_A_TABLE and numeric > 1:
            return tables[-1]
    if not tables:
        raise errors[0]
    return max(tables, key=len)


def _cells(sheet: Any, place: str, budget: int) -> Cells:
    """A sheet's rows. One far cell can imply billions, so they are counted as they come."""
    sheet.reset_dimensions()
    rows: Cells = []
    width = filled = seen = 0
    for row in sheet.iter_rows(values_only=True):
        check_width(len(row), place)
        cells = [*map(_cell, row)]
        while cells and cells[-1] is None:
            cells.pop()
        rows.append(cells)
        width, filled, seen = max(width, len(cells)), filled + bool(cells), seen + len(row)
        if len(rows) > MOST_ROWS or max(width * filled, seen + len(rows)) > budget:
            raise ReadError(
                f"{place} spans more than {MOST_CELLS:,} cells or {MOST_ROWS:,} rows, the limits "
                "for a workbook. Delete any stray cells, or save the sheet as CSV."
            )
    return rows


def _cell(value: object) -> float | str | None:
    if value is None or isinstance(value, str):
        return (value and value.strip()) or None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(value)


def _table(cells: Cells, place: str, options: Options) -> Table:
    numbered = [(line, row) for line, row in enumerate(cells, start=1) if row]
    width = max(map(len, cells), default=1)

    def rows(some: list[tuple[int, list[float | str | None]]]) -> list[Row]:
        texts = [(line, [*map(_text, row)] + [""] * (width - len(row))) for line, row in some]
        return [
            Row(line, row, [*map(options.kind, row)], row[0].startswith("# "), " ".join(row))
            for line, row in texts
        ]

    studied = max(12, min(HEAD_ROWS, _HEAD_CELLS // max(width, 1)))
    head = rows(numbered[: int(options.header or 0) + studied])
    layout = find_layout(head, place, options, lambda row, count: row.cells)
    tail = rows(numbered[-min(FOOTER_ROWS, studied) :])
    footer = footer_start(tail, layout)
    end = np.inf if footer is None else footer.line
    kept = [
        (line, row)
        for line, row in numbered
        if layout.data[0].line <= line < end and not _text(row[0]).startswith("# ")
    ]
    columns = [
        cleaned([row[i] if i < len(row) else None for _, row in kept], options)
        for i in range(width)
    ]
    for column in columns:
        _drop_midnights(column)
    return Body(place, columns, [line for line, _ in kept], layout, footer).table(options, None)


def _drop_midnights(column: np.ndarray) -> None:
    """A workbook stores a date as its midnight, which would hide that it has no time of day."""
    if column.dtype == object and all(c is None or str(c).endswith(" 00:00:00") for c in column):
        column[:] = [cell and cell.removesuffix(" 00:00:00") for cell in column]


def _text(cell: float | str | None) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else cell or ""
