"""What a fit raises, and what it takes for a failed trial."""

from collections.abc import Callable
from typing import Any

from wavesim.core.signatures import signature_of
from wavesim.errors import WavesimError


class FitError(WavesimError, ValueError):
    """A fit that was described wrongly, or that cannot start."""


# Values that a model refuses, such as an unstable speed, raise one of these. Once the start has
# been evaluated the program is known to be sound, so they only mean that a step went too far.
FAILED_TRIAL = (ArithmeticError, ValueError)


def check_call(function: Callable[..., Any], names: list[str]) -> None:
    """Raise unless `function` takes these parameters by keyword, and needs no others."""
    if not callable(function):
        raise FitError(f"Pass the function itself, not a {type(function).__name__}.")
    try:
        signature = signature_of(function, follow_wrapped=False)
    except ValueError:  # Some built-in functions have none.
        return
    try:
        signature.bind(**dict.fromkeys(names))
    except TypeError as error:
        raise FitError(
            f"The function is called with the parameters {names} by keyword, but it takes "
            f"{list(signature.parameters)}: {error}."
        ) from None
