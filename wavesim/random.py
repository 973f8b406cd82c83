"""Seeded random numbers that are drawn afresh on each call of a compiled function.

Draw number `n` of a stream is the SplitMix64 hash of its key and `n` (Steele, Lea and Flood,
2014). That is array code like any other, so it fuses into kernels and gives the same numbers on
any number of threads.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from wavesim.arrays.conversion import ArrayLike, as_shape, asarray, astype
from wavesim.arrays.creation import arange
from wavesim.arrays.maths import cos, log1p, sqrt
from wavesim.arrays.shaping import broadcast_arrays, broadcast_to
from wavesim.core import dispatch, dtypes
from wavesim.core.deferring import deferrable
from wavesim.core.tensor import Tensor
from wavesim.core.trace import is_tracing
from wavesim.core.variable import Variable
from wavesim.errors import DTypeError, TracingError

__all__ = ["Generator", "default_rng", "integers", "normal", "seed", "uniform"]

_GOLDEN = 0x9E3779B97F4A7C15


@contextlib.contextmanager
def at_once() -> Iterator[None]:
    """Seed or draw now, even inside a `with ws.Graph():`, where that would make a node."""
    graph, dispatch.state.graph = dispatch.state.graph, None
    try:
        yield
    finally:
        dispatch.state.graph = graph


class Generator:
    """A stream of random numbers. With no `seed`, the operating system chooses one."""

    def __init__(self, seed: int | None = None) -> None:
        self._key = Variable(np.uint64(0), name="key", trainable=False)
        self._drawn = Variable(np.uint64(0), name="drawn", trainable=False)
        self.seed(seed)

    def seed(self, seed: int | None) -> None:
        """Start the stream again from `seed`."""
        if seed is None and is_tracing():
            raise TracingError("Create an unseeded generator outside the compiled function.")
        key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        self.state = {"key": key, "drawn": np.uint64(0)}

    @property
    def state(self) -> dict[str, Any]:
        """Where the stream stands. Save it with `ws.save`, and assign it to go on from there."""
        return {"key": self._key.read(), "drawn": self._drawn.read()}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        key, drawn = (asarray(state[name], np.uint64) for name in ("key", "drawn"))
        with at_once():
            self._key.assign(key)
            self._drawn.assign(drawn)

    def _bits(self, shape: tuple[int, ...]) -> Tensor:
        """Independent 64-bit integers."""
        turn: Tensor = broadcast_to(self._drawn.read() + 1, shape)
        for axis, size in enumerate(shape):
            along = arange(size, dtype=np.uint64).reshape(size, *[1] * len(shape[axis + 1 :]))
            turn = turn + along * math.prod(shape[axis + 1 :])
        self._drawn.assign_add(math.prod(shape))
        z = self._key + turn * _GOLDEN
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB
        return z ^ (z >> 31)

    def _unit(self, shape: tuple[int, ...], dtype: Any) -> Tensor:
        """Uniform on [0, 1), with every bit that the dtype holds."""
        dtype = dtypes.checked(dtype or dtypes.FLOAT)
        if dtype.kind != "f":
            raise DTypeError(f"This draws floats, not {dtype}. Use integers() for whole numbers.")
        digits = np.finfo(dtype).nmant + 1
        return astype(self._bits(shape) >> (64 - digits), dtype) * 2.0**-digits

    @deferrable
    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None, *, dtype: Any = None
    ) -> Tensor:
        """Numbers spread evenly from `low` up to `high`, differentiable in both."""
        unit = self._unit(_shape(size, low, high), dtype)
        return astype(low + (asarray(high) - low) * unit, unit.dtype)

    @deferrable
    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None, *, dtype: Any = None
    ) -> Tensor:
        """Gaussian numbers with mean `loc` and deviation `scale`, differentiable in both."""
        shape = _shape(size, loc, scale)
        radius = sqrt(-2 * log1p(-self._unit(shape, dtype)))
        return astype(loc + scale * radius * cos(math.tau * self._unit(shape, dtype)), radius.dtype)

    @deferrable
    def integers(self, low: int, high: int | None = None, size: Any = None) -> Tensor:
        """Whole numbers from `low` up to `high`, which is left out, or from 0 up to `low`."""
        low, high = (0, low) if high is None else (low, high)
        if high <= low:
            raise ValueError(f"There is no whole number from {low} up to {high}.")
        return low + astype(self._bits(_shape(size)) % int(high - low), dtypes.INT)


def _shape(size: Any, *parameters: ArrayLike) -> tuple[int, ...]:
    if size is None:
        return broadcast_arrays(0, *parameters)[0].shape
    return broadcast_arrays(*[broadcast_to(p, as_shape(size)) for p in (0, *parameters)])[0].shape


def default_rng(seed: int | None = None) -> Generator:
    """A new `Generator`."""
    return Generator(seed)


_shared = Generator()
seed, uniform, normal, integers = _shared.seed, _shared.uniform, _shared.normal, _shared.integers
