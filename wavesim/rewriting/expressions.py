"""Rewriting a file's calls, conditions and names, and handing each function's statements on."""

import ast
from typing import Any

from wavesim.rewriting.statements import FLOW, can_convert, converted
from wavesim.rewriting.syntax import assigned, holds, hook_call, later, load, own_nodes


class Rewriter(ast.NodeTransformer):
    def __init__(self) -> None:
        self._function: Any = None  # The innermost one; None in a module's or class's own body.
        self._converting = False
        self._watched: frozenset[str] = frozenset()  # Names that a branch or loop may leave unset.

    def _visit_scope(self, node: Any) -> ast.AST:
        outer = self._function, self._converting, self._watched
        for field, value in ast.iter_fields(node):
            if field == "decorator_list":
                value[:] = map(self.visit, value)
        statements = node.body if isinstance(node.body, list) else []
        self._function = None if isinstance(node, ast.ClassDef) else node
        self._converting = self._function is not None and can_convert(node)
        if self._converting:
            self._watched |= assigned(n for n in own_nodes(statements) if isinstance(n, FLOW))
        body = ast.Module(statements, []) if statements else ast.Expression(node.body)
        node.body = self.generic_visit(body).body  # type: ignore[attr-defined]
        if self._converting and statements:
            node.body = converted(node)
        self._function, self._converting, self._watched = outer
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = visit_ClassDef = _visit_scope

    def visit(self, node: Any) -> Any:
        new = super().visit(node)
        return ast.copy_location(new, node) if isinstance(new, ast.AST) else new

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if self._converting and getattr(node.func, "id", None) == "super" and not node.args:
            given = [*self._function.args.posonlyargs, *self._function.args.args]
            node.args = [load("__class__"), load(given[0].arg)] if given else []
        self.generic_visit(node)
        if self._function is not None:
            node.func = ast.copy_location(hook_call("with_loops", node.func), node.func)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        watched = node.id in self._watched and isinstance(node.ctx, ast.Load)
        return hook_call("read", node) if watched else node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name) or node.target.id not in self._watched:
            return node
        return [ast.copy_location(ast.Expr(hook_call("read", load(node.target.id))), node), node]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.simple = 0 if self._converting else node.simple  # Else it cannot be nonlocal.
        node.annotation = ast.Constant(None) if self._converting else node.annotation
        return self.generic_visit(node)

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        pattern, node.pattern = (
            node.pattern,
            ast.MatchAs(),
        )  # Its dotted names must stay as they are.
        self.generic_visit(node)
        node.pattern = pattern
        return node

    def _visit_test(self, node: Any) -> ast.AST:
        node.test = _as_truth(node.test) if self._converting else node.test
        return self.generic_visit(node)

    visit_If = visit_While = visit_Assert = _visit_test

    def _can_wait(self, *parts: ast.AST) -> bool:
        """Whether these may move into nested functions."""
        return self._converting and not holds(parts, ast.NamedExpr)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self._visit_test(node)
        if not self._can_wait(node.body, node.orelse):
            return node
        return hook_call("choice", node.test, later(node.body), later(node.orelse))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        if not self._can_wait(*node.values[1:]):
            return node
        name, truth = type(node.op).__name__.lower(), getattr(node, "as_truth", False)
        return hook_call(f"{name}_", truth, node.values[0], *map(later, node.values[1:]))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not (self._converting and isinstance(node.op, ast.Not)):
            return self.generic_visit(node)
        return hook_call("not_", self.visit(_as_truth(node.operand)))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1 or not self._can_wait(*node.comparators):
            return node
        links = [
            part
            for op, operand in zip(node.ops, node.comparators, strict=True)
            for part in (later(ast.Compare(load("a"), [op], [load("b")]), "a", "b"), later(operand))
        ]
        return hook_call("chain", node.left, *links)


def _as_truth(test: ast.expr) -> ast.expr:
    """Mark the `and`s and `or`s of a condition, of which only the truth matters."""
    if isinstance(test, ast.BoolOp):
        test.as_truth = True  # type: ignore[attr-defined]
        test.values = [_as_truth(value) for value in test.values]
    return test
