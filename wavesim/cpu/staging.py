"""Handing a kernel's loops to Numba as one intrinsic.

Numba spends milliseconds on inferring and lowering each line, several times what it then needs to
optimise it. A printed kernel has no use for that: it holds only assignments, `while` and `if`, and
each type follows from the operands'. So its statements go straight to Numba's builder.
"""

import ast
import collections
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from numba.core import cgutils, types

from wavesim.cpu.simd import COMPARISONS, I64, OPERATORS, Vector, compare, from_integer, primitive

_ON_INTEGERS: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}
_ON_BITS: dict[type, str] = {ast.BitAnd: "and_", ast.RShift: "ashr"}


class _Typed(NamedTuple):
    kind: Any
    value: Any  # None for the name of a type.


def staged(function: Callable[..., None]) -> Any:
    """A Numba function that does what `function`, which takes four int64s, says."""

    @primitive(lambda a, b, c, d: types.none)
    def emit(builder: Any, kinds: Any, *arguments: Any) -> None:
        module = ast.parse(Path(function.__code__.co_filename).read_text())
        definition = next(node for node in module.body if isinstance(node, ast.FunctionDef))
        stage = _Stage(builder, definition, function.__globals__)
        for name, argument in zip(definition.args.args, arguments, strict=True):
            stage.assign(name.arg, _Typed(types.int64, argument))
        stage.run(definition.body)

    return emit


class _Stage:
    def __init__(self, builder: Any, function: ast.FunctionDef, scope: Mapping[str, Any]) -> None:
        self._builder, self._scope = builder, scope
        self._names: dict[str, _Typed] = {}
        self._cells: dict[tuple[str, str], Any] = {}
        counts = collections.Counter(name.arg for name in function.args.args)
        for node in ast.walk(function):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                counts[node.id] += 1
        self._in_cells = {name for name, count in counts.items() if count > 1}

    def assign(self, name: str, typed: _Typed) -> None:
        if name not in self._in_cells:
            self._names[name] = typed
            return
        key = name, str(typed.value.type)  # Two branches may each have their own use for a name.
        if key not in self._cells:
            self._cells[key] = cgutils.alloca_once(self._builder, typed.value.type)
        self._names[name] = _Typed(typed.kind, self._cells[key])
        self._builder.store(typed.value, self._cells[key])

    def run(self, statements: list[ast.stmt]) -> None:
        builder = self._builder
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    self.assign(name, self._evaluate(value))
                case ast.AugAssign(ast.Name(name) as target, operator, value):
                    self.assign(name, self._operate(operator, target, value))
                case ast.Expr(value):
                    self._evaluate(value)
                case ast.If(test, body, otherwise):
                    with builder.if_else(self._evaluate(test).value) as branches:
                        for branch, lines in zip(branches, (body, otherwise), strict=True):
                            with branch:
                                self.run(lines)
                case ast.While(test, body):
                    head, inside, after = (builder.append_basic_block() for _ in range(3))
                    builder.branch(head)
                    builder.position_at_end(head)
                    builder.cbranch(self._evaluate(test).value, inside, after)
                    builder.position_at_end(inside)
                    self.run(body)
                    builder.branch(head)
                    builder.position_at_end(after)
                case _:
                    raise NotImplementedError(f"A kernel cannot hold {ast.unparse(statement)}.")

    def _evaluate(self, expression: ast.expr) -> _Typed:
        match expression:
            case ast.Name(name) if name in self._in_cells:
                kind, cell = self._names[name]
                return _Typed(kind, self._builder.load(cell))
            case ast.Name(name):
                return self._names.get(name) or _Typed(self._scope[name], None)
            case ast.Constant(int(number)):
                return _Typed(types.int64, I64(number))
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return _Typed(types.int64, I64(-number))
            case ast.UnaryOp(operator, operand):
                return self._operate(operator, operand)
            case ast.BinOp(left, operator, right):
                return self._operate(operator, left, right)
            case ast.Compare(left, [operator], [right]):
                return self._operate(operator, left, right)
            case ast.Call(ast.Name(name), arguments):
                function, operands = self._scope[name], map(self._evaluate, arguments)
                kinds, values = zip(*operands, strict=True)
                return _Typed(function.result(*kinds), function.emit(self._builder, kinds, *values))
        raise NotImplementedError(f"A kernel cannot hold {ast.unparse(expression)}.")

    def _operate(self, operator: ast.AST, *expressions: ast.expr) -> _Typed:
        """An operator on integers or on vectors. An integer may follow a vector."""
        builder, key = self._builder, type(operator)
        operands = [self._evaluate(expression) for expression in expressions]
        kind, values = operands[0].kind, [operand.value for operand in operands]
        if isinstance(kind, Vector):
            if operands[-1].kind is types.int64:
                values[-1] = from_integer(builder, values[-1], kind)
            if key in COMPARISONS:
                return _Typed(kind.of("bool"), compare(builder, COMPARISONS[key], kind, *values))
            return _Typed(kind, OPERATORS[key](builder, kind, *values))
        if key in COMPARISONS:
            return _Typed(types.boolean, builder.icmp_signed(COMPARISONS[key], *values))
        if key in _ON_BITS:
            return _Typed(kind, getattr(builder, _ON_BITS[key])(*values))
        return _Typed(kind, getattr(builder, _ON_INTEGERS[key])(*values, flags=["nsw"]))
