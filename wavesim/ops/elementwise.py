"""Elementwise ops, one row each: the NumPy function, the kernel's expression, a rule per input.

A rule takes a tangent or cotangent `g`, the result `r` and the inputs, and scales `g`. The Jacobian
is diagonal, so one rule serves both modes; rules use differentiable ops, so every order follows.
A complex cotangent `g` meets a tangent `t` as the real part of `g * t`, so no rule conjugates.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim.core import dtypes
from wavesim.core.dispatch import apply, bind
from wavesim.core.graph import Params, Type, Value
from wavesim.core.op import Derivatives, Op, constant_of
from wavesim.core.operand import FUNCTIONS
from wavesim.core.tensor import Tensor
from wavesim.ops.linear import broadcast, unbroadcast, zeros

Rule = Callable[..., Tensor] | None
SLOW = 20  # The cost of a transcendental function, where an addition is 1.


class Elementwise(Op):
    """A row of the table. Inputs broadcast as in NumPy, and share one dtype."""

    folds = True

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        template: str,
        *rules: Rule,
        cost: int = 1,
        gives: Callable[[np.dtype], np.dtype] = np.dtype,
        neutral: tuple[float | None, ...] = (),
    ) -> None:
        super().__init__(name)
        self.function, self.template, self.rules = function, template, rules
        self.cost, self.gives = cost, gives
        self.neutral = neutral  # Per input, the constant at which the result is the other input.
        self.differentiable = bool(rules)

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return (self.function(*arrays, **params),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        shapes = {type.shape for type in types} - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
        return (Type(shape, self.gives(params.get("dtype", types[-1].dtype))),)

    def simplify(self, inputs: Sequence[Value], params: Params) -> Value | None:
        if self is ALIAS:
            return inputs[0]
        for position, neutral in enumerate(self.neutral):
            if neutral is not None and constant_of(inputs[position]) == neutral:
                return inputs[1 - position]
        return None

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        (result,) = bind(self, inputs, params)
        if not self.rules or result.dtype.kind not in "fc":
            return (result,), (None,)
        with np.errstate(all="ignore"):
            terms = [
                rule(tangent, result, *inputs)
                for rule, tangent in zip(self.rules, tangents, strict=True)
                if rule is not None and tangent is not None
            ]
            total = sum(terms[1:], terms[0])
        return (result,), (broadcast(convert(total, result.dtype), result.shape),)

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        found: list[Tensor | None] = [None] * len(inputs)
        for place, rule in enumerate(self.rules):
            if wanted[place] and rule is not None:
                g, x = rule(cotangents[0], outputs[0], *inputs), inputs[place]
                g = g if g.shape == x.shape else unbroadcast(g, x.shape)
                found[place] = g if g.dtype is x.dtype else convert(g, x.dtype)
        return found


def convert(x: Tensor, dtype: np.dtype) -> Tensor:
    return x if x.dtype == dtype else apply(CONVERT, x, dtype=dtype)


def scale(g: Tensor, slope: Tensor) -> Tensor:
    """`g * slope`, but zero wherever `g` is, even where the slope is infinite or NaN."""
    if slope.dtype is not g.dtype:
        dtype = dtypes.common(g.dtype, complex) if slope.dtype.kind == "c" else g.dtype
        g, slope = convert(g, dtype), convert(slope, dtype)
    known = None if slope._value is None else constant_of(slope._value)
    # One factor for the whole array has no bad cells.
    plain = math.prod(slope.shape) == 1 < g.size or (known is not None and np.isfinite(known))
    return bind(MULTIPLY if plain else SCALE, (g, slope), {})[0]


def _scaled(g: np.ndarray, slope: np.ndarray) -> np.ndarray:
    product = g * slope
    has_nan = np.count_nonzero(product != product) if product.shape else product != product
    return np.where(g == 0, g.dtype.type(0), product) if has_nan else product


def _converted(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (x.real if dtype.kind == "f" else x).astype(dtype, copy=False)


def _joined(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    result = np.empty(np.broadcast(real, imaginary).shape, np.result_type(real, 1j))
    result.real, result.imag = real, imaginary
    return result


def _call(name: str) -> Callable[..., Tensor]:
    return lambda *inputs: FUNCTIONS[name](*inputs)


where, sqrt, log, cos, sin, sign = map(_call, ["where", "sqrt", "log", "cos", "sin", "sign"])


def _same(g: Tensor, *_: Tensor) -> Tensor:
    return g


def _flat(g: Tensor, *_: Tensor) -> Tensor:
    return zeros(g.type)


def _slope(slope: Callable[..., Tensor]) -> Rule:
    return lambda g, *values: scale(g, slope(*values))


def _share(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The part of `g` for the larger `x`; a tie splits it evenly."""
    return where(x > y, g, where(x == y, 0.5 * g, 0))


