"""Waves in an isotropic solid."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

import wavesim as ws

from .. import operators, pml, weights
from ..boundaries import AXES, Condition, Dirichlet, Faces, Layer, Neumann, Periodic, face_name
from ..errors import SetupError
from ..ghosts import pad
from ..grid import Grid
from ..pml import Derivatives, Stretch
from ..sources import PointSource
from ..system import Force
from ..values import NOT_NEGATIVE, POSITIVE, State, Value, choose, is_zero, require
from ..weights import along, sweep
from .base import expect_grid
from .waves import Forces, WaveEquation, cell_density, face_densities

Derivative = Callable[[ws.Tensor, int, int], ws.Tensor]
"""The derivative of component `i` along axis `j`, as `derivative(field, i, j)`."""

Symmetric = dict[tuple[int, int], ws.Tensor]


class _Moduli(NamedTuple):
    """Lamé's constants at cell centres, and the shear modulus on the edges of each two axes."""

    lame: ws.Tensor
    shear: ws.Tensor
    edges: Symmetric


class Elastic(WaveEquation):
    """`density * (u_tt + damping * u_t) = div(stress) + sources`, for the displacement `u`.

    The state is `ux`, `uy`, `uz` and their rates `uxt`, `uyt`, `uzt`, as far as the grid has
    axes. Each lies on the cell faces of its own axis, where it has one more sample. `s_speed` is
    zero in a fluid. `sources` holds point forces by component, as in `{"uy": PointSource(...)}`.

    `Neumann(0.0)` is a free surface, `Neumann(value)` one under that normal stress, and
    `Dirichlet(0.0)` a clamped wall. `max_speed` bounds `p_speed`, as for `Wave`.

    An exact `Absorbing` layer amplifies some waves that a plate or a slow stratum guides into it.
    With `multiaxial` it damps them, but returns about 2% of an oblique wave. By default that is
    on wherever waves could be guided: in a plate, or if a speed or the density is a field.
    """

    speed_name = "p_speed"

    def __init__(
        self,
        grid: Grid,
        *,
        p_speed: Value,
        s_speed: Value,
        density: Value = 1.0,
        damping: Value = 0.0,
        sources: Mapping[str, PointSource | Sequence[PointSource]] | None = None,
        max_speed: float | None = None,
        multiaxial: bool | None = None,
    ) -> None:
        self.grid = expect_grid(grid, "Elastic")
        _check_boundaries(grid)
        self.components = [f"u{name}" for name in AXES[: grid.ndim]]
        if not isinstance(sources, Mapping | None):
            raise SetupError('Elastic takes its forces by component, as in sources={"ux": ...}.')
        for name in sources or {}:
            choose(name, self.components, "component for a source")
        self.staggering = {
            name + rate: (axis,) for axis, name in enumerate(self.components) for rate in ("", "t")
        }
        plate = any(all(isinstance(f, Neumann | Dirichlet) for f in pair) for pair in grid.boundary)
        self.s_speed, self.density = self.keep(s_speed, "s_speed"), self.keep(density, "density")
        grid.coefficient(self.density, "density", POSITIVE)
        # Judged by shapes alone, so that differentiating or compiling never changes the layer.
        medium = self.keep(p_speed, "p_speed"), self.s_speed, self.density
        self.multiaxial = (
            (plate or any(map(ws.shape, medium))) if multiaxial is None else multiaxial
        )
        super().__init__(
            grid,
            {name: f"{name}t" for name in self.components},
            speed=p_speed,
            damping=damping,
            sources=sources or {},
            max_speed=max_speed,
        )

    def terms(self) -> tuple[Forces, State]:
        moduli = self._moduli(self.checked_speed(), self._s_speed())

        def forces(state: State, stretch: Stretch) -> dict[str, Force]:
            strain, divergence = self._derivatives()
            stress = _stress(
                [state[name] for name in self.components],
                moduli,
                lambda field, i, j: stretch(f"strain {i}{j}", strain(field, i, j)),
            )
            totals = self._divergence(
                stress, lambda field, i, j: stretch(f"stress {i}{j}", divergence(field, i, j))
            )
            return dict(zip(self.components, map(Force, totals), strict=True))

        densities = enumerate(
            zip(self.components, face_densities(self.grid, self.density), strict=True)
        )
        return forces, {name: self._mobile(axis) / density for axis, (name, density) in densities}

    def stretched(self) -> Derivatives:
        pairs = list(itertools.product(range(self.grid.ndim), repeat=2))
        strains = {f"strain {i}{j}": (j, () if i == j else (i, j)) for i, j in pairs}
        derivatives = strains | {f"stress {i}{j}": (j, (i,)) for i, j in pairs}
        return pml.multiaxial(self.grid, derivatives) if self.multiaxial else derivatives

    def highest_frequency(self, speed: Value) -> Value:
        if self.max_speed is None:
            return self._frequency_bound(self._moduli(speed, self._s_speed()))
        # The shear speed may be unknown too, so take the worse of a fluid and a stiff solid.
        fluid, solid = (self._moduli(speed, share * speed) for share in (0.0, math.sqrt(0.5)))
        return ws.maximum(self._frequency_bound(fluid), self._frequency_bound(solid))

    def slowest_speed(self) -> ws.Tensor:
        s_speed, p_speed = self._s_speed(), self.checked_speed()
        return p_speed if self.grid.ndim == 1 else ws.where(s_speed > 0, s_speed, p_speed)

    def conditions(self, name: str) -> Faces | None:
        return None  # at a free surface no component is symmetric

    def into_layers(self, name: str, field: ws.Tensor) -> ws.Tensor:
        return super().into_layers(name, field) * self._mobile(*self.staggering[name])

    def energy(self, state: State) -> ws.Tensor:
        """The integral of `(density * |u_t|**2 + stress : strain) / 2`."""
        u, (strain, _) = [state[name] for name in self.components], self._derivatives()
        stress = _stress(u, self._moduli(self.checked_speed(), self._s_speed()), strain)
        parts = [part * strain(u[i], i, j) for (i, j), part in stress.items()]
        for velocity, density in zip(
            self.velocities.values(), face_densities(self.grid, self.density), strict=True
        ):
            parts.append(density * state[velocity] ** 2)
        return operators.total(operators.integral(self.grid, part) for part in parts) / 2

    def _s_speed(self) -> ws.Tensor:
        s_speed = self.grid.coefficient(self.s_speed, "s_speed", NOT_NEGATIVE)
        ratio = ws.max(ws.stop_gradient(s_speed / self.checked_speed()))
        message = "s_speed reaches {:.3g} of p_speed, but in a solid it stays below 0.866."
        return require(s_speed, ratio < math.sqrt(0.75), message, ratio, error=SetupError)

    def _moduli(self, p_speed: Value, s_speed: Value) -> _Moduli:
        grid, density = self.grid, cell_density(self.grid, self.density)
        shear, edges = density * grid.extend(s_speed) ** 2, {}
        for i, j in itertools.combinations(range(grid.ndim), 2):
            mean = operators.on_faces(grid, shear, grid.full_shape, i, "harmonic")
            mean = operators.on_faces(grid, mean, grid.shape_of((i,), full=True), j, "harmonic")
            edges[i, j] = mean * self._away_from(_is_free, i) * self._away_from(_is_free, j)
        return _Moduli(density * grid.extend(p_speed) ** 2 - 2 * shear, shear, edges)

    def _mobile(self, axis: int) -> Value:
        return self._away_from(_is_clamped, axis)

    def _away_from(self, kind: Callable[[Condition], bool], axis: int) -> Value:
        """One on the cell faces of `axis`, but zero on a boundary of this kind."""
        grid, ends = self.grid, [not kind(face) for face in self.grid.boundary[axis]]
        if all(ends):
            return 1.0
        mask = np.ones(grid.full_shape[axis] + 1, grid.dtype)
        mask[[0, -1]] = ends
        return ws.asarray(along(mask, axis, grid.ndim))

    def _derivatives(self) -> tuple[Derivative, Derivative]:
        """Those of displacement and of stress. Each is minus the transpose of the other."""
        grid, faces = self.grid, self.grid.conditions()
        sliding = _translated(faces, lambda face: Neumann(), Dirichlet())
        normal = _translated(faces, lambda face: Dirichlet().with_value(face.value), Neumann())

        def strain(field: ws.Tensor, i: int, j: int) -> ws.Tensor:
            if i == j:
                return operators.to_centres(grid, field, j, normal)
            return operators.to_faces(grid, field, j, sliding)

        def divergence(field: ws.Tensor, i: int, j: int) -> ws.Tensor:
            if i == j:
                return operators.to_faces(grid, field, j, normal)
            return operators.to_centres(grid, field, j, sliding)

        return strain, divergence

    def _divergence(self, stress: Symmetric, derivative: Derivative) -> list[ws.Tensor]:
        axes = range(self.grid.ndim)
        return [operators.total(derivative(stress[i, j], i, j) for j in axes) for i in axes]

    def _frequency_bound(self, moduli: _Moduli) -> ws.Tensor:
        """The most that the forces, with every sign made positive, amplify the finest P wave."""
        grid, densities = self.grid, face_densities(self.grid, self.density)
        stencil = np.abs(weights.staggered(1, grid.order))
        mirrors = _translated(grid.boundary, lambda face: Neumann(), Neumann())

        def derivative(field: ws.Tensor, i: int, j: int) -> ws.Tensor:
            width = grid.order // 2 - grid.is_staggered(field.shape, j)
            return sweep(pad(grid, field, {j: width}, mirrors), stencil, j) / grid.spacing[j]

        trial = [
            ws.broadcast_to(density**-0.5 / grid.spacing[i], grid.shape_of((i,), full=True))
            for i, density in enumerate(densities)
        ]
        stress = _stress(trial, moduli._replace(lame=ws.abs(moduli.lame)), derivative)
        rows = zip(self._divergence(stress, derivative), densities, trial, strict=True)
        return ws.sqrt(ws.max(ws.stack([ws.max(f / (density * u)) for f, density, u in rows])))


