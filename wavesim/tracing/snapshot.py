"""Remembering Python state, to tell when a trace has gone stale or has had a side effect."""

import operator
import random
import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from wavesim.errors import TracingError
from wavesim.rewriting import REPLACEMENTS
from wavesim.tracing.reachable import MISSING, PLAIN, Reachable, cell_value

_SMALL = 1 << 16  # Up to here, comparing bytes beats comparing arrays.


def same(now: Any, then: Any) -> bool:
    """Whether code could not tell the two apart; 1 and 1.0 differ, and so do 0.0 and -0.0."""
    if now is then:
        return True
    plain = type(now) in PLAIN or isinstance(now, np.generic)
    return plain and type(now) is type(then) and repr(now) == repr(then)


def _items(container: Any) -> tuple[Any, ...]:
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


def _still_holds(container: Any, items: tuple[Any, ...]) -> bool:
    now = _items(container)
    return len(now) == len(items) and (
        all(map(operator.is_, now, items, strict=False)) or all(map(same, now, items, strict=False))
    )


def _bits(array: np.ndarray) -> np.ndarray:
    """The same items in a form where NaN equals itself."""
    return array.view(f"u{array.itemsize}") if array.dtype.kind == "f" else array


class _SavedArray:
    def __init__(self, name: str, source: Any) -> None:
        self.name, self.source = name, source
        self.copy = np.array(source)
        small = self.copy.nbytes < _SMALL or self.copy.dtype.kind not in "biuf"
        self.bytes = self.copy.tobytes() if small or self.copy.itemsize > 8 else None

    def holds(self) -> bool:
        now, then = np.asarray(self.source), self.copy
        if now.shape != then.shape or now.dtype != then.dtype:
            return False
        if self.bytes is None:
            return np.array_equal(_bits(now), _bits(then))
        if now.dtype.hasobject:
            return all(map(same, now.flat, then.flat, strict=False))
        return now.tobytes() == self.bytes


def _numpy_random_error() -> TracingError:
    return TracingError(
        "This compiled code draws from NumPy's or Python's random numbers, so it would repeat "
        "the same ones on every call. Draw from ws.random, or draw outside and pass the array in."
    )


def _seeded_only(seed: Any = None) -> np.random.Generator:
    if seed is None:
        raise _numpy_random_error()
    return np.random.default_rng(seed)


REPLACEMENTS[np.random.default_rng] = _seeded_only


def _random_states(generators: Iterable[Any]) -> list[Any]:
    states: list[Any] = [np.random.get_state(), random.getstate()]
    for generator in generators:
        if isinstance(generator, np.random.Generator):
            states.append(generator.bit_generator.state)
        elif isinstance(generator, np.random.RandomState):
            states.append(generator.get_state())
        elif not isinstance(generator, random.SystemRandom):
            states.append(generator.getstate())
    return [_comparable(state) for state in states]


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return [_comparable(part) for part in state.values()]
    if isinstance(state, tuple) and len(state) < 8:
        return [_comparable(part) for part in state]
    return state.tobytes() if isinstance(state, np.ndarray) else state


class Snapshot:
    """The state that code can reach from `roots`, as it is now."""

    def __init__(self, roots: Mapping[str, Any], ignored: Iterable[types.CellType] = ()) -> None:
        found = Reachable(roots, ignored)
        self.has_iterator = found.has_iterator
        entries = {(id(space), key): (name, space, key) for name, space, key in found.entries}
        self._entries = [(n, space, k, space.get(k, MISSING)) for n, space, k in entries.values()]
        self._slots = [(n, item, key, getattr(item, key, MISSING)) for n, item, key in found.slots]
        self._cells = [(name, cell, cell_value(cell)) for name, cell in found.cells]
        self._namespaces = [(name, space, set(space)) for name, space in found.namespaces]
        self._containers = [(name, item, _items(item)) for name, item in found.containers]
        self._arrays = [_SavedArray(name, array) for name, array in found.arrays]
        self._generators = found.generators
        self._random = _random_states(found.generators)

    def changed(self) -> str | None:
        """The name of something that is no longer as it was."""
        for name, space, key, value in self._entries:
            if (now := space.get(key, MISSING)) is not value and not same(now, value):
                return name
        for name, cell, value in self._cells:
            if (now := cell_value(cell)) is not value and not same(now, value):
                return name
        for name, item, key, value in self._slots:
            if not same(getattr(item, key, MISSING), value):
                return name
        for name, space, keys in self._namespaces:
            if len(space) != len(keys):
                return f"{name}.{next(iter(keys.symmetric_difference(space)))}"
        for name, container, items in self._containers:
            if not _still_holds(container, items):
                return name
        for array in self._arrays:
            if not array.holds():
                return array.name
        return None

    def refuse_random_draws(self) -> None:
        if _random_states(self._generators) != self._random:
            raise _numpy_random_error()

    def restore(self) -> None:
        """Put everything back, so that a refused trace leaves nothing half done."""
        for _, space, key, value in self._entries:
            if isinstance(space, dict) and space.get(key, MISSING) is not value:
                space.pop(key) if value is MISSING else space.update({key: value})
        for _, cell, value in self._cells:
            if value is not MISSING:
                cell.cell_contents = value
        for _, item, key, value in self._slots:
            if value is not MISSING and getattr(item, key, MISSING) is not value:
                object.__setattr__(item, key, value)
        for _, space, keys in self._namespaces:
            for key in space.keys() - keys:
                del space[key]
        for _, container, items in self._containers:
            if _still_holds(container, items):
                continue
            container.clear()
            if isinstance(container, dict):
                half = len(items) // 2
                for key, value in zip(items[:half], items[half:], strict=True):
                    container[key] = value
            else:
                (container.update if isinstance(container, set) else container.extend)(items)
        for array in self._arrays:
            if isinstance(array.source, np.ndarray) and not array.holds():
                array.source[...] = array.copy
