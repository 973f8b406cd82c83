"""Boundary conditions, and how a description of them is read.

Every condition but `Periodic` is a mirror: a ghost sample is `reflection * image + lift * value`,
where the image lies as far inside the boundary as the ghost lies outside.
"""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

import wavesim as ws

from .errors import SetupError
from .values import (
    NOT_NEGATIVE,
    POSITIVE,
    Value,
    as_tensor,
    checked,
    choose,
    is_zero,
    keep,
    whole_number,
)

AXES = ("x", "y", "z")

_time: ContextVar[Value] = ContextVar("time", default=None)


@contextmanager
def at_time(t: Value) -> Iterator[None]:
    """Let operators find the time for boundary values while an equation is evaluated."""
    token = _time.set(t)
    try:
        # A compiled function of the user's would keep the time that it was first traced at.
        with nullcontext() if ws.is_tracing() else ws.options(eager=True):
            yield
    finally:
        _time.reset(token)


class Condition:
    """What happens at one face of a grid."""

    value: Value = 0.0

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value!r})"

    def reflection(self, distance: ws.Tensor) -> Value:
        """The factor on the image of a ghost that lies `distance` from it."""
        return 1.0

    def lift(self, distance: ws.Tensor) -> Value:
        """The factor on the boundary value."""
        return distance

    def with_value(self, value: Value) -> Self:
        """The same kind of condition with another value."""
        other = copy.copy(self)
        other.value = value
        return other

    def at(self, t: Value = None) -> Self:
        """This condition with its value at time `t`, by default the running equation's time."""
        if not callable(self.value):
            return self
        t = _time.get() if t is None else t
        if t is None:
            raise SetupError(
                "A boundary value varies in time, and outside a simulation the operator does not "
                "know the time. Pass it as t=."
            )
        return self.with_value(self.value(t))

    def _keep(self, value: Value) -> None:
        name = f"The value of {type(self).__name__}"
        self.value = value if callable(value) else keep(value, name)
        if not callable(value):
            checked(as_tensor(self.value, np.float64), name)


class Periodic(Condition):
    """The axis wraps round. The string "periodic" means the same."""

    def __repr__(self) -> str:
        return "Periodic()"


class Dirichlet(Condition):
    """The field is `value` on the boundary: a number, an array over the face or a function of t."""

    def __init__(self, value: Value = 0.0) -> None:
        self._keep(value)

    def reflection(self, distance: ws.Tensor) -> Value:
        return -1.0

    def lift(self, distance: ws.Tensor) -> Value:
        return 2.0


class Neumann(Condition):
    """The field's derivative along the outward normal is `value`."""

    def __init__(self, value: Value = 0.0) -> None:
        self._keep(value)


class Robin(Condition):
    """`a * u + b * du/dn = value`, with the normal `n` pointing outward.

    `a` and `b` are scalars and not negative. A surface of conductivity `k` that loses heat at
    `h * (u - ambient)` is `Robin(h, k, h * ambient)`.
    """

    def __init__(self, a: Value, b: Value, value: Value = 0.0) -> None:
        self.a, self.b = keep(a, "Robin's a"), keep(b, "Robin's b")
        self._keep(value)
        a, b = self._coefficients(np.float64)
        if a.shape or b.shape:
            raise SetupError(f"Robin's a and b must be scalars, not {a.shape} and {b.shape}.")
        checked(a + b, "Robin's a + b", POSITIVE)

    def __repr__(self) -> str:
        return f"Robin({self.a!r}, {self.b!r}, {self.value!r})"

    def _coefficients(self, dtype: Any) -> tuple[ws.Tensor, ws.Tensor]:
        a = checked(as_tensor(self.a, dtype), "Robin's a", NOT_NEGATIVE)
        return a, checked(as_tensor(self.b, dtype), "Robin's b", NOT_NEGATIVE)

    def reflection(self, distance: ws.Tensor) -> Value:
        return 1 - as_tensor(self.a, distance.dtype) * self.lift(distance)

    def lift(self, distance: ws.Tensor) -> Value:
        a, b = as_tensor(self.a, distance.dtype), as_tensor(self.b, distance.dtype)
        return 2 * distance / (a * distance + 2 * b)


