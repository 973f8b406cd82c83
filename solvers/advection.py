"""Transport by a velocity field: upwind and limited values on cell faces."""

from collections.abc import Callable, Sequence

import numpy as np

import wavesim as ws

from . import obstacles
from .boundaries import Faces
from .ghosts import pad, pad_material
from .mesh import Mesh
from .operators import expect_staggering, on_faces, total
from .values import choose
from .weights import as_flux, difference, sides, span, stencil_weights, sweep


def _van_leer(a: ws.Tensor, b: ws.Tensor) -> ws.Tensor:
    return 2 * a * (b / ws.where(a + b > 0, a + b, 1.0))


# Each takes the sizes of the slopes on a cell's two sides, which have the same sign.
LIMITERS: dict[str, Callable[[ws.Tensor, ws.Tensor], ws.Tensor]] = {
    "minmod": lambda a, b: ws.minimum(a, b),
    "van-leer": _van_leer,
    "mc": lambda a, b: ws.minimum(2 * ws.minimum(a, b), (a + b) / 2),
    "superbee": lambda a, b: ws.minimum(2 * ws.minimum(a, b), ws.maximum(a, b)),
}


def limited_slope(below: ws.Tensor, above: ws.Tensor, limiter: str) -> ws.Tensor:
    """The change across a cell that makes no new extremum, given the jumps to its neighbours."""
    size = LIMITERS[limiter](ws.abs(below), ws.abs(above))
    return (ws.sign(below) + ws.sign(above)) / 2 * size


def reconstruct(
    mesh: Mesh,
    field: ws.Tensor,
    axis: int,
    limiter: str | None,
    faces: Faces,
    factor: ws.Tensor | None = None,
) -> tuple[ws.Tensor, ws.Tensor]:
    """The values on each cell face as seen from below and from above, of `factor * field`."""
    choose(limiter, [None, *LIMITERS], "limiter")
    expect_staggering(mesh, field, axis, False)
    reach = 2 if limiter else mesh.order // 2
    padded = pad(mesh, field, {axis: reach}, faces)
    if factor is not None:
        padded = padded * pad_material(factor, axis, reach, faces)
    nearest = padded[span(axis, reach - 1, field.shape[axis] + reach + 1)]
    if limiter:
        half = limited_slope(*sides(difference(padded, axis), axis), limiter) / 2
        pair = sides(nearest + half, axis)[0], sides(nearest - half, axis)[1]
    else:
        stencil = as_flux(stencil_weights(range(-reach, reach), 1))
        below, above = sides(padded, axis)
        pair = sweep(below, stencil, axis), sweep(above, stencil[::-1], axis)
    if mesh.obstacles is None:
        return pair
    solid = obstacles.padded_solid(mesh, field.shape, axis, reach, faces)
    near_wall = np.lib.stride_tricks.sliding_window_view(solid, 2 * reach, axis).any(-1)
    below, above = sides(nearest, axis)
    return ws.where(near_wall, below, pair[0]), ws.where(near_wall, above, pair[1])


def advection(
    mesh: Mesh, field: ws.Tensor, velocity: Sequence[ws.Tensor], limiter: str | None, faces: Faces
) -> ws.Tensor:
    """`div(velocity * field)` from the fluxes through cell faces."""

    def along_axis(axis: int, speed: ws.Tensor) -> ws.Tensor:
        at_centres = bool(speed.shape) and not mesh.is_staggered(speed.shape, axis)
        face_speed = on_faces(mesh, speed, field.shape, axis, "arithmetic") if at_centres else speed
        if at_centres and not limiter:  # only the product's own reconstruction keeps the order
            factor = ws.broadcast_to(speed, field.shape)
            flux = ws.where(face_speed > 0, *reconstruct(mesh, field, axis, None, faces, factor))
        else:
            pair = reconstruct(mesh, field, axis, limiter, faces)
            flux = face_speed * ws.where(face_speed > 0, *pair)
        if mesh.obstacles is not None:
            below, above = sides(obstacles.padded_solid(mesh, field.shape, axis, 1, faces), axis)
            flux = ws.where(below | above, 0.0, flux)
        return difference(flux, axis) * (1 / mesh.spacing[axis])

    return total(along_axis(axis, speed) for axis, speed in enumerate(velocity))
