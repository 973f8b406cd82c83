"""Pieces of syntax that the rewriting builds and looks for."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

HOOKS = "\0wavesim.hooks"  # A constant that is swapped for the hooks after compiling.
MARK = "_ws"  # An argument that tells our nested functions from the user's.
# What a function is in the middle of: 0 for running on, 1 for returning, and from 2 up, breaking
# out of or continuing one of its loops.
JUMP, RESULT, RUNNING, RETURNING = "_ws_jump", "_ws_result", 0, 1
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def hook_call(name: str, *arguments: Any) -> ast.Call:
    given = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in arguments]
    return ast.Call(ast.Attribute(ast.Constant(HOOKS), name, ast.Load()), given, [])


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(name: str, value: Any) -> ast.Assign:
    value = value if isinstance(value, ast.expr) else ast.Constant(value)
    return ast.Assign([ast.Name(name, ast.Store())], value)


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [*map(ast.arg, (*names, MARK))], None, [], [], None, [ast.Constant(0)])


def later(value: ast.expr, *names: str) -> ast.Lambda:
    return ast.Lambda(parameters(*names), value)


def own_nodes(nodes: Iterable[Any]) -> Iterator[ast.AST]:
    """The nodes that run in this scope, not in a nested one."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)


def holds(nodes: Iterable[Any], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in own_nodes(nodes))


def assigned(nodes: Iterable[Any]) -> set[str]:
    """The names that these nodes bind or delete."""
    names = set()
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            names.add(node.rest or "")
        elif isinstance(node, (*SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
            names.add(getattr(node, "name", None) or "")
    return names - {""}
