"""Finding the Python state that a function can read: globals, closures, attributes, containers."""

import dis
import functools
import io
import random
import types
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from wavesim.core.graph import Graph
from wavesim.core.operand import Operand
from wavesim.core.variable import Variable
from wavesim.rewriting import is_library, nested_code

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "nothing"})()
PLAIN = frozenset({int, float, complex, bool, str, bytes, type(None), range, slice})
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# With any of these in the code, its text does not tell which attributes it reads.
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "attrgetter", "globals", "eval"})
_NOT_OPERATORS = frozenset({"__init__", "__post_init__", "__repr__", "__str__", "__del__"})


@functools.lru_cache(maxsize=2048)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that `code` uses, and every name that it might use as an attribute."""
    parts = list(nested_code(code))
    used = {
        instruction.argval
        for part in parts
        for instruction in dis.get_instructions(part)
        if instruction.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME")
    }
    texts = {text for part in parts for text in part.co_consts if isinstance(text, str)}
    return frozenset(used), frozenset(texts.union(*[part.co_names for part in parts]))


def cell_value(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "wavesim" and is_library(kind.__module__)


def _is_foreign_array(item: Any) -> bool:
    """Whether it is a table or array of another library, whose values NumPy can read."""
    kind = type(item)
    readable = hasattr(kind, "to_numpy") or hasattr(kind, "__dlpack__")
    return readable and hasattr(kind, "__array__") and not getattr(item, "requires_grad", False)


class Reachable:
    """The places reachable from some roots, each with a name for messages.

    An object's attribute counts only if some reachable code names it, so that a log kept on the
    same object does not count as state of the function.
    """

    def __init__(self, roots: Mapping[str, Any], ignored: Iterable[types.CellType] = ()) -> None:
        self.entries: list[tuple[str, Mapping[str, Any], str]] = []
        self.slots: list[tuple[str, Any, str]] = []
        self.cells: list[tuple[str, types.CellType]] = []
        self.namespaces: list[tuple[str, dict[str, Any]]] = []
        self.containers: list[tuple[str, Any]] = []
        self.arrays: list[tuple[str, Any]] = []
        self.operands: list[tuple[str, Operand]] = []
        self.generators: list[Any] = []
        self.has_iterator = False
        self._seen: dict[int, Any] = {id(cell): cell for cell in ignored}
        self._names: set[str] = set()
        self._unread: list[tuple[str, Mapping[str, Any], set[str]]] = []
        self._pending = list(roots.items())
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            everything = not self._names.isdisjoint(_REFLECTION)
            for prefix, namespace, unread in self._unread:
                self._take(prefix, namespace, set(unread) if everything else unread & self._names)
                unread -= set(unread) if everything else self._names

    def _take(self, prefix: str, namespace: Mapping[str, Any], keys: Iterable[str]) -> None:
        for key in keys:
            self.entries.append((prefix + key, namespace, key))
            self._pending.append((prefix + key, namespace.get(key)))

    def _offer(self, prefix: str, namespace: Mapping[str, Any]) -> None:
        keys = {key for key in namespace if isinstance(key, str) and not key.startswith("__")}
        self._unread.append((prefix, namespace, keys))

    def _visit(self, name: str, item: Any) -> None:
        # A pullback holds graphs. They never change, though they fill their caches.
        if type(item) in PLAIN or id(item) in self._seen or isinstance(item, Graph):
            return
        self._seen[id(item)] = item
        if isinstance(item, Operand):
            self.operands.append((name, item))
            if isinstance(item, Variable):
                self.slots.append((f"{name}.trainable", item, "trainable"))
        elif isinstance(item, np.ndarray):
            if item.flags.writeable or item.base is not None:
                self.arrays.append((name, item))
        elif isinstance(item, types.FunctionType):
            self._visit_function(item)
        elif isinstance(item, types.CellType):
            self.cells.append((name, item))
            self._pending.append((name, cell_value(item)))
        elif isinstance(item, types.MethodType):
            self._pending += [(name, item.__func__), ("self", item.__self__)]
        elif isinstance(item, types.BuiltinMethodType):
            self._pending.append((name, item.__self__))
        elif isinstance(item, functools.partial):
            self._pending += [(name, part) for part in (item.func, item.args, item.keywords)]
        elif isinstance(item, property):
            self._pending += [(name, item.fget), (name, item.fset)]
        elif isinstance(item, staticmethod | classmethod | functools.cached_property):
            self._pending.append((name, getattr(item, "__func__", None) or vars(item).get("func")))
        elif isinstance(item, types.ModuleType):
            if not is_library(item.__name__):
                self._offer(f"{name}.", vars(item))
        elif isinstance(item, type):
            self._visit_class(item)
        elif isinstance(item, GENERATORS):
            self.generators.append(item)
        else:
            self._visit_instance(name, item)

    def _visit_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        self._pending += zip(code.co_freevars, function.__closure__ or (), strict=True)
        self._pending += [(code.co_name, function.__defaults__)]
        self._pending += (function.__kwdefaults__ or {}).items()
        if not is_library(function.__globals__.get("__name__")):
            used, mentioned = _names_in(code)
            self._names |= mentioned
            self._take("", function.__globals__, used)
            self._offer(f"{code.co_name}.", vars(function))

    def _visit_class(self, kind: type) -> None:
        extends_ours = any(map(_is_ours, kind.__mro__))  # Then our code calls its methods too.
        for base in kind.__mro__:
            if not is_library(base.__module__):
                self._offer(f"{base.__name__}.", vars(base))
                self._pending += [
                    (key, member)
                    for key, member in vars(base).items()
                    if isinstance(member, types.FunctionType | property)
                    and (extends_ours or key.startswith("__"))
                    and key not in _NOT_OPERATORS
                ]

    def _visit_instance(self, name: str, item: Any) -> None:
        kind = type(item)
        self._pending.append((name, kind))
        if isinstance(item, dict | list | set | deque | bytearray):
            self.containers.append((name, item))
        if isinstance(item, dict | types.MappingProxyType):
            self._pending += [(f"{name}[{key!r}]", value) for key, value in item.items()]
        elif isinstance(item, list | tuple | deque) and not PLAIN.issuperset(map(type, item)):
            self._pending += [(f"{name}[{place}]", value) for place, value in enumerate(item)]
        elif _is_foreign_array(item):
            self.arrays.append((name, item))
            return
        elif isinstance(item, Iterator) and not isinstance(item, io.IOBase):
            self.has_iterator = True
        for base in kind.__mro__:
            for key, member in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(member, types.MemberDescriptorType):
                    self.slots.append((f"{name}.{key}", item, key))
                    self._pending.append((f"{name}.{key}", getattr(item, key, None)))
        namespace = getattr(item, "__dict__", None)
        if not isinstance(namespace, dict):
            return
        if "__wrapped__" in namespace:  # A decorated function, whose own bookkeeping is no state.
            self._pending.append((name, namespace["__wrapped__"]))
            if is_library(kind.__module__):
                return
        self.namespaces.append((name, namespace))
        if any(map(_is_ours, kind.__mro__)) or hasattr(kind, "__dataclass_fields__"):
            self._take(f"{name}.", namespace, list(namespace))
        else:
            self._offer(f"{name}.", namespace)
