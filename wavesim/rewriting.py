"""Rewriting Python source so that `for ... in ws.range(n)` can become one compiled loop.

A function's whole file is transformed and compiled again, but never run: the new code object
simply takes the old one's globals and closure. Names, line numbers and `super()` are unchanged.
"""

import ast
import copy
import functools
import linecache
import os
import sys
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wavesim.core.trace import is_tracing
from wavesim.errors import TracingError

# Code from these packages has no `ws.range` to rewrite and no state of the user's to watch.
_LIBRARIES = sys.stdlib_module_names | {
    *("wavesim", "numpy", "scipy", "h5py", "matplotlib", "pandas", "numba", "tqdm"),
    *("pytest", "_pytest", "IPython"),
}
_STDLIB = os.path.dirname(os.__file__)
_HOOKS = "\0wavesim.rewriting"  # A constant that is swapped for this module after compiling.
_STARTED = time.time()


@functools.cache
def is_library(module_name: str | None) -> bool:
    name = module_name or ""
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:  # A user's `code.py` or `signal.py` may shadow one.
        return (getattr(sys.modules.get(package), "__file__", None) or _STDLIB).startswith(_STDLIB)
    return package in _LIBRARIES and not name.startswith("wavesim.scenarios")


class CompiledIterable:
    """What a rewritten `for` hands its body to, rather than iterating."""

    def loop(self, body: types.FunctionType, names: tuple[str, ...], exit: str | None) -> None:
        """Run `body` for each item. It assigns `names`, and holds the statement `exit`, if any."""
        raise NotImplementedError


def is_compiled(iterable: Any) -> bool:
    return isinstance(iterable, CompiledIterable) and is_tracing()


def with_loops(function: Any) -> Any:
    """While tracing, `function` with its loops rewritten, and those of whatever it calls."""
    if not is_tracing():
        return function
    kind = type(function)
    if kind is types.FunctionType:
        return _rewritten(function)
    if kind is types.MethodType:
        return types.MethodType(with_loops(function.__func__), function.__self__)
    if kind is functools.partial:
        return functools.partial(with_loops(function.func), *function.args, **function.keywords)
    if function is np.random.default_rng:
        return _seeded_only
    if callable(function) and type(kind.__call__) is types.FunctionType:
        return types.MethodType(_rewritten(kind.__call__), function)
    return function


def numpy_random_error() -> TracingError:
    return TracingError(
        "This compiled code draws from NumPy's or Python's random numbers, so it would repeat "
        "the same ones on every call. Draw from ws.random, or draw outside and pass the array in."
    )


def _seeded_only(seed: Any = None) -> np.random.Generator:
    if seed is None:
        raise numpy_random_error()
    return np.random.default_rng(seed)


