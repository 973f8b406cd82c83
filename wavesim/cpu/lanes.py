"""LLVM's vectors with Python's operators, in which the transcendental functions are written.

No operation here is fused or reordered, so a sum's rounding error can be recovered exactly.
"""

import functools
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from wavesim.cpu.host import is_x86
from wavesim.cpu.simd import I1, I32, Vector, call, compare, primitive

type Operand = Lanes | float | Fraction


def _operator(of_floats: str, of_integers: str = "", reflected: bool = False) -> Any:
    def emit(self: Lanes, other: Operand) -> Lanes:
        instruction = getattr(self.builder, of_floats if self.vector.kind == "f" else of_integers)
        values = self.value, self.like(other).value
        return self.holding(instruction(*values[:: -1 if reflected else 1]))

    return emit


def _comparison(symbol: str) -> Any:
    def emit(self: Lanes, other: Operand) -> Lanes:
        value = compare(self.builder, symbol, self.vector, self.value, self.like(other).value)
        return Lanes(self.builder, self.vector.of("bool"), value)

    return emit


class Lanes:
    """A vector in the code being built. A Python number beside one stands for a constant."""

    def __init__(self, builder: Any, vector: Vector, value: Any) -> None:
        self.builder, self.vector, self.value = builder, vector, value

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", reflected=True)
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")
    __lt__, __gt__, equals = _comparison("<"), _comparison(">"), _comparison("==")

    def __neg__(self) -> Lanes:
        return self.holding(self.builder.fneg(self.value))

    def __invert__(self) -> Lanes:
        return self.holding(self.builder.not_(self.value))

    def __abs__(self) -> Lanes:
        return self.call("fabs")

    @property
    def info(self) -> np.finfo:
        return np.finfo(self.vector.scalar)

    @property
    def is_double(self) -> bool:
        return self.vector.bits == 64

    def holding(self, value: Any) -> Lanes:
        return Lanes(self.builder, self.vector, value)

    def like(self, other: Operand) -> Lanes:
        if isinstance(other, Lanes):
            return other
        constant = self.holding(self.vector.filled(self.vector.scalar.type(other).item()))
        # In Numba's code model, each use of a float that LLVM can see takes two more instructions.
        # Behind a fence it is loaded once, and waits in a register or on the stack.
        hidden = self.vector.kind == "f" and other != 0 and is_x86()
        return constant.call("arithmetic.fence") if hidden else constant

    def pieces(self, number: Fraction, count: int = 2) -> list[float]:
        """Floats that sum to `number`. Each holds the digits that those before it lack."""
        piece = float(self.vector.scalar.type(float(number)))
        return [piece, *self.pieces(number - Fraction(piece), count - 1)] if count else []

    def call(self, name: str, *others: Operand) -> Lanes:
        values = [self.like(other).value for other in others]
        name = f"llvm.{name}.{self.vector.suffix}"
        return self.holding(call(self.builder, name, self.vector.llvm, self.value, *values))

    def times_plus(self, factor: Operand, term: Operand) -> Lanes:
        """A product and a sum, with one rounding."""
        return self.call("fma", factor, term)

    def where(self, test: Lanes, other: Operand) -> Lanes:
        """This vector, with `other` in the lanes that pass the `test`."""
        return self.holding(self.builder.select(test.value, self.like(other).value, self.value))

    def at_most(self, limit: float) -> Lanes:
        return self.where(self > limit, limit)

    def at_least(self, limit: float) -> Lanes:
        return self.where(self < limit, limit)

    def polynomial(self, coefficients: Sequence[float]) -> Lanes:
        total = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total.call("fmuladd", self, coefficient)
        return total

    def bits(self, kind: str = "int") -> Lanes:
        integers = self.vector.of(f"{kind}{self.vector.bits}")
        return Lanes(self.builder, integers, self.builder.bitcast(self.value, integers.llvm))

    def from_bits(self, bits: Lanes) -> Lanes:
        return self.holding(self.builder.bitcast(bits.value, self.vector.llvm))

    # Adding the anchor leaves a whole number in the low bits. Unlike a conversion, that is defined
    # for NaN, and AVX2 can do it in 64 bits.
    def _anchor(self) -> Lanes:
        return self.holding(self.vector.filled(1.5 * 2.0**self.info.nmant))

    def as_integer(self) -> Lanes:
        return (self + self._anchor()).bits() - self._anchor().bits()

    def from_integer(self, integer: Lanes) -> Lanes:
        return self.from_bits(integer + self._anchor().bits()) - self._anchor()

    def two_to(self, exponent: Lanes) -> Lanes:
        return self.from_bits((exponent + (self.info.maxexp - 1)) << self.info.nmant)

    def reduced(self, period: Fraction, pieces: int) -> tuple[Lanes, Lanes]:
        """The nearest whole number of periods, as integers, and what is left."""
        anchored = self.times_plus(1 / period, self._anchor())
        count, rest = anchored - self._anchor(), self
        for piece in self.pieces(period, pieces):
            rest = count.times_plus(-piece, rest)
        return anchored.bits() - self._anchor().bits(), rest

    def patched(self, wrong: Lanes, name: str, *operands: Lanes) -> Lanes:
        """This vector, with the C library's `name` in the rare lanes that are `wrong`."""
        builder, vector, before = self.builder, self.vector, self.builder.block
        any_wrong = call(builder, f"llvm.vector.reduce.or.v{vector.lanes}i1", I1, wrong.value)
        with builder.if_then(any_wrong, False):
            exact = vector.filled(0)
            for lane in map(I32, range(vector.lanes)):
                scalars = [builder.extract_element(x.value, lane) for x in operands]
                value = call(builder, name + "f" * (vector.bits == 32), vector.element, *scalars)
                value.callee.attributes.add("readnone")  # Nothing reads errno.
                exact = builder.insert_element(exact, value, lane)
            mended, slow = self.where(wrong, self.holding(exact)), builder.block
        result = builder.phi(vector.llvm)
        result.add_incoming(self.value, before)
        result.add_incoming(mended.value, slow)
        return self.holding(result)


@functools.cache
def shortened(taylor: tuple[float, ...], low: float, high: float, terms: int) -> list[float]:
    """A polynomial of few `terms` that stays near a long power series from `low` to `high`."""
    series = Polynomial(taylor).convert(kind=Chebyshev, domain=[low, high])
    return series.truncate(terms).convert(kind=Polynomial).coef.tolist()


def exact_sum(large: Lanes, small: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum, and what the rounding took from it."""
    total = large + small
    return total, (large - total) + small


def unless_tiny(result: Lanes, x: Lanes) -> Lanes:
    """For a function that starts as `x`. This keeps the sign of zero, and the smallest floats."""
    return result.where(abs(x) < x.info.eps / 4, x)


def in_kernels(function: Callable[..., Lanes]) -> Any:
    """`function`, of one or two vectors, as a kernel calls it."""

    def emit(builder: Any, kinds: Any, *values: Any) -> Any:
        return function(*(Lanes(builder, kinds[0], value) for value in values)).value

    return primitive((lambda x: x) if function.__code__.co_argcount == 1 else (lambda x, y: x))(
        emit
    )
