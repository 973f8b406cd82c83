"""Finding a column by what a person would call it."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

_BRACKETS = re.compile(r"\s*[(\[{]((?:[^()\[\]{}]|\([^()]*\))*)[)\]}]\s*$")
_SUFFIX = re.compile(r"(?:\s+in\s+|\s*[/,]\s*|[\s_]+)([^\s_,]+)$")
_SYMBOL = (
    r"(?:[pnuμmcdhkMG]?(?:s|m|g|A|K|V|W|Wh|J|N|Pa|Hz|L|l|Ω|[oO]hms?|bar|mol|F|H|T|S|eV|rad|M)"
    r"|(?:°|º|deg\.? ?)[CFK]?|C|%|%RH|RH|-|1|[mu]?sec(?:ond)?s?|min(?:ute)?s?|h|hrs?|hours?|d|days?"
    r"|rpm|pp[mb]|psi|dBm?|lux|lx|counts?|in|ft|lbs?|a\.u\.|[vV]olts?|[aA]mps?|Seconds?|TS|RN)"
)
_UNIT = re.compile(rf"{_SYMBOL}(?:\^?-?\d)?(?:[/·* ]{_SYMBOL}(?:\^?-?\d)?)*")
LONGEST_HEADING = 300


class Heading(NamedTuple):
    """What a file says above a column.

    Attributes:
        name: The heading as written, or `col1`, `col2`... if there is none.
        unit: From the heading's brackets or from a row of units.
        aliases: Other text above the column, such as the name with its group's.
    """

    name: str
    unit: str = ""
    aliases: tuple[str, ...] = ()


def tidy(text: str) -> str:
    """`text` with single spaces, and with wide and accented letters in their usual form."""
    return " ".join(unicodedata.normalize("NFKC", text[:LONGEST_HEADING]).split())


def is_unit(text: str) -> bool:
    """Whether `text` is a common unit, or anything in brackets."""
    text = tidy(text)
    return bool(_BRACKETS.match(text) or _UNIT.fullmatch(text))


def split_heading(text: str) -> tuple[str, str]:
    """The name and unit in `Time (s)`, `Time [s]`, `Time / s`, `Time in s` or `time_s`."""
    text = tidy(text)
    if found := _BRACKETS.search(text):
        return text[: found.start()], found[1]
    if (found := _SUFFIX.search(text)) and found[1] != "1" and _UNIT.fullmatch(found[1]):
        return text[: found.start()], found[1]
    return text, ""


def _letters(text: str) -> str:
    # Signs and points between digits stay, so that `x -1`, `x 1`, `x 0.1` and `x 01` differ.
    return "".join(re.findall(r"[^\W_]|(?<=\d)\.(?=\d)|(?<!\w)-(?=\d)", tidy(text)))


def _stem(text: str) -> str:
    return _letters(split_heading(text)[0])


def matches(wanted: str, headings: Sequence[Heading]) -> list[int]:
    """The columns that `wanted` names most closely. Case matters only where it tells two apart."""
    exact, letters = tidy(wanted), _letters(wanted)
    tests: list[Callable[[str], bool]] = [lambda text: tidy(text) == exact]
    if letters:
        tests += [
            lambda text: letters in (_letters(text), _stem(text)),
            lambda text: letters.casefold() in (_letters(text).casefold(), _stem(text).casefold()),
        ]
    names = [(h.name, f"{h.name} ({h.unit})") if h.unit else (h.name,) for h in headings]
    aliases = [(*h.aliases, f"col{index}") for index, h in enumerate(headings, start=1)]
    for spellings in (names, aliases):
        for test in tests:
            if found := [i for i, texts in enumerate(spellings) if any(map(test, texts))]:
                return found
    return []
