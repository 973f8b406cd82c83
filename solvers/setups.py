"""A simulation's set-up as a flat table: for files to carry, and to say what has changed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import wavesim as ws

from .boundaries import face_name
from .equations.base import BaseEquation
from .errors import SetupError
from .integrators import Integrator
from .mesh import Mesh
from .records import BaseRecord

_FUNCTION, _ARRAY = "a function", "an array"
# These follow from the rest, but for the device and a record's times, which may change.
_LEFT_OUT = frozenset(
    {"ndim", "layers", "full_shape", "margin", "nodes", "fields", "velocities", "times", "device"}
)
_SHORT = 6  # numbers, which are shown rather than hashed
_MOST_PARAMETERS, _MOST_CHANGES = 100, 4


class ChangedSetupError(SetupError):
    """A checkpoint of another set-up than the one that is to go on from it."""


class Setup:
    """Everything that was given to a simulation, by names such as "grid.order"."""

    def __init__(
        self,
        equation: BaseEquation,
        integrator: Integrator,
        dt: float,
        records: Mapping[str, BaseRecord],
    ) -> None:
        own = {name.removeprefix("equation."): v for name, v in _entries("equation", equation)}
        self._physics = {"dt": dt, **dict(_entries("integrator", integrator)), **own}
        self._entries = self._physics | dict(_entries("record", records))

    def functions(self) -> list[str]:
        """The names of the user's own functions, which only a trace can compare."""
        return [name for name, value in self._entries.items() if value is _FUNCTION]

    def parameters(self) -> dict[str, Any]:
        """The names and short numbers that describe the physics, as a file's attributes."""
        shown = {
            name: np.asarray(value, int) if isinstance(value, bool) else value
            for name, value in self._physics.items()
            if isinstance(value, str | int | float | list)
            and name.isprintable()
            and "/" not in name
        }
        shallowest = set(sorted(shown, key=lambda name: name.count("."))[:_MOST_PARAMETERS])
        return {name: value for name, value in shown.items() if name in shallowest}

    def fingerprint(self) -> dict[str, str]:
        """Each entry as a short text."""
        return {name: _text(value) for name, value in self._entries.items()}


def changes(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """How two fingerprints differ, in words. A part's own changes hide those inside it."""
    found: dict[str, str] = {}
    for name in {**before, **now}:
        old, new = before.get(name), now.get(name)
        if old == new or any(name.startswith(f"{outer}.") for outer in found):
            continue
        if old is None or new is None:
            found[name] = f"{name!r} is {'new' if old is None else 'gone'}"
        elif old.startswith(_ARRAY) and _shown(old) == _shown(new):
            found[name] = f"{name!r} has other values"
        else:
            found[name] = f"{name!r} was {_shown(old)} and is now {_shown(new)}"
        if len(found) > _MOST_CHANGES:
            return [*list(found.values())[:-1], "and more"]
    return list(found.values())


def _entries(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    parts: Mapping[Any, Any] = {}
    if isinstance(value, ws.Tensor | ws.Variable | np.ndarray | np.generic):
        yield name, _short(value)
    elif value is None or isinstance(value, str | int | float):
        yield name, value
    elif isinstance(value, np.dtype):
        yield name, value.name
    elif isinstance(value, Mapping):
        parts = value
    elif isinstance(value, list | tuple):
        if value and all(type(item) in (int, float) for item in value):
            yield name, _short(np.array(value))
        else:
            parts = dict(enumerate(value))
    elif type(value).__module__.startswith(f"{__package__}."):
        yield name, type(value).__name__
        parts = _attributes(value)
    else:
        yield name, _FUNCTION
    for key, part in parts.items():
        yield from _entries(f"{name}.{key}", part)


def _attributes(owner: Any) -> dict[str, Any]:
    left_out = _LEFT_OUT if isinstance(owner, Mesh | BaseEquation | BaseRecord | Integrator) else ()
    found = {k: v for k, v in vars(owner).items() if not k.startswith("_") and k not in left_out}
    if isinstance(owner, Mesh):
        found["boundary"] = {
            face_name(axis, side): condition
            for axis, pair in enumerate(owner.boundary)
            for side, condition in enumerate(pair)
        }
    if isinstance(owner, BaseRecord) and owner.times is not None:
        found["every"] = "given times"
    return found


def _short(array: Any) -> Any:
    """A few numbers as Python's own, and more as they are."""
    if array.ndim > 1 or array.size > _SHORT:
        return array
    return (array if isinstance(array, np.ndarray | np.generic) else array.numpy()).tolist()


def _text(value: Any) -> str:
    if hasattr(value, "shape"):
        return f"{_ARRAY} of {value.dtype} and shape {value.shape} #{ws.storage.digest(value)}"
    return value if isinstance(value, str) else repr(value)


def _shown(text: str) -> str:
    text = text.partition(" #")[0]
    return text if text.isprintable() else repr(text)
