"""Transcendental functions of vectors: the common ones as polynomials, the rest lane by lane."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from wavesim.cpu.simd import I1, I32, Vector, call, cast, primitive

_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412")
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048")


def _by_lane(builder: Any, name: str, vector: Vector, *operands: Any) -> Any:
    result = vector.filled(0)
    for lane in map(I32, range(vector.lanes)):
        scalars = [builder.extract_element(operand, lane) for operand in operands]
        value = call(builder, name + "f" * (vector.bits == 32), vector.element, *scalars)
        value.callee.attributes.add("readnone")  # Nothing reads errno, so equal calls may merge.
        result = builder.insert_element(result, value, lane)
    return result


def _from_libm(name: str) -> Any:
    result = (lambda x, y: x) if name in ("atan2", "hypot") else (lambda x: x)
    return primitive(result)(lambda builder, kinds, *xs: _by_lane(builder, name, kinds[0], *xs))


expm1, log1p, log2, log10, hypot = map(_from_libm, ["expm1", "log1p", "log2", "log10", "hypot"])
tan, asin, acos, atan, atan2 = map(_from_libm, ["tan", "asin", "acos", "atan", "atan2"])
sinh, cosh, asinh, acosh, atanh = map(_from_libm, ["sinh", "cosh", "asinh", "acosh", "atanh"])


class _Floats:
    """Arithmetic on vectors of one float type, where a Python number stands for a constant."""

    def __init__(self, builder: Any, vector: Vector) -> None:
        self.builder, self.vector, self.integers = builder, vector, vector.of(f"int{vector.bits}")
        self.info, self.double = np.finfo(vector.scalar), vector.bits == 64

    def _all(self, operands: Sequence[Any]) -> list[Any]:
        rounded, filled = self.vector.scalar.type, self.vector.filled
        return [filled(float(rounded(x))) if isinstance(x, int | float) else x for x in operands]

    def do(self, instruction: str, *operands: Any) -> Any:
        return getattr(self.builder, instruction)(*self._all(operands))

    def call(self, name: str, *operands: Any) -> Any:
        name = f"llvm.{name}.{self.vector.suffix}"
        return call(self.builder, name, self.vector.llvm, *self._all(operands))

    def where(self, x: Any, symbol: str, y: Any, yes: Any, no: Any) -> Any:
        return self.do("select", self.builder.fcmp_ordered(symbol, *self._all([x, y])), yes, no)

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        total: Any = coefficients[-1]
        for coefficient in reversed(coefficients[:-1]):
            total = self.call("fmuladd", total, x, coefficient)
        return total

    def reduced(self, x: Any, period: Fraction, pieces: int) -> tuple[Any, Any]:
        """The nearest whole number of periods, as integers, and what is left of `x`."""
        count = self.call("rint", self.do("fmul", x, float(1 / period)))
        for _ in range(pieces):  # Each piece of the period holds the digits that the last lacked.
            piece = float(self.vector.scalar.type(float(period)))
            x, period = self.call("fma", count, -piece, x), period - Fraction(piece)
        # Adding this leaves the count in the low bits, and unlike a conversion is defined for NaN.
        anchor = 1.5 * 2.0**self.info.nmant
        return self.builder.sub(self.bits(self.do("fadd", count, anchor)), self.bits(anchor)), x

    def bits(self, x: Any) -> Any:
        return self.builder.bitcast(*self._all([x]), self.integers.llvm)

    def from_bits(self, bits: Any) -> Any:
        return self.builder.bitcast(bits, self.vector.llvm)

    def on_bits(self, instruction: str, bits: Any, number: int) -> Any:
        return getattr(self.builder, instruction)(bits, self.integers.filled(number))

    def two_to(self, exponent: Any) -> Any:
        biased = self.on_bits("add", exponent, self.info.maxexp - 1)
        return self.from_bits(self.on_bits("shl", biased, self.info.nmant))

    def exponential(self, x: Any) -> tuple[Any, Any]:
        """`n` and `p` such that `exp(x)` is `2**n * (1 + p)`."""
        count, rest = self.reduced(x, _LN2, 2)
        series = [1 / math.factorial(k) for k in range(1, 14 if self.double else 8)]
        return count, self.do("fmul", rest, self.polynomial(rest, series))


def _exp(builder: Any, kinds: Any, x: Any) -> Any:
    f = _Floats(builder, kinds[0])
    limit = float(f.info.maxexp)  # Well past both overflow and underflow.
    count, p = f.exponential(f.where(x, ">", limit, limit, f.where(x, "<", -limit, -limit, x)))
    half = f.on_bits("ashr", count, 1)
    scale = f.two_to(half)
    return f.do("fmul", f.call("fmuladd", p, scale, scale), f.two_to(builder.sub(count, half)))


@primitive(lambda x: x)
def tanh(builder: Any, kinds: Any, x: Any) -> Any:
    f = _Floats(builder, kinds[0])
    twice = f.do("fmul", f.call("fabs", x), 2)
    count, p = f.exponential(f.where(twice, ">", 40, 40, twice))
    scale = f.two_to(count)
    less_one = f.call("fmuladd", p, scale, f.do("fsub", scale, 1))
    return f.call("copysign", f.do("fdiv", less_one, f.do("fadd", less_one, 2)), x)


def _log(builder: Any, kinds: Any, x: Any) -> Any:
    f = _Floats(builder, kinds[0])
    # Split x into 2**n * m with m near 1, where log(m) is 2 * atanh((m - 1) / (m + 1)).
    count = f.on_bits("ashr", builder.sub(f.bits(x), f.bits(math.sqrt(0.5))), f.info.nmant)
    m = f.from_bits(builder.sub(f.bits(x), f.on_bits("shl", count, f.info.nmant)))
    s = f.do("fdiv", f.do("fsub", m, 1), f.do("fadd", m, 1))
    series = [2 / k for k in range(1, 22 if f.double else 10, 2)]
    near = f.do("fmul", s, f.polynomial(f.do("fmul", s, s), series))
    result = f.call("fmuladd", builder.sitofp(count, kinds[0].llvm), float(_LN2), near)
    result = f.where(x, ">", 0, result, f.where(x, "==", 0, -math.inf, math.nan))
    return f.where(x, "==", math.inf, x, result)


def _patched(
    builder: Any, name: str, vector: Vector, wrong: Any, quick: Any, *operands: Any
) -> Any:
    """`quick`, with the C library's result in the lanes that are `wrong`, which are rare."""
    before = builder.block
    with builder.if_then(
        call(builder, f"llvm.vector.reduce.or.v{vector.lanes}i1", I1, wrong), False
    ):
        exact = builder.select(wrong, _by_lane(builder, name, vector, *operands), quick)
        slow = builder.block
    result = builder.phi(vector.llvm)
    result.add_incoming(quick, before)
    result.add_incoming(exact, slow)
    return result