class IncidentWave(Condition):
    """An open face for `ShallowWater`: waves leave through it, and one of this `height` comes in.

    `level` is the still water's surface, from which `height` is measured. `height` is a number,
    an array over the face, a function of time or a `Tabulated`.
    """

    def __init__(self, height: Value = 0.0, *, level: Value) -> None:
        self._keep(height)
        self.level = keep(level, "level")
        shape = checked(as_tensor(self.level, np.float64), "IncidentWave's level").shape
        if shape:
            raise SetupError(f"IncidentWave's level must be a scalar, not of shape {shape}.")

    def __repr__(self) -> str:
        return f"IncidentWave({self.value!r}, level={self.level!r})"

    def reflection(self, distance: ws.Tensor) -> Value:
        raise SetupError(
            "Only ShallowWater has IncidentWave. Drive another equation with Dirichlet(signal), "
            "Neumann(signal) or a PointSource."
        )


class Layer(Condition):
    """Extra cells outside the grid, which end at a wall."""

    def __init__(self, cells: int = 20) -> None:
        self.cells = whole_number(cells, "A layer's cells", 2)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(cells={self.cells})"


class Absorbing(Layer):
    """A perfectly matched layer for the wave equations, `cells` thick, outside the grid.

    It takes its strength from the wave speed and the spacing, so it needs no tuning.
    """

    def reflection(self, distance: ws.Tensor) -> Value:
        return -1.0  # against a free wall, momentum left in the layer would drift for ever


class Sponge(Layer):
    """A layer outside the grid in which any equation's fields relax, ever faster with depth.

    `strength` is the rate of relaxation at the far side, by default one that suits the
    equation's fastest wave. `toward` gives resting values by field, and the others rest at zero.
    A sponge should be a wavelength or two thick.
    """

    def __init__(
        self, cells: int = 20, *, strength: Value = None, toward: Mapping[str, Value] | None = None
    ) -> None:
        super().__init__(cells)
        self.strength = None if strength is None else keep(strength, "A sponge's strength")
        if strength is not None:
            checked(as_tensor(self.strength, np.float64), "A sponge's strength", NOT_NEGATIVE)
        if not isinstance(toward, Mapping | None):
            raise SetupError(f'toward takes values by field, as in {{"u": 1.0}}, not {toward!r}.')
        self.toward = {name: keep(value, "toward") for name, value in (toward or {}).items()}


type Boundary = Condition | str | Mapping[str, Condition | str]
"""One condition for every face, or conditions by face ("x-"), by axis ("x") and by "default"."""

type Faces = tuple[tuple[Condition, Condition], ...]
"""The conditions at the low and the high end of each axis."""


def face_name(axis: int, side: int) -> str:
    """A face's name, such as "x-"."""
    return AXES[axis] + "-+"[side]


def read_boundary(boundary: Boundary, fallback: Faces) -> Faces:
    """Give each face its condition. Those that `boundary` leaves out come from `fallback`."""
    given = dict(boundary) if isinstance(boundary, Mapping) else {"default": boundary}
    ndim = len(fallback)
    names = [face_name(axis, side) for axis in range(ndim) for side in (0, 1)]
    for key in given:
        choose(key, [*names, *AXES[:ndim], "default"], "face")

    def condition(axis: int, side: int) -> Condition:
        keys = [key for key in (face_name(axis, side), AXES[axis], "default") if key in given]
        return _as_condition(given[keys[0]]) if keys else fallback[axis][side]

    faces = tuple((condition(axis, 0), condition(axis, 1)) for axis in range(ndim))
    for name, (low, high) in zip(AXES, faces, strict=False):
        if isinstance(low, Periodic) != isinstance(high, Periodic):
            raise SetupError(
                f"Axis {name} is periodic at one end only: {low!r} and {high!r}. "
                f'Use {{"{name}": "periodic"}} for both.'
            )
    return faces


def _as_condition(condition: Any) -> Condition:
    if isinstance(condition, str) and condition == "periodic":
        return Periodic()
    if not isinstance(condition, Condition):
        raise SetupError(
            f'Unknown boundary {condition!r}. The choices are "periodic", Dirichlet(value), '
            "Neumann(value), Robin(a, b, value), IncidentWave(height, level=), Absorbing(cells) "
            "and Sponge(cells)."
        )
    return condition


def is_even(condition: Condition) -> bool:
    """Whether ghosts are plain copies of their images."""
    return isinstance(condition, Neumann | Sponge) and is_zero(condition.value)
