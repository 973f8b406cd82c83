"""Turning a function's branches and loops into calls of hooks.

A `return`, `break` or `continue` only notes its jump in a name. What would have been skipped is
guarded by that name, which may hold a tensor.
"""

import ast
from collections.abc import Iterable
from typing import Any

from wavesim.rewriting.syntax import (
    JUMP,
    RESULT,
    RETURNING,
    RUNNING,
    assign,
    assigned,
    holds,
    hook_call,
    later,
    load,
    own_nodes,
    parameters,
)

FLOW = (ast.If, ast.For, ast.While)
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_TRIES = (ast.Try, ast.TryStar)
Block = list[ast.stmt]
Converted = tuple[Block, set[int]]  # The statements, and the jumps with which they may end.


def can_convert(function: Any) -> bool:
    """Whether the function still means the same with its blocks in nested functions."""
    body = function.body if isinstance(function.body, list) else [function.body]
    return not isinstance(function, ast.AsyncFunctionDef) and not any(
        isinstance(node, ast.Yield | ast.YieldFrom)
        or (isinstance(node, _TRIES) and holds(node.finalbody, *_JUMPS))
        or (isinstance(node, ast.Call) and _reads_the_frame(node))
        for node in own_nodes(body)
    )


def _reads_the_frame(call: ast.Call) -> bool:
    name = getattr(call.func, "id", None)
    return name in ("eval", "exec") or (name in ("locals", "vars", "dir") and not call.args)


def converted(function: ast.FunctionDef) -> Block:
    """The new body of a function."""
    docstring = function.body[: ast.get_docstring(function) is not None]
    body = function.body[len(docstring) :]
    if not holds(body, *FLOW, ast.Assert, *_TRIES):
        return function.body
    declared = [n for n in own_nodes(body) if isinstance(n, ast.Global | ast.Nonlocal)]
    shared = {name for node in declared if isinstance(node, ast.Global) for name in node.names}
    local = sorted(assigned(body) - shared | {RESULT})
    # Never run, but it makes the names this function's own.
    binding = ast.If(ast.Constant(False), [assign(name, None) for name in local], [])
    end = ast.copy_location(ast.Return(None), function.body[-1])
    statements, _ = _Converter(shared).block([*body, end], 0)
    start = [*docstring, *declared, binding, assign(JUMP, RUNNING)]
    return [*start, *statements, ast.Return(load(RESULT))]


def _always_jumps(block: Block) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, _JUMPS)


