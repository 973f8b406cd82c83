"""The PML shot in JAX: leapfrog in time, with a convolutional PML for the second-order equation.

Along each axis the layer turns `u''` into `u'' + psi' + zeta`, where the memory `psi` follows `u'`
and the memory `zeta` follows `u'' + psi'`. Fields are indexed [shot, x, ...], in units of cells.
"""

import math
from functools import reduce
from operator import add, and_

import jax
import jax.numpy as jnp
import numpy as np

REFLECTION = 1e-5


def _weights(reach, derivative):
    """The central difference's weights, by offset."""
    weights = {}
    for k in range(1, reach + 1):
        first = (-1) ** (k + 1) * math.comb(2 * reach, reach - k) / math.comb(2 * reach, reach) / k
        weights |= (
            {k: first, -k: -first} if derivative == 1 else dict.fromkeys((k, -k), 2 * first / k)
        )
    return weights if derivative == 1 else weights | {0: -sum(weights.values())}


def _pad(field, axis, before, after):
    """Add zeros along one axis. A negative width crops."""
    widths = [(before, after, 0) if each == axis else (0, 0, 0) for each in range(field.ndim)]
    return jax.lax.pad(field, np.float32(0), widths)


def _difference(field, axis, weights, start=0, stop=None):
    """The derivative from `start` to `stop` along an axis, with zeros outside the field."""
    reach, stop = max(weights), stop or field.shape[axis]
    padded = _pad(field, axis, reach - start, reach + stop - field.shape[axis])
    terms = (
        weight * jax.lax.slice_in_dim(padded, reach + k, reach + k + stop - start, axis=axis)
        for k, weight in weights.items()
    )
    return reduce(add, terms)


class _Layer:
    """The PML along one axis, with memories for the cells from `start` to `stop`."""

    def __init__(self, problem, shape, axis, start, stop):
        self.axis, self.start, self.stop = axis, start, stop
        self.first, self.second = (_weights(problem.order // 2, n) for n in (1, 2))
        self.shape = (*shape[:axis], stop - start, *shape[axis + 1 :])
        index = np.arange(start, stop).reshape(-1, *[1] * (len(shape) - 1 - axis))
        depth = np.maximum(1 - np.minimum(index, shape[axis] - 1 - index) / problem.cells, 0)
        thickness = problem.cells * problem.spacing
        damping = -1.5 * problem.max_speed * math.log(REFLECTION) / thickness * depth**2
        rate = damping + np.pi * problem.frequency * (1 - depth)
        kept = np.exp(-rate * problem.dt)
        self.kept, self.gain = np.float32(kept), np.float32(damping / rate * (kept - 1))

    def step(self, u, psi, zeta):
        """What the layer adds to the Laplacian, and its next memories."""
        axis, span = self.axis, (self.start, self.stop)
        psi = self.kept * psi + self.gain * _difference(u, axis, self.first, *span)
        slope = _difference(psi, axis, self.first)
        zeta = self.kept * zeta + self.gain * (_difference(u, axis, self.second, *span) + slope)
        return _pad(slope + zeta, axis, self.start, u.shape[axis] - self.stop), (psi, zeta)


def _layers(problem, shape, strips):
    width = problem.cells + problem.order // 2
    for axis, size in list(enumerate(shape))[1:]:
        for span in [(0, width), (size - width, size)] if strips else [(0, size)]:
            yield _Layer(problem, shape, axis, *span)


def gather(problem, speed, *, strips, unroll):
    """With `strips` the memories cover only the layers: fewer bytes, but more kernels."""
    gain = (jnp.pad(speed, problem.cells, mode="edge") * (problem.dt / problem.spacing)) ** 2
    shape, axes = (problem.shots, *gain.shape), range(1, gain.ndim + 1)
    layers, second = list(_layers(problem, shape, strips)), _weights(problem.order // 2, 2)
    sources = np.int32(problem.sources + problem.cells).T.reshape(gain.ndim, -1, *[1] * gain.ndim)
    receivers = tuple(problem.receivers.T + problem.cells)

    def step(state, amplitude):
        u, before, memories = state
        terms, memories = zip(
            *(layer.step(u, *memory) for layer, memory in zip(layers, memories, strict=True)),
            strict=True,
        )
        # A mask fuses with the stencil, where a scatter would be one more kernel.
        hits = (jax.lax.broadcasted_iota(np.int32, shape, a) == sources[a - 1] for a in axes)
        source = jnp.where(reduce(and_, hits), amplitude, 0)
        force = reduce(add, [*(_difference(u, axis, second) for axis in axes), *terms, source])
        # The barrier keeps XLA from recomputing unrolled steps inside one another.
        after, memories = jax.lax.optimization_barrier((2 * u - before + gain * force, memories))
        return (after, u, memories), u[:, *receivers]

    rest = jnp.zeros(shape, np.float32)
    memories = tuple((jnp.zeros(layer.shape, np.float32),) * 2 for layer in layers)
    amplitudes = problem.source_density * problem.spacing**2
    _, records = jax.lax.scan(step, (rest, rest, memories), amplitudes, unroll=unroll)
    return problem.answer(records.swapaxes(0, 1))
