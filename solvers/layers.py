"""The cells outside a grid: how strongly they absorb, and how a state carries them between runs."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError

from .boundaries import Layer, Sponge
from .errors import SetupError
from .mesh import Mesh, Staggering
from .values import State, Value, as_tensor, checked
from .weights import along, span

LAYERS = "layers"
"""The entry of a state that holds everything outside the grid, as one vector."""


def layers_of(mesh: Mesh, kind: type[Layer]) -> Iterator[tuple[int, int, Layer]]:
    """The axis, the side and the layer of each face that has one of this kind."""
    for axis, pair in enumerate(mesh.boundary):
        for side, condition in enumerate(pair):
            if isinstance(condition, kind):
                yield axis, side, condition


def depth(cells: int, side: int, on_faces: bool) -> np.ndarray:
    """How deep each sample of a layer lies, from 0 at the grid's boundary to 1 at the far wall."""
    outward = np.arange(cells + 1) if on_faces else np.arange(cells) + 0.5
    return (outward if side else outward[::-1]) / cells


def rounded_rate(rate: Value, dt: float) -> ws.Tensor:
    """Round a rate up to a rung of a fixed ladder, so that it has no slope.

    A layer's strength follows the fastest wave. Followed exactly, every gradient would have to
    pass through the layer into the one fastest cell. The rungs avoid round Courant numbers.
    """
    rung = ws.ceil(4 * ws.log2(ws.stop_gradient(as_tensor(rate, np.float64)) * dt) - 0.37)
    return ws.exp((rung + 0.37) * (math.log(2) / 4)) / dt


def sponge_rates(
    mesh: Mesh, crossing_rates: list[Value], staggering: Staggering = ()
) -> list[tuple[Sponge, ws.Tensor]]:
    """Each sponge's damping, to broadcast over a field that has its layers.

    `crossing_rates` says for each axis how many cells the fastest wave crosses in unit time.
    """
    rates = []
    for axis, side, sponge in layers_of(mesh, Sponge):
        assert isinstance(sponge, Sponge)
        ramp = depth(sponge.cells, side, axis in staggering) ** 2
        rest = mesh.shape_of(staggering, full=True)[axis] - len(ramp)
        profile = along(np.pad(ramp, (rest, 0) if side else (0, rest)), axis, mesh.ndim)
        # With this default, a wave that crosses the sponge twice keeps a thousandth of itself.
        default = 1.5 * math.log(1000) / sponge.cells * crossing_rates[axis]
        strength = default if sponge.strength is None else sponge.strength
        rate = as_tensor(strength, mesh.dtype) * profile.astype(mesh.dtype)
        if axis == 0 and mesh.is_split:  # or the sum of the sponges would be whole on each rank
            rate = mesh.split(ws.broadcast_to(rate, mesh.shape_of(staggering, full=True)))
        rates.append((sponge, rate))
    return rates


def pack(mesh: Mesh, fields: State, memory: State) -> State:
    """The fields on the grid, and under `LAYERS` all that is needed to go on from them."""
    if mesh.full_shape == mesh.shape:
        return dict(fields)
    state, pieces = {}, []
    for name in sorted(fields):
        field = fields[name]
        for axis, (low, high) in enumerate(mesh.layers):
            stop = field.shape[axis] - high
            pieces += [field[span(axis, 0, low)], field[span(axis, stop, None)]]
            field = field[span(axis, low, stop)]
        state[name] = field
    pieces += [memory[name] for name in sorted(memory)]
    outside = ws.concat([piece.reshape((-1,)) for piece in pieces if piece.size])
    return {**{name: state[name] for name in fields}, LAYERS: outside}


def unpack(
    mesh: Mesh, fields: State, outside: Value, memory_shapes: Mapping[str, tuple[int, ...]]
) -> State:
    """Undo `pack`: the fields with their layers, and the layers' memory."""
    if mesh.full_shape == mesh.shape:
        raise SetupError(f"The state has {LAYERS!r}, but this grid has none. Leave that entry out.")
    vector = checked(as_tensor(outside, mesh.dtype), f"The state's {LAYERS!r}")
    shapes: dict[object, tuple[int, ...]] = {}
    for name in sorted(fields):
        shape = fields[name].shape
        full = tuple(size + sum(cells) for size, cells in zip(shape, mesh.layers, strict=True))
        for axis, side in np.ndindex(mesh.ndim, 2):
            shapes[name, axis, side] = (*shape[:axis], mesh.layers[axis][side], *full[axis + 1 :])
    shapes.update({name: memory_shapes[name] for name in sorted(memory_shapes)})
    stops = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    if vector.shape != (stops[-1],):
        raise ShapeError(
            f"The state's {LAYERS!r} has shape {vector.shape}, but this equation's layers hold "
            f"{stops[-1]} values. Leave that entry out to start with quiet layers."
        )
    pieces = {
        key: vector[stop - math.prod(shape) : stop].reshape(shape)
        for (key, shape), stop in zip(shapes.items(), stops, strict=True)
        if math.prod(shape)
    }
    state = {}
    for name, field in fields.items():
        for axis in reversed(range(mesh.ndim)):
            parts = (pieces.get((name, axis, 0)), field, pieces.get((name, axis, 1)))
            field = ws.concat([part for part in parts if part is not None], axis=axis)
        state[name] = field
    return state | {name: pieces[name] for name in memory_shapes}