class _Converter:
    """`depth` counts the loops around a statement. One's jumps are `2 * depth` and one more."""

    def __init__(self, shared: set[str]) -> None:
        self._shared = shared  # The function's global names.

    def block(self, statements: Block, depth: int) -> Converted:
        done: Block = []
        for place, statement in enumerate(statements):
            rest = statements[place + 1 :]
            if isinstance(statement, ast.If) and rest:
                # After a side that always jumps, the rest belongs to the other, with no guard.
                if _always_jumps(statement.body):
                    statement.orelse, rest = [*statement.orelse, *rest], []
                elif _always_jumps(statement.orelse):
                    statement.body, rest = [*statement.body, *rest], []
            names = self._names([statement, *rest]) if holds([statement], *_JUMPS) else set()
            new, jumps = self._statement(statement, depth)
            done += [_placed(part, statement) for part in new]
            if jumps and rest and not isinstance(statement, _JUMPS):
                guarded, more = self._guarded(rest, names, depth)
                return [*done, *guarded], jumps | more
            if jumps or not rest:
                return done, jumps
        return done, set()

    def _names(self, nodes: Iterable[ast.AST]) -> set[str]:
        nodes = list(nodes)
        jumps = {JUMP} if holds(nodes, *_JUMPS) else set()
        return assigned(nodes) | jumps | ({RESULT} if holds(nodes, ast.Return) else set())

    def _cells(self, names: set[str]) -> ast.Lambda:
        """A function whose closure holds the cells of these names."""
        return later(ast.Tuple([*map(load, sorted(names - self._shared))], ast.Load()))

    def _nested(self, title: str, body: Block, names: set[str], *given: str) -> ast.stmt:
        kinds = ((ast.Nonlocal, names - self._shared), (ast.Global, names & self._shared))
        declarations = [kind(sorted(some)) for kind, some in kinds if some]
        return ast.FunctionDef(title, parameters(*given), [*declarations, *body, ast.Pass()])

    def _guarded(self, statements: Block, names: set[str], depth: int) -> Converted:
        if not statements:
            return [], set()
        body, jumps = self.block(statements, depth)
        call = hook_call("guard", load("<rest>"), self._cells(names | {JUMP}))
        parts = self._nested("<rest>", body, names), ast.Expr(call)
        return [_placed(part, statements[0]) for part in parts], jumps

    def _statement(self, node: Any, depth: int) -> Converted:
        if isinstance(node, ast.Return):
            return [assign(RESULT, node.value), assign(JUMP, RETURNING)], {RETURNING}
        if isinstance(node, _JUMPS):
            jump = 2 * depth + isinstance(node, ast.Continue)
            return [assign(JUMP, jump)], {jump}
        if isinstance(node, ast.Global | ast.Nonlocal):
            return [ast.Pass()], set()
        if isinstance(node, ast.Assert):
            check = hook_call("assert_", node.test, later(node.msg or ast.Constant("")))
            return [ast.If(load("__debug__"), [ast.Expr(check)], [])], set()
        if isinstance(node, ast.If):
            return self._branch(node, depth)
        if isinstance(node, FLOW):
            return self._loop(node, depth)
        parts = node.cases if isinstance(node, ast.Match) else [node] * isinstance(node, ast.With)
        if isinstance(node, _TRIES):
            return self._try(node, depth)
        return [node], self._in_place(parts, depth)

    def _in_place(self, parts: Iterable[Any], depth: int) -> set[int]:
        found = set()
        for part in parts:
            part.body, jumps = self.block(part.body, depth)
            found |= jumps
        return found

    def _try(self, node: Any, depth: int) -> Converted:
        names = self._names([node])
        jumps = self._in_place([node], depth)
        if jumps:
            node.orelse, more = self._guarded(node.orelse, names, depth)
        else:
            node.orelse, more = self.block(node.orelse, depth)
        more |= self._in_place(node.handlers, depth)
        for handler in node.handlers:
            handler.body[:0] = [
                ast.Expr(hook_call("caught")),
                *[assign(JUMP, RUNNING)] * bool(jumps),
            ]
        node.finalbody, _ = self.block(node.finalbody, depth)
        return [node], jumps | more

    def _branch(self, node: ast.If, depth: int) -> Converted:
        names = self._names([*node.body, *node.orelse])
        (yes, jumps), (no, more) = self.block(node.body, depth), self.block(node.orelse, depth)
        call = hook_call("branch", node.test, load("<if>"), load("<else>"), self._cells(names))
        sides = self._nested("<if>", yes, names), self._nested("<else>", no, names)
        return [*sides, ast.Expr(call)], jumps | more

    def _loop(self, node: Any, depth: int) -> Converted:
        counted, breaking = isinstance(node, ast.For), 2 * depth + 2
        names = self._names([node.target if counted else node.test, *node.body])
        afterwards = names | self._names(node.orelse)
        body, jumps = self.block(node.body, depth + 1)
        cells = self._cells(names)

        def resumed(jump: int) -> Block:
            call = hook_call("resume", jump, jumps == {jump}, self._cells(names))
            found = [ast.Expr(call)] * (jump in jumps)
            jumps.discard(jump)
            return [*found]

        body += resumed(breaking + 1)
        if counted:
            body.insert(0, _placed(ast.Assign([node.target], load("<item>")), node.target))
            parts = [self._nested("<loop>", body, names, "<item>")]
            call = hook_call("for_", node.iter, load("<loop>"), cells, bool(jumps))
        else:
            test = self._nested("<while>", [_placed(ast.Return(node.test), node.test)], names)
            parts = [test, self._nested("<loop>", body, names)]
            call = hook_call("while_", load("<while>"), load("<loop>"), cells, bool(jumps))
        if jumps:
            otherwise, more = self._guarded(node.orelse, afterwards, depth)
        else:
            otherwise, more = self.block(node.orelse, depth)
        jumps |= more
        return [*parts, ast.Expr(call), *otherwise, *resumed(breaking)], jumps


def _placed(new: Any, old: Any) -> Any:
    """`new`, on the first line of `old` unless it has a place of its own."""
    if not hasattr(new, "lineno"):
        new.lineno = new.end_lineno = old.lineno
        new.col_offset = old.col_offset
        new.end_col_offset = old.end_col_offset if old.lineno == old.end_lineno else old.col_offset
    return new
