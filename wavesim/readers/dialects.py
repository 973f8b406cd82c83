"""How the lines of a text file split into cells, and which way a file uses."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wavesim.readers.errors import ReadError
from wavesim.readers.layout import Kind, Options, Row, check_width
from wavesim.readers.names import LONGEST_HEADING
from wavesim.readers.numbers import LONGEST_VALUE, is_number
from wavesim.readers.times import time_kind

SPACES = " "
DELIMITERS = ("\t", ";", "|", ",")
# A spreadsheet's errors, such as #DIV/0!, start with the commonest mark of a comment.
COMMENT = r"[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|//|```)"

_COMMENT = re.compile(COMMENT + r"[#%]*")
_REMARK = re.compile(r'(?<=\d)[ \t]{1,80}#[ A-Za-z](?!/A|[A-Z/0]*[!?])[^"\n]*$', re.MULTILINE)
_WORD = re.compile(r'"[^"]*"|[^ \t]+')
_WORD_AND_UNIT = re.compile(r'"[^"]*"|[^\s(\[]+(?:\s*[(\[][^()\[\]]*[)\]])*|\S+')
_VOTERS = 40
LONGEST_LINE = 2**20  # characters


def without_remarks(text: str) -> str:
    """`text` without the comments that follow a number on its line."""
    return _REMARK.sub("", text) if "#" in text else text


@dataclass(frozen=True)
class Dialect:
    """One delimiter. `SPACES` stands for any run of spaces and tabs."""

    source: str
    delimiter: str
    options: Options

    def split(self, line: str) -> list[str]:
        if len(line) > LONGEST_LINE:
            raise ReadError(
                f"{self.source} has a line of {len(line):,} characters, and the limit is "
                f"{LONGEST_LINE:,}. Save each series as a column, and check for an unclosed quote."
            )
        if self.delimiter == SPACES:
            cells = [word.strip('"') for word in _WORD.findall(line)]
        elif '"' not in line:
            cells = line.split(self.delimiter)
        else:
            try:
                cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise ReadError(f"{self.source} is not a table: {error}.") from error
        check_width(len(cells), self.source)
        return [cell.strip() for cell in cells]

    def records(self, lines: Sequence[str], first: int) -> Iterator[tuple[int, str]]:
        """The number and text of each record. One with a quoted line break has several lines."""
        between = r" \t" if self.delimiter == SPACES else re.escape(self.delimiter)
        closed = re.compile(rf'(?:^|(?<=[{between}])) *"(?:[^"]|"")*+"')
        opens = re.compile(rf'(?:^|[{between}]) *"')
        index = 0
        while index < len(lines):
            end = index + 1
            text = lines[index]
            if '"' in text and not _COMMENT.match(text) and opens.search(closed.sub("x", text)):
                closing = (i for i in range(end, len(lines)) if lines[i].count('"') % 2)
                end = next(closing, len(lines) - 1) + 1
                text = " ".join(lines[index:end])
                text = text if lines[end - 1].count('"') % 2 and end > index + 1 else lines[index]
            yield first + index, text
            index = end

    def row(self, line: int, text: str) -> Row:
        comment = _COMMENT.match(text)
        text = text[comment.end() :] if comment else text
        cells = self.split(text)
        return Row(line, cells, [*map(self.options.kind, cells)], bool(comment), text)

    def headings(self, row: Row, count: int) -> list[str] | None:
        """The row as `count` headings. They may hold spaces, even where spaces separate data."""
        if self.delimiter != SPACES and len(row.cells) > 1:
            return row.cells if len(row.cells) >= count or row.used >= 2 else None
        text = row.text.strip()
        if len(text) > count * LONGEST_HEADING:
            return None
        ways = [re.split(r"\s{2,}|\t", text), _WORD_AND_UNIT.findall(text)]
        ways.append(re.split(r"(?<=[)\]])\s+", text))
        ways += [text.split(delimiter) for delimiter in DELIMITERS if delimiter in text]
        if self.delimiter != SPACES and not row.comment:
            ways = [way for way in ways if len(way) == 1 or re.search(r"\s{2}|[\t;|,]", text)]
        for names in ways:
            names = [name.strip('", \t') for name in names]
            if len(names) == count + 1 and names[0].endswith(":"):  # as in `Data:  y  x`
                return names[1:]
            if len(names) == count:
                return names
        return [text.strip('"')] if count == 1 else None


def likely_dialects(lines: Sequence[str], source: str, options: Options) -> list[Dialect]:
    """The dialects that could split `lines`, with the likeliest first."""
    if options.delimiter:
        return [Dialect(source, options.delimiter, options)]
    voters = [line for line in lines if re.search(r"\d", line) and not _COMMENT.match(line)]
    voters = voters[-_VOTERS:]
    spaces = Dialect(source, SPACES, options)
    cells = {
        dialect: [cell for line in voters for cell in dialect.split(line)]
        for dialect in (spaces, *(Dialect(source, d, options) for d in DELIMITERS))
        if dialect is spaces or any(dialect.delimiter in line for line in voters)
    }
    # The right delimiter leaves the most digits in cells that are numbers or times.
    digits = {
        dialect: sum(sum(map(str.isdecimal, c)) for c in found if options.kind(c) is Kind.VALUE)
        for dialect, found in cells.items()
    }
    marked = [d for d in cells if d is not spaces and _splits_most(d, voters)]
    if not marked:
        # A column of timestamps has a space in each line, but only one heading.
        alone = {time_kind(line.strip()[:LONGEST_VALUE]) for line in voters} == {"timestamp"}
        return [Dialect(source, "\t", options) if alone else spaces]
    best = max(marked, key=digits.__getitem__)
    if digits[spaces] < digits[best]:
        return [best]
    joined = sum(map(_is_several_numbers, cells[best]))
    aligned = best.delimiter == "\t" and _is_aligned(best, spaces, voters)
    return [spaces, best] if 2 * joined >= len(voters) or aligned else [best, spaces]


def _splits_most(dialect: Dialect, lines: list[str]) -> bool:
    """Whether the delimiter is in most of the lines, or in most of those that start as numbers."""
    numeric = [line for line in lines if re.match(r'[\s"+-]*\.?\d', line)]
    return any(
        2 * sum(dialect.delimiter in line for line in some) > len(some) for some in (lines, numeric)
    )


def _is_several_numbers(cell: str) -> bool:
    words = cell.split()
    return len(words) > 1 and all(map(is_number, words)) and not is_number(cell)


def _is_aligned(tabs: Dialect, spaces: Dialect, lines: list[str]) -> bool:
    """Whether tabs only line the columns up: their number varies, and the cells' does not."""
    counts = [{len(d.split(line.rstrip())) for line in lines} for d in (tabs, spaces)]
    return (
        len(counts[0]) > 1 and len(counts[1]) == 1 and len({line.count("\t") for line in lines}) > 1
    )
