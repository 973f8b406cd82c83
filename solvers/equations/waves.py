"""What the wave equations share: their form, their layers, their sources and their step."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

import wavesim as ws

from .. import operators, pml
from ..boundaries import Absorbing, Faces, Sponge
from ..errors import SetupError
from ..grid import Grid
from ..integrators import Leapfrog
from ..layers import layers_of, rounded_rate, sponge_rates
from ..sources import Injection, PointSource, read_sources, warn_if_unresolved
from ..spectrum import OSCILLATING, Spectrum
from ..system import Force, System, WaveSystem
from ..values import NOT_NEGATIVE, POSITIVE, State, Value, as_tensor, is_zero, number, require
from .base import BaseEquation, describe, expect_grid

# Damping the velocity alone reflects as it sets in. This share of a sponge's default strength
# gives the least echo from three wavelengths.
_SPONGE_SHARE = 0.81

Forces = Callable[[State, pml.Stretch], Mapping[str, Force]]


class WaveEquation(BaseEquation):
    """`u_tt + damping * u_t = gain * (force(u) + sources)`, for the fields in `velocities`.

    A subclass gives the forces and gains, names the derivatives that an absorbing layer
    stretches, and bounds the frequency. `speed` is that of its fastest kind of wave.
    """

    grid: Grid
    integrator = Leapfrog()
    speed_name = "speed"
    way_out = "Pass dt, or max_speed= to the equation."

    def __init__(
        self,
        grid: Grid,
        velocities: Mapping[str, str],
        *,
        speed: Value,
        damping: Value,
        sources: Mapping[str, PointSource | Sequence[PointSource]],
        max_speed: float | None,
    ) -> None:
        super().__init__(expect_grid(grid, type(self).__name__))
        self.velocities = dict(velocities)
        self.fields = (*velocities, *velocities.values())
        self.speed, self.damping = self.keep(speed, self.speed_name), self.keep(damping, "damping")
        self.max_speed = None if max_speed is None else number(max_speed, "max_speed", POSITIVE)
        self.sources = {name: read_sources(grid, given) for name, given in sources.items()}
        if any(isinstance(s, Sponge) and s.toward for *_, s in layers_of(grid, Sponge)):
            raise SetupError("A wave equation's sponge only slows the motion. Leave toward= out.")
        grid.coefficient(self.damping, "damping", NOT_NEGATIVE)
        self.checked_speed()
        everything = [source for group in self.sources.values() for source in group]
        warn_if_unresolved(grid, everything, self.slowest_speed())

    @abstractmethod
    def terms(self) -> tuple[Forces, State]:
        """The function that gives the forces, and each field's gain."""

    @abstractmethod
    def stretched(self) -> pml.Derivatives:
        """The derivatives that the forces pass through their `Stretch`."""

    @abstractmethod
    def highest_frequency(self, speed: Value) -> Value:
        """A bound on the angular frequency of any mode, if the speed is at most `speed`."""

    def slowest_speed(self) -> ws.Tensor:
        """The speed of the slowest kind of wave."""
        return self.checked_speed()

    def checked_speed(self) -> ws.Tensor:
        """The speed on the grid."""
        speed = self.grid.coefficient(self.speed, self.speed_name, POSITIVE)
        if self.max_speed is None:
            return speed
        top = ws.max(ws.stop_gradient(speed))
        message = (
            f"The speed reaches {{:.8g}}, above max_speed={self.max_speed:g}. Raise max_speed, "
            "or bound a speed that is being fitted."
        )
        return require(speed, top <= self.max_speed, message, top, error=SetupError)

    def spectrum(self, t: Value, state: State) -> Spectrum:
        speed = self.max_speed or self.checked_speed()
        memory: list[complex] = []
        for *_, layer in layers_of(self.grid, Absorbing):
            decay = 0.6 * pml.peak_absorption(layer.cells)  # as a share of the highest frequency
            memory += [complex(-decay, 0), complex(-decay, 1)]
        damping = ws.peek(ws.min(as_tensor(self.damping, self.grid.dtype)))
        details = describe(self.grid, speed=ws.max(speed))
        return Spectrum(
            self.highest_frequency(speed),
            OSCILLATING,
            details,
            memory=tuple(dict.fromkeys(memory)),
            decay=0.0 if damping is None else float(damping) / 2,
        )

    def system(self, dt: float, spectrum: Spectrum | None, state: State) -> System:
        grid, (forces, gains) = self.grid, self.terms()
        crossing: list[Value] = []
        if grid.full_shape != grid.shape:
            top = self.max_speed or ws.max(ws.stop_gradient(self.checked_speed()))
            crossing = [rounded_rate(top / h, dt) for h in grid.spacing]
        return WaveSystem(
            velocities=self.velocities,
            forces=forces,
            gains=gains,
            damping={name: self._damping(name, crossing) for name in self.velocities},
            injections={
                name: Injection(
                    grid,
                    sources,
                    self.staggering.get(name, ()),
                    mirrored=self.conditions(name) is not None,
                )
                for name, sources in self.sources.items()
                if sources
            },
            pml=pml.Pml(grid, self.stretched(), crossing),
        )

    def conditions(self, name: str) -> Faces | None:
        return self.grid.boundary

    def memory_shapes(self) -> dict[str, tuple[int, ...]]:
        return pml.memory_shapes(self.grid, self.stretched())

    def into_layers(self, name: str, field: ws.Tensor) -> ws.Tensor:
        # Layers start at rest: whatever started inside one would never be absorbed.
        grid = self.grid
        return field if grid.full_shape == grid.shape else ws.pad(field, grid.layers)

    def _damping(self, name: str, crossing_rates: list[Value]) -> Value:
        grid, staggering, rate = self.grid, self.staggering.get(name, ()), self.damping
        if not is_zero(rate):
            rate = grid.extend(grid.coefficient(rate, "damping", NOT_NEGATIVE))
            if staggering and rate.shape:
                rate = ws.broadcast_to(rate, grid.full_shape)
            for axis in staggering:
                rate = operators.on_faces(grid, rate, rate.shape, axis, "arithmetic")
        gentler = [_SPONGE_SHARE * crossing for crossing in crossing_rates]
        for _, sponge in sponge_rates(grid, gentler, staggering):
            rate = rate + 2 * sponge  # on the velocity alone, damping takes twice as long
        return rate


def scalar_derivatives(grid: Grid) -> pml.Derivatives:
    """The stretched derivatives of `div(grad(u))`: a "slope" and a "curvature" for each axis."""
    slopes = {f"slope {axis}": (axis, (axis,)) for axis in range(grid.ndim)}
    return slopes | {f"curvature {axis}": (axis, ()) for axis in range(grid.ndim)}


def cell_density(grid: Grid, density: Value) -> ws.Tensor:
    """A medium's density, checked and continued into the layers."""
    return grid.extend(grid.coefficient(density, "density", POSITIVE))


def face_densities(grid: Grid, density: Value) -> list[ws.Tensor]:
    """The same on the cell faces of each axis."""
    cells = cell_density(grid, density)
    return [
        operators.on_faces(grid, cells, grid.full_shape, k, "arithmetic") for k in range(grid.ndim)
    ]
