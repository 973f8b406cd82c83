"""Sorting a compiled function's arguments into run-time values and what a trace is made for."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from wavesim import tree
from wavesim.arrays.conversion import numeric_array
from wavesim.core.signatures import signature_of
from wavesim.core.tensor import Tensor
from wavesim.core.variable import Variable

_BY_VALUE = frozenset({int, bool, str, bytes, type(None), range})
_FLAT = _BY_VALUE - {type(None)} | {Tensor, Variable, float, np.ndarray}


class _Identity:
    """Stands for an object in a key, and keeps it alive so that its id stays its own."""

    __slots__ = ("item",)

    def __init__(self, item: Any) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.item is self.item


def is_run_time(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | float | complex | np.ndarray | np.inexact)


def classify(leaves: Sequence[Any]) -> tuple[list[Hashable], list[Any]]:
    """A key for each leaf, and the run-time leaves as tensors, arrays or floats."""
    keys: list[Any] = []
    values = []
    for leaf in leaves:
        kind = type(leaf)
        if kind is Tensor:
            keys.append((leaf.shape, leaf.dtype, leaf.weak))
            values.append(leaf)
        elif kind is float or kind is complex:
            keys.append(kind)
            values.append(leaf)
        elif kind is Variable:
            keys.append(id(leaf))  # The trace keeps its arguments alive.
        elif kind in _BY_VALUE or isinstance(leaf, np.integer | np.bool | np.dtype):
            keys.append((kind, leaf))
        elif is_run_time(leaf):
            array = numeric_array(leaf, copy=False)
            keys.append((array.shape, array.dtype, kind))
            values.append(array)
        else:
            keys.append(_Identity(leaf))
    return keys, values


class Signature:
    """Spells each call of a function one way, whether it goes by position, keyword or default."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            self._signature = signature_of(function, follow_wrapped=False)
        except ValueError:  # Some built-in functions have none.
            self._signature = signature_of(lambda *arguments, **keywords: None)
        self._layouts: dict[tuple[Any, ...], Any] = {}

    def flatten(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Sequence[Any], tree.Structure | None]:
        """The leaves of a call, and their structure unless they are just its arguments."""
        spelling = (len(arguments), *keywords)
        if spelling not in self._layouts:
            self._layouts[spelling] = self._layout(len(arguments), list(keywords))
        if (layout := self._layouts[spelling]) is not None:
            order, named, defaults = layout
            given = (*arguments, *keywords.values(), *defaults)
            arguments = tuple([given[place] for place in order])
            keywords = {name: given[place] for name, place in named}
        if not keywords and _FLAT.issuperset(map(type, arguments)):
            return arguments, None
        return tree.flatten((arguments, keywords))

    def _layout(self, count: int, names: list[str]) -> Any:
        places = {name: count + place for place, name in enumerate(names)}
        bound = self._signature.bind(*range(count), **places)
        defaults: list[Any] = []
        for name, parameter in self._signature.parameters.items():
            if name not in bound.arguments and parameter.default is not parameter.empty:
                bound.arguments[name] = count + len(names) + len(defaults)
                defaults.append(parameter.default)
        return (bound.args, sorted(bound.kwargs.items()), defaults) if names or defaults else None


def unflatten(leaves: Sequence[Any], structure: tree.Structure | None) -> tuple[Any, Any]:
    """The positional and keyword arguments."""
    return (tuple(leaves), {}) if structure is None else tree.unflatten(structure, leaves)
