"""Difference operators, written once for every dimension and order. `Grid` is their public face."""

import operator
from collections.abc import Iterable
from functools import reduce

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError

from . import obstacles, weights
from .boundaries import AXES, Faces, Neumann
from .errors import SetupError
from .ghosts import pad, pad_flux, pad_material
from .mesh import Mesh
from .values import choose
from .weights import difference, midpoint, sides, span, sweep

_EVEN = (Neumann(), Neumann())


def total(terms: Iterable[ws.Tensor]) -> ws.Tensor:
    """The sum of some tensors, with no leading zero to add."""
    return reduce(operator.add, terms)


def derivative(mesh: Mesh, field: ws.Tensor, axis: int, degree: int, faces: Faces) -> ws.Tensor:
    """The centred derivative of this degree."""
    stencil, spacing = weights.centred(degree, mesh.order), mesh.spacing[axis]
    if degree == 2:
        stencil = weights.curvature(mesh.order, field.dtype)
    if mesh.obstacles is None:
        padded = pad(mesh, field, {axis: len(stencil) // 2}, faces)
        return sweep(padded, stencil, axis) * spacing**-degree
    if degree == 1:
        before_mean = np.polydiv(stencil, np.array([0.5, 0.5]))[0]
        result = midpoint(slope(mesh, field, axis, faces, before_mean), axis)
    elif degree == 2:
        result = difference(laplacian_flux(mesh, field, axis, faces), axis) * (1 / spacing)
    else:
        raise SetupError(f"Among obstacles a derivative has degree 1 or 2, not {degree}.")
    return obstacles.clear(mesh, result)


def laplacian(mesh: Mesh, field: ws.Tensor, faces: Faces) -> ws.Tensor:
    """The sum of second derivatives, as one convolution for the axes of each spacing."""
    if mesh.obstacles is not None:
        return total(derivative(mesh, field, axis, 2, faces) for axis in range(mesh.ndim))
    stencil, terms = weights.curvature(mesh.order, field.dtype), []
    # With the scale left outside, the weights stay exact and one kernel serves every spacing.
    for spacing in dict.fromkeys(mesh.spacing):
        shape = [len(stencil) if h == spacing else 1 for h in mesh.spacing]
        kernel = np.zeros(shape, field.dtype)
        for axis in np.flatnonzero(np.array(shape) > 1):
            kernel[tuple(slice(None) if k == axis else n // 2 for k, n in enumerate(shape))] += (
                stencil
            )
        terms.append(correlate(mesh, field, kernel, faces) * spacing**-2)
    return total(terms)


def laplacian_radius(mesh: Mesh) -> float:
    """The largest magnitude that an eigenvalue of the Laplacian can have."""
    return weights.largest_gain(weights.centred(2, mesh.order)) * sum(h**-2 for h in mesh.spacing)


def correlate(
    mesh: Mesh, field: ws.Tensor, kernel: np.ndarray | ws.Tensor, faces: Faces
) -> ws.Tensor:
    """Apply a kernel with odd sizes, centred on each sample."""
    widths = {axis: size // 2 for axis, size in enumerate(kernel.shape)}
    return ws.correlate(pad(mesh, field, widths, faces), kernel, mode="valid")


def slope(mesh: Mesh, field: ws.Tensor, axis: int, faces: Faces, stencil: np.ndarray) -> ws.Tensor:
    """The derivative on cell faces by these staggered weights."""
    if mesh.obstacles is None:
        result = sweep(pad(mesh, field, {axis: len(stencil) // 2}, faces), stencil, axis)
    else:
        wall = mesh.obstacle_boundary.at()
        jump = obstacles.jump(mesh, field, axis, faces, wall)
        result = obstacles.sharpen(mesh, jump, stencil, axis, faces, wall)
    return result * (1 / mesh.spacing[axis])


def laplacian_flux(mesh: Mesh, field: ws.Tensor, axis: int, faces: Faces) -> ws.Tensor:
    """The slope on cell faces whose two-point derivative is exactly the second derivative."""
    return slope(
        mesh, field, axis, faces, weights.as_flux(weights.curvature(mesh.order, field.dtype))
    )


def to_faces(mesh: Mesh, field: ws.Tensor, axis: int, faces: Faces) -> ws.Tensor:
    """The derivative on cell faces of a field at cell centres."""
    expect_staggering(mesh, field, axis, False)
    return slope(mesh, field, axis, faces, weights.staggered(1, mesh.order))


def to_centres(mesh: Mesh, flux: ws.Tensor, axis: int, faces: Faces) -> ws.Tensor:
    """The derivative at cell centres of a flux on cell faces: minus the transpose of `to_faces`."""
    expect_staggering(mesh, flux, axis, True)
    stencil = weights.staggered(1, mesh.order)
    if mesh.obstacles is None:
        result = sweep(pad_flux(mesh, flux, axis, mesh.order // 2 - 1, faces), stencil, axis)
    else:
        flux = obstacles.sharpen(mesh, flux, stencil, axis, faces, mesh.obstacle_boundary)
        result = obstacles.clear(mesh, difference(flux, axis))
    return result * (1 / mesh.spacing[axis])


def expect_staggering(mesh: Mesh, field: ws.Tensor, axis: int, on_faces: bool) -> None:
    """Refuse a field that does not lie where an operator needs it."""
    mesh.margins(field.shape)
    if mesh.is_staggered(field.shape, axis) != on_faces:
        place = "on cell faces" if on_faces else "at cell centres"
        raise ShapeError(
            f"This needs a field {place} along {AXES[axis]}, with "
            f"{mesh.shape[axis] + on_faces} samples, but its shape is {field.shape}."
        )


def on_faces(
    mesh: Mesh, material: ws.Tensor, shape: tuple[int, ...], axis: int, mean: str
) -> ws.Tensor:
    """Interpolate a coefficient to the cell faces of a field of this shape.

    The harmonic mean is exact for layers in series, and is zero next to a zero.
    """
    choose(mean, ("arithmetic", "harmonic"), "mean")
    if not material.shape:
        return material
    reach, stencil = mesh.order // 2, weights.staggered(0, mesh.order)
    padded = pad_material(ws.broadcast_to(material, shape), axis, reach, mesh.boundary)
    nearest = span(axis, reach - 1, shape[axis] + reach + 1)

    def interpolate(values: ws.Tensor) -> ws.Tensor:
        if mesh.obstacles is not None:  # what lies inside an obstacle must not count
            solid = sides(obstacles.padded_solid(mesh, shape, axis, 1, mesh.boundary), axis)
            below, above = sides(values[nearest], axis)
            return ws.where(solid[0], above, ws.where(solid[1], below, (below + above) / 2))
        linear = midpoint(values[nearest], axis)
        if reach == 1:
            return linear
        # A wide stencil overshoots at a jump, and must not change the coefficient's sign.
        slack = ws.abs(linear) / 2
        return ws.clip(sweep(values, stencil, axis), linear - slack, linear + slack)

    if mean == "arithmetic":
        return interpolate(padded)
    conducts = padded != 0
    below, above = sides(conducts[nearest], axis)
    return ws.where(below & above, 1 / interpolate(1 / ws.where(conducts, padded, 1.0)), 0.0)


def flux_divergence(
    mesh: Mesh, field: ws.Tensor, conductances: list[ws.Tensor], faces: Faces
) -> ws.Tensor:
    """`div(D grad field)`, given `D` on the cell faces of each axis."""
    return total(
        to_centres(mesh, conductance * to_faces(mesh, field, axis, faces), axis, faces)
        for axis, conductance in enumerate(conductances)
    )


def flux_divergence_radius(mesh: Mesh, conductances: list[ws.Tensor], gain: ws.Tensor) -> ws.Tensor:
    """A bound on the eigenvalues of `gain**2 * flux_divergence`, which a uniform medium reaches.

    It is the largest absolute row sum of the symmetric form, so it holds across sharp contrasts.
    """
    stencil, reach = np.abs(weights.staggered(1, mesh.order)), mesh.order // 2
    gain = ws.broadcast_to(gain, mesh.full_shape)
    mirrors = tuple(pair if mesh.is_periodic(k) else _EVEN for k, pair in enumerate(mesh.boundary))
    rows = []
    for axis, conductance in enumerate(conductances):
        flux = conductance * sweep(pad_material(gain, axis, reach, mesh.boundary), stencil, axis)
        flux = pad(mesh, flux, {axis: reach - 1}, mirrors)
        rows.append(sweep(flux, stencil, axis) * mesh.spacing[axis] ** -2)
    return ws.max(obstacles.clear(mesh, gain * total(rows)))


def integral(mesh: Mesh, field: ws.Tensor) -> ws.Tensor:
    """The integral over the grid's open cells, without its layers."""
    if any(low or high > 1 for low, high in mesh.margins(field.shape)):
        field = mesh.crop(field)
    for axis in range(mesh.ndim):
        if mesh.is_staggered(field.shape, axis):
            field = midpoint(field, axis)
    return ws.sum(obstacles.clear(mesh, field)) * mesh.cell_volume