def _transcendental(name: str, *slopes: Callable[..., Tensor]) -> Elementwise:
    template = f"{name}({', '.join(f'{{{k}}}' for k in range(len(slopes)))})"
    return Elementwise(name, getattr(np, name), template, *map(_slope, slopes), cost=SLOW)


def _test(name: str, template: str) -> Elementwise:
    return Elementwise(name, getattr(np, name), template, gives=lambda _: dtypes.BOOL)


# C's remainder has the sign of the dividend and Python's that of the divisor.
_REST = "fmod({0}, {1})"
_WRAPS = f"({_REST} != 0) & (({_REST} < 0) != ({{1}} < 0))"
_QUOTIENT = f"rint(({{0}} - {_REST}) / {{1}})"
_FLOORED = f"copysign(select({_WRAPS}, {_QUOTIENT} - 1, {_QUOTIENT}), {{0}} / {{1}})"

# fmt: off
ALIAS = Elementwise("alias", lambda x: x, "{0}", _same, cost=0)
STOP_GRADIENT = Elementwise("stop_gradient", lambda x: x, "{0}", cost=0)
# The value of the first input, with the derivative of the second.
STAND_IN = Elementwise("stand_in", lambda *both: np.broadcast_arrays(*both)[0], "{0}",
                       _flat, _same, cost=0)
CONVERT = Elementwise("convert", _converted, "convert({0}, {dtype})", _same)
WHERE = Elementwise("where", np.where, "select({0}, {1}, {2})", None,
                    lambda g, r, c, x, y: where(c, g, 0), lambda g, r, c, x, y: where(c, 0, g))
SCALE = Elementwise("scale", _scaled, "select({0} == 0, {0}, {0} * {1})",
                    lambda t, r, g, s: scale(t, s), lambda t, r, g, s: scale(g, t),
                    cost=2, neutral=(None, 1))
ADD = Elementwise("add", np.add, "{0} + {1}", _same, _same)
SUBTRACT = Elementwise("subtract", np.subtract, "{0} - {1}", _same, lambda g, *_: -g)
NEGATIVE = Elementwise("negative", np.negative, "-{0}", lambda g, *_: -g)
MULTIPLY = Elementwise("multiply", np.multiply, "{0} * {1}",
                       lambda g, r, x, y: scale(g, y), lambda g, r, x, y: scale(g, x),
                       neutral=(1, 1))
DIVIDE = Elementwise("divide", np.divide, "{0} / {1}",
                     _slope(lambda r, x, y: 1 / y), _slope(lambda r, x, y: -r * (1 / y)),
                     cost=4, neutral=(None, 1))
POW = Elementwise("pow", np.power, "pow({0}, {1})",
                  _slope(lambda r, x, y: y * x ** where(y == 0, 1, y - 1)),
                  _slope(lambda r, x, y: r * log(where(x == 0, 1, x))), cost=2 * SLOW)
MAXIMUM = Elementwise("maximum", np.maximum, "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
                      lambda g, r, x, y: _share(g, x, y), lambda g, r, x, y: _share(g, y, x))
MINIMUM = Elementwise("minimum", np.minimum, "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
                      lambda g, r, x, y: _share(g, y, x), lambda g, r, x, y: _share(g, x, y))
AND = Elementwise("bitwise_and", np.bitwise_and, "{0} & {1}")

# Kernels see complex values as pairs of real ones, so these have no expression.
COMPLEX = Elementwise("complex", _joined, "", _same, lambda g, *_: 1j * g,
                      gives=lambda dtype: dtypes.common(dtype, complex))
IMAG = Elementwise("imag", np.imag, "", lambda g, *_: -1j * g, gives=dtypes.real_part)
CONJ: Elementwise = Elementwise("conj", np.conj, "", lambda g, *_: apply(CONJ, g))
MAGNITUDE = Elementwise("magnitude", np.abs, "",
                        _slope(lambda r, z: apply(CONJ, z) / where(r == 0, 1, r)),
                        gives=dtypes.real_part)

