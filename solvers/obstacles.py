"""Differences that stop at obstacles.

A wall lies on the face between an open cell and a solid one, and mirrors the field as a boundary
of the grid does. A wide stencil is a polynomial in the three-point second difference, so repeating
the two-point difference that knows the walls gives every order, with no leak through a thin wall.
"""

import numpy as np

import wavesim as ws

from .boundaries import Condition, Faces, is_even
from .ghosts import ghost, material_mode, pad
from .mesh import Mesh
from .weights import as_flux, difference, sides


def clear(mesh: Mesh, field: ws.Tensor) -> ws.Tensor:
    """Zero a field at cell centres inside the obstacles."""
    if mesh.obstacles is None or field.shape not in (mesh.shape, mesh.full_shape):
        return field
    return ws.where(mesh.solid(field.shape), 0.0, field)


def padded_solid(
    mesh: Mesh, shape: tuple[int, ...], axis: int, width: int, faces: Faces
) -> np.ndarray:
    """The obstacles, with `width` ghosts along `axis`."""
    widths = [(width, width) if k == axis else (0, 0) for k in range(mesh.ndim)]
    return np.pad(mesh.solid(shape), widths, mode=material_mode(faces, axis))


def neighbours(
    mesh: Mesh, field: ws.Tensor, axis: int, faces: Faces, wall: Condition
) -> tuple[ws.Tensor, ws.Tensor]:
    """The values below and above each cell face, with ghosts in the place of solid cells."""
    solid_below, solid_above = sides(padded_solid(mesh, field.shape, axis, 1, faces), axis)
    below, above = sides(pad(mesh, field, {axis: 1}, faces), axis)
    spacing = ws.asarray(mesh.spacing[axis], dtype=field.dtype)
    return (
        ws.where(solid_below, ghost(wall, above, spacing), below),
        ws.where(solid_above, ghost(wall, below, spacing), above),
    )


def jump(mesh: Mesh, field: ws.Tensor, axis: int, faces: Faces, wall: Condition) -> ws.Tensor:
    """The two-point difference across each cell face."""
    solid_below, solid_above = sides(padded_solid(mesh, field.shape, axis, 1, faces), axis)
    if is_even(wall):
        plain = difference(pad(mesh, field, {axis: 1}, faces), axis)
        return ws.where(solid_below | solid_above, 0.0, plain)
    below, above = neighbours(mesh, field, axis, faces, wall)
    return ws.where(solid_below & solid_above, 0.0, above - below)


def sharpen(
    mesh: Mesh, flux: ws.Tensor, weights: np.ndarray, axis: int, faces: Faces, wall: Condition
) -> ws.Tensor:
    """Turn two-point differences on cell faces into what the staggered `weights` would give."""
    unforced = tuple((low.with_value(0.0), high.with_value(0.0)) for low, high in faces)
    total = flux
    for factor in _series(as_flux(weights))[1:]:
        flux = jump(mesh, difference(flux, axis), axis, unforced, wall.with_value(0.0))
        total = total + factor * flux
    return total


def _series(weights: np.ndarray) -> list[float]:
    """Symmetric weights as factors on the powers of the second difference, lowest first."""
    factors: list[float] = []
    while len(weights) > 1:
        factors.append(float(weights.sum()))
        rest = weights.copy()
        rest[len(rest) // 2] -= factors[-1]
        weights = as_flux(as_flux(rest))
    return [*factors, float(weights[0])]
