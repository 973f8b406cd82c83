"""Sound in a medium whose density varies."""

from collections.abc import Sequence

import wavesim as ws

from .. import operators
from ..grid import Grid
from ..pml import Derivatives, Stretch
from ..sources import PointSource
from ..system import Force
from ..values import POSITIVE, State, Value
from ..weights import midpoint
from .waves import Forces, WaveEquation, cell_density, face_densities, scalar_derivatives


class Acoustic(WaveEquation):
    """`p_tt + damping * p_t = density * speed**2 * (div(grad(p) / density) + sources)`.

    The state is the pressure `p` and its rate `pt`. A source's signal is the acceleration of the
    volume that it injects, so in 3-D the pressure is `density * signal(t - r / speed) / (4 pi r)`.
    `Dirichlet(0.0)` is a free surface and `Neumann(0.0)` a rigid wall. The rest is as for `Wave`.
    """

    def __init__(
        self,
        grid: Grid,
        *,
        speed: Value,
        density: Value = 1.0,
        damping: Value = 0.0,
        sources: PointSource | Sequence[PointSource] = (),
        max_speed: float | None = None,
    ) -> None:
        super().__init__(
            grid,
            {"p": "pt"},
            speed=speed,
            damping=damping,
            sources={"p": sources},
            max_speed=max_speed,
        )
        self.density = self.keep(density, "density")
        grid.coefficient(self.density, "density", POSITIVE)

    def terms(self) -> tuple[Forces, State]:
        grid, buoyancies = self.grid, self._buoyancies()

        def forces(state: State, stretch: Stretch) -> dict[str, Force]:
            faces, terms = grid.conditions(), []
            for axis, buoyancy in enumerate(buoyancies):
                slope = stretch(f"slope {axis}", operators.to_faces(grid, state["p"], axis, faces))
                term = operators.to_centres(grid, buoyancy * slope, axis, faces)
                terms.append(stretch(f"curvature {axis}", term))
            return {"p": Force(operators.total(terms))}

        return forces, {"p": self._modulus(self.checked_speed())}

    def stretched(self) -> Derivatives:
        return scalar_derivatives(self.grid)

    def highest_frequency(self, speed: Value) -> Value:
        gain = ws.sqrt(self._modulus(speed))
        return ws.sqrt(operators.flux_divergence_radius(self.grid, self._buoyancies(), gain))

    def energy(self, state: State) -> ws.Tensor:
        """The integral of `(pt**2 / speed**2 + |grad p|**2) / (2 * density)`."""
        grid, faces = self.grid, self.grid.conditions()
        density = state["pt"] ** 2 / self._modulus(self.checked_speed())
        for axis, buoyancy in enumerate(self._buoyancies()):
            slope = operators.to_faces(grid, state["p"], axis, faces)
            density += midpoint(buoyancy * slope * slope, axis)
        return operators.integral(grid, density) / 2

    def _modulus(self, speed: Value) -> ws.Tensor:
        return cell_density(self.grid, self.density) * self.grid.extend(speed) ** 2

    def _buoyancies(self) -> list[ws.Tensor]:
        return [1 / density for density in face_densities(self.grid, self.density)]
