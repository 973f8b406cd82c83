"""Reading and feeding a field at physical positions, which need not be on the grid.

Between samples the weights are a Kaiser-windowed sinc (Hicks 2002, Geophysics 67), corrected to be
exact for cubics. They are smooth in the position, so positions have gradients.
"""

import math
from typing import NamedTuple

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError

from .boundaries import AXES, Condition, Faces, Layer
from .errors import SetupError
from .mesh import Mesh, Staggering
from .values import Value, as_tensor, checked, first_index, is_zero, require

_RADIUS = 4
_KAISER_SHAPE = 7.5  # errors stay below 0.3% for waves of five or more samples
_EXACT_DEGREE = 3
_ONE_SIDED_SAMPLES = 6
_SNAP = 1e-9  # of a cell


class Footprint(NamedTuple):
    """The samples that stand for some points: arrays of shape (point, sample)."""

    samples: tuple[ws.Tensor, ...]
    weights: ws.Tensor

    def read(self, field: ws.Tensor) -> ws.Tensor:
        """The value at each point of a field that has its layers."""
        return ws.sum(field[self.samples] * self.weights, axis=1)


def positions(mesh: Mesh, at: Value, owner: str) -> ws.Tensor:
    """Check that `at` is one position or several, all on the grid. The result is (point, axis)."""
    points = as_tensor(at, np.float64)
    if points.shape == (mesh.ndim,) or (mesh.ndim == 1 and points.ndim < 2):
        points = points.reshape((-1, mesh.ndim))
    if points.ndim != 2 or points.shape[1] != mesh.ndim or not points.shape[0]:
        raise ShapeError(
            f"{owner} needs at=({', '.join(AXES[: mesh.ndim])}) or a list of such positions, "
            f"but at has shape {points.shape}."
        )
    points = checked(points, f"A position of {owner}")
    slack = 1e-6 * np.array(mesh.spacing) + np.finfo(mesh.dtype).eps * np.abs(mesh.bounds).max(1)
    low, high = np.array(mesh.bounds).T
    inside = (points >= low - slack) & (points <= high + slack)
    extent = ", ".join(
        f"{a} from {b[0]:g} to {b[1]:g}" for a, b in zip(AXES, mesh.bounds, strict=False)
    )
    known = ws.peek(points)
    if known is None:
        message = f"{owner} has a position outside the grid, which has {extent}."
        return require(points, ws.all(inside), message, error=SetupError)
    if not inside.numpy().all():
        where = tuple(known[first_index(~inside.numpy())[0]].tolist())
        raise SetupError(f"{owner} at {where} is outside the grid, which has {extent}.")
    if mesh.obstacles is not None:
        last = np.array(mesh.shape) - 1
        nudged = [(known - low) / mesh.spacing + nudge for nudge in (-1e-6, 1e-6)]
        cells = [tuple(np.clip(place.astype(int), 0, last).T) for place in nudged]
        buried = mesh.obstacles[cells[0]] & mesh.obstacles[cells[1]]  # on a wall is allowed
        if buried.any():
            where = tuple(known[first_index(buried)].tolist())
            raise SetupError(f"{owner} at {where} is inside an obstacle.")
    return points


def footprint(
    mesh: Mesh,
    points: ws.Tensor,
    staggering: Staggering,
    faces: Faces | None,
    *,
    linear: bool = False,
) -> Footprint:
    """Weights that interpolate a field at `points`.

    Next to a boundary they fold back as `faces` mirror the field. Where a face has a value, or
    `faces` is None because the field's conditions are unknown, they are one-sided instead.
    """
    count = points.shape[0]
    index: list[ws.Tensor] = []
    smooth = plain = ws.ones((count, 1), dtype=ws.float64)
    for axis in range(mesh.ndim):
        line = _Line(mesh, axis, axis in staggering, faces)
        samples, sinc, hat = line.weights(points[:, axis], linear)
        before, width = smooth.shape[1], samples.shape[1]
        index = [_outer(old, ws.ones((count, width), dtype=ws.int64)) for old in index]
        index.append(_outer(ws.ones((count, before), dtype=ws.int64), samples))
        smooth, plain = _outer(smooth, sinc), _outer(plain, hat)
    if mesh.obstacles is not None and not staggering:
        # A sinc would reach through a wall, so near one only the open nearest cells count.
        solid = ws.asarray(mesh.solid(mesh.full_shape))[tuple(index)]
        plain = ws.where(solid, 0.0, plain)
        plain = plain / ws.sum(plain, axis=1, keepdims=True)
        smooth = ws.where(ws.any(solid, axis=1, keepdims=True), plain, smooth)
    return Footprint(tuple(index), ws.astype(smooth, mesh.dtype))


def _outer(a: ws.Tensor, b: ws.Tensor) -> ws.Tensor:
    return (a[:, :, None] * b[:, None, :]).reshape((a.shape[0], -1))


