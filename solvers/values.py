"""Taking in the user's numbers: keeping them, converting them and checking them.

Constructors only `keep` what they are given. Arithmetic waits for the run, so that a tape opened
later still sees it and a `Variable` is read afresh.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.errors import DTypeError, WavesimError

from .errors import SetupError

type Value = Any
"""A number, an array, a tensor or a `Variable`."""

type State = dict[str, ws.Tensor]
"""Fields by name."""

_RULES: dict[str, Callable[[Any], Any]] = {
    "finite": lambda x: abs(x) < math.inf,
    "finite and positive": lambda x: (x > 0) & (x < math.inf),
    "finite and not negative": lambda x: (x >= 0) & (x < math.inf),
}
FINITE, POSITIVE, NOT_NEGATIVE = _RULES


def keep(value: Value, name: str) -> Value:
    """Return `value` in a form that later edits to the caller's lists and arrays cannot change."""
    if isinstance(value, ws.Tensor | ws.Variable):
        return value
    if _holds_tensors(value):
        return tuple(keep(item, name) for item in value)
    try:
        array = np.asarray(value)
    except ValueError:
        raise SetupError(f"{name} has rows of different lengths.") from None
    if array.dtype.kind not in "biuf":
        raise SetupError(f"{name} must be a real number, an array or a tensor, not {value!r}.")
    return float(array) if array.ndim == 0 else ws.asarray(array)


def as_tensor(value: Value, dtype: Any) -> ws.Tensor:
    """Convert a number, an array or nested lists of tensors, keeping their gradients."""
    if _holds_tensors(value):
        return ws.stack([as_tensor(item, dtype) for item in value])
    tensor = ws.asarray(value)
    if tensor.dtype.kind == "c":
        raise DTypeError(
            "A simulation's fields, rates and coefficients are real, but one is complex. Give the "
            'real and the imaginary part a field each, as in {"re": psi.real, "im": psi.imag}.'
        )
    return ws.astype(tensor, dtype)


def _holds_tensors(value: Value) -> bool:
    return isinstance(value, list | tuple) and any(
        isinstance(item, ws.Tensor | ws.Variable) or _holds_tensors(item) for item in value
    )


def is_zero(value: Value) -> bool:
    """Whether `value` is a plain zero, which no gradient can be asked of."""
    return isinstance(value, int | float) and value == 0


def checked(value: ws.Tensor, name: str, rule: str = FINITE) -> ws.Tensor:
    """Return `value` if it obeys `rule`. In a compiled function the check waits for the run."""
    obeys = _RULES[rule]
    if not value.size:
        return value
    ends = [ws.peek(end(ws.stop_gradient(value))) for end in (ws.min, ws.max)]
    if ends[0] is None:
        return ws.ensure(value, ws.all(obeys(value)), f"{name} must be {rule}.", error=SetupError)
    if not all(map(obeys, ends)):
        known = np.asarray(ws.peek(value))
        index = first_index(~obeys(known))
        place = f" at index {index}" if index else ""
        raise SetupError(f"{name} must be {rule}, but is {known[index]:g}{place}.")
    return value


def require(
    value: Any, condition: Value, message: str, *details: Value, error: type[WavesimError]
) -> Any:
    """Return the tree `value` if `condition` holds: checked now if it is known, else at run time.

    Each `{}` in `message` takes one of the scalar `details`.
    """
    known = ws.peek(condition)
    numbers = [ws.peek(detail) for detail in details]
    if known is not None and known:
        return value
    if known is not None and all(number is not None for number in numbers):
        raise error(message.format(*numbers))
    return ws.tree.map(lambda x: ws.ensure(x, condition, message, *details, error=error), value)


def first_index(flags: np.ndarray) -> tuple[int, ...]:
    """The index of the first true entry."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(flags), np.shape(flags)))


def number(value: Value, name: str, rule: str = FINITE) -> float:
    """Return `value` as a Python float that obeys `rule`."""
    try:
        result = float(value)
    except WavesimError:
        raise
    except TypeError, ValueError:
        raise SetupError(f"{name} must be a single number, not {value!r}.") from None
    if not _RULES[rule](result):
        raise SetupError(f"{name} must be {rule}, but is {result:g}.")
    return result


def whole_number(value: Any, name: str, least: int) -> int:
    """Return `value` as an int that is at least `least`."""
    result = number(value, name)
    if isinstance(value, bool | str) or result != int(result) or result < least:
        raise SetupError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(result)


def choose(choice: Any, choices: Iterable[Any], kind: str) -> Any:
    """Return `choice` if it is among `choices`, and otherwise list them."""
    choices = list(choices)
    if choice not in choices:
        listed = ", ".join(map(repr, choices))
        raise SetupError(f"Unknown {kind} {choice!r}. The choices are {listed}.")
    return choice
