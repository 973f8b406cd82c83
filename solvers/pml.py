"""The perfectly matched layer, shared by the wave equations.

Inside the layer each derivative along the normal is stretched: a memory variable `psi`, with
`psi_t = -(sigma + alpha) * psi - sigma * derivative`, is added to it. This is the convolutional
form (Roden and Gedney 2000). The memory exists only in the strips.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import wavesim as ws

from .boundaries import Absorbing, face_name
from .layers import depth, layers_of
from .mesh import Mesh, Staggering
from .values import State, Value
from .weights import along, span

# Per cell crossed by the fastest wave. Without this shift rounding errors would grow linearly.
_FREQUENCY_SHIFT = 2e-5
_PROFILE_POWER = 3
_ACROSS = " across "
_ACROSS_SHARE = 0.1  # of the normal stretch at the far wall; 0.02 leaves a free plate unstable

Derivatives = Mapping[str, tuple[int, Staggering]]
"""An equation's stretched derivatives by name: the axis of each, and where its result lies."""

Factors = Mapping[str, tuple[ws.Tensor, ws.Tensor]]
"""For each strip, the factors on its memory and on its derivative."""


class Strip(NamedTuple):
    """The part of one derivative that lies in one face's layer."""

    name: str
    side: int
    start: int
    stop: int
    shape: tuple[int, ...]


def strips(mesh: Mesh, derivative: str, axis: int, staggering: Staggering) -> list[Strip]:
    """The strips of one derivative, for the absorbing faces of its axis."""
    full = mesh.shape_of(staggering, full=True)
    found = []
    for layer_axis, side, layer in layers_of(mesh, Absorbing):
        if layer_axis == axis:
            width = layer.cells + (axis in staggering)
            start = full[axis] - width if side else 0
            name, shape = f"{derivative} at {face_name(axis, side)}", list(full)
            shape[axis] = width
            found.append(Strip(name, side, start, start + width, tuple(shape)))
    return found


def memory_shapes(mesh: Mesh, derivatives: Derivatives) -> dict[str, tuple[int, ...]]:
    """The shape of each memory variable."""
    return {
        strip.name: strip.shape
        for name, place in derivatives.items()
        for strip in strips(mesh, name, *place)
    }


def multiaxial(mesh: Mesh, derivatives: Derivatives) -> Derivatives:
    """The derivatives, each also stretched a little in the layers that it runs along.

    That damps the guided waves which an exact layer amplifies, at the price of an oblique echo.
    """
    return dict(derivatives) | {
        f"{name}{_ACROSS}{other}": (other, staggering)
        for name, (axis, staggering) in derivatives.items()
        for other in range(mesh.ndim)
        if other != axis
    }


def peak_absorption(cells: int) -> float:
    """The largest `sigma`, per cell crossed by the fastest wave."""
    # A thicker layer can aim at a smaller echo before the steepness of its profile reflects.
    decades = 2 + 1.5 * math.log2(max(cells, 3) / 2.5)
    return (_PROFILE_POWER + 1) * decades * math.log(10) / (2 * cells)


class Pml:
    """The layers' coefficients for one run, given the cells crossed in unit time on each axis."""

    def __init__(self, mesh: Mesh, derivatives: Derivatives, crossing_rates: list[Value]) -> None:
        self.dtype = mesh.dtype
        self.derivatives = derivatives
        self.strips = {name: strips(mesh, name, *place) for name, place in derivatives.items()}
        self._profiles = {}
        for name, (axis, staggering) in derivatives.items():
            for strip in self.strips[name]:
                cells = mesh.layers[axis][strip.side]
                ramp = depth(cells, strip.side, axis in staggering) ** _PROFILE_POWER
                if _ACROSS in name:
                    ramp = _ACROSS_SHARE * ramp**2
                sigma = crossing_rates[axis] * along(peak_absorption(cells) * ramp, axis, mesh.ndim)
                self._profiles[strip.name] = sigma, sigma + crossing_rates[axis] * _FREQUENCY_SHIFT

    def rates(self) -> Factors:
        """The factors that give the memory's rate."""
        return {k: self._cast(-decay, -sigma) for k, (sigma, decay) in self._profiles.items()}

    def recurrences(self, dt: float) -> tuple[Factors, Factors, Factors]:
        """The factors that enter a leapfrog run, take one of its steps, and leave it.

        In a layer, velocity plus memory over `sigma` never changes, and anything but zero would
        drift. Entering and leaving are half steps that keep this sum, whatever `dt` is.
        """
        enter, step, leave = {}, {}, {}
        for name, (sigma, decay) in self._profiles.items():
            # Rounded first, or with a short step the rounding would outweigh the shift.
            kept = ws.astype(ws.astype(ws.exp(-decay * dt), self.dtype), ws.float64)
            fed, scale = (kept - 1) * sigma / decay, decay * dt / ws.expm1(decay * dt)
            enter[name] = self._cast(2 * kept / (scale * (1 + kept)), fed / (1 + kept))
            step[name] = self._cast(kept, fed)
            leave[name] = self._cast(scale * (1 + kept) / (2 * kept), -scale * fed / (2 * kept))
        return enter, step, leave

    def _cast(self, on_memory: ws.Tensor, on_derivative: ws.Tensor) -> tuple[ws.Tensor, ws.Tensor]:
        return ws.astype(on_memory, self.dtype), ws.astype(on_derivative, self.dtype)


class Stretch:
    """Stretches the derivatives of one evaluation of an equation, and gathers the memory's changes.

    `changes` is what `factors` make of the memory. With `advance` that is also what stretches the
    derivatives, and otherwise the memory is used as it stands.
    """

    def __init__(self, pml: Pml, memory: State, factors: Factors, *, advance: bool) -> None:
        self.pml, self.changes = pml, dict[str, ws.Tensor]()
        self._memory, self._factors, self._advance = memory, factors, advance

    def __call__(self, name: str, derivative: ws.Tensor) -> ws.Tensor:
        """The stretched form of the derivative that the equation declared under this name."""
        for key, (axis, _) in self.pml.derivatives.items():
            for strip in self.pml.strips[key] if key.partition(_ACROSS)[0] == name else ():
                where = span(axis, strip.start, strip.stop)
                derivative = derivative.at[where].add(self.correction(strip, derivative[where]))
        return derivative

    def correction(self, strip: Strip, derivative: ws.Tensor) -> ws.Tensor:
        """What stretching adds to a derivative that was worked out on this strip alone."""
        on_memory, on_derivative = self._factors[strip.name]
        memory = self._memory[strip.name]
        self.changes[strip.name] = on_memory * memory + on_derivative * derivative
        return self.changes[strip.name] if self._advance else memory
