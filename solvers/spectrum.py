"""Where the eigenvalues of an equation's Jacobian lie, which decides its stable step."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import wavesim as ws

from .values import State, Value

DECAYING = (-1 + 0j,)
OSCILLATING = (1j,)
_ITERATIONS = 60


class Spectrum(NamedTuple):
    """The outermost eigenvalues, as `radius * outline`.

    Attributes:
        radius: The largest magnitude: a number, or a tensor that may be known only at run time.
        outline: Complex numbers of magnitude near 1. It is empty if their directions are unknown.
        details: What set the radius, for error messages.
        estimated: Whether the eigenvalues are estimates, and not bounds.
        memory: More of the outline, which counts only if a layer's memory is stepped by its rates.
    """

    radius: Value
    outline: tuple[complex, ...]
    details: str
    estimated: bool = False
    memory: tuple[complex, ...] = ()


def estimate_spectrum(rates: Callable[[State], State], state: State) -> Spectrum:
    """Find the Jacobian's dominant eigenvalues at `state` by power iteration through `jvp`.

    The last three iterates give a pair of eigenvalues, so waves are told from diffusion.
    """
    random = np.random.default_rng(0)
    noise = {k: ws.asarray(random.standard_normal(v.shape, v.dtype)) for k, v in state.items()}

    def iterate(_: Value, carry: tuple) -> tuple:
        _, previous, current, _, growth = carry
        _, image = ws.jvp(rates, (state,), (current,))
        size = ws.max(ws.stack([ws.astype(ws.max(ws.abs(v)), ws.float64) for v in image.values()]))
        scale = 1 / ws.where(size > 0, size, 1.0)
        image = {name: image[name] * ws.astype(scale, v.dtype) for name, v in state.items()}
        return previous, current, image, growth, size

    zero = ws.zeros((), dtype=ws.float64)
    *iterates, first, second = ws.fori_loop(0, _ITERATIONS, iterate, (*[noise] * 3, zero, zero))
    details = "estimated from the equation's Jacobian at the initial state"
    # Two iterations together, because a wave trades its size between two fields.
    growth = ws.sqrt(first) * ws.sqrt(second)
    known = ws.peek(growth)
    if known is None or not 0 < known < math.inf:
        return Spectrum(growth, (), details, estimated=True)
    a, b, c = (
        np.concatenate([np.ravel(v.numpy()) for v in iterate.values()], dtype=float)
        for iterate in iterates
    )
    roots = _dominant_pair(a, b * (first.item() / known), c)
    return Spectrum(growth, tuple(roots), details, estimated=True)


def _dominant_pair(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """The eigenvalues, near 1 in magnitude, of the map that takes `a` to `b` and `b` to `c`."""
    ratio = (b @ a) / (a @ a)
    across = b - ratio * a
    if across @ across < 1e-8 * (b @ b):  # one real eigenvalue has taken over
        return np.array([ratio], complex)
    linear = (c @ across) / (across @ across)
    constant = (c @ a) / (a @ a) - linear * ratio
    roots = np.roots([1, -linear, -constant]).astype(complex)
    size = np.abs(roots)
    # A root far from the growth that was seen is an artefact of the fit.
    trusted = roots[(size > 0.7) & (size < 1.2)]
    return trusted if len(trusted) else np.exp(1j * np.angle(roots[[size.argmax()]]))