# These become array functions as they stand.
PUBLIC = [
    ADD, SUBTRACT, NEGATIVE, MULTIPLY, DIVIDE, MAXIMUM, MINIMUM, AND,
    Elementwise("positive", np.positive, "{0}", _same, cost=0),
    Elementwise("square", np.square, "{0} * {0}", _slope(lambda r, x: x + x)),
    Elementwise("sqrt", np.sqrt, "sqrt({0})", _slope(lambda r, x: 0.5 / r), cost=4),
    Elementwise("abs", np.abs, "fabs({0})", _slope(lambda r, x: sign(x))),
    Elementwise("sign", np.sign, "select({0} > 0, like({0}, 1), select({0} < 0, like({0}, -1), "
                                 "fabs({0})))", _flat),
    Elementwise("copysign", np.copysign, "copysign({0}, {1})",
                _slope(lambda r, x, y: sign(x) * sign(r)), _flat),
    Elementwise("floor", np.floor, "floor({0})", _flat),
    Elementwise("ceil", np.ceil, "ceil({0})", _flat),
    Elementwise("trunc", np.trunc, "trunc({0})", _flat),
    Elementwise("rint", np.rint, "rint({0})", _flat),
    Elementwise("remainder", np.remainder,
                f"copysign(select({_WRAPS}, {_REST} + {{1}}, {_REST}), {{1}})",
                _same, _slope(lambda r, x, y: -(x // y)), cost=SLOW),
    Elementwise("floor_divide", np.floor_divide,
                f"select({{1}} == 0, {{0}} / {{1}}, {_FLOORED})", _flat, _flat, cost=SLOW),
    _transcendental("exp", lambda r, x: r),
    _transcendental("expm1", lambda r, x: r + 1),
    _transcendental("log", lambda r, x: 1 / x),
    _transcendental("log1p", lambda r, x: 1 / (1 + x)),
    _transcendental("log2", lambda r, x: (1 / math.log(2)) / x),
    _transcendental("log10", lambda r, x: (1 / math.log(10)) / x),
    _transcendental("sin", lambda r, x: cos(x)),
    _transcendental("cos", lambda r, x: -sin(x)),
    _transcendental("tan", lambda r, x: 1 + r * r),
    _transcendental("asin", lambda r, x: 1 / sqrt((1 - x) * (1 + x))),
    _transcendental("acos", lambda r, x: -1 / sqrt((1 - x) * (1 + x))),
    _transcendental("atan", lambda r, x: 1 / (1 + x * x)),
    _transcendental("sinh", lambda r, x: _call("cosh")(x)),
    _transcendental("cosh", lambda r, x: _call("sinh")(x)),
    _transcendental("tanh", lambda r, x: (1 - r) * (1 + r)),
    _transcendental("asinh", lambda r, x: 1 / (sqrt(1 + x * x) if x.dtype.kind == "c"
                                               else _call("hypot")(x, 1))),
    _transcendental("acosh", lambda r, x: 1 / (sqrt(x - 1) * sqrt(x + 1))),
    _transcendental("atanh", lambda r, x: 1 / ((1 - x) * (1 + x))),
    _transcendental("atan2", lambda r, y, x: x / (x * x + y * y),
                    lambda r, y, x: -y / (x * x + y * y)),
    _transcendental("hypot", lambda r, x, y: x / where(r == 0, 1, r),
                    lambda r, x, y: y / where(r == 0, 1, r)),
    _test("equal", "{0} == {1}"),
    _test("not_equal", "{0} != {1}"),
    _test("less", "{0} < {1}"),
    _test("less_equal", "{0} <= {1}"),
    _test("greater", "{0} > {1}"),
    _test("greater_equal", "{0} >= {1}"),
    _test("isnan", "{0} != {0}"),
    _test("isinf", "isinf({0})"),
    _test("isfinite", "({0} == {0}) & ~isinf({0})"),
    _test("logical_and", "({0} != 0) & ({1} != 0)"),
    _test("logical_or", "({0} != 0) | ({1} != 0)"),
    _test("logical_xor", "({0} != 0) ^ ({1} != 0)"),
    _test("logical_not", "{0} == 0"),
    Elementwise("bitwise_or", np.bitwise_or, "{0} | {1}"),
    Elementwise("bitwise_xor", np.bitwise_xor, "{0} ^ {1}"),
    Elementwise("bitwise_invert", np.invert, "~{0}"),
    Elementwise("bitwise_left_shift", np.left_shift, "{0} << {1}"),
    Elementwise("bitwise_right_shift", np.right_shift, "{0} >> {1}"),
]
# fmt: on
