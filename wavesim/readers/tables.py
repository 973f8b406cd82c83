"""Reading a table from any kind of file that can hold one."""

from collections.abc import Sequence

import numpy as np

from wavesim.readers.arrays import read_npy
from wavesim.readers.columns import Column
from wavesim.readers.dialects import SPACES
from wavesim.readers.errors import ReadError, printable
from wavesim.readers.files import PathLike, decoded, table_bytes
from wavesim.readers.layout import Options, check_width
from wavesim.readers.names import Heading
from wavesim.readers.numbers import MARKS
from wavesim.readers.table import Table
from wavesim.readers.text import read_text
from wavesim.readers.times import TIME_OPTIONS
from wavesim.readers.workbook import read_workbook

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES}
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook. Save it as plain .xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"\x89HDF": "an HDF5 file. Read it with ws.load or h5py",
    b"%PDF-": "a PDF. Export the table as CSV",
    b"PAR1": "a Parquet file. Export it as CSV",
}


def read_table(
    path: PathLike,
    *,
    header: int | bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    times: str | None = None,
    missing: str | float | Sequence[str | float] = (),
    sheet: str | int | None = None,
    encoding: str | None = None,
    strict: bool = True,
) -> Table:
    """The columns of a CSV, TSV, whitespace, xlsx or .npy file, as people and loggers save them.

    Titles, comments, rows of units, blank rows and footers are found and left out. Where a file can
    be read in two ways, a `ReadError` names the line, the value and the option that settles it.

    Args:
        path: The file. Its kind is told from its contents.
        header: The line of the headings, counted from 1, or False if there are none.
        delimiter: One character, or " " for any run of spaces and tabs.
        decimal: The decimal mark, "." or ",". The other may then separate thousands.
        times: "dmy", "mdy" or "ymd" for dates like 01/02/03, "h:m" or "m:s" for times like 10:30,
            and "excel" or "number" for values like 45356.42 under a heading like "Date".
        missing: What marks a gap, such as -9999 or "OPEN", besides an empty cell, NaN and n/a.
        sheet: A workbook's sheet, by name or position from 0. By default, the first with a table.
        encoding: Of a text file that is not UTF-8, UTF-16, Windows-1252 or Windows-1251.
        strict: If False, a cell that is not a number is an error only once its column is used.
    """
    gaps = [missing] if isinstance(missing, str | int | float) else missing
    options = Options(
        delimiter=_DELIMITER_NAMES.get(delimiter or "", delimiter),
        decimal=decimal,
        header=None if header is True else header,
        times=times,
        missing=tuple(str(gap).strip() for gap in gaps),
    )
    _check_options(options)
    source, raw = printable(path), table_bytes(path)
    for signature, advice in _OTHER_FORMATS.items():
        if raw.startswith(signature):
            raise ReadError(f"{source} is {advice}.")
    if raw.startswith(b"PK\x03\x04"):
        table = read_workbook(raw, source, sheet, options)
    elif sheet is not None:
        raise ReadError(
            f"{source} is not a workbook, so it has no sheet {sheet!r}. Leave that out."
        )
    elif raw.startswith(b"\x93NUMPY"):
        table = _array_table(read_npy(path), source, options)
    else:
        table = read_text(decoded(raw, source, encoding), source, options)
    if strict:
        table.check()
    return table


def _check_options(options: Options) -> None:
    header, delimiter = options.header, options.delimiter
    if header is not None and header is not False and (type(header) is not int or header < 1):
        raise ReadError(
            f"header is the line of the headings, counted from 1, or False. It is not {header!r}."
        )
    if delimiter is not None and (
        len(delimiter) != 1
        or not delimiter.isascii()
        or delimiter.isalnum()
        or delimiter in '"\n\r'
    ):
        raise ReadError(f"delimiter is one mark, 'tab' or 'space', and not {delimiter!r}.")
    for name, allowed in (("decimal", MARKS), ("times", TIME_OPTIONS)):
        if (value := getattr(options, name)) not in (None, *allowed):
            raise ReadError(f"{name} is one of {', '.join(map(repr, allowed))}, not {value!r}.")


def _array_table(array: np.ndarray, source: str, options: Options) -> Table:
    names = array.dtype.names
    if array.ndim not in ((1,) if names else (1, 2)) or not array.size or array.dtype.kind == "c":
        raise ReadError(
            f"{source} holds {array.dtype} of shape {array.shape}, but a table has rows and "
            "columns of real numbers. Use read_npy."
        )
    check_width(len(names or ()) or array.size // len(array), source)
    columns = [array[name] for name in names] if names else list(array.reshape(len(array), -1).T)
    headings = names or [f"col{i + 1}" for i in range(len(columns))]
    return Table(
        source,
        [
            Column(Heading(name), cells.astype(float), options)
            for name, cells in zip(headings, columns, strict=True)
        ],
        line_of=lambda row: row + 1,
        has_header=bool(names),
    )
