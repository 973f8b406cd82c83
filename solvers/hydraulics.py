"""How shallow water crosses the cell faces along one axis.

Limited slopes give the water on both sides of each face. Lowering both to the higher bed (the
hydrostatic reconstruction of Audusse and others, 2004) keeps a lake at rest and depths positive,
and the HLL flux then captures bores.
"""

from typing import NamedTuple

import numpy as np

import wavesim as ws

from . import obstacles
from .advection import limited_slope
from .boundaries import Condition, Dirichlet, Faces, IncidentWave, Periodic
from .ghosts import pad_material, spread
from .mesh import Mesh
from .values import Value, as_tensor
from .weights import along, difference, sides, span

type Column = list[ws.Tensor]
"""The depth, the surface's height, and the velocities along and across the axis."""

_GHOSTS = 2
_LIMITER = "mc"


class Water(NamedTuple):
    """What stays the same through a run. Water thinner than `film` hardly moves."""

    mesh: Mesh
    bed: ws.Tensor
    gravity: ws.Tensor
    film: float

    def wave_speed(self, depth: Value) -> ws.Tensor:
        """The speed of long waves. It stays above zero, so its slope is finite on a dry bed."""
        return ws.sqrt(self.gravity * ws.maximum(depth, self.film))


def top_speed(water: Water, column: Column, axis: int, faces: Faces) -> ws.Tensor:
    """The speed along `axis` of the fastest wave, counting those that a boundary sends in."""
    depth, _, velocity, _ = _with_ghosts(water, column, axis, faces)
    return ws.max(ws.abs(velocity) + water.wave_speed(depth))


def rates(water: Water, column: Column, axis: int, faces: Faces) -> list[ws.Tensor]:
    """What flow along `axis` adds to the rates of the depth and of each velocity's discharge."""
    mesh, padded = water.mesh, _with_ghosts(water, column, axis, faces)
    halves = [limited_slope(*sides(difference(x, axis), axis), _LIMITER) / 2 for x in padded]
    if mesh.obstacles is not None:
        solid = obstacles.padded_solid(mesh, mesh.full_shape, axis, _GHOSTS, faces)
        near_wall = np.lib.stride_tricks.sliding_window_view(solid, 3, axis).any(-1)
        halves = [ws.where(near_wall, 0.0, half) for half in halves]
    inner = span(axis, 1, -1)
    below = [sides(x[inner] + half, axis)[0] for x, half in zip(padded, halves, strict=True)]
    above = [sides(x[inner] - half, axis)[1] for x, half in zip(padded, halves, strict=True)]
    if mesh.obstacles is not None:
        solid_below, solid_above = sides(solid[inner], axis)
        below, above = _mirrored(solid_below, above, below), _mirrored(solid_above, below, above)

    mass, push_below, push_above = _fluxes(water, below, above)
    tilt = 2 * water.gravity * column[0] * halves[1][inner]
    losses = [
        difference(mass, axis),
        sides(push_below, axis)[1] - sides(push_above, axis)[0] + tilt,
    ]
    losses.append(difference(mass * ws.where(mass > 0, below[3], above[3]), axis))
    return [loss * (-1 / mesh.spacing[axis]) for loss in losses]


def _fluxes(water: Water, below: Column, above: Column) -> tuple[ws.Tensor, ws.Tensor, ws.Tensor]:
    """The flux of mass, and that of momentum less the still water's pressure on either side."""
    rise = (above[1] - above[0]) - (below[1] - below[0])
    h0 = ws.maximum(below[0] - ws.maximum(rise, 0.0), 0.0)
    h1 = ws.maximum(above[0] + ws.minimum(rise, 0.0), 0.0)
    u0, u1, c0, c1 = below[2], above[2], water.wave_speed(h0), water.wave_speed(h1)
    slow = ws.minimum(ws.minimum(u0 - c0, u1 - c1), 0.0)
    fast = ws.maximum(ws.maximum(u0 + c0, u1 + c1), 0.0)
    share = fast / (fast - slow)
    from_below, from_above = share * h0 * (u0 - slow), (1 - share) * h1 * (u1 - fast)
    carried = from_below * u0 + from_above * u1
    pressure_jump = water.gravity / 2 * (h1 - h0) * (h1 + h0)
    return (
        from_below + from_above,
        carried + (1 - share) * pressure_jump,
        carried - share * pressure_jump,
    )


def _mirrored(wall: np.ndarray, image: Column, column: Column) -> Column:
    reflected = [*image[:2], -image[2], image[3]]
    return [ws.where(wall, new, old) for new, old in zip(reflected, column, strict=True)]


def _with_ghosts(water: Water, column: Column, axis: int, faces: Faces) -> Column:
    mesh, padded = water.mesh, [pad_material(x, axis, _GHOSTS, faces) for x in column]
    if isinstance(faces[axis][0], Periodic):
        return padded
    cells = mesh.full_shape[axis]
    cell = along(np.arange(-_GHOSTS, cells + _GHOSTS), axis, mesh.ndim)
    padded[2] = padded[2] * (1 - 2 * (cell // cells % 2)).astype(mesh.dtype)  # a wall turns it back
    for side, outside in enumerate((cell < 0, cell >= cells)):
        if isinstance(faces[axis][side], Dirichlet | IncidentWave):
            face = spread(mesh, faces, axis, side, mesh.margins(mesh.full_shape), mesh.dtype)
            where = span(axis, -1, None) if side else span(axis, 0, 1)
            bed = ws.broadcast_to(water.bed, mesh.full_shape)[where]
            ghosts = _open_water(water, face, 2 * side - 1, bed, [x[where] for x in column])
            padded = [ws.where(outside, new, old) for new, old in zip(ghosts, padded, strict=True)]
    return padded


def _open_water(
    water: Water, face: Condition, outward: int, bed: ws.Tensor, edge: Column
) -> Column:
    """The water beyond an open face, from the Riemann invariants."""
    surface = as_tensor(face.value, bed.dtype)
    if isinstance(face, IncidentWave):
        still = as_tensor(face.level, bed.dtype) - bed
        depth = ws.maximum(still + surface, 0.0)
        outflow = 2 * (water.wave_speed(still) - water.wave_speed(depth))
    else:
        depth = ws.maximum(surface - bed, 0.0)
        speed = water.wave_speed(depth)
        outflow = outward * edge[2] + 2 * (water.wave_speed(edge[0]) - speed)
        outflow = ws.maximum(outflow, -speed)  # a level alone cannot drive a supercritical inflow
    return [depth, depth + bed, outward * outflow, edge[3]]
