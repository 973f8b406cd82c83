"""Point sources, and their placement on a grid."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError, TracingError

from . import weights
from .errors import AccuracyWarning, SetupError
from .mesh import Mesh, Staggering
from .points import Footprint, footprint, positions
from .signals import Signal
from .values import Value, as_tensor, checked, keep

_TOLERATED_SLOWING = 0.04


class PointSource:
    """`signal(t) * delta(x - at)`, whose strength does not depend on the cell size.

    `at` is a position or a list of them. `signal` is a `Ricker`, `ToneBurst` or `Tabulated`, a
    function of time or a constant, with one value for all positions or one for each. Many
    positions in one source cost less than many sources, and positions on samples cost least.
    """

    def __init__(self, at: Value, signal: Signal | Callable[[Any], Any] | Value) -> None:
        self.at = keep(at, "A source's position")
        self.signal = signal if callable(signal) else keep(signal, "A source's signal")

    def __repr__(self) -> str:
        return f"PointSource(at={self.at!r}, signal={self.signal!r})"


class Patch(NamedTuple):
    """Values to add to a few samples of a field. Added last, they do not split a fused step."""

    where: Any
    values: ws.Tensor


def add_patches(field: ws.Tensor, patches: Sequence[Patch], factor: Value = 1.0) -> ws.Tensor:
    """Add each patch, times `factor`, which is a scalar or a field."""
    for where, values in patches:
        local = ws.broadcast_to(factor, field.shape)[where] if ws.shape(factor) else factor
        field = field.at[where].add(local * values)
    return field


def read_sources(mesh: Mesh, sources: Any) -> tuple[PointSource, ...]:
    """Check that `sources` is a `PointSource` or a list of them, all on the grid."""
    listed = tuple(sources) if isinstance(sources, list | tuple) else (sources,)
    for source in listed:
        if not isinstance(source, PointSource):
            raise SetupError(f"A source must be a PointSource(at, signal), not {source!r}.")
        positions(mesh, source.at, "PointSource")
    return listed


class Injection:
    """Some sources, placed on one field of a grid for one run.

    `mirrored` says that the field obeys the grid's boundary conditions.
    """

    def __init__(
        self,
        mesh: Mesh,
        sources: Sequence[PointSource],
        staggering: Staggering = (),
        *,
        mirrored: bool = True,
    ) -> None:
        groups = [positions(mesh, source.at, "PointSource") for source in sources]
        self.dtype = mesh.dtype
        self.signals = [(s.signal, len(group)) for s, group in zip(sources, groups, strict=True)]
        mirrors = tuple((low.with_value(0.0), high.with_value(0.0)) for low, high in mesh.boundary)
        spots = footprint(mesh, ws.concat(groups), staggering, mirrors if mirrored else None)
        for axis in staggering:
            spots = _at_boundary_samples(mesh, spots, axis)
        self.index, shares = spots
        self.density = shares * (1 / mesh.cell_volume)

    def strengths(self, t: Value) -> ws.Tensor:
        """Each position's signal at one time or at a vector of times."""
        t = as_tensor(t, np.float64)
        return ws.concat([self._sample(*entry, t) for entry in self.signals], axis=-1)

    def is_random(self) -> bool:
        """Whether a signal draws from a generator, so that the order of its calls matters."""
        own = [
            f for f, _ in self.signals if callable(f) and type(f).__module__ != Signal.__module__
        ]
        try:
            return bool(own) and ws.storage.has_state(lambda: self.strengths(np.zeros(1)))
        except TracingError:  # it can only run line by line, or the run will say why not
            return False

    def patch(self, strengths: ws.Tensor) -> Patch:
        """What the sources add to a field's equation when their signals have these values."""
        return Patch(self.index, self.density * strengths[:, None])

    def _sample(self, signal: Any, count: int, t: ws.Tensor) -> ws.Tensor:
        if not callable(signal):
            values = checked(as_tensor(signal, self.dtype), "A source's signal")
            values = ws.broadcast_to(values, t.shape + values.shape)
        elif isinstance(signal, Signal) or not t.shape:
            values = as_tensor(signal(t), self.dtype)
        else:  # a plain function may expect one time
            _, values = ws.scan(lambda _, now: (None, as_tensor(signal(now), self.dtype)), None, t)
        if values.shape[t.ndim :] not in ((), (1,), (count,)):
            raise ShapeError(
                f"A source has {count} positions, but its signal gives values of shape "
                f"{values.shape[t.ndim :]} at each time. "
                "To play samples, use Tabulated(times, values)."
            )
        return ws.broadcast_to(values.reshape((*t.shape, -1)), (*t.shape, count))


def _at_boundary_samples(mesh: Mesh, spots: Footprint, axis: int) -> Footprint:
    """Correct the shares of a field that has samples on the boundaries of `axis`."""
    samples, shares = spots
    last = mesh.full_shape[axis]
    on_boundary = samples[axis] % last == 0
    if not mesh.is_periodic(axis):  # such a sample stands for half a cell
        return Footprint(samples, ws.where(on_boundary, 2 * shares, shares))
    # The first and the last sample are one place, and must stay equal.
    twins = [last - index if k == axis else index for k, index in enumerate(samples)]
    return Footprint(
        tuple(ws.concat(pair, axis=1) for pair in zip(samples, twins, strict=True)),
        ws.concat([shares, ws.where(on_boundary, shares, 0.0)], axis=1),
    )


def warn_if_unresolved(mesh: Mesh, sources: Sequence[PointSource], slowest: Value) -> None:
    """Warn if the shortest wave that the sources send would travel too slowly on this grid."""
    signals = [source.signal for source in sources if isinstance(source.signal, Signal)]
    frequency = max((signal.highest_frequency() or 0.0 for signal in signals), default=0.0)
    speed = ws.peek(slowest) if frequency else None
    if speed is None:
        return
    spacing = max((h for h, n in zip(mesh.spacing, mesh.shape, strict=True) if n > 1), default=0.0)
    wavelength, needed = float(speed.min()) / frequency, _samples_per_wavelength(mesh.order)
    if wavelength < needed * spacing:
        warnings.warn(
            f"A source reaches a frequency of {frequency:.4g}, where the slowest wave has "
            f"{wavelength / spacing:.1f} samples per wavelength. Order {mesh.order} needs "
            f"{needed:.1f}, or the pulse will smear. Lower the frequency, raise the order or use "
            f"a spacing below {wavelength / needed:.3g}.",
            AccuracyWarning,
            stacklevel=4,
        )


def _samples_per_wavelength(order: int) -> float:
    phases = np.linspace(0.1, np.pi, 300)
    offsets = np.arange(-(order // 2), order // 2 + 1)
    speeds = np.sqrt(-np.cos(np.outer(phases, offsets)) @ weights.centred(2, order)) / phases
    return float(2 * np.pi / phases[speeds > 1 - _TOLERATED_SLOWING].max())
