"""Reading the options that layers and models share."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from wavesim.optimizers import TrainingError


def named(name: Any, choices: Mapping[str, Any], what: str) -> Any:
    """The choice of that name, in any case."""
    if not isinstance(name, str) or name.lower() not in choices:
        raise TrainingError(f"There is no {what} {name!r:.60}. Use one of {', '.join(choices)}.")
    return choices[name.lower()]


def count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise TrainingError(f"{name} must be a whole number from {least} up, not {value!r:.60}.")
    return int(value)
