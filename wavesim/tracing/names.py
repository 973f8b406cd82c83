"""The local names that a branch or loop assigns, which it reaches through their cells."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from wavesim import tree
from wavesim.arrays.conversion import asarray
from wavesim.core.tensor import Tensor
from wavesim.errors import TracingError
from wavesim.rewriting import hook
from wavesim.rewriting.syntax import RESULT
from wavesim.tracing.reachable import MISSING, cell_value
from wavesim.tracing.snapshot import same


class Unset:
    """What a name holds when its value would depend on the path taken. Reading it is an error.

    A `running` value is right on each path that has not returned or left its trip of a loop.
    """

    def __init__(self, reason: str, running: Any = MISSING) -> None:
        self.reason, self.running = reason, running


@hook
def read(value: Any) -> Any:
    if type(value) is Unset:
        raise TracingError(value.reason)
    return value


def is_set(value: Any) -> bool:
    return value is not MISSING and type(value) is not Unset


class Names:
    def __init__(self, holder: Callable[..., Any]) -> None:
        closure = holder.__closure__ or ()
        self.cells = dict(zip(holder.__code__.co_freevars, closure, strict=True))

    def values(self) -> dict[str, Any]:
        return {name: cell_value(cell) for name, cell in self.cells.items()}

    def set(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.cells[name].cell_contents = value
            if value is MISSING:
                del self.cells[name].cell_contents

    def __getitem__(self, name: str) -> Any:
        return cell_value(self.cells[name])


def is_numeric(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind in "biufc"
    return isinstance(leaf, Tensor | int | float | complex)


def label(name: str) -> str:
    return "the result" if name == RESULT else name


class Held:
    """A value, split into the leaves that a loop carries and the rest."""

    def __init__(self, name: str, value: Any, carries: Callable[[Any], bool] = is_numeric) -> None:
        self.name, self.value, self._carries = name, value, carries
        self.leaves, self.structure = tree.flatten(value)
        self.carried = [carries(leaf) for leaf in self.leaves]

    def tensors(self) -> list[Tensor]:
        return [asarray(leaf) for leaf, on in zip(self.leaves, self.carried, strict=True) if on]

    def paths(self) -> list[str]:
        paths = tree.paths(self.structure, label(self.name))
        return [path for path, on in zip(paths, self.carried, strict=True) if on]

    def holding(self, tensors: Iterator[Tensor]) -> Any:
        pairs = zip(self.leaves, self.carried, strict=True)
        return tree.unflatten(self.structure, [next(tensors) if on else x for x, on in pairs])

    def successors(self, value: Any) -> list[Tensor] | None:
        """The tensors of `value` in place of ours, or None if more than those has changed."""
        try:
            leaves = tree.flatten_like(self.structure, value)
        except ValueError:
            return None
        rows = list(zip(leaves, self.leaves, self.carried, strict=True))
        if all(self._carries(new) if on else same(new, old) for new, old, on in rows):
            return [asarray(new) for new, _, on in rows if on]
        return None
