"""The hooks for Python's conditional expressions: `and`, `or`, `not`, `assert` and their kin."""

import builtins
import functools
import sys
from collections.abc import Callable
from typing import Any

from wavesim.arrays.maths import where
from wavesim.core import dtypes
from wavesim.core.concrete import follows_from_numbers
from wavesim.core.operand import Operand
from wavesim.core.tensor import Tensor
from wavesim.core.trace import is_tracing
from wavesim.errors import TracingError
from wavesim.ops.elementwise import convert
from wavesim.rewriting import REPLACEMENTS, hook
from wavesim.tracing.branches import cond
from wavesim.tracing.effects import require

Later = Callable[[], Any]


def as_flag(value: Operand) -> Tensor:
    if value.size != 1:
        bool(value)  # It raises, and says what to do.
    return convert(value.read().reshape(()), dtypes.BOOL)


def truth(value: Any) -> bool | Tensor:
    """Whether `value` is true, as a tensor if only compiled code can tell.

    A condition on Python numbers is settled while tracing, since a branch would stop fusion.
    """
    if isinstance(value, Operand) and is_tracing() and not follows_from_numbers(value.read()):
        return as_flag(value)
    return bool(value)


@hook
def choice(test: Any, yes: Later, no: Later) -> Any:
    flag = truth(test)
    return cond(flag, yes, no) if isinstance(flag, Tensor) else yes() if flag else no()


def _short_circuit(goes_on: bool, as_truth: bool, first: Any, *rest: Later) -> Any:
    if not rest:
        return truth(first) if as_truth else first
    flag = truth(first)
    sides = [
        lambda: _short_circuit(goes_on, as_truth, rest[0](), *rest[1:]),
        lambda: not goes_on if as_truth else first,
    ]
    return choice(flag, *sides[:: 1 if goes_on else -1])


@hook
def and_(as_truth: bool, first: Any, *rest: Later) -> Any:
    return _short_circuit(True, as_truth, first, *rest)


@hook
def or_(as_truth: bool, first: Any, *rest: Later) -> Any:
    return _short_circuit(False, as_truth, first, *rest)


@hook
def not_(value: Any) -> Any:
    flag = truth(value)
    return ~flag if isinstance(flag, Tensor) else not flag


@hook
def chain(left: Any, compare: Callable[[Any, Any], Any], operand: Later, *rest: Any) -> Any:
    """A chain of comparisons, such as `a < x < b`."""
    right = operand()
    verdict = compare(left, right)
    return and_(False, verdict, lambda: chain(right, *rest)) if rest else verdict


@hook
def assert_(test: Any, message: Later) -> None:
    flag = truth(test)
    if isinstance(flag, Tensor):
        require(flag, AssertionError(message()))
    elif not flag:
        raise AssertionError(message())


@hook
def caught() -> None:
    """Keep the user's `except` from taking an error that running the code might never raise."""
    error = sys.exception()
    if is_tracing() and (isinstance(error, TracingError) or hasattr(error, "is_speculative")):
        raise


def _extreme(builtin: Callable[..., Any], replaces: Callable[[Any, Any], Any]) -> None:
    def extreme(*values: Any, **options: Any) -> Any:
        if options or len(values) < 2 or not any(isinstance(x, Operand) for x in values):
            return builtin(*values, **options)

        def better(best: Any, other: Any) -> Any:
            flag = truth(replaces(other, best))
            return where(flag, other, best) if isinstance(flag, Tensor) else [best, other][flag]

        return functools.reduce(better, values)

    REPLACEMENTS[builtin] = extreme


_extreme(builtins.max, lambda other, best: other > best)
_extreme(builtins.min, lambda other, best: other < best)
