"""What a simulation measures as it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError

from . import operators
from .boundaries import at_time
from .equations.base import BaseEquation
from .errors import SetupError
from .points import footprint, positions
from .values import State, Value, as_tensor, checked, choose, keep, whole_number


class Gauge(NamedTuple):
    """A record, prepared for one run.

    Attributes:
        measure: Its value, from the time and the fields with their layers.
        fields: The fields that it reads.
        costly: Whether it takes work, or more than a few samples from a grid.
        whole: Whether it is a field as it stands, of any size.
    """

    measure: Callable[[Value, State], ws.Tensor]
    fields: tuple[str, ...]
    costly: bool = True
    whole: bool = False


class BaseRecord(ABC):
    """Something measured `every` so many steps from the start, or at the given `times`."""

    def __init__(self, every: int | None, times: Value) -> None:
        if every is not None and times is not None:
            raise SetupError(f"{type(self).__name__} takes every= or times=, but not both.")
        self.every = 1 if every is None else whole_number(every, "every", 1)
        self.times = None if times is None else keep(times, "times")
        if times is not None:
            shape = checked(as_tensor(self.times, np.float64), "times").shape
            if len(shape) != 1 or not shape[0]:
                raise ShapeError(
                    f"times must be a list of one or more times, not of shape {shape}."
                )

    def __repr__(self) -> str:
        when = f"every={self.every}" if self.times is None else f"{len(self.times)} times"
        return f"{type(self).__name__}({when})"

    def check(self, equation: BaseEquation) -> None:  # noqa: B027
        """Refuse what is already known not to suit the equation."""

    @abstractmethod
    def gauge(self, equation: BaseEquation, fields: Sequence[str]) -> Gauge:
        """Prepare to measure an equation that has these fields."""


class Probes(BaseRecord):
    """A field at the positions `at`, as an array (time, probe). Row 0 is the initial state.

    Positions between samples are read by a windowed sinc. `interpolation="linear"` suits a field
    with jumps, where a sinc would ring. With `at` left out the whole field is recorded, which is
    also how to record an ODE. Values at `times` between steps are interpolated by cubics.
    """

    def __init__(
        self,
        field: str,
        at: Value = None,
        *,
        every: int | None = None,
        times: Value = None,
        interpolation: str = "sinc",
    ) -> None:
        super().__init__(every, times)
        if not isinstance(field, str):
            raise SetupError(f'Probes takes the name of a field first, such as "u", not {field!r}.')
        self.field = field
        self.at = None if at is None else keep(at, "A probe's position")
        self.interpolation = choose(interpolation, ("sinc", "linear"), "interpolation")

    def check(self, equation: BaseEquation) -> None:
        choose(self.field, equation.fields or [self.field], "field")
        if self.at is not None:
            if equation.grid is None:
                raise SetupError("With no grid there are no positions. Leave at= out of Probes.")
            positions(equation.grid, self.at, "A probe")

    def gauge(self, equation: BaseEquation, fields: Sequence[str]) -> Gauge:
        name, grid = choose(self.field, fields, "field"), equation.grid
        if grid is None:
            return Gauge(lambda t, state: state[name], (name,), costly=False, whole=True)
        if self.at is None:
            return Gauge(lambda t, state: grid.crop(state[name]), (name,))
        samples = footprint(
            grid,
            positions(grid, self.at, "A probe"),
            equation.staggering.get(name, ()),
            equation.conditions(name),
            linear=self.interpolation == "linear",
        )
        return Gauge(lambda t, state: samples.read(state[name]), (name,), name not in fields[:1])


class Energy(BaseRecord):
    """A wave equation's energy on the grid, without its layers."""

    def __init__(self, *, every: int | None = None, times: Value = None) -> None:
        super().__init__(every, times)

    def gauge(self, equation: BaseEquation, fields: Sequence[str]) -> Gauge:
        def measure(t: Value, state: State) -> ws.Tensor:
            with at_time(t):
                return equation.energy(state)

        return Gauge(measure, tuple(fields))


class Mass(BaseRecord):
    """The integral of a field over the grid: by default, of the equation's first."""

    def __init__(
        self, field: str | None = None, *, every: int | None = None, times: Value = None
    ) -> None:
        super().__init__(every, times)
        self.field = field

    def gauge(self, equation: BaseEquation, fields: Sequence[str]) -> Gauge:
        name, grid = choose(self.field or fields[0], fields, "field"), equation.grid
        if grid is None:
            raise SetupError(
                "Mass integrates over a grid, and there is none. Use Record(function)."
            )
        return Gauge(lambda t, state: operators.integral(grid, state[name]), (name,))


class Record(BaseRecord):
    """Any measurement: `function(t, state)` returns an array, from the fields on the grid."""

    def __init__(
        self,
        function: Callable[[Any, State], Value],
        *,
        every: int | None = None,
        times: Value = None,
    ) -> None:
        super().__init__(every, times)
        if not callable(function):
            raise SetupError(f"Record takes a function of (t, state), not {function!r}.")
        self.function = function

    def gauge(self, equation: BaseEquation, fields: Sequence[str]) -> Gauge:
        grid = equation.grid

        def measure(t: Value, state: State) -> ws.Tensor:
            on_grid = {k: state[k] if grid is None else grid.crop(state[k]) for k in fields}
            with at_time(t):
                return ws.asarray(self.function(t, on_grid))

        return Gauge(measure, tuple(fields))
