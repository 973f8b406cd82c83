"""Elementwise functions: the op table's rows, and those composed from them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from wavesim import tree
from wavesim.arrays.conversion import (
    ArrayLike,
    array_function,
    asarray,
    broadcast_shapes,
    promote,
    real_only,
    with_weakness,
)
from wavesim.core import dtypes
from wavesim.core.dispatch import bind
from wavesim.core.operand import FUNCTIONS, Operand
from wavesim.core.tensor import Tensor
from wavesim.ops.elementwise import (
    CONJ,
    IMAG,
    MAGNITUDE,
    POW,
    PUBLIC,
    STOP_GRADIENT,
    WHERE,
    Elementwise,
    convert,
)

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_LONGEST_PRODUCT = 16  # Whole powers up to this are multiplied out.


class ArrayFunction(Protocol):
    def __call__(self, *operands: ArrayLike) -> Tensor: ...


def _run(op: Elementwise, tensors: Sequence[Tensor], weak: bool) -> Tensor:
    try:
        (result,) = bind(op, tensors, {})
    except ValueError:
        broadcast_shapes(op.name, *[tensor.shape for tensor in tensors])
        raise
    result.weak = weak
    return result


def _refusal(name: str) -> Callable[..., Tensor]:
    return lambda z, *_: real_only(z, name)


# The rows that mean something else for complex numbers, or nothing.
_ORDERED = ("maximum", "minimum", "less", "less_equal", "greater", "greater_equal")
_OF_COMPLEX: dict[str, Callable[..., Tensor]] = {
    "abs": lambda z: _run(MAGNITUDE, [z], False),
    "sign": lambda z: z / FUNCTIONS["where"](z == 0, 1, _run(MAGNITUDE, [z], False)),
    **{name: _refusal(name) for name in _ORDERED},
}


def _from_row(name: str) -> ArrayFunction:
    (op,) = [row for row in PUBLIC if row.name == name]
    ufunc: Any = op.function
    count, unchanged = (
        ufunc.nin,
        {dtype for dtype in _FLOATS if f"{dtype.char}->" in str(ufunc.types)},
    )

    def function(*operands: ArrayLike) -> Tensor:
        if len(operands) != count:
            raise TypeError(f"{name} takes {ufunc.nin} operand(s), not {len(operands)}.")
        x, y = operands[0], operands[-1]
        if type(x) is Tensor is type(y) and x.dtype is y.dtype and x.dtype in unchanged:
            return _run(op, operands, x.weak and y.weak)
        tensors, weak = promote(operands, ufunc)
        if tensors[0].dtype.kind == "c" and name in _OF_COMPLEX:
            return with_weakness(_OF_COMPLEX[name](*tensors), weak)
        return _run(op, tensors, weak)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's `{name}`, item by item, with its broadcasting and promotion."
    return array_function(ufunc.__name__)(function)


# fmt: off
add, subtract, multiply, divide, negative, positive = map(
    _from_row, ["add", "subtract", "multiply", "divide", "negative", "positive"])
remainder, floor_divide, square, sqrt, abs, sign, copysign = map(
    _from_row, ["remainder", "floor_divide", "square", "sqrt", "abs", "sign", "copysign"])
maximum, minimum, floor, ceil, trunc, rint = map(
    _from_row, ["maximum", "minimum", "floor", "ceil", "trunc", "rint"])
exp, expm1, log, log1p, log2, log10, hypot = map(
    _from_row, ["exp", "expm1", "log", "log1p", "log2", "log10", "hypot"])
sin, cos, tan, asin, acos, atan, atan2 = map(
    _from_row, ["sin", "cos", "tan", "asin", "acos", "atan", "atan2"])
sinh, cosh, tanh, asinh, acosh, atanh = map(
    _from_row, ["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"])
equal, not_equal, less, less_equal, greater, greater_equal = map(
    _from_row, ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
isnan, isinf, isfinite = map(_from_row, ["isnan", "isinf", "isfinite"])
logical_and, logical_or, logical_xor, logical_not = map(
    _from_row, ["logical_and", "logical_or", "logical_xor", "logical_not"])
bitwise_and, bitwise_or, bitwise_xor, bitwise_invert = map(
    _from_row, ["bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_invert"])
bitwise_left_shift, bitwise_right_shift = map(
    _from_row, ["bitwise_left_shift", "bitwise_right_shift"])
# fmt: on


@array_function("power")
def pow(x: ArrayLike, y: ArrayLike) -> Tensor:
    """`x` to the power `y`, item by item."""
    if type(y) is int and y == 2 and type(x) is Tensor and x.dtype in _FLOATS:
        return square(x)
    (base, exponent), weak = promote((x, y), np.power)
    if isinstance(y, int | float | np.number):
        if y == 0.5:
            return with_weakness(sqrt(base), weak)
        if y in range(1, _LONGEST_PRODUCT + 1):
            return with_weakness(_whole_power(base, int(y)), weak)
        if -y in range(1, _LONGEST_PRODUCT + 1) and base.dtype.kind in "fc":
            return with_weakness(_whole_power(1 / base, -int(y)), weak)
    if base.dtype.kind == "i":
        message = "Integers have no negative powers. Convert the base to a float with ws.astype."
        exponent = FUNCTIONS["ensure"](exponent, (exponent >= 0).all(), message)
    return _run(POW, [base, exponent], weak)


def _whole_power(x: Tensor, exponent: int) -> Tensor:
    if exponent == 1:
        return x
    squared = square(_whole_power(x, exponent // 2))
    return squared * x if exponent % 2 else squared


@array_function()
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere. The side not taken gets a zero gradient."""
    mask = convert(asarray(condition), dtypes.BOOL)
    sides, weak = promote((x, y))
    return _run(WHERE, [mask, *sides], weak and not mask.shape)


