"""Where the eigenvalues of an equation's Jacobian lie, which decides its stable step."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import wavesim as ws

from .values import State, Value

DECAYING = (-1 + 0j,)
OSCILLATING = (1j,)
_ITERATIONS, _AVERAGED = 60, 20


class Spectrum(NamedTuple):
    """The outermost eigenvalues, as `radius * outline`.

    Attributes:
        radius: The largest magnitude: a number, or a tensor that may be known only at run time.
        outline: Complex numbers of magnitude near 1. It is empty if their directions are unknown.
        details: What set the radius, for error messages.
        estimated: Whether the eigenvalues are estimates, and not bounds.
        memory: More of the outline, which counts only if a layer's memory is stepped by its rates.
        decay: The least rate at which damping shrinks any oscillation.
    """

    radius: Value
    outline: tuple[complex, ...]
    details: str
    estimated: bool = False
    memory: tuple[complex, ...] = ()
    decay: float = 0.0


def estimate_spectrum(rates: Callable[[State], State], state: State) -> Spectrum:
    """Find the Jacobian's dominant eigenvalues at `state` by power iteration through `jvp`.

    The last few iterates give a pair of eigenvalues, so waves are told from diffusion.
    """
    random = np.random.default_rng(0)
    noise = {k: _noise(random, v) for k, v in state.items()}

    def iterate(recent: list[State], _: None) -> tuple[list[State], ws.Tensor]:
        with ws.dry_run():
            _, image = ws.jvp(rates, (state,), (recent[-1],))
        size = ws.max(ws.stack([ws.astype(ws.max(ws.abs(v)), ws.float64) for v in image.values()]))
        scale = 1 / ws.where(size > 0, size, 1.0)
        image = {name: image[name] * ws.astype(scale, v.dtype) for name, v in state.items()}
        return [*recent[1:], image], size

    recent, sizes = ws.scan(iterate, [noise] * 4, None, length=_ITERATIONS)
    details = "(estimated from the equation's Jacobian at the initial state)"
    # A mean over many iterations, because a wave trades its size between its fields.
    growth = ws.prod(sizes[-_AVERAGED:] ** (1 / _AVERAGED))
    known = ws.peek(growth)
    if known is None or not 0 < known < math.inf:
        return Spectrum(growth, (), details, estimated=True)
    fields = [[ws.astype(ws.stop_gradient(v), ws.float64) for v in x.values()] for x in recent]
    products = np.zeros((4, 4))
    for i, j in zip(*np.triu_indices(4), strict=True):
        terms = [ws.sum(a * b).item() for a, b in zip(fields[i], fields[j], strict=True)]
        products[i, j] = products[j, i] = sum(terms)
    scales = np.cumprod([1, *sizes.numpy()[-3:] / known])
    products *= np.outer(scales, scales)
    # Iterates are paired, so that a wave shows even when its units make one field negligible.
    roots = _dominant_pair(products[:3, :3] + products[1:, 1:])
    return Spectrum(growth, tuple(roots), details, estimated=True)


def _noise(random: np.random.Generator, like: ws.Tensor) -> ws.Tensor:
    """The same numbers on any number of ranks, each of which keeps only its own rows."""
    drawn, (rows, *rest) = 0, like.shape or (1,)

    def skip_to(row: int) -> None:
        for _ in range(drawn, row):
            random.standard_normal(rest, like.dtype)

    def read(own: slice) -> np.ndarray:
        nonlocal drawn
        skip_to(own.start)
        drawn = own.stop
        return random.standard_normal((own.stop - own.start, *rest), like.dtype)

    noise = ws.mpi.from_rows((rows, *rest), like.dtype, read)
    skip_to(rows)
    return noise.reshape(like.shape)


def _dominant_pair(products: np.ndarray) -> np.ndarray:
    """The eigenvalues, near 1 in magnitude, of the map that takes `a` to `b` and `b` to `c`.

    `products` holds the dot products of those three.
    """
    (aa, ab, ac), (_, bb, bc), _ = products
    ratio = ab / aa
    across = bb - ratio * ab
    if across < 1e-8 * bb:  # one real eigenvalue has taken over
        return np.array([ratio], complex)
    linear = (bc - ratio * ac) / across
    constant = ac / aa - linear * ratio
    roots = np.roots([1, -linear, -constant]).astype(complex)
    size = np.abs(roots)
    # A root far from the growth that was seen is an artefact of the fit.
    trusted = roots[(size > 0.7) & (size < 1.3)]
    return trusted if len(trusted) else np.exp(1j * np.angle(roots[[size.argmax()]]))
