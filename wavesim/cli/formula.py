"""Formulas such as `y = a*exp(-b*t) + c`. They are parsed here, and never run as Python."""

import difflib
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import wavesim as ws
from wavesim.errors import WavesimError
from wavesim.readers.errors import quoted

LONGEST_FORMULA = 4000  # characters
DEEPEST_NESTING = 100  # brackets, and operators that wait for their right side


class FormulaError(WavesimError, ValueError):
    """A formula that cannot be read, or that does not suit its data."""


class Call(NamedTuple):
    """A function of the last `arity` values."""

    function: Callable[..., Any]
    arity: int


def _indicator(comparison: Callable[..., Any]) -> Call:
    return Call(lambda a, b: ws.where(comparison(a, b), 1.0, 0.0), 2)


_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
FUNCTIONS = {
    **{
        name: Call(getattr(ws, name), 1)
        for name in ("exp", "expm1", "log", "log10", "log2", "log1p", "sqrt", "abs", "sign")
    },
    **{name: Call(getattr(ws, name), 1) for name in _TRIGONOMETRY},
    **{f"a{name}": Call(getattr(ws, f"a{name}"), 1) for name in _TRIGONOMETRY},
    **{name: Call(getattr(ws, name), 2) for name in ("atan2", "hypot", "pow")},
    "min": Call(ws.minimum, 2),
    "max": Call(ws.maximum, 2),
    "where": Call(lambda test, a, b: ws.where(ws.not_equal(test, 0), a, b), 3),
}
_SYNONYMS = {"ln": "log", "power": "pow", "minimum": "min", "maximum": "max", "arctan2": "atan2"}
_SYNONYMS |= {f"arc{name}": f"a{name}" for name in _TRIGONOMETRY}

_SIGN, _POWER = 4, 5  # how tightly they bind, so that -x^2 is -(x^2)
_OPERATORS = {
    "<": (1, _indicator(ws.less)),
    "<=": (1, _indicator(ws.less_equal)),
    ">": (1, _indicator(ws.greater)),
    ">=": (1, _indicator(ws.greater_equal)),
    "+": (2, Call(ws.add, 2)),
    "-": (2, Call(ws.subtract, 2)),
    "*": (3, Call(ws.multiply, 2)),
    "/": (3, Call(ws.divide, 2)),
    "^": (_POWER, Call(ws.pow, 2)),
}
_CLOSERS = {"(": ")", "[": "]"}
_SPELLINGS = {"**": "^", "~": "=", "\u2212": "-", "\u00d7": "*", "\u00b7": "*", "\u00f7": "/"}
_NAME = r"[^\W\d\u00b2\u00b3][^\W\u00b2\u00b3]*"
_TOKEN = (
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    rf"|(?:(?:np|numpy|math|ws)\.)?(?P<name>{_NAME})"
    r"""|(?P<quoted>"[^"]+"|'[^']+'|`[^`]+`)"""
    r"|(?P<mark>\*\*|[<>]=|\S)"
)
_PLAIN_HEADING = re.compile(rf"({_NAME})(?: \w+)*(?: ?[(\[][^()\[\]]*[)\]])?")


class Token(NamedTuple):
    kind: str
    text: str
    start: int


class Expression(NamedTuple):
    """One side of a formula, in postfix order: numbers, names and calls."""

    text: str
    steps: tuple[float | str | Call, ...]

    @property
    def names(self) -> list[str]:
        """The columns and parameters that it uses, in order of appearance."""
        return list(dict.fromkeys(step for step in self.steps if isinstance(step, str)))

    def __call__(self, values: Mapping[str, Any]) -> ws.Tensor:
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, Call):
                stack[-step.arity :] = [step.function(*stack[-step.arity :])]
            else:
                stack.append(values[step] if isinstance(step, str) else step)
        return ws.asarray(stack[0])


def parse_equation(
    text: str, *, headings: Iterable[str] = (), is_defined: Callable[[str], bool] = lambda _: False
) -> tuple[Expression, Expression]:
    """The two sides of `text`. The options are those of `parse_expression`."""
    parser = _Parser(text, headings, is_defined)
    if [token.text for token in parser.tokens if token.kind == "mark"].count("=") != 1:
        raise FormulaError(
            f"The model {quoted(text)} needs one '=', with the measured column on its left, as in "
            "'y = a*x + b'."
        )
    return parser.side("="), parser.side("")


def parse_expression(
    text: str, *, headings: Iterable[str] = (), is_defined: Callable[[str], bool] = lambda _: False
) -> Expression:
    """`text` as an expression.

    Args:
        text: Numbers, names, arithmetic, comparisons and `FUNCTIONS`.
        headings: Names such as `Time (s)` that may be written without quotes.
        is_defined: Whether a name is a column or a parameter, which then outranks `pi` and `e`.
    """
    return _Parser(text, headings, is_defined).side("")


def _function_name(text: str) -> str:
    return _SYNONYMS.get(text.lower(), text.lower())