def _rewritten(function: types.FunctionType) -> Callable[..., Any]:
    if is_library(function.__globals__.get("__name__")):
        return function
    old = function.__code__
    source = "".join(linecache.getlines(old.co_filename, function.__globals__))
    code = _counterpart(old, old.co_filename, source)
    if code is None:
        return function
    cells = dict(zip(old.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    new = types.FunctionType(
        code, function.__globals__, old.co_name, function.__defaults__, closure
    )
    new.__kwdefaults__ = function.__kwdefaults__
    return new


@functools.lru_cache(maxsize=1024)
def _counterpart(code: types.CodeType, filename: str, source: str) -> types.CodeType | None:
    """The rewritten form of `code`, if `source` is what it was compiled from."""
    if any(constant is sys.modules[__name__] for constant in code.co_consts):
        return None
    edited = os.path.exists(filename) and os.path.getmtime(filename) > _STARTED
    candidates = _file_code(filename, source).get((code.co_name, code.co_firstlineno), [])
    for plain, rewritten in candidates:
        # Notebooks and test runners compile the same text to slightly different code.
        alike = len(candidates) == 1 and not edited and plain.co_freevars == code.co_freevars
        if plain == code or (alike and set(plain.co_varnames) <= set(code.co_varnames)):
            return rewritten
    return None


@functools.lru_cache(maxsize=64)
def _file_code(
    filename: str, source: str
) -> dict[Any, list[tuple[types.CodeType, types.CodeType]]]:
    """By name and line, each function of a file as it stands and as rewritten."""

    def functions(module: ast.AST) -> dict[Any, list[types.CodeType]]:
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        found: dict[Any, list[types.CodeType]] = {}
        top = compile(module, filename, "exec", flags, dont_inherit=True)  # type: ignore[call-overload]
        for code in nested_code(_hooked(top)):
            found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
        return found

    try:
        plain = functions(ast.parse(source))
        rewritten = functions(ast.fix_missing_locations(_Rewriter().visit(ast.parse(source))))
    except SyntaxError:
        return {}
    # A function defined inside a loop appears twice; the copy in the plain loop comes last.
    return {
        key: list(zip(codes, rewritten[key][-len(codes) :], strict=True))
        for key, codes in plain.items()
        if len(rewritten.get(key, ())) >= len(codes)
    }


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _hooked(constant: Any) -> Any:
    if isinstance(constant, types.CodeType):
        return constant.replace(co_consts=tuple(map(_hooked, constant.co_consts)))
    return sys.modules[__name__] if isinstance(constant, str) and constant == _HOOKS else constant


def _hook(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Constant(_HOOKS), name, ast.Load()), list(arguments), [])


_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_EXITS = {ast.Return: "return", ast.Yield: "yield", ast.YieldFrom: "yield", ast.Await: "await"}


def _own_nodes(nodes: list[Any], *, skip: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """The nodes that run in this scope: not in a nested function, nor in the body of a `skip`."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs], skip=skip)
        elif isinstance(node, skip):
            yield from _own_nodes(node.orelse, skip=skip)  # type: ignore[attr-defined]
        elif not isinstance(node, _SCOPES):
            yield from _own_nodes(list(ast.iter_child_nodes(node)), skip=skip)


def _exit_of(body: list[ast.stmt]) -> str | None:
    for node in _own_nodes(body):
        if type(node) in _EXITS:
            return _EXITS[type(node)]
    for node in _own_nodes(body, skip=(ast.For, ast.While)):
        if isinstance(node, ast.Break | ast.Continue):
            return type(node).__name__.lower()
    return None


class _Rewriter(ast.NodeTransformer):
    _MOST_NESTED = 6  # Each level doubles the code, so only the innermost loops are rewritten.

    def __init__(self) -> None:
        self._globals: set[str] | None = None  # None outside a function.

    def _visit_scope(self, node: Any) -> ast.AST:
        outer, self._globals = self._globals, None
        if not isinstance(node, ast.ClassDef):
            own = _own_nodes(node.body if isinstance(node.body, list) else [])
            self._globals = {name for n in own if isinstance(n, ast.Global) for name in n.names}
        self.generic_visit(node)
        self._globals = outer
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = visit_ClassDef = _visit_scope

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if self._globals is not None:
            node.func = ast.copy_location(_hook("with_loops", node.func), node.func)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.simple = node.simple if self._globals is None else 0  # Else it cannot be nonlocal.
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> Any:
        stored = {
            part.id
            for part in _own_nodes([node.target, *node.body])
            if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load)
        }
        exit, depth = _exit_of(node.body), _loop_depth(node)
        self.generic_visit(node)
        if self._globals is None or depth > self._MOST_NESTED:
            return node
        names = tuple(sorted(stored - self._globals))
        items, body, item = (f"_ws_{role}_{depth}" for role in ("items", "body", "item"))
        template: Any = ast.parse(
            f"{items} = ITERABLE\n"
            f"if COMPILED:\n"
            f"    def {body}({item}): pass\n"
            f"    {items}.loop({body}, {names!r}, {exit!r})\n"
        )
        for part in ast.walk(template):
            ast.copy_location(part, node.iter)
        assignment, branch = template.body
        assignment.value, node.iter = node.iter, ast.Name(items, ast.Load())
        branch.test, branch.orelse = _hook("is_compiled", ast.Name(items, ast.Load())), [node]
        branch.body += copy.deepcopy(node.orelse)
        if exit is None:
            branch.body[0].body = [
                *([ast.Nonlocal(list(names))] if names else []),
                *([ast.Global(sorted(stored & self._globals))] if stored & self._globals else []),
                ast.Assign([copy.deepcopy(node.target)], ast.Name(item, ast.Load())),
                *copy.deepcopy(node.body),
            ]
        return [assignment, branch]


def _loop_depth(node: ast.AST) -> int:
    inner = max((_loop_depth(child) for child in ast.iter_child_nodes(node)), default=0)
    return inner + isinstance(node, ast.For)
