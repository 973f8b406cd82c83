"""Ghost samples: how a boundary condition continues a field past the edge."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import wavesim as ws

from .boundaries import Absorbing, Condition, Dirichlet, Faces, Neumann, Periodic, is_even
from .mesh import Mesh
from .values import as_tensor, is_zero
from .weights import along, span

Pair = tuple[Condition, Condition]


def pad(mesh: Mesh, field: ws.Tensor, widths: Mapping[int, int], faces: Faces) -> ws.Tensor:
    """Add `widths[axis]` ghosts at both ends of these axes, one axis after another."""
    margins, shape = mesh.margins(field.shape), field.shape
    for axis, width in widths.items():
        low, high = (spread(mesh, faces, axis, side, margins, field.dtype) for side in (0, 1))
        on_faces = mesh.is_staggered(shape, axis)
        field = _pad_axis(field, axis, width, (low, high), mesh.spacing[axis], on_faces)
        margins[axis] = (margins[axis][0] + width, margins[axis][1] + width)
    return field


def pad_flux(mesh: Mesh, flux: ws.Tensor, axis: int, width: int, faces: Faces) -> ws.Tensor:
    """Pad the slope, on cell faces, of a field that obeys `faces`. It has the opposite parity."""

    def opposite(condition: Condition, edge: tuple[slice, ...]) -> Condition:
        if isinstance(condition, Periodic):
            return condition
        if isinstance(condition, Dirichlet | Absorbing):
            return Neumann()
        return _FIXED.with_value(flux[edge])

    low, high = faces[axis]
    pair = opposite(low, span(axis, 0, 1)), opposite(high, span(axis, -1, None))
    return _pad_axis(flux, axis, width, pair, mesh.spacing[axis], on_faces=True)


def pad_material(field: ws.Tensor, axis: int, width: int, faces: Faces) -> ws.Tensor:
    """Pad a coefficient, which wraps round or is mirrored whatever the field does."""
    return ws.pad(field, _widths(field.ndim, axis, width, width), mode=material_mode(faces, axis))


def material_mode(faces: Faces, axis: int) -> Any:
    """The padding mode for a coefficient."""
    return "wrap" if isinstance(faces[axis][0], Periodic) else "symmetric"


def ghost(condition: Condition, image: ws.Tensor, distance: ws.Tensor) -> ws.Tensor:
    """The sample outside the boundary that lies `distance` from its `image` inside."""
    reflected = image if is_even(condition) else condition.reflection(distance) * image
    if is_zero(condition.value):
        return reflected
    return reflected + condition.lift(distance) * as_tensor(condition.value, image.dtype)


_FIXED = Dirichlet()


def _widths(ndim: int, axis: int, low: int, high: int) -> list[tuple[int, int]]:
    return [(low, high) if k == axis else (0, 0) for k in range(ndim)]


def spread(
    mesh: Mesh, faces: Faces, axis: int, side: int, margins: list[tuple[int, int]], dtype: Any
) -> Condition:
    """The condition with its value spread over the face, as far as that is already padded."""
    condition = faces[axis][side]
    if is_zero(condition.value):
        return condition
    value = as_tensor(condition.value, dtype)
    mesh.check_face(value.shape, axis, side)
    if value.ndim:
        value = value.reshape((*value.shape[:axis], 1, *value.shape[axis:]))
    for other, size in enumerate(value.shape):
        if size > 1 and any(margins[other]):
            mode = "wrap" if isinstance(faces[other][0], Periodic) else "edge"
            value = ws.pad(value, _widths(value.ndim, other, *margins[other]), mode=mode)
    return condition.with_value(value)


def _pad_axis(
    field: ws.Tensor, axis: int, width: int, pair: Pair, spacing: float, on_faces: bool
) -> ws.Tensor:
    shared = int(on_faces)  # a sample on the boundary is its own image
    cells = field.shape[axis] - shared
    if width == 0:
        return field
    if isinstance(pair[0], Periodic):
        distinct = field[span(axis, 0, cells)] if on_faces else field
        return ws.pad(distinct, _widths(field.ndim, axis, width, width + shared), mode="wrap")
    if all(map(is_even, pair)):
        mode = "reflect" if on_faces else "symmetric"
        return ws.pad(field, _widths(field.ndim, axis, width, width), mode=mode)
    # On an axis narrower than the stencil, later rounds mirror the other end's ghosts.
    for done in range(0, width, cells):
        count, first, size = min(width - done, cells), 2 * done + shared, field.shape[axis]
        steps = 2 * np.arange(done, done + count) + 1 + shared
        outward = along((spacing * steps).astype(field.dtype), axis, field.ndim)
        low = ws.flip(field[span(axis, first, first + count)], axis=axis)
        high = ws.flip(field[span(axis, size - first - count, size - first)], axis=axis)
        low = ghost(pair[0], low, ws.asarray(np.flip(outward, axis)))
        field = ws.concat([low, field, ghost(pair[1], high, ws.asarray(outward))], axis=axis)
    return field
