"""The op table's expressions in CUDA, with NumPy's meanings where C++ has others or none."""

import ast
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wavesim.core import dtypes

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_SYMBOLS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
PRELUDE = """\
__device__ inline unsigned long long power(unsigned long long x, unsigned long long y) {
  unsigned long long result = 1;
  for (; y; y >>= 1, x *= x) if (y & 1) result *= x;
  return result;
}
"""


class Typed(NamedTuple):
    text: str
    dtype: np.dtype


def c_type(dtype: np.dtype) -> str:
    if dtype.kind in "iu":
        return f"{'un' * (dtype.kind == 'u')}signed {_INTEGERS[dtype.itemsize]}"
    return "bool" if dtype.kind == "b" else "float" if dtype.itemsize == 4 else "double"


def stored_type(dtype: np.dtype) -> str:
    return "unsigned char" if dtype.kind == "b" else c_type(dtype)


def literal(number: object, dtype: np.dtype) -> str:
    value = np.array(number, dtype)
    bits = int(value.view(f"u{dtype.itemsize}"))
    if dtype.kind != "f":
        return f"(({c_type(dtype)}){bits}ULL)"
    if np.isfinite(value):
        return f"({float(value).hex()}{'f' * (dtype.itemsize == 4)})"
    return f"__{'int_as_float' if dtype.itemsize == 4 else 'longlong_as_double'}({bits:#x})"


def expression(template: str, operands: Sequence[Typed], dtype: np.dtype) -> str:
    """A row's template with these operands, whose result is a `dtype`."""

    def printed(node: ast.expr, like: np.dtype) -> Typed:
        if isinstance(node, ast.Name):
            return Typed("", dtype) if node.id == "dtype" else operands[int(node.id[1:])]
        if isinstance(node, ast.Constant):
            return Typed(literal(node.value, like), like)
        if isinstance(node, ast.UnaryOp):
            return _unary(type(node.op), printed(node.operand, like))
        if isinstance(node, ast.BinOp):
            x = printed(node.left, like)
            return _binary(_SYMBOLS[type(node.op)], x, printed(node.right, x.dtype))
        if isinstance(node, ast.Compare):
            x = printed(node.left, like)
            y = printed(node.comparators[0], x.dtype)
            return Typed(f"({x.text} {_SYMBOLS[type(node.ops[0])]} {y.text})", dtypes.BOOL)
        assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        first = printed(node.args[0], like)
        return _call(node.func.id, first, *[printed(x, first.dtype) for x in node.args[1:]])

    return printed(_parsed(template), dtype).text


@functools.cache
def _parsed(template: str) -> ast.expr:
    return ast.parse(template.format("x0", "x1", "x2", dtype="dtype"), mode="eval").body


def _as(dtype: np.dtype, text: str) -> Typed:
    return Typed(f"(({c_type(dtype)})({text}))", dtype)


def _wrapping(x: Typed) -> str:
    """An integer in a type whose overflow is defined."""
    return f"(unsigned {_INTEGERS[max(4, x.dtype.itemsize)]}){x.text}"


def _unary(op: type, x: Typed) -> Typed:
    if op is ast.Invert:
        return _as(x.dtype, f"{'!' if x.dtype.kind == 'b' else '~'}{x.text}")
    return _as(x.dtype, f"-{x.text}" if x.dtype.kind == "f" else f"0 - {_wrapping(x)}")


def _binary(symbol: str, x: Typed, y: Typed) -> Typed:
    dtype, plain = x.dtype, f"{x.text} {symbol} {y.text}"
    if dtype.kind == "f":
        return Typed(f"({plain})", dtype)
    if symbol in "/%":  # By 0 or by -1, the hardware's answer is undefined.
        odd = f"{y.text} == 0" + f" || {y.text} == -1" * (dtype.kind == "i")
        return _as(dtype, f"{odd} ? {_binary('*', x, y).text if symbol == '/' else 0} : {plain}")
    if symbol in ("<<", ">>"):
        shifted = f"{_wrapping(x)} << {y.text}" if symbol == "<<" else plain
        beyond = f"-({x.text} < 0)" if symbol == ">>" and dtype.kind == "i" else "0"
        return _as(dtype, f"{_wrapping(y)} < {8 * dtype.itemsize} ? {shifted} : {beyond}")
    return _as(dtype, f"{_wrapping(x)} {symbol} {_wrapping(y)}" if symbol in "+-*" else plain)


def _call(name: str, x: Typed, *rest: Typed) -> Typed:
    dtype = x.dtype
    if name == "select":
        return Typed(f"({x.text} ? {rest[0].text} : {rest[1].text})", rest[0].dtype)
    if name == "like":
        return rest[0]
    if name == "convert":
        return _as(rest[0].dtype, x.text)
    if name == "isinf":
        is_float = dtype.kind == "f"
        test = f"{_call('fabs', x).text} == {literal(np.inf, dtype)}" if is_float else "false"
        return Typed(f"({test})", dtypes.BOOL)
    if dtype.kind == "f":
        arguments = ", ".join(operand.text for operand in (x, *rest))
        return Typed(f"{name}{'f' * (dtype.itemsize == 4)}({arguments})", dtype)
    if name == "fmod":
        return _binary("%", x, rest[0])
    if name == "pow":
        return _as(dtype, f"power({x.text}, {rest[0].text})")
    if name == "fabs" and dtype.kind == "i":
        return _as(dtype, f"{x.text} < 0 ? {_unary(ast.USub, x).text} : {x.text}")
    return x  # Rounding leaves an integer as it is.
