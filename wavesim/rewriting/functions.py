"""Finding the rewritten form of a function.

A function's whole file is transformed and compiled again, but never run: the new code object
simply takes the old one's globals and closure. Names, line numbers and `super()` are unchanged.
"""

import ast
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
from wavesim.rewriting.expressions import Rewriter
from wavesim.rewriting.syntax import HOOKS, MARK

# Code from these packages has no control flow to rewrite and no state of the user's to watch.
_LIBRARIES = sys.stdlib_module_names | {
    *("wavesim", "numpy", "scipy", "h5py", "matplotlib", "pandas", "numba", "tqdm"),
    *("torch", "jax", "jaxlib", "xarray", "tensorboardX"),
    *("pytest", "_pytest", "IPython"),
}
_STDLIB = os.path.dirname(os.__file__)
_hooks = types.ModuleType("hooks")
# What rewritten code calls in place of these functions while it is traced.
REPLACEMENTS: dict[Any, Callable[..., Any]] = {}
_STARTED = time.time()


@functools.cache
def is_library(module_name: str | None) -> bool:
    name = module_name or ""
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:  # A user's `code.py` or `signal.py` may shadow one.
        return (getattr(sys.modules.get(package), "__file__", None) or _STDLIB).startswith(_STDLIB)
    return package in _LIBRARIES and not name.startswith("wavesim.scenarios")


def hook[F: Callable[..., Any]](function: F) -> F:
    """Let rewritten code call `function` by its name."""
    setattr(_hooks, function.__name__, function)
    return function


@hook
def with_loops(function: Any) -> Any:
    """While tracing, `function` with its control flow rewritten, and that of whatever it calls."""
    if not is_tracing():
        return function
    kind = type(function)
    if kind is types.FunctionType:
        return _rewritten(function)
    if kind is types.MethodType:
        return types.MethodType(with_loops(function.__func__), function.__self__)
    if kind is functools.partial:
        return functools.partial(with_loops(function.func), *function.args, **function.keywords)
    if function is np.random.default_rng or kind is types.BuiltinFunctionType:
        return REPLACEMENTS.get(function, function)
    if callable(function) and type(kind.__call__) is types.FunctionType:
        return types.MethodType(_rewritten(kind.__call__), function)
    return function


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
    if any(constant is _hooks for constant in code.co_consts):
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
            if MARK not in code.co_varnames:
                found.setdefault((code.co_name, code.co_firstlineno), []).append(code)
        return found

    try:
        plain = functions(ast.parse(source))
        rewritten = functions(ast.fix_missing_locations(Rewriter().visit(ast.parse(source))))
    except SyntaxError, RecursionError:
        return {}
    return {
        key: list(zip(codes, rewritten[key], strict=True))
        for key, codes in plain.items()
        if len(rewritten.get(key, ())) == len(codes)
    }


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _hooked(constant: Any) -> Any:
    if isinstance(constant, types.CodeType):
        return constant.replace(co_consts=tuple(map(_hooked, constant.co_consts)))
    return _hooks if isinstance(constant, str) and constant == HOOKS else constant