def _stress(u: Sequence[ws.Tensor], moduli: _Moduli, derivative: Derivative) -> Symmetric:
    stretches = [derivative(component, i, i) for i, component in enumerate(u)]
    pressure = moduli.lame * operators.total(stretches)
    stress = {(i, i): pressure + 2 * moduli.shear * own for i, own in enumerate(stretches)}
    for (i, j), shear in moduli.edges.items():
        stress[i, j] = stress[j, i] = shear * (derivative(u[i], i, j) + derivative(u[j], j, i))
    return stress


def _is_free(face: Condition) -> bool:
    return isinstance(face, Neumann)


def _is_clamped(face: Condition) -> bool:
    return isinstance(face, Dirichlet | Layer)


def _translated(faces: Faces, free: Callable[[Condition], Condition], clamped: Condition) -> Faces:
    """The conditions on one scalar, given what they are at a free and at a clamped face."""

    def one(face: Condition) -> Condition:
        return free(face) if _is_free(face) else clamped if _is_clamped(face) else face

    return tuple((one(low), one(high)) for low, high in faces)


def _check_boundaries(grid: Grid) -> None:
    if grid.obstacles is not None:
        raise SetupError(
            "Elastic takes no obstacles. For a cavity, give its cells s_speed=0 and a low density."
        )
    for axis, side in np.ndindex(grid.ndim, 2):
        face = grid.boundary[axis][side]
        if not (
            isinstance(face, Neumann | Periodic) or (_is_clamped(face) and is_zero(face.value))
        ):
            raise SetupError(
                f"Elastic cannot have {face!r} at {face_name(axis, side)}. The choices are "
                "Neumann(stress) for a free surface, Dirichlet(0.0) for a clamped wall, "
                '"periodic", Absorbing(cells) and Sponge(cells).'
            )
