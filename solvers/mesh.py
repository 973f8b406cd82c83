"""Where a grid's samples, boundaries, layers and obstacles are."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import wavesim as ws
from wavesim import devices, settings
from wavesim.errors import DTypeError, ShapeError

from .boundaries import (
    AXES,
    Boundary,
    Condition,
    Dirichlet,
    Faces,
    Layer,
    Neumann,
    Periodic,
    Robin,
    face_name,
    read_boundary,
)
from .errors import SetupError
from .values import FINITE, POSITIVE, Value, as_tensor, checked, choose, number, whole_number

type Axis = int | str
"""An axis by its number or as "x", "y" or "z"."""

type Staggering = tuple[int, ...]
"""The axes along which a field lies on cell faces, and so has one more sample."""


class Mesh:
    """The geometry of a `Grid`, which adds the operators."""

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        bounds: Sequence[Any] | None = None,
        spacing: float | Sequence[float] | None = None,
        origin: float | Sequence[float] | None = None,
        order: int = 2,
        dtype: Any = ws.float64,
        boundary: Boundary | None = None,
        obstacles: Value = None,
        obstacle_boundary: Condition | None = None,
        device: str | None = None,
    ) -> None:
        self.device = None if device is None else devices.checked(device)
        sizes = list(shape) if isinstance(shape, Sequence | np.ndarray) else [shape]
        self.shape = tuple(whole_number(size, "Each size in shape", 1) for size in sizes)
        self.ndim = len(self.shape)
        if not 1 <= self.ndim <= len(AXES):
            raise SetupError(f"A grid has 1, 2 or 3 axes, but shape is {self.shape}.")
        self.spacing, self.origin = _read_geometry(self.shape, bounds, spacing, origin)
        self.order = int(choose(order, (2, 4, 6, 8), "order"))
        self.dtype = np.dtype(dtype)
        if self.dtype not in (np.float32, np.float64):
            raise DTypeError(f"A grid is float32 or float64, not {self.dtype}.")
        self.boundary: Faces = ((Neumann(), Neumann()),) * self.ndim
        if boundary is not None:
            self.boundary = self._read_boundary(boundary)
        self.layers = tuple((_cells(low), _cells(high)) for low, high in self.boundary)
        self.full_shape = tuple(n + sum(c) for n, c in zip(self.shape, self.layers, strict=True))
        self.obstacles = None if obstacles is None else self._read_obstacles(obstacles)
        self.obstacle_boundary = Neumann() if obstacle_boundary is None else obstacle_boundary
        if not isinstance(self.obstacle_boundary, Dirichlet | Neumann | Robin):
            raise SetupError(
                f"obstacle_boundary is a Dirichlet, Neumann or Robin, not {obstacle_boundary!r}."
            )
        if _shape_of_value(self.obstacle_boundary):
            raise ShapeError("obstacle_boundary takes one value for all obstacles, not an array.")

    def __repr__(self) -> str:
        faces = {face_name(a, s): self.boundary[a][s] for a in range(self.ndim) for s in (0, 1)}
        return (
            f"{type(self).__name__}(shape={self.shape}, spacing={self.spacing}, "
            f"origin={self.origin}, order={self.order}, dtype={self.dtype}, boundary={faces})"
        )

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        """The samples' coordinates, as one 1-D array per axis."""
        return self.axes_of(())

    def axes_of(self, staggering: Staggering) -> tuple[np.ndarray, ...]:
        """The coordinates of a field that lies on cell faces along the axes in `staggering`."""
        return tuple(
            self.origin[axis] + self.spacing[axis] * (np.arange(size) - (axis in staggering) / 2)
            for axis, size in enumerate(self.shape_of(staggering))
        )

    @property
    def coordinates(self) -> tuple[np.ndarray, ...]:
        """The samples' coordinates, as one array of the grid's shape and dtype per axis."""
        return tuple(np.meshgrid(*(x.astype(self.dtype) for x in self.axes), indexing="ij"))

    @property
    def bounds(self) -> tuple[tuple[float, float], ...]:
        """The boundaries of each axis, half a cell outside the outermost samples."""
        rows = zip(self.origin, self.spacing, self.shape, strict=True)
        return tuple((first - h / 2, first + h * (n - 0.5)) for first, h, n in rows)

    @property
    def cell_volume(self) -> float:
        """The length, area or volume of one cell."""
        return math.prod(self.spacing)

    def shape_of(self, staggering: Staggering, *, full: bool = False) -> tuple[int, ...]:
        """The shape of a field so staggered, with its layers if `full`."""
        shape = self.full_shape if full else self.shape
        return tuple(size + (axis in staggering) for axis, size in enumerate(shape))

    def axis_number(self, axis: Axis) -> int:
        """The number of an axis that is given by name or number."""
        if isinstance(axis, str):
            return AXES.index(choose(axis, AXES[: self.ndim], "axis"))
        return int(choose(axis, range(-self.ndim, self.ndim), "axis")) % self.ndim

    def is_periodic(self, axis: int) -> bool:
        """Whether `axis` wraps round."""
        return isinstance(self.boundary[axis][0], Periodic)

    def conditions(self, boundary: Boundary | None = None, t: Value = None) -> Faces:
        """Each face's condition at time `t`, with `boundary` taking the place of the grid's."""
        faces = self.boundary if boundary is None else self._read_boundary(boundary, layers=False)
        return tuple((low.at(t), high.at(t)) for low, high in faces)

    def placed(self, value: Value) -> ws.Tensor:
        """`value` as a tensor of the grid's dtype, and on its device if it has one."""
        tensor = as_tensor(value, self.dtype)
        return tensor if self.device is None else tensor.to_device(self.device)

    @property
    def is_split(self) -> bool:
        """Whether MPI ranks share out its rows. On a GPU each rank has all of them."""
        return ws.mpi.is_on() and "cuda" not in (self.device, settings.current.get().device)

    def split(self, value: Value) -> Value:
        """`value`, shared out among the ranks if it has a row for each of the grid's."""
        shape: tuple[int, ...] = getattr(value, "shape", ())
        has_rows = len(shape) == self.ndim and shape[0] >= self.shape[0]
        if not (has_rows and self.is_split) or getattr(value, "device", "cpu") != "cpu":
            return value
        if self.shape[0] < ws.mpi.size():
            raise SetupError(
                f"The grid is too small for {ws.mpi.size()} ranks: they share out its first axis, "
                f"which has {self.shape[0]} cells. Use fewer ranks, or ws.options(mpi=False)."
            )
        return ws.mpi.split(value)

    def field(self, values: Callable[..., Any]) -> ws.Tensor:
        """The field `values(x, y, ...)`. Under MPI each rank computes only its own rows."""

        def read(rows: slice) -> np.ndarray:
            axes = [x.astype(self.dtype) for x in (self.axes[0][rows], *self.axes[1:])]
            made = values(*np.meshgrid(*axes, indexing="ij", sparse=True))
            return np.broadcast_to(made, [*map(len, axes)])

        return self.placed(ws.mpi.from_rows(self.shape, self.dtype, read))

    def coefficient(
        self, value: Value, name: str, rule: str | None = FINITE, staggering: Staggering = ()
    ) -> ws.Tensor:
        """Check that `value` is a scalar or a field that obeys `rule`, and cast it."""
        tensor, shape = as_tensor(self.split(value), self.dtype), self.shape_of(staggering)
        if not fits(tensor.shape, shape):
            turned = " Try its transpose." if tensor.shape == shape[::-1] else ""
            raise ShapeError(
                f"{name} has shape {tensor.shape}, but must be a scalar or have shape {shape}, "
                f"with axes ({', '.join(AXES[: self.ndim])}).{turned}"
            )
        return self.placed(tensor if rule is None else checked(tensor, name, rule))

    def extend(self, field: Value) -> ws.Tensor:
        """Continue a field or a coefficient into the layers, by repeating its edge values."""
        field = ws.asarray(field, device=self.device)
        widths = [
            cells if size > 1 else (0, 0)
            for size, cells in zip(field.shape, self.layers, strict=False)
        ]
        return ws.pad(field, widths, mode="edge") if np.any(widths) else field

    def crop(self, field: ws.Tensor) -> ws.Tensor:
        """The part of a field with layers that lies on the grid."""
        if self.full_shape == self.shape:
            return field
        rows = zip(field.shape, self.layers, strict=True)
        return field[tuple(slice(low, size - high) for size, (low, high) in rows)]

    def margins(self, shape: tuple[int, ...]) -> list[tuple[int, int]]:
        """How many samples a field of this shape has below and above the grid's own."""
        for base, layers in ((self.shape, ((0, 0),) * self.ndim), (self.full_shape, self.layers)):
            extra = [size - n for size, n in zip(shape, base, strict=False)]
            if len(shape) == self.ndim and set(extra) <= {0, 1}:
                return [(low, high + k) for (low, high), k in zip(layers, extra, strict=True)]
        full = f", or {self.full_shape} with its layers" if self.full_shape != self.shape else ""
        raise ShapeError(f"A field has shape {shape}, but the grid's is {self.shape}{full}.")

    def is_staggered(self, shape: tuple[int, ...], axis: int) -> bool:
        """Whether a field of this shape lies on cell faces along `axis`."""
        return shape[axis] - 1 in (self.shape[axis], self.full_shape[axis])

    def solid(self, shape: tuple[int, ...]) -> np.ndarray:
        """The obstacles, for a field of this shape."""
        assert self.obstacles is not None
        if shape not in (self.shape, self.full_shape):
            raise ShapeError(f"Among obstacles this needs a field at cell centres, not {shape}.")
        return np.pad(self.obstacles, self.margins(shape), mode="edge")

    def _read_boundary(self, boundary: Boundary, *, layers: bool = True) -> Faces:
        faces = read_boundary(boundary, self.boundary)
        for axis, side in np.ndindex(self.ndim, 2):
            condition, name = faces[axis][side], face_name(axis, side)
            if not layers and _cells(condition) not in (0, self.layers[axis][side]):
                raise SetupError(f"A layer at {name} belongs to the Grid, not to an operator.")
            self.check_face(_shape_of_value(condition), axis, side)
        return faces

    def check_face(self, shape: tuple[int, ...], axis: int, side: int) -> None:
        """Refuse a boundary value whose shape is not the face's."""
        face = self.shape[:axis] + self.shape[axis + 1 :]
        if not fits(shape, face):
            raise ShapeError(
                f"The boundary value at {face_name(axis, side)} has shape {shape}, but must be "
                f"a scalar or have the face's shape {face}."
            )

    def _read_obstacles(self, obstacles: Value) -> np.ndarray:
        mask = np.array(obstacles(*self.coordinates) if callable(obstacles) else obstacles)
        if mask.shape != self.shape:
            raise ShapeError(f"obstacles has shape {mask.shape}, but the grid's is {self.shape}.")
        if not np.isin(mask, (0, 1)).all():
            raise SetupError("obstacles must be True in solid cells and False in the others.")
        mask = mask.astype(bool)
        mask.flags.writeable = False
        return mask


