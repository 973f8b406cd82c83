"""The shallow water equations, by finite volumes."""

from typing import Any

import wavesim as ws

from .. import hydraulics, obstacles, operators
from ..boundaries import Dirichlet, IncidentWave, Periodic, face_name, is_even
from ..errors import SetupError
from ..grid import Grid
from ..hydraulics import Column, Water
from ..integrators import Heun
from ..layers import LAYERS, rounded_rate
from ..spectrum import DECAYING, Spectrum
from ..system import System
from ..values import NOT_NEGATIVE, POSITIVE, State, Value, as_tensor, checked, is_zero
from .base import BaseEquation, describe, expect_grid, refuse_absorbing

_FILM = 1e-6  # of a cell's width: thinner water comes to rest, or its velocity would be 0 / 0
_REST = "resting depth"


class ShallowWater(BaseEquation):
    """Water of depth `h` and discharges `hu` and `hv`, over a bed of height `bed`.

    The surface is at `bed + h`, and dry cells have `h = 0`. `friction` is Manning's coefficient,
    a scalar or a field. In 1-D, `hv` flows across the axis and is only carried along. The scheme
    is second order whatever the grid's order. It captures bores, conserves mass and leaves a lake
    at rest.

    `Neumann(0.0)` and obstacles are walls. `Dirichlet(level)` holds the surface at a level, and
    `IncidentWave` sends a wave in while others leave. A `Sponge` relaxes toward the initial depth.
    """

    grid: Grid
    fields = ("h", "hu", "hv")
    integrator = Heun()
    needs_state = watch_limit = True
    margin = 0.4  # a front on a dry bed runs twice as fast as any wave in the water behind it

    def __init__(
        self, grid: Grid, *, bed: Value = 0.0, gravity: Value = 9.81, friction: Value = 0.0
    ) -> None:
        super().__init__(expect_grid(grid, "ShallowWater"))
        if grid.ndim > 2:
            raise SetupError(
                "ShallowWater averages over depth, so its grid has 1 or 2 axes, not 3."
            )
        _check_boundaries(grid)
        self.bed, self.gravity = self.keep(bed, "bed"), self.keep(gravity, "gravity")
        self.friction = self.keep(friction, "friction")
        self._film = _FILM * min(grid.spacing)
        self._water()
        grid.coefficient(self.friction, "friction", NOT_NEGATIVE)

    def initial_state(self, initial: Any) -> State:
        if initial is None:
            raise SetupError('ShallowWater needs an initial depth, as in run({"h": 1.0}, ...).')
        state = super().initial_state(initial)
        given = self._by_name(initial)
        if LAYERS not in given:
            state["h"] = checked(state["h"], "The initial 'h'", NOT_NEGATIVE)
            state |= dict.fromkeys(self.memory_shapes(), state["h"])
        return state

    def memory_shapes(self) -> dict[str, tuple[int, ...]]:
        # Carried with the layers, so that a run that goes on relaxes toward the same depth.
        return {} if self.grid.full_shape == self.grid.shape else {_REST: self.grid.full_shape}

    @ws.dry_run()
    def spectrum(self, t: Value, state: State) -> Spectrum:
        water, faces = self._water(), self.grid.conditions(t=t)
        crossing = [
            hydraulics.top_speed(water, self._column(state, water, axis), axis, faces) / spacing
            for axis, spacing in enumerate(self.grid.spacing)
        ]
        details = describe(self.grid, depth=ws.max(state["h"]))
        return Spectrum(2 * operators.total(crossing), DECAYING, details)

    def system(self, dt: float, spectrum: Spectrum | None, state: State) -> System:
        grid, water, discharges = self.grid, self._water(), self.fields[1:]
        roughness = grid.extend(grid.coefficient(self.friction, "friction", NOT_NEGATIVE))
        drag = water.gravity * roughness**2

        def rates(t: Value, fields: State) -> State:
            faces, terms = grid.conditions(), {name: list[ws.Tensor]() for name in self.fields}
            for axis in range(grid.ndim):
                changes = hydraulics.rates(water, self._column(fields, water, axis), axis, faces)
                for name, change in zip(("h", *self._along(axis)), changes, strict=True):
                    terms[name].append(change)
            result = {k: obstacles.clear(grid, operators.total(v)) for k, v in terms.items()}
            return result | {name: ws.zeros_like(fields[name]) for name in self.memory_shapes()}

        def settle(fields: State, duration: Value) -> State:
            h = ws.where(fields["h"] < 0, 0.0, fields["h"])
            wet = ws.maximum(h, water.film)
            kept = h / wet
            if not is_zero(self.friction):  # exact for friction alone, so never unstable
                flow = ws.sqrt(operators.total((fields[name] / wet) ** 2 for name in discharges))
                kept = kept / (1 + duration * drag * flow * wet ** (-4 / 3))
            return fields | {"h": h} | {name: kept * fields[name] for name in discharges}

        if _REST not in state:
            return System(rates, settle=settle)
        speed = water.wave_speed(ws.max(state[_REST]))
        crossing: list[Value] = [rounded_rate(speed / h, dt) for h in grid.spacing]
        own = dict.fromkeys(self.fields, 0.0)
        return System(rates, self.sponge_damping(own, crossing, {"h": state[_REST]}), settle)

    def energy(self, state: State) -> ws.Tensor:
        """The integral of `h * (|velocity|**2 / 2 + gravity * (bed + h / 2))`."""
        water, h = self._water(), state["h"]
        squares = operators.total(state[name] ** 2 for name in self.fields[1:])
        kinetic = squares / (2 * ws.maximum(h, water.film))
        return operators.integral(self.grid, kinetic + water.gravity * h * (water.bed + h / 2))

    def _water(self) -> Water:
        grid = self.grid
        gravity = checked(as_tensor(self.gravity, grid.dtype), "gravity", POSITIVE)
        if gravity.shape:
            raise SetupError(f"gravity must be a single number, not of shape {gravity.shape}.")
        return Water(grid, grid.extend(grid.coefficient(self.bed, "bed")), gravity, self._film)

    def _along(self, axis: int) -> tuple[str, ...]:
        """The discharges, with the one along `axis` first."""
        return self.fields[1:][:: -1 if axis else 1]

    def _column(self, state: State, water: Water, axis: int) -> Column:
        h = state["h"]
        per_depth = 1 / ws.maximum(h, water.film)
        return [h, h + water.bed, *(state[name] * per_depth for name in self._along(axis))]


def _check_boundaries(grid: Grid) -> None:
    refuse_absorbing(grid, "ShallowWater")
    for axis, pair in enumerate(grid.boundary):
        for side, face in enumerate(pair):
            if not (is_even(face) or isinstance(face, Periodic | Dirichlet | IncidentWave)):
                raise SetupError(
                    f"ShallowWater cannot have {face!r} at {face_name(axis, side)}. The choices "
                    'are Neumann(0.0) for a wall, "periodic", Dirichlet(level), '
                    "IncidentWave(height, level=) and Sponge(cells)."
                )
    if not is_even(grid.obstacle_boundary):
        raise SetupError("In ShallowWater an obstacle is a wall. Leave obstacle_boundary out.")
