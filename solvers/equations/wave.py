"""The scalar wave equation."""

import math
from collections.abc import Iterator, Sequence

import wavesim as ws

from .. import obstacles, operators, weights
from ..boundaries import Faces
from ..ghosts import pad
from ..grid import Grid
from ..pml import Derivatives, Stretch
from ..sources import Patch, PointSource
from ..system import Force
from ..values import State, Value
from ..weights import difference, midpoint, span, sweep
from .waves import Forces, WaveEquation, scalar_derivatives


class Wave(WaveEquation):
    """`u_tt + damping * u_t = speed**2 * (laplacian(u) + sources)`, with state `u` and `ut`.

    `speed` and `damping` are scalars or fields. `max_speed` promises a bound on the speed, from
    which the step can be chosen while the speed is being differentiated or fitted.
    """

    def __init__(
        self,
        grid: Grid,
        *,
        speed: Value = 1.0,
        damping: Value = 0.0,
        sources: PointSource | Sequence[PointSource] = (),
        max_speed: float | None = None,
    ) -> None:
        super().__init__(
            grid,
            {"u": "ut"},
            speed=speed,
            damping=damping,
            sources={"u": sources},
            max_speed=max_speed,
        )

    def terms(self) -> tuple[Forces, State]:
        speed = self.grid.extend(self.checked_speed())
        return self._forces, {"u": speed * speed}

    def stretched(self) -> Derivatives:
        return scalar_derivatives(self.grid)

    def highest_frequency(self, speed: Value) -> Value:
        return ws.max(speed) * math.sqrt(operators.laplacian_radius(self.grid))

    def energy(self, state: State) -> ws.Tensor:
        """The integral of `(ut**2 / speed**2 + |grad u|**2) / 2`, in the form the scheme keeps."""
        grid, u, faces = self.grid, state["u"], self.grid.conditions()
        density = (state["ut"] / grid.extend(self.checked_speed())) ** 2
        for axis in range(grid.ndim):
            slope = operators.slope(grid, u, axis, faces, weights.staggered(1, 2))
            density += midpoint(slope * operators.laplacian_flux(grid, u, axis, faces), axis)
        return operators.integral(grid, density) / 2

    def _forces(self, state: State, stretch: Stretch) -> dict[str, Force]:
        grid, u, faces = self.grid, state["u"], self.grid.conditions()
        if grid.obstacles is None:
            patches = [p for k in range(grid.ndim) for p in self._in_layers(u, k, faces, stretch)]
            return {"u": Force(operators.laplacian(grid, u, faces), tuple(patches))}
        curvatures = []
        for axis, spacing in enumerate(grid.spacing):
            slope = stretch(f"slope {axis}", operators.laplacian_flux(grid, u, axis, faces))
            curvatures.append(stretch(f"curvature {axis}", difference(slope, axis) * (1 / spacing)))
        return {"u": Force(obstacles.clear(grid, operators.total(curvatures)))}

    def _in_layers(
        self, u: ws.Tensor, axis: int, faces: Faces, stretch: Stretch
    ) -> Iterator[Patch]:
        """What stretching adds to the Laplacian, worked out on the strips alone."""
        grid, strips = self.grid, stretch.pml.strips
        stencil = weights.curvature(grid.order, u.dtype)
        for inner, outer in zip(strips[f"slope {axis}"], strips[f"curvature {axis}"], strict=True):
            padded = pad(grid, u, {axis: grid.order // 2}, faces)
            window = padded[span(axis, outer.start, outer.stop + grid.order)]
            slope = sweep(window, weights.as_flux(stencil), axis)
            extra = difference(stretch.correction(inner, slope), axis)
            extra += stretch.correction(outer, sweep(window, stencil, axis) + extra)
            # Scaled last and as the Laplacian is, so that the two can cancel exactly.
            yield Patch(span(axis, outer.start, outer.stop), extra * grid.spacing[axis] ** -2)
