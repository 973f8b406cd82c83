"""The diffusion equation."""

from collections.abc import Sequence

import wavesim as ws

from .. import obstacles, operators
from ..boundaries import Faces
from ..grid import Grid
from ..integrators import Heun
from ..layers import rounded_rate
from ..sources import Injection, PointSource, add_patches, read_sources
from ..spectrum import DECAYING, Spectrum
from ..system import System
from ..values import NOT_NEGATIVE, State, Value, is_zero
from .base import BaseEquation, describe, expect_grid, needs_sponge_tuning, refuse_absorbing


class Diffusion(BaseEquation):
    """`u_t = div(diffusivity * grad(u)) - damping * u + source`, with state `u`.

    `diffusivity` and `damping` are scalars or fields, and the diffusivity may jump between
    materials. `source` is a scalar, a field, a function of time that gives either, a
    `PointSource`, or a list of `PointSource`s. The default integrator is `Heun`. For long runs on
    fine grids, `RKC` takes far longer steps.
    """

    grid: Grid
    fields = ("u",)
    follows_signals = True
    integrator = Heun()

    def __init__(
        self,
        grid: Grid,
        *,
        diffusivity: Value = 1.0,
        source: Value | PointSource | Sequence[PointSource] = None,
        damping: Value = 0.0,
    ) -> None:
        super().__init__(expect_grid(grid, "Diffusion"))
        refuse_absorbing(grid, "Diffusion")
        self.diffusivity, self.damping = (
            self.keep(diffusivity, "diffusivity"),
            self.keep(damping, "damping"),
        )
        self.points: tuple[PointSource, ...] = ()
        self.source: Value = 0.0
        listed = source if isinstance(source, list | tuple) else [source]
        if not listed or any(isinstance(item, PointSource) for item in listed):
            self.points = read_sources(grid, source)
        elif callable(source):
            self.source = source
        elif source is not None:
            self.source = self.keep(source, "source")
            grid.coefficient(self.source, "source")
        self._diffusivity()
        grid.coefficient(self.damping, "damping", NOT_NEGATIVE)

    def spectrum(self, t: Value, state: State) -> Spectrum:
        grid, diffusivity = self.grid, self._diffusivity()
        if diffusivity.shape:
            one = ws.ones((), dtype=grid.dtype)
            radius = operators.flux_divergence_radius(grid, self._conductances(diffusivity), one)
        else:
            radius = diffusivity * operators.laplacian_radius(grid)
        return Spectrum(radius, DECAYING, describe(grid, diffusivity=ws.max(diffusivity)))

    def system(self, dt: float, spectrum: Spectrum | None, state: State) -> System:
        grid, diffusivity = self.grid, self._diffusivity()
        conductances = self._conductances(diffusivity)
        injection = Injection(grid, self.points) if self.points else None
        steady = None if callable(self.source) else self._source_field(self.source)

        def rates(t: Value, fields: State) -> State:
            u, faces = fields["u"], grid.conditions()
            if diffusivity.shape:
                rate = operators.flux_divergence(grid, u, conductances, faces)
            else:
                rate = diffusivity * operators.laplacian(grid, u, faces)
            if not is_zero(self.source):
                source = self._source_field(self.source(t)) if steady is None else steady
                rate = obstacles.clear(grid, rate + source)
            if injection is not None:
                rate = add_patches(rate, [injection.patch(injection.strengths(t))])
            return {"u": rate}

        damping = self.damping
        if not is_zero(damping):
            damping = grid.extend(grid.coefficient(damping, "damping", NOT_NEGATIVE))
        crossing: list[Value] = [0.0] * grid.ndim
        if needs_sponge_tuning(grid):
            crossing = [rounded_rate(ws.max(diffusivity) / h**2, dt) for h in grid.spacing]
        return System(rates, self.sponge_damping({"u": damping}, crossing))

    def conditions(self, name: str) -> Faces | None:
        return self.grid.boundary

    def _diffusivity(self) -> ws.Tensor:
        grid = self.grid
        return grid.extend(grid.coefficient(self.diffusivity, "diffusivity", NOT_NEGATIVE))

    def _conductances(self, diffusivity: ws.Tensor) -> list[ws.Tensor]:
        grid = self.grid
        return [
            operators.on_faces(grid, diffusivity, grid.full_shape, axis, "harmonic")
            for axis in range(grid.ndim)
        ]

    def _source_field(self, source: Value) -> ws.Tensor:
        # Its values go unchecked here, which would cost a pass over the field in every step.
        return self.grid.extend(self.grid.coefficient(source, "source", rule=None))