class _Line:
    """Interpolation along one axis."""

    def __init__(self, mesh: Mesh, axis: int, on_faces: bool, faces: Faces | None) -> None:
        self.spacing, self.shared = mesh.spacing[axis], int(on_faces)
        self.first = mesh.origin[axis] - self.spacing * (mesh.layers[axis][0] + on_faces / 2)
        self.cells = mesh.full_shape[axis]
        self.last = self.cells + self.shared - 1
        self.periodic = mesh.is_periodic(axis)
        self.mirrors: list[Condition | None] = [
            end if isinstance(end, Layer) or (faces and is_zero(end.value)) else None
            for end in (faces or mesh.boundary)[axis]
        ]

    def weights(self, coordinate: ws.Tensor, linear: bool) -> tuple[ws.Tensor, ...]:
        """The samples, their weights, and the weights of linear interpolation."""
        place = ((coordinate - self.first) / self.spacing)[:, None]
        if not ws.is_transformed(place) and np.abs((place - ws.round(place)).numpy()).max() < _SNAP:
            ones = ws.ones_like(place)
            return ws.astype(ws.round(place), ws.int64), ones, ones
        radius = 1 if linear else _RADIUS
        below = ws.astype(ws.floor(place), ws.int64)
        samples = below + np.arange(1 - radius, radius + 1)
        hat = ws.where(samples == below, 1 - (place - below), 0.0)
        hat = ws.where(samples == below + 1, place - below, hat)
        weights = hat if linear else _windowed_sinc(samples - place)
        if self.periodic:
            return samples % self.cells, weights, hat
        folded, factor = self._fold(samples, radius)
        weights = weights * factor
        low, high = (mirror is None for mirror in self.mirrors)
        if not (low or high):
            return folded, weights, hat
        exposed = ((samples[:, :1] < 0) & low) | ((samples[:, -1:] > self.last) & high)
        inner, polynomial, inner_hat = self._one_sided(place, below, 2 * radius)
        return (
            ws.where(exposed, inner, folded),
            ws.where(exposed, inner_hat if linear else polynomial, weights),
            ws.where(exposed, inner_hat, hat),
        )

    def _fold(self, samples: ws.Tensor, radius: int) -> tuple[ws.Tensor, Value]:
        """Replace ghosts by their images, and give the factor between them."""
        factor: Value = 1.0
        edges = (self.shared - 1, 2 * self.cells - 1 + self.shared)  # twice each boundary's index
        for _ in range(math.ceil(radius / self.cells)):
            for side, mirror in enumerate(self.mirrors):
                outside = samples > self.last if side else samples < 0
                image = ws.where(outside, edges[side] - samples, samples)
                if mirror is not None:
                    distance = ws.maximum(ws.abs(image - samples), 1) * self.spacing
                    factor = factor * ws.where(outside, mirror.reflection(distance), 1.0)
                samples = image
        return samples, factor

    def _one_sided(self, place: ws.Tensor, below: ws.Tensor, width: int) -> tuple[ws.Tensor, ...]:
        """A polynomial through the nearest samples inside, and a line that levels off outside."""
        used = min(width, _ONE_SIDED_SAMPLES, self.last + 1)
        start = ws.clip(below + 1 - used // 2, 0, self.last + 1 - used)
        slots = np.arange(width)
        polynomial = ws.ones_like(place) * (slots < used)
        for other in range(used):
            gap = np.where(slots == other, 1, slots - other)
            polynomial = polynomial * ws.where(slots == other, 1.0, (place - start - other) / gap)
        hat = ws.maximum(1 - ws.abs(ws.clip(place, 0, self.last) - start - slots), 0.0)
        return ws.minimum(start + slots, self.last), polynomial, hat


def _windowed_sinc(offset: ws.Tensor) -> ws.Tensor:
    # The Bessel function is summed as a series without its constant term. The window then ends at
    # zero, which keeps the weights' slopes continuous as a point crosses a sample.
    series = [(_KAISER_SHAPE / 2) ** (2 * k) / math.factorial(k) ** 2 for k in range(1, 15)]
    height = 1 - (offset / _RADIUS) ** 2
    window = ws.zeros_like(offset)
    for term in reversed(series):
        window = (window + term / sum(series)) * height
    weights = window * ws.sinc(offset)

    def total(values: ws.Tensor) -> ws.Tensor:
        return ws.sum(values, axis=1, keepdims=True)

    # Correct the weights on polynomials that are orthogonal under the window, so that no
    # correction disturbs an earlier one. Each comes with its value at the point itself.
    earlier: list[tuple[ws.Tensor, Value]] = []
    for degree in range(_EXACT_DEGREE + 1):
        basis, at_point = offset**degree, float(degree == 0)
        for other, other_at_point in earlier:
            overlap = total(window * basis * other) / total(window * other * other)
            basis, at_point = basis - overlap * other, at_point - overlap * other_at_point
        missing = at_point - total(weights * basis)
        weights = weights + window * basis * (missing / total(window * basis * basis))
        earlier.append((basis, at_point))
    return weights