@array_function()
def clip(x: ArrayLike, min: ArrayLike = None, max: ArrayLike = None) -> Tensor:
    """`x` held between `min` and `max`; either may be None."""
    x = asarray(x) if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@array_function("around")
def round(x: ArrayLike, decimals: int = 0) -> Tensor:
    """`x` rounded to `decimals` places; halves go to the even neighbour."""
    x = asarray(x)
    if x.dtype.kind in "iu" and decimals >= 0:
        return x
    return rint(x * 10.0**decimals) / 10.0**decimals if decimals else rint(x)


@array_function()
def reciprocal(x: ArrayLike) -> Tensor:
    """`1 / x`."""
    return divide(1, x)


@array_function()
def real(x: ArrayLike) -> Tensor:
    """The real part of `x`."""
    x = asarray(x)
    return with_weakness(convert(x, dtypes.real_part(x.dtype)), x.weak)


@array_function()
def imag(x: ArrayLike) -> Tensor:
    """The imaginary part of `x`."""
    x = asarray(x)
    return _run(IMAG, [x], x.weak) if x.dtype.kind == "c" else FUNCTIONS["zeros_like"](x)


@array_function("conjugate")
def conj(x: ArrayLike) -> Tensor:
    """The complex conjugate of `x`."""
    (z,), weak = promote([asarray(x)], np.conj)
    return _run(CONJ, [z], weak) if z.dtype.kind == "c" else z


@array_function()
def angle(x: ArrayLike) -> Tensor:
    """The angle of `x` from the positive real axis, in radians."""
    return atan2(imag(x), real(x))


@array_function()
def logaddexp(x: ArrayLike, y: ArrayLike) -> Tensor:
    """`log(exp(x) + exp(y))`, without overflow."""
    (x, y), weak = promote((x, y), np.logaddexp)
    high, low = where(x > y, x, y), where(x > y, y, x)
    both_infinite = isinf(high) & (low == high)
    gap = where(both_infinite, 0, low) - where(both_infinite, 0, high)
    return with_weakness(high + log1p(exp(gap)), weak)


@array_function()
def signbit(x: ArrayLike) -> Tensor:
    """Whether `x` has its sign bit set, as -0.0 does."""
    return copysign(1, x) < 0


@array_function()
def sinc(x: ArrayLike) -> Tensor:
    """`sin(pi x) / (pi x)`, with the right value and derivatives at zero."""
    angle = multiply(x, math.pi)
    near = abs(angle) < 0.5  # Where the quotient's derivatives cancel, use the series.
    squared = square(where(near, angle, 0))
    series: ArrayLike = 1
    for n in range(15, 1, -2):
        series = 1 - squared / (n * (n - 1)) * series
    far = where(near, 1, angle)
    return where(near, series, sin(far) / far)


def stop_gradient(x: Any) -> Any:
    """`x`, or a tree of tensors, with no gradient flowing back through it."""

    def stop(leaf: Any) -> Any:
        if not isinstance(leaf, Operand | np.ndarray):
            return leaf
        tensor = asarray(leaf)
        return _run(STOP_GRADIENT, [tensor], tensor.weak)

    return tree.map(stop, x)
