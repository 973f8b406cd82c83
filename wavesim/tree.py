"""Nested dicts, lists, tuples and dataclasses, taken apart into leaves and put together again."""

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from wavesim.errors import ShapeError

__all__ = ["Structure", "flatten", "flatten_like", "leaves", "map", "paths", "unflatten"]

MAX_DEPTH = 100
_SEQUENCES = (tuple, list)
_MAPPINGS = (dict, OrderedDict, defaultdict)


class Structure(NamedTuple):
    """The containers of a tree without its leaves. A leaf has no `kind`."""

    kind: type | None
    keys: tuple[Any, ...] = ()
    children: tuple[Structure, ...] = ()

    def __repr__(self) -> str:
        if self.kind is None:
            return "*"
        if self.kind is type(None):
            return "None"
        items = [repr(child) for child in self.children]
        if self.keys:
            items = [f"{key!r}: {item}" for key, item in zip(self.keys, items, strict=True)]
        return f"{self.kind.__name__}({', '.join(items)})"


LEAF = Structure(None)


def _open(node: Any) -> tuple[tuple[Any, ...], Iterable[Any]] | None:
    """The keys and children of a container, or None for a leaf."""
    kind = type(node)
    if kind in _SEQUENCES:
        return (), node
    if kind in _MAPPINGS:
        return tuple(node), node.values()
    if node is None:
        return (), ()
    if isinstance(node, tuple) and hasattr(kind, "_fields"):
        return node._fields, node  # type: ignore[attr-defined]
    if hasattr(kind, "__dataclass_fields__"):
        fields = [field.name for field in dataclasses.fields(node) if hasattr(node, field.name)]
        names = tuple(dict.fromkeys([*fields, *getattr(node, "__dict__", ())]))
        return names, [getattr(node, name) for name in names]
    return None


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves of `tree` in order, and its structure. None is an empty container."""
    found: list[Any] = []
    return found, _flatten(tree, found, 0)


def _flatten(node: Any, found: list[Any], depth: int) -> Structure:
    opened = _open(node)
    if opened is None:
        found.append(node)
        return LEAF
    if depth > MAX_DEPTH:
        raise ShapeError(f"Containers are nested more than {MAX_DEPTH} deep, or hold themselves.")
    children = tuple([_flatten(child, found, depth + 1) for child in opened[1]])
    return Structure(type(node), opened[0], children)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The inverse of `flatten`."""
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    kind, keys, children = structure
    if kind is None:
        return next(leaves)
    items = [next(leaves) if child is LEAF else _build(child, leaves) for child in children]
    if kind in _SEQUENCES:
        return kind(items)
    if kind in _MAPPINGS:
        return (OrderedDict if kind is OrderedDict else dict)(zip(keys, items, strict=True))
    if kind is type(None):
        return None
    if issubclass(kind, tuple):
        return kind(*items)
    # Skip __init__: it may validate or derive fields, and the leaves may be gradients.
    instance: Any = object.__new__(kind)
    for key, item in zip(keys, items, strict=True):
        object.__setattr__(instance, key, item)
    return instance


def flatten_like(structure: Structure, tree: Any, what: str = "The tree") -> list[Any]:
    """The leaves of `tree` in the order of `structure`. Dicts match by key, not by order."""
    found: list[Any] = []

    def visit(expected: Structure, node: Any) -> bool:
        opened = _open(node)
        if expected.kind is None or opened is None:
            found.append(node)
            return expected.kind is None and opened is None
        keys, children = opened[0], list(opened[1])
        if set(keys) != set(expected.keys) or len(children) != len(expected.children):
            return False
        if keys:
            by_key = dict(zip(keys, children, strict=True))
            children = [by_key[key] for key in expected.keys]
        return all(visit(*pair) for pair in zip(expected.children, children, strict=True))

    if not visit(structure, tree):
        raise ShapeError(f"{what} has the structure {flatten(tree)[1]}, but {structure} is needed.")
    return found


def leaves(tree: Any) -> list[Any]:
    """The leaves of `tree` in order."""
    return flatten(tree)[0]


def paths(structure: Structure, root: str = "") -> list[str]:
    """A name for each leaf, such as `state['u']`, for messages."""
    if structure.kind is None:
        return [root]
    keys = structure.keys or range(len(structure.children))
    step = "{}.{}" if structure.keys and structure.kind not in _MAPPINGS else "{}[{!r}]"
    return [
        path
        for key, child in zip(keys, structure.children, strict=True)
        for path in paths(child, step.format(root, key))
    ]


def map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` to each leaf of `tree`, with the matching leaves of `others`."""
    first, structure = flatten(tree)
    rest = [flatten_like(structure, other) for other in others]
    return unflatten(structure, [function(*row) for row in zip(first, *rest, strict=True)])
