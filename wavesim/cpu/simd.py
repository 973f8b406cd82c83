"""Vectors, with the operators and functions that the op table's templates use.

Kernels spell their vectors out rather than wait for a loop vectoriser. So every kernel runs at
full width, rims and sums included, and a sum adds in an order that no thread count changes.
"""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
_FUSABLE = ("contract",)  # No other fast-math flag: they lose NaN and the sign of zero.


class Vector:
    """The type of `lanes` numbers that are worked on at once."""

    def __init__(self, dtype: str, lanes: int) -> None:
        self.scalar, self.lanes = np.dtype(dtype), lanes
        self.kind, self.bits = self.scalar.kind, 8 * self.scalar.itemsize

    @property
    def element(self) -> Any:
        if self.kind == "f":
            return ir.FloatType() if self.bits == 32 else ir.DoubleType()
        return I1 if self.kind == "b" else ir.IntType(self.bits)

    @property
    def llvm(self) -> Any:
        return ir.VectorType(self.element, self.lanes)

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}{'f' if self.kind == 'f' else 'i'}{self.bits}"

    def of(self, dtype: str) -> Vector:
        return Vector(dtype, self.lanes)

    def filled(self, number: float) -> Any:
        return ir.Constant(self.llvm, [number] * self.lanes)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
    )


def spread(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, I32(0))
    return shuffled(builder, one, [0] * lanes)


def cast(builder: Any, x: Any, source: Vector, target: Vector) -> Any:
    if target.kind == "b":
        return compare(builder, "!=", source, x, source.filled(0))
    signed = (target if source.kind == "f" else source).kind == "i"
    if source.kind == "f" and target.kind == "f":
        name = "fpext" if target.bits > source.bits else "fptrunc"
    elif "f" in (source.kind, target.kind):
        name = ("fpto{}i" if source.kind == "f" else "{}itofp").format("s" if signed else "u")
    elif source.kind != "b" and target.bits < source.bits:
        name = "trunc"
    else:
        name = "sext" if signed else "zext"
    return x if source.llvm == target.llvm else getattr(builder, name)(x, target.llvm)


def compare(builder: Any, symbol: str, vector: Vector, x: Any, y: Any) -> Any:
    if vector.kind == "f":
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, x, y)
    return (builder.icmp_signed if vector.kind == "i" else builder.icmp_unsigned)(symbol, x, y)


def from_integer(builder: Any, integer: Any, vector: Vector) -> Any:
    return cast(builder, spread(builder, integer, vector.lanes), vector.of("int64"), vector)


def _arithmetic(name: str, of_bools: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, x: Any, y: Any) -> Any:
        if vector.kind == "f":
            return getattr(builder, f"f{name}")(x, y, flags=_FUSABLE)
        return getattr(builder, of_bools if vector.kind == "b" else name)(x, y)

    return emit


def division(name: str) -> Callable[..., Any]:
    """C's quotient or remainder. As in NumPy, an integer over zero gives zero."""

    def emit(builder: Any, vector: Vector, x: Any, y: Any) -> Any:
        if vector.kind == "f":
            return getattr(builder, f"f{name}")(x, y)
        by_zero = compare(builder, "==", vector, y, vector.filled(0))
        # Both of these divisors can trap.
        traps = (
            by_zero
            if vector.kind == "u"
            else builder.or_(by_zero, compare(builder, "==", vector, y, vector.filled(-1)))
        )
        divisor = builder.select(traps, vector.filled(1), y)
        result = _quotient(builder, vector, x, divisor)
        if name == "rem":
            result = builder.sub(x, builder.mul(result, divisor))
        return builder.select(traps, builder.mul(result, y), result)

    return emit


def _quotient(builder: Any, vector: Vector, x: Any, y: Any) -> Any:
    """Integers are divided one at a time, but float64 divides 32 bits exactly, in every lane."""
    if vector.bits > 32:
        return (builder.udiv if vector.kind == "u" else builder.sdiv)(x, y)
    wide = vector.of("float64")
    ratio = builder.fdiv(cast(builder, x, vector, wide), cast(builder, y, vector, wide))
    return cast(builder, ratio, wide, vector)


def _shift(left: bool) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, x: Any, y: Any) -> Any:
        fits = builder.icmp_unsigned("<", y, vector.filled(vector.bits))
        if not left and vector.kind == "i":
            return builder.ashr(x, builder.select(fits, y, vector.filled(vector.bits - 1)))
        return builder.select(fits, (builder.shl if left else builder.lshr)(x, y), vector.filled(0))

    return emit


