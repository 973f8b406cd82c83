"""Checking the arrays, axes and numbers that the tools for inversion are given."""

import math
import numbers
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.errors import DTypeError, ShapeError, WavesimError
from wavesim.inversion.errors import InversionError

type Value = Any
"""A number, an array, a tensor or a `Variable`."""


def real_array(values: Value, name: str) -> ws.Tensor:
    """`values` as floats, which keep their precision if they are floats already."""
    tensor = ws.asarray(values)
    if tensor.dtype.kind == "c":
        raise DTypeError(f"{name} must be real, not {tensor.dtype}. Take its ws.real or ws.abs.")
    if not tensor.size:
        raise ShapeError(f"{name} is empty: its shape is {tensor.shape}.")
    return tensor if tensor.dtype.kind == "f" else ws.astype(tensor, ws.float64)


def time_axis_of(traces: ws.Tensor, time_axis: int | None) -> int:
    """The axis of time, counted from the front. A record's is the first."""
    if time_axis is None and traces.ndim > 2:
        raise ShapeError(
            f"Traces of shape {traces.shape} could have time on any axis. Pass time_axis=, "
            "which is 1 for (shot, time, probe)."
        )
    axis = 0 if time_axis is None else time_axis
    if not isinstance(axis, numbers.Integral) or not -traces.ndim <= axis < traces.ndim:
        raise ShapeError(f"Traces of shape {traces.shape} have no time_axis={axis!r}.")
    if traces.shape[axis] < 2:
        raise ShapeError(
            f"Traces of shape {traces.shape} have only one sample on time_axis={axis}. "
            "Pass the time_axis= along which time runs."
        )
    return int(axis) % traces.ndim


def broadcasting_plainly(values: Value, shape: tuple[int, ...], name: str) -> ws.Tensor:
    """`values`, if it is a scalar or has every axis of `shape`, some perhaps of size 1."""
    tensor = ws.asarray(values)
    fits = all(size in (1, full) for size, full in zip(tensor.shape, shape, strict=False))
    if not fits or tensor.ndim not in (0, len(shape)):
        raise ShapeError(
            f"{name} has shape {tensor.shape}, which does not fit {shape}. Give it every axis, "
            "with size 1 where it does not vary, as [:, None] does."
        )
    return tensor


def positive(value: Value, name: str, *, or_zero: bool = False) -> float:
    """`value` as a finite Python float above zero."""
    try:
        result = float(value)
    except WavesimError:
        raise
    except TypeError, ValueError:
        result = math.nan
    if not (0 < result < math.inf or (or_zero and result == 0)):
        least = "zero or more" if or_zero else "above zero"
        raise InversionError(f"{name} must be one finite number {least}, not {value!r:.60}.")
    return result


def positives(values: Value, count: int, name: str, *, or_zero: bool = False) -> list[float]:
    """`count` numbers, from that many or from one for all."""
    several = isinstance(values, list | tuple) or len(getattr(values, "shape", ())) > 0
    given = list(values) if several else [values] * count
    if len(given) != count:
        raise InversionError(f"{name} must be one number or {count}, but has {len(given)}.")
    return [positive(value, name, or_zero=or_zero) for value in given]


def whole_number(value: Any, name: str, least: int, most: float = math.inf) -> int:
    """`value` as an int from `least` to `most`."""
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InversionError(f"{name} must be a whole number {span}, not {value!r:.60}.")
    return int(value)


def along(profile: np.ndarray, axis: int, ndim: int) -> np.ndarray:
    """A 1-D array shaped to broadcast along one of `ndim` axes."""
    return profile.reshape([-1 if other == axis else 1 for other in range(ndim)])


def part(values: ws.Tensor, axis: int, start: int | None, stop: int | None) -> ws.Tensor:
    """`values[start:stop]` along `axis`."""
    return values[(slice(None),) * axis + (slice(start, stop),)]
