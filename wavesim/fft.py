"""Fourier transforms with NumPy's signatures, differentiable and usable in compiled code."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from wavesim.arrays.conversion import ArrayLike, Axes, array_function, as_axes, asarray
from wavesim.arrays.creation import arange
from wavesim.arrays.maths import conj, where
from wavesim.arrays.shaping import moveaxis, pad, roll
from wavesim.core import dtypes
from wavesim.core.deferring import make_deferrable
from wavesim.core.dispatch import apply
from wavesim.core.tensor import Tensor
from wavesim.errors import DTypeError, ShapeError
from wavesim.ops.elementwise import convert
from wavesim.ops.fourier import FOURIER

__all__ = [
    *("fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fftn", "ifftn", "rfftn", "irfftn"),
    *("fft2", "ifft2", "rfft2", "irfft2", "fftfreq", "rfftfreq", "fftshift", "ifftshift"),
]

Norm = str | None
# The power of the length that divides the forward transform.
_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
_OPPOSITE = {0: "forward", 0.5: "ortho", 1: "backward"}


def _power(norm: Norm) -> float:
    if norm not in _POWERS:
        raise ValueError(f'norm must be "backward", "ortho" or "forward", not {norm!r}.')
    return _POWERS[norm]


def _transform(kind: str, x: ArrayLike, n: int | None, axis: int, norm: Norm) -> Tensor:
    x = moveaxis(x, axis, -1)
    if kind == "rfft" and x.dtype.kind == "c":
        raise DTypeError(f"rfft takes a real signal, not {x.dtype}. Use fft, or ws.real first.")
    size = x.shape[-1]
    n = (2 * size - 2 if kind == "irfft" else size) if n is None else operator.index(n)
    if n < 1:
        raise ShapeError(f"{kind} needs a signal of at least one sample, not {n}.")
    needed = n // 2 + 1 if kind == "irfft" else n
    x = pad(x[..., :needed], [*[(0, 0)] * (x.ndim - 1), (0, max(needed - size, 0))])
    x = convert(x, dtypes.common(x.dtype, float if kind == "rfft" else complex))
    power = 1 - _power(norm) if kind.startswith("i") else _power(norm)
    result = apply(FOURIER, x, kind=kind, n=n)
    return moveaxis(result * n**-power if power else result, -1, axis)


def _along_one(kind: str, summary: str) -> Callable[..., Tensor]:
    def function(x: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None) -> Tensor:
        return _transform(kind, x, n, axis, norm)

    function.__name__ = function.__qualname__ = kind
    function.__doc__ = f"{summary} along `axis`. The signal is cut or padded to `n` samples."
    return array_function(within="fft")(function)


def _along_several(kind: str, suffix: str) -> Callable[..., Tensor]:
    usual = (-2, -1) if suffix == "2" else None

    def function(
        x: ArrayLike, s: Sequence[int] | None = None, axes: Axes = usual, norm: Norm = None
    ) -> Tensor:
        x = asarray(x)
        axes = as_axes(range(-len(s), 0) if axes is None and s is not None else axes, x.ndim)
        if s is not None and len(s) != len(axes):
            raise ShapeError(f"There are {len(axes)} axes to transform, but the sizes are {s}.")
        sizes = [None] * len(axes) if s is None else [None if n == -1 else n for n in s]
        kinds = [*[kind.replace("r", "")] * (len(axes) - 1), kind]
        steps = list(zip(kinds, sizes, axes, strict=False))
        for step, n, axis in steps if kind == "irfft" else reversed(steps):
            x = _transform(step, x, n, axis, norm)
        return x

    function.__name__ = function.__qualname__ = kind + suffix
    function.__doc__ = f"`{kind}` along several `axes`, with the signal's sizes `s`."
    return array_function(within="fft")(function)


fft = _along_one("fft", "The spectrum")
ifft = _along_one("ifft", "The signal with this spectrum")
rfft = _along_one("rfft", "The half of a real signal's spectrum from zero up,")
irfft = _along_one("irfft", "The real signal with this half of a spectrum")
fftn, ifftn, rfftn, irfftn, fft2, ifft2, rfft2, irfft2 = (
    _along_several(kind, suffix) for suffix in "n2" for kind in ("fft", "ifft", "rfft", "irfft")
)


@array_function(within="fft")
def hfft(x: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None) -> Tensor:
    """The real spectrum of a signal with Hermitian symmetry, from half of that signal."""
    return irfft(conj(x), n, axis, _OPPOSITE[_power(norm)])


@array_function(within="fft")
def ihfft(x: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None) -> Tensor:
    """The inverse of `hfft`."""
    return conj(rfft(x, n, axis, _OPPOSITE[_power(norm)]))


def fftfreq(n: int, d: ArrayLike = 1.0, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """The frequency of each bin of `fft`, for `n` samples that are `d` apart."""
    bins = arange(n, device=device)
    return asarray(where(2 * bins < n, bins, bins - n) / (n * d), dtype)


def rfftfreq(n: int, d: ArrayLike = 1.0, *, dtype: Any = None, device: str | None = None) -> Tensor:
    """The frequency of each bin of `rfft`, for `n` samples that are `d` apart."""
    return asarray(arange(n // 2 + 1, device=device) / (n * d), dtype)


def _shifted(x: ArrayLike, axes: Axes, sign: int) -> Tensor:
    x = asarray(x)
    for axis in as_axes(axes, x.ndim):
        x = roll(x, sign * (x.shape[axis] // 2), axis)
    return x


@array_function(within="fft")
def fftshift(x: ArrayLike, axes: Axes = None) -> Tensor:
    """A spectrum with its zero frequency moved to the middle."""
    return _shifted(x, axes, 1)


@array_function(within="fft")
def ifftshift(x: ArrayLike, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)


make_deferrable(globals(), __all__)