def _negative(builder: Any, vector: Vector, x: Any) -> Any:
    return builder.fneg(x) if vector.kind == "f" else builder.sub(vector.filled(0), x)


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: _arithmetic("add", "or_"),
    ast.Sub: _arithmetic("sub", "xor"),
    ast.Mult: _arithmetic("mul", "and_"),
    ast.Div: division("div"),
    ast.LShift: _shift(left=True),
    ast.RShift: _shift(left=False),
    ast.BitAnd: lambda builder, _, x, y: builder.and_(x, y),
    ast.BitOr: lambda builder, _, x, y: builder.or_(x, y),
    ast.BitXor: lambda builder, _, x, y: builder.xor(x, y),
    ast.Invert: lambda builder, vector, x: builder.xor(x, vector.filled(-1)),
    ast.USub: _negative,
}
COMPARISONS: dict[type, str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


def primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, types, *values)` a Numba function whose type is `result(*types)`.

    A staged kernel may also pass it vectors, and names of their types, such as `F32`.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def typed(*kinds: Any) -> Any:
            returned = result(*kinds)

            def lower(context: Any, builder: Any, typing: Any, values: Any) -> Any:
                made = emit(builder, kinds, *values)
                return context.get_dummy_value() if returned is types.none else made

            return returned(*kinds), lower

        fixed = [
            lambda _: typed(),
            lambda _, a: typed(a),
            lambda _, a, b: typed(a, b),
            lambda _, a, b, c: typed(a, b, c),
            lambda _, a, b, c, d: typed(a, b, c, d),
            lambda _, a, b, c, d, e: typed(a, b, c, d, e),
        ][result.__code__.co_argcount]
        function = intrinsic(fixed)
        function.result, function.emit = result, emit
        return function

    return define


def _float_only(name: str) -> Any:
    """An LLVM function of one float, which leaves an integer as it is."""

    @primitive(lambda x: x)
    def emit(builder: Any, kinds: Any, x: Any) -> Any:
        vector = kinds[0]
        return call(builder, f"llvm.{name}.{vector.suffix}", x.type, x) if vector.kind == "f" else x

    return emit


sqrt, floor, ceil, trunc, rint = map(_float_only, ["sqrt", "floor", "ceil", "trunc", "rint"])


def _magnitude(builder: Any, kinds: Any, x: Any) -> Any:
    vector = kinds[0]
    if vector.kind == "i":
        return call(builder, f"llvm.abs.{vector.suffix}", x.type, x, I1(0))
    return call(builder, f"llvm.fabs.{vector.suffix}", x.type, x) if vector.kind == "f" else x


fabs = primitive(lambda x: x)(_magnitude)


@primitive(lambda x: x)
def rounded(builder: Any, kinds: Any, x: Any) -> Any:
    """The same floats, but no later sum fuses with the product that made them."""
    return call(builder, f"llvm.arithmetic.fence.{kinds[0].suffix}", x.type, x)


@primitive(lambda x: x.of("bool"))
def isinf(builder: Any, kinds: Any, x: Any) -> Any:
    if kinds[0].kind != "f":
        return kinds[0].of("bool").filled(0)
    return builder.fcmp_ordered("==", _magnitude(builder, kinds, x), kinds[0].filled(np.inf))


@primitive(lambda x, y: x)
def copysign(builder: Any, kinds: Any, x: Any, y: Any) -> Any:
    """An integer stays as it is: its zero has no sign to mend."""
    is_float = kinds[0].kind == "f"
    return call(builder, f"llvm.copysign.{kinds[0].suffix}", x.type, x, y) if is_float else x


@primitive(lambda condition, x, y: x)
def select(builder: Any, kinds: Any, condition: Any, x: Any, y: Any) -> Any:
    return builder.select(condition, x, y)


@primitive(lambda x, vector: vector)
def convert(builder: Any, kinds: Any, x: Any, _: Any) -> Any:
    return cast(builder, x, *kinds)


@primitive(lambda x, integer: x)
def like(builder: Any, kinds: Any, _: Any, integer: Any) -> Any:
    """An integer in every lane, with the type of the first argument or the one that it names."""
    return from_integer(builder, integer, kinds[0])
