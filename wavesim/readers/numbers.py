"""Numbers as people write them."""

import re
import unicodedata
from collections.abc import Iterable

MARKS = (".", ",")
LIKELY_POINT = "?"  # for a table that shows no mark: 1.250 is a fraction, but 1,250 is in doubt
LONGEST_VALUE = 400  # characters: 1e308 written in full, and some decimals

_SIGNS = str.maketrans("\u2212\u2013\u2012\u2019", "---'")
_PLAIN = re.compile(r"-?[0-9]{1,30}(?:[.,][0-9]{1,30})?")
_INFINITY = re.compile(r"([+-]?)(?:inf|infinity|∞)", re.IGNORECASE)
_UNIT = re.compile(r"(.*?\d) ?([%°\w][°\w/%]*)")


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?P<by>[{other} '])\d{{3}}(?:(?P=by)\d{{3}})*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if other == "," else ""
    # Fortran prints `12.`, but a comma with nothing after it is a separator.
    fraction = r"\.\d*" if mark == "." else r",\d+"
    return re.compile(
        rf"(?P<sign>[+-]?)(?=[{mark}]?\d)(?P<whole>{groups}{lakhs}|\d*)(?P<fraction>{fraction})?"
        r"(?:[eEdD](?P<exponent>[+-]?\d+))?",
        re.ASCII,
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def number(cell: str, mark: str) -> float | None:
    """The value of `cell` if `mark` is the decimal mark, or None if it is then not a number."""
    if len(cell) > LONGEST_VALUE:
        return None
    if not cell.isascii():
        if any(c.isdigit() and not c.isdecimal() for c in cell):  # 10² is not 102
            return None
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS)
    found = _PATTERNS[mark].fullmatch(_with_leading_sign(cell.strip()))
    if found is None:
        infinite = _INFINITY.fullmatch(cell.strip())
        return float(f"{infinite[1]}inf") if infinite else None
    sign, whole, fraction, exponent = found.group("sign", "whole", "fraction", "exponent")
    if not whole.isdigit():
        whole = re.sub(r"\D", "", whole)
    return float(f"{sign}{whole}.{(fraction or '')[1:]}e{exponent or 0}")


def _with_leading_sign(cell: str) -> str:
    """Accountants write -5 as (5) or 5-."""
    if cell.startswith("(") and cell.endswith(")"):
        return "-" + cell[1:-1]
    return "-" + cell[:-1] if cell.endswith("-") else cell


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    return bool(_PLAIN.fullmatch(cell)) or any(number(cell, mark) is not None for mark in MARKS)


def marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell needs, as 12,5 needs a comma and 1,250 needs neither."""
    shown = set()
    for cell in cells:
        possible = [mark for mark in MARKS if number(cell, mark) is not None]
        if len(possible) == 1:
            shown.add(possible[0])
    return shown


def split_unit(cell: str) -> tuple[str, str]:
    """The number and the unit of a cell such as `21.5 °C`, or else the cell and no unit."""
    if len(cell) > LONGEST_VALUE or is_number(cell):
        return cell, ""
    found = _UNIT.fullmatch(cell.strip())
    if found and not any(c.isdecimal() for c in found[2]) and is_number(found[1]):
        return found[1], found[2]
    return cell, ""