def fits(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether `shape` is a scalar's, or broadcasts to `target` with no axis left to guess."""
    return not shape or (
        len(shape) == len(target) and all(n in (1, m) for n, m in zip(shape, target, strict=True))
    )


def _cells(condition: Condition) -> int:
    return condition.cells if isinstance(condition, Layer) else 0


def _shape_of_value(condition: Condition) -> tuple[int, ...]:
    return () if callable(condition.value) else as_tensor(condition.value, np.float64).shape


def _per_axis(value: Any, ndim: int, name: str, rule: str) -> tuple[float, ...]:
    items = list(value) if isinstance(value, Sequence) or np.ndim(value) else [value] * ndim
    if len(items) != ndim:
        raise SetupError(f"{name} has {len(items)} entries, but the grid has {ndim} axes.")
    return tuple(number(item, name, rule) for item in items)


def _read_geometry(
    shape: tuple[int, ...], bounds: Any, spacing: Any, origin: Any
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The spacing, and the position of the first sample."""
    ndim = len(shape)
    if bounds is None:
        return (
            _per_axis(1.0 if spacing is None else spacing, ndim, "spacing", POSITIVE),
            _per_axis(0.0 if origin is None else origin, ndim, "origin", FINITE),
        )
    if spacing is not None or origin is not None:
        raise SetupError("Give a grid either bounds, or spacing and origin, but not both.")
    try:
        low, high = np.array(bounds, float, ndmin=2).T
        valid = len(low) == ndim and bool(np.all((low < high) & np.isfinite(high - low)))
    except TypeError, ValueError:
        valid = False
    if not valid:
        raise SetupError(
            f"bounds needs one (low, high) with low < high for each of {ndim} axes, not {bounds!r}."
        )
    widths = (high - low) / shape
    return tuple(widths.tolist()), tuple((low + widths / 2).tolist())
