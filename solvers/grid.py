"""The grid that users hold: its geometry, with the operators as methods."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError

from . import advection, ghosts, operators
from .boundaries import Boundary, Faces, at_time
from .errors import SetupError
from .mesh import Axis, Mesh, fits
from .values import Value, as_tensor, whole_number


class Grid(Mesh):
    """A regular grid in one, two or three dimensions. Fields are indexed `[x, y, z]`.

    Give `bounds`, one `(low, high)` per axis, for samples at the centres of equal cells. Or give
    `spacing` and `origin`, for sample `i` at `origin + i * spacing`. Either way a boundary lies
    half a cell outside the last sample.

    `order` (2, 4, 6 or 8) is the operators' order of accuracy. `boundary` is one condition or a
    dict by face ("x-"), axis ("x") or "default", and is `Neumann(0.0)` where not given.
    `obstacles`, an array or a function of the coordinates, is True in solid cells, whose walls
    obey `obstacle_boundary`. With `device="cuda"`, its fields and simulations are on the GPU.

    Each operator takes `boundary=` for a field with conditions of its own, and `t=` for boundary
    values that vary in time. Inside a simulation it knows the time already.
    """

    def derivative(
        self,
        field: Value,
        axis: Axis = 0,
        *,
        degree: int = 1,
        boundary: Boundary | None = None,
        t: Value = None,
    ) -> ws.Tensor:
        """The centred derivative of this `degree` along `axis`."""
        axis, degree = self.axis_number(axis), whole_number(degree, "degree", 1)
        with self._faces(boundary, t) as faces:
            return operators.derivative(self, self._field(field), axis, degree, faces)

    def gradient(
        self, field: Value, *, boundary: Boundary | None = None, t: Value = None
    ) -> tuple[ws.Tensor, ...]:
        """The derivative along each axis."""
        return tuple(self.derivative(field, k, boundary=boundary, t=t) for k in range(self.ndim))

    def divergence(
        self,
        vector: Sequence[Value],
        *,
        boundary: Boundary | Sequence[Boundary] | None = None,
        t: Value = None,
    ) -> ws.Tensor:
        """The divergence of one field per axis. `boundary` may be a list, one per component."""
        return operators.total(
            self.derivative(component, axis, boundary=own, t=t)
            for axis, (component, own) in enumerate(self._components(vector, boundary))
        )

    def curl(
        self,
        vector: Sequence[Value],
        *,
        boundary: Boundary | Sequence[Boundary] | None = None,
        t: Value = None,
    ) -> ws.Tensor | tuple[ws.Tensor, ...]:
        """The curl: one field in 2-D and three in 3-D."""
        if self.ndim == 1:
            raise SetupError("The curl needs a grid with 2 or 3 axes.")
        components = self._components(vector, boundary)

        def turning(i: int, j: int) -> ws.Tensor:
            first = self.derivative(components[j][0], i, boundary=components[j][1], t=t)
            return first - self.derivative(components[i][0], j, boundary=components[i][1], t=t)

        return turning(0, 1) if self.ndim == 2 else (turning(1, 2), turning(2, 0), turning(0, 1))

    def laplacian(
        self, field: Value, *, boundary: Boundary | None = None, t: Value = None
    ) -> ws.Tensor:
        """The sum of the second derivatives."""
        with self._faces(boundary, t) as faces:
            return operators.laplacian(self, self._field(field), faces)

    def diffusion(
        self,
        field: Value,
        diffusivity: Value,
        *,
        mean: str = "arithmetic",
        boundary: Boundary | None = None,
        t: Value = None,
    ) -> ws.Tensor:
        """`div(diffusivity * grad(field))`, in a form that conserves the field's integral.

        `mean="harmonic"` is exact for layered materials. The arithmetic mean suits a diffusivity
        that depends on the field, since it lets a front advance into cells where that is zero.
        """
        field = self._field(field)
        material = self._material(diffusivity, field, "diffusivity")
        conductances = [
            operators.on_faces(self, material, field.shape, axis, mean) for axis in range(self.ndim)
        ]
        with self._faces(boundary, t) as faces:
            return operators.flux_divergence(self, field, conductances, faces)

    def derivative_to_faces(
        self, field: Value, axis: Axis = 0, *, boundary: Boundary | None = None, t: Value = None
    ) -> ws.Tensor:
        """The staggered derivative, on the `n + 1` faces of the `n` cells along `axis`."""
        with self._faces(boundary, t) as faces:
            return operators.to_faces(self, self._field(field), self.axis_number(axis), faces)

    def derivative_to_centres(
        self, flux: Value, axis: Axis = 0, *, boundary: Boundary | None = None
    ) -> ws.Tensor:
        """The staggered derivative at cell centres of a `flux` on cell faces.

        The flux holds its own values on the boundary. `boundary` is that of the field at the
        centres, which decides how a wide stencil mirrors the flux.
        """
        faces = self.boundary if boundary is None else self._read_boundary(boundary, layers=False)
        return operators.to_centres(self, self._field(flux), self.axis_number(axis), faces)

    def advection(
        self,
        field: Value,
        velocity: Value,
        *,
        limiter: str | None = None,
        boundary: Boundary | None = None,
        t: Value = None,
    ) -> ws.Tensor:
        """`div(velocity * field)`, upwind and conservative. Transport is its negative.

        `velocity` has a scalar or a field per axis, at cell centres or on that axis's faces.
        With no `limiter` the order is one below the grid's. "minmod", "van-leer", "mc" and
        "superbee" are second order where the field is smooth, and make no new extrema.
        """
        field = self._field(field)
        if self.ndim == 1 and not isinstance(velocity, list | tuple):
            velocity = [velocity]
        speeds = [
            self._material(speed, field, "velocity", axis)
            for axis, (speed, _) in enumerate(self._components(velocity, None))
        ]
        with self._faces(boundary, t) as faces:
            return advection.advection(self, field, speeds, limiter, faces)

    def reconstruct(
        self,
        field: Value,
        axis: Axis = 0,
        *,
        limiter: str | None = None,
        boundary: Boundary | None = None,
        t: Value = None,
    ) -> tuple[ws.Tensor, ws.Tensor]:
        """The field on each cell face as seen from below and from above, for a flux of your own."""
        axis = self.axis_number(axis)
        with self._faces(boundary, t) as faces:
            return advection.reconstruct(self, self._field(field), axis, limiter, faces)

    def stencil(
        self, field: Value, kernel: Value, *, boundary: Boundary | None = None, t: Value = None
    ) -> ws.Tensor:
        """The sum of `kernel[k] * field[i + k - centre]`, not scaled by the spacing."""
        field = self._field(field)
        if isinstance(kernel, ws.Tensor | ws.Variable):
            kernel = as_tensor(kernel, field.dtype)
        else:
            kernel = np.asarray(kernel, field.dtype)
        if kernel.ndim != self.ndim or not all(size % 2 for size in kernel.shape):
            raise ShapeError(
                f"A stencil needs an odd size along each of {self.ndim} axes, not {kernel.shape}."
            )
        if self.obstacles is not None:
            raise SetupError(
                "A stencil of your own would reach through obstacles. Build it from derivative "
                "and laplacian, or apply it on a grid with no obstacles."
            )
        with self._faces(boundary, t) as faces:
            return operators.correlate(self, field, kernel, faces)

    def pad(
        self, field: Value, width: int = 1, *, boundary: Boundary | None = None, t: Value = None
    ) -> ws.Tensor:
        """The field with `width` ghost samples, which obey the boundary, beyond every face."""
        widths = dict.fromkeys(range(self.ndim), whole_number(width, "width", 0))
        with self._faces(boundary, t) as faces:
            return ghosts.pad(self, self._field(field), widths, faces)

    def integral(self, field: Value) -> ws.Tensor:
        """The integral of a field over the grid, leaving out layers and obstacles."""
        return operators.integral(self, self._field(field))

    @contextmanager
    def _faces(self, boundary: Boundary | None, t: Value) -> Iterator[Faces]:
        with nullcontext() if t is None else at_time(t):
            yield self.conditions(boundary)

    def _field(self, field: Value) -> ws.Tensor:
        tensor = self.placed(field)
        self.margins(tensor.shape)
        return tensor

    def _material(
        self, value: Value, field: ws.Tensor, name: str, face_axis: int | None = None
    ) -> ws.Tensor:
        """A coefficient for `field`, continued into the layers if the field has them."""
        material = self.placed(value)
        on_faces = tuple(size + (k == face_axis) for k, size in enumerate(field.shape))

        def suits(shape: tuple[int, ...]) -> bool:
            return fits(shape, field.shape) or shape == on_faces

        if suits(material.shape):
            return material
        if material.ndim == self.ndim and suits((extended := self.extend(material)).shape):
            return extended
        raise ShapeError(
            f"{name} has shape {material.shape}, but must be a scalar or have shape {field.shape}."
        )

    def _components(
        self, vector: Sequence[Value], boundary: Boundary | Sequence[Boundary] | None
    ) -> list[tuple[Value, Boundary | None]]:
        own: list[Any] = (
            list(boundary) if isinstance(boundary, list | tuple) else [boundary] * self.ndim
        )
        count = len(vector) if isinstance(vector, list | tuple) or np.shape(vector) else 1
        if count != self.ndim or len(own) != self.ndim:
            raise ShapeError(
                f"A vector on this grid has {self.ndim} components, and one boundary or as many, "
                f"not {count} and {len(own)}."
            )
        return [(vector[axis], own[axis]) for axis in range(self.ndim)]
