"""The errors of reading measured data."""

from collections.abc import Callable

from wavesim.errors import WavesimError

Choice = tuple[str, object]
_LONGEST_QUOTE = 60


class ReadError(WavesimError, ValueError):
    """A file that cannot be read, or that can be read in more than one way.

    Attributes:
        problem: What is wrong, and where.
        choices: Options, as `(name, value)`, any one of which settles it.
    """

    def __init__(self, problem: str, *choices: Choice) -> None:
        super().__init__(problem, *choices)
        self.problem, self.choices = problem, choices

    def advice(self, spell: Callable[[str, object], str]) -> str:
        """The message, with each option written by `spell(name, value)`."""
        if not self.choices:
            return self.problem
        return f"{self.problem} {' or '.join(spell(*choice) for choice in self.choices)}."

    def __str__(self) -> str:
        return self.advice(lambda name, value: f"{name}={value!r}")


class MissingFileError(ReadError, FileNotFoundError):
    """A path with no file at it."""


class MissingColumnError(ReadError, KeyError, IndexError):
    """A column that a table does not have."""


class CellError(Exception):
    """A problem in one row of a column, to which the table adds the file, line and heading."""

    def __init__(self, row: int, problem: str, *choices: Choice) -> None:
        self.row, self.problem, self.choices = row, problem, choices


def quoted(text: object) -> str:
    """A user's text, cut short and with its control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def printable(text: object) -> str:
    """A user's text with its control characters escaped, for a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
