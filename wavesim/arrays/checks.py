"""Checks that also work on values known only when compiled code runs."""

import os
import sys
from types import FrameType

from wavesim.arrays.conversion import ArrayLike, array_function, asarray
from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.tensor import Tensor
from wavesim.core.trace import is_tracing
from wavesim.errors import ShapeError
from wavesim.ops.elementwise import STOP_GRADIENT, convert
from wavesim.ops.library import ENSURE

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_line() -> str:
    """The innermost line of the running program that is not wavesim's own."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return "wavesim" if frame is None else f"{frame.f_code.co_filename}, line {frame.f_lineno}"


@array_function()
def ensure(
    value: ArrayLike,
    condition: ArrayLike,
    message: str,
    *details: ArrayLike,
    error: type[Exception] = ValueError,
) -> Tensor:
    """`value`, if the scalar `condition` is true. Otherwise raise `error`.

    The values of `details` fill the `{}` places of `message`. In compiled code the check runs
    when the result is needed, so use the result in place of `value`.
    """
    value, holds = asarray(value), convert(asarray(condition), dtypes.BOOL)
    if holds.shape:
        raise ShapeError(f"The condition has shape {holds.shape}. Reduce it with ws.all.")
    if holds._data is not None and holds:
        return value
    shown = [apply(STOP_GRADIENT, asarray(detail)) for detail in details]
    origin = f" (In compiled code from {user_line()}.)" if is_tracing() else ""
    result = apply(ENSURE, value, holds, *shown, message=message, error=error, origin=origin)
    result.weak = value.weak
    return result