def _tokens(text: str, headings: Iterable[str]) -> list[Token]:
    plain = [
        re.escape(heading)
        for heading in sorted(headings, key=len, reverse=True)
        if heading in text
        and (found := _PLAIN_HEADING.fullmatch(heading))
        and found[1] != heading
        and _function_name(found[1]) not in FUNCTIONS
    ]
    pattern = rf"(?P<heading>{'|'.join(plain)})(?!\w)|{_TOKEN}" if plain else _TOKEN
    tokens = []
    for found in re.finditer(pattern, text):
        kind = str(found.lastgroup)
        word, start = found[kind], found.start()
        if kind == "mark" and word in "\u00b2\u00b3":
            tokens += [
                Token(kind, "^", start),
                Token("number", str(unicodedata.digit(word)), start),
            ]
        elif kind == "mark":
            tokens.append(Token(kind, _SPELLINGS.get(word, word), start))
        else:
            tokens.append(Token(kind, word[1:-1] if kind == "quoted" else word, start))
    return [*tokens, Token("mark", "", len(text))]


class _Parser:
    """Precedence climbing, which emits each operand and then what is done with it."""

    def __init__(
        self, text: str, headings: Iterable[str], is_defined: Callable[[str], bool]
    ) -> None:
        if len(text) > LONGEST_FORMULA:
            raise FormulaError(
                f"The formula has {len(text):,} characters, and the limit is {LONGEST_FORMULA:,}. "
                "Write a model of that size in Python, for ws.fit."
            )
        self.text, self.is_defined = unicodedata.normalize("NFC", text), is_defined
        self.tokens, self.position = _tokens(self.text, headings), 0
        self.steps: list[float | str | Call] = []

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def _sees(self, *marks: str) -> bool:
        return self.next.kind == "mark" and self.next.text in marks

    def _take(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def _error(self, token: Token, problem: str) -> FormulaError:
        rest = self.text[token.start :]
        place = f"character {token.start + 1}, {quoted(rest)}" if rest else "its end"
        return FormulaError(f"The formula cannot be read at {place}: {problem}.")

    def _expect(self, mark: str) -> None:
        if self._sees(mark):
            self._take()
        elif self.next.kind != "mark" or self._sees(*_CLOSERS):
            raise self._error(self.next, "put * between factors, and quotes round a heading")
        else:
            raise self._error(self.next, f"expected an operator{f' or {mark!r}' * bool(mark)}")

    def side(self, end: str) -> Expression:
        self.steps, start = [], self.next.start
        self._expression(0, 0)
        text = self.text[start : self.next.start].strip()
        self._expect(end)
        return Expression(text, tuple(self.steps))

    def _expression(self, tightness: int, depth: int) -> None:
        """An operand, and the operators after it that bind more tightly than `tightness`."""
        if depth > DEEPEST_NESTING:
            raise self._error(self.next, f"it is nested more than {DEEPEST_NESTING} deep")
        self._operand(depth)
        compared = False
        while self._sees(*_OPERATORS) and _OPERATORS[self.next.text][0] > tightness:
            binding, call = _OPERATORS[self.next.text]
            if binding == 1 and compared:
                raise self._error(self.next, "write a < x < b as (a < x) * (x < b)")
            compared = binding == 1
            self._take()
            # Powers group from the right.
            self._expression(_SIGN if binding == _POWER else binding, depth + 1)
            self.steps.append(call)

    def _operand(self, depth: int) -> None:
        token = self.next
        if self._sees("+", "-"):
            self._take()
            self._expression(_SIGN, depth + 1)
            self.steps += [Call(ws.negative, 1)] * (token.text == "-")
        elif self._sees(*_CLOSERS):
            self._take()
            self._expression(0, depth + 1)
            self._expect(_CLOSERS[token.text])
        elif token.kind == "mark":
            raise self._error(token, "expected a number, a name or a bracket")
        elif self._take().kind == "number":
            self.steps.append(float(token.text))
        elif token.kind == "name" and self._sees(*_CLOSERS):
            self._call(token, depth)
        else:
            self.steps.append(self._constant(token) or token.text)

    def _constant(self, token: Token) -> float | None:
        # Papers end a model with `+ e` for its error, so e is a number only as the base of a power.
        if token.text == "e" and self._sees("^"):
            value = math.e
        elif token.text.lower() in ("pi", "π"):
            value = math.pi
        else:
            return None
        return value if token.kind == "name" and not self.is_defined(token.text) else None

    def _call(self, token: Token, depth: int) -> None:
        name = _function_name(token.text)
        if name not in FUNCTIONS:
            close = difflib.get_close_matches(name, FUNCTIONS, n=1)
            advice = f"Did you mean {close[0]}? " if close else ""
            raise self._error(
                token,
                f"{quoted(token.text)} is not a function. {advice}Put * between factors, and "
                f"quotes round a heading. The functions are {', '.join(FUNCTIONS)}",
            )
        closer, count = _CLOSERS[self._take().text], 1
        self._expression(0, depth + 1)
        while self._sees(","):
            self._take()
            self._expression(0, depth + 1)
            count += 1
        self._expect(closer)
        if count != (needed := FUNCTIONS[name].arity):
            raise self._error(
                token, f"{name} takes {needed} argument{'s' * (needed > 1)}, not {count}"
            )
        self.steps.append(FUNCTIONS[name])