def _circular(name: str, quarter_turns: int) -> Any:
    @primitive(lambda x: x)
    def emit(builder: Any, kinds: Any, x: Any) -> Any:
        f, vector = _Floats(builder, kinds[0]), kinds[0]
        count, rest = f.reduced(x, _HALF_PI, 3)
        count, squared = f.on_bits("add", count, quarter_turns), f.do("fmul", rest, rest)
        series = [(-1) ** (k // 2) / math.factorial(k) for k in range(19 if f.double else 11)]
        sine = f.do("fmul", rest, f.polynomial(squared, series[1::2]))
        odd = builder.trunc(count, vector.of("bool").llvm)
        value = builder.select(odd, f.polynomial(squared, series[::2]), sine)
        sign = f.on_bits("shl", f.on_bits("and_", count, 2), vector.bits - 2)
        far = builder.fcmp_ordered(">", f.call("fabs", x), vector.filled(2.0 ** (vector.bits // 2)))
        return _patched(
            builder, name, vector, far, f.from_bits(builder.xor(f.bits(value), sign)), x
        )

    return emit


sin, cos = _circular("sin", 0), _circular("cos", 1)
exp, log = map(primitive(lambda x: x), (_exp, _log))


@primitive(lambda x, y: x)
def pow(builder: Any, kinds: Any, x: Any, y: Any) -> Any:
    vector, wide = kinds[0], kinds[0].of("float64")
    if vector.scalar == wide.scalar:
        return _by_lane(builder, "pow", vector, x, y)
    if vector.kind == "f":  # In float64, the logarithm has digits to spare.
        base, exponent = (cast(builder, operand, vector, wide) for operand in (x, y))
        power = _exp(builder, [wide], builder.fmul(exponent, _log(builder, [wide], base)))
        quick = cast(builder, power, wide, vector)
        return _patched(
            builder, "pow", vector, builder.fcmp_unordered("!=", quick, quick), quick, x, y
        )
    result = vector.filled(1)
    for bit in range(vector.bits):
        wanted = builder.trunc(builder.lshr(y, vector.filled(bit)), vector.of("bool").llvm)
        result, x = builder.select(wanted, builder.mul(result, x), result), builder.mul(x, x)
    return result
