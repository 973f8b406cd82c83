"""New tensors."""

import math
from typing import Any

import numpy as np

from wavesim import devices
from wavesim.arrays.conversion import ArrayLike, array_function, as_shape, asarray, astype
from wavesim.arrays.shaping import broadcast_to, expand_dims
from wavesim.core import dtypes
from wavesim.core.dispatch import apply
from wavesim.core.tensor import Tensor
from wavesim.ops.movement import IOTA

Device = str | None
_DLPACK_CUDA = 2


def full(shape: Any, fill_value: ArrayLike, dtype: Any = None, *, device: Device = None) -> Tensor:
    """A tensor of this shape, filled with `fill_value`."""
    value = asarray(fill_value, dtype, device=device)
    return asarray(broadcast_to(astype(value, value.dtype), as_shape(shape)), device=device)


def zeros(shape: Any, dtype: Any = None, *, device: Device = None) -> Tensor:
    """A tensor of zeros; float64 unless told otherwise."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Any, dtype: Any = None, *, device: Device = None) -> Tensor:
    """A tensor of ones; float64 unless told otherwise."""
    return full(shape, 1.0, dtype, device=device)


@array_function()
def full_like(
    x: ArrayLike, fill_value: ArrayLike, dtype: Any = None, *, device: Device = None
) -> Tensor:
    """A tensor with the shape and dtype of `x`, filled with `fill_value`."""
    x = asarray(x)
    device = device or (x.device if x.device == devices.CUDA else None)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype, device=device)


@array_function()
def zeros_like(x: ArrayLike, dtype: Any = None, *, device: Device = None) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    return full_like(x, 0, dtype, device=device)


@array_function()
def ones_like(x: ArrayLike, dtype: Any = None, *, device: Device = None) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    return full_like(x, 1, dtype, device=device)


empty, empty_like = zeros, zeros_like


def from_dlpack(x: Any, *, device: Device = None, copy: bool | None = None) -> Tensor:
    """A tensor with the values of another library's array.

    An array on the CPU is copied. One on the GPU is shared unless `copy` is true, so leave it
    unchanged while the tensor, or a tape that has seen it, is in use.
    """
    if x.__dlpack_device__()[0] != _DLPACK_CUDA:
        return asarray(np.from_dlpack(x), device=device, copy=copy)
    devices.checked(devices.CUDA)
    return asarray(devices.gpu.borrow(x, copy), device=device)


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Device = None
) -> Tensor:
    """Values from `start` up to `stop`, which is left out, `step` apart."""
    if stop is None:
        start, stop = 0, start
    natural = dtypes.common(dtypes.INT, *[asarray(bound).dtype for bound in (start, stop, step)])
    count = math.ceil((stop - start) / step) if natural.kind == "f" else -((start - stop) // step)
    return astype(
        start + step * apply(IOTA, size=max(0, int(count))), dtype or natural, device=device
    )


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    *,
    endpoint: bool = True,
    dtype: Any = None,
    device: Device = None,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, differentiable in both."""
    first, last = asarray(start), asarray(stop)
    (count,) = as_shape(num)
    if count < 0:
        raise ValueError(f"linspace needs a count from 0 up, not {count}.")
    index = expand_dims(apply(IOTA, size=count), range(1, 1 + max(first.ndim, last.ndim)))
    values = first + index * ((last - first) / max(count - endpoint, 1))
    if endpoint and count > 1:
        values = values.at[-1].set(last)
    return astype(values, dtype or (first * 1.0 + last).dtype, device=device)


def eye(
    n_rows: int, n_cols: int | None = None, *, k: int = 0, dtype: Any = None, device: Device = None
) -> Tensor:
    """Ones on the `k`th diagonal and zeros elsewhere."""
    columns = arange(n_rows if n_cols is None else n_cols)
    return astype(arange(n_rows)[:, None] + k == columns, dtype or dtypes.FLOAT, device=device)


@array_function()
def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Coordinate tensors from one vector per axis. With "ij", axes keep the order given."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing must be "xy" or "ij", not {indexing!r}.')
    vectors = [asarray(array) for array in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = tuple(vectors[axis].size for axis in axes)
    return tuple(
        broadcast_to(vector.reshape([vector.size if a == axis else 1 for a in sorted(axes)]), shape)
        for vector, axis in zip(vectors, axes, strict=True)
    )
