"""Differentiable filters: band-pass, taper and envelope for traces, and smoothing for models."""

import math
import warnings

import numpy as np
import scipy.fft

import wavesim as ws
from wavesim.inversion.arguments import (
    Value,
    along,
    part,
    positive,
    positives,
    real_array,
    time_axis_of,
    whole_number,
)
from wavesim.inversion.errors import InversionError

_MOST_POLES = 32
_DECAYS = 37  # e-foldings, after which a ringing filter is below float64's rounding
_LONGEST_RING = 2**22  # samples
_FEWEST_CYCLES, _FEWEST_CELLS = 0.01, 0.05  # Less than these is a slip of units.
_GAUSSIAN_REACH = 9  # Deviations, beyond which it is lost in rounding.
_NARROWEST_GAUSSIAN = 0.1  # cells, below which its neighbours' weights are below rounding


def bandpass(
    traces: Value,
    dt: float,
    *,
    low: float | None = None,
    high: float | None = None,
    order: int = 4,
    time_axis: int | None = None,
) -> ws.Tensor:
    """Keep the frequencies from `low` to `high`, without shifting any arrival.

    It is a Butterworth filter run forward and backward, so half the amplitude passes at a corner.
    Traces count as zero beyond their ends, and nothing wraps round. `taper` one that is cut off.

    Args:
        dt: The time between samples. The corners are in cycles per unit of that time.
        low, high: The corners. None leaves that side open.
        order: The poles of each pass at each corner. More give a sharper edge, and ring longer.
        time_axis: The first by default. It is required for more than two axes.
    """
    traces = real_array(traces, "traces")
    axis, dt = time_axis_of(traces, time_axis), positive(dt, "dt")
    order = whole_number(order, "order", 1, _MOST_POLES)
    given = {"low": low, "high": high}
    corners = {name: positive(f, name) for name, f in given.items() if f is not None}
    for name, frequency in corners.items():
        if frequency * dt >= 0.5:
            raise InversionError(
                f"{name}={frequency:g} is not below {0.5 / dt:g}, the Nyquist frequency of samples "
                f"dt={dt:g} apart. Check the units of both, or leave {name} out."
            )
    if corners.get("low", 0) >= corners.get("high", math.inf):
        raise InversionError(f"low={corners['low']:g} must be below high={corners['high']:g}.")
    if corners.get("high", math.inf) * dt * traces.shape[axis] < _FEWEST_CYCLES:
        message = f"high={high:g} passes almost nothing of traces {dt * traces.shape[axis]:g} long."
        warnings.warn(f"{message} Check the units of high and dt.", stacklevel=2)
    if not corners:
        return traces
    per_sample = {name: frequency * dt for name, frequency in corners.items()}
    return _convolved(traces, _butterworth(per_sample, order, traces.shape[axis]), axis)


def taper(
    traces: Value, fraction: float | tuple[float, float] = 0.05, *, time_axis: int | None = None
) -> ws.Tensor:
    """Fade traces in and out, each by half a cosine over `fraction` of their length.

    A pair gives the start and the end their own fractions, so `(0, 0.1)` only fades out.
    `time_axis` is as in `bandpass`, and may as well be an axis of space.
    """
    traces = real_array(traces, "traces")
    axis = time_axis_of(traces, time_axis)
    fractions = positives(fraction, 2, "fraction", or_zero=True)
    if sum(fractions) > 1:
        raise InversionError(
            f"Fading over fractions of {fractions[0]:g} and {fractions[1]:g} takes more than the "
            "whole trace. For 5% at each end, pass 0.05."
        )
    place = np.linspace(0, 1, traces.shape[axis])
    window = np.ones_like(place)
    for distance, width in zip((place, place[::-1]), fractions, strict=True):
        if width:
            window *= np.sin(np.pi / 2 * np.minimum(distance, width) / width) ** 2
    return traces * along(window.astype(traces.dtype), axis, traces.ndim)


def envelope(traces: Value, *, time_axis: int | None = None) -> ws.Tensor:
    """The magnitude of the analytic signal, with the traces zero beyond their ends.

    Where it is zero it has no slope, and its gradient is zero. `time_axis` is as in `bandpass`.
    """
    traces = real_array(traces, "traces")
    axis = time_axis_of(traces, time_axis)
    lags = np.arange(1 - traces.shape[axis], traces.shape[axis])
    hilbert = np.divide(2 / np.pi, lags, out=np.zeros(len(lags)), where=lags % 2 == 1)
    quadrature = _convolved(traces, hilbert, axis)
    silent = (traces == 0) & (quadrature == 0)
    return ws.where(silent, 0.0, ws.hypot(ws.where(silent, 1.0, traces), quadrature))


def smooth(field: Value, sigma: Value, *, spacing: Value = 1.0) -> ws.Tensor:
    """Blur a field by a Gaussian, mirrored at the edges, so that its mean is kept.

    Args:
        sigma: The standard deviation, in the units of `spacing`. Zero leaves an axis alone.
        spacing: The size of a cell. Each of the two is one number, or one for each axis.
    """
    field = real_array(field, "field")
    sigmas = positives(sigma, field.ndim, "sigma", or_zero=True)
    widths = np.divide(sigmas, positives(spacing, field.ndim, "spacing"))
    if 0 < widths.max(initial=0) < _FEWEST_CELLS:
        message = f"sigma is {widths.max():.2g} cells, which blurs nothing."
        warnings.warn(f"{message} If it is a length, pass spacing= too.", stacklevel=2)
    # In float64, so that rounding cannot take a float32 model past the bounds that it keeps.
    blurred = ws.astype(field, ws.float64)
    for axis, (size, width) in enumerate(zip(field.shape, widths, strict=True)):
        if width > _NARROWEST_GAUSSIAN:
            # Mirrored as far as the Gaussian reaches, or else for a whole period.
            before = math.ceil(min(_GAUSSIAN_REACH * width, size))
            total = scipy.fft.next_fast_len(size + 2 * before, real=True)
            before, total = (before, total) if total < 2 * size else (0, 2 * size)
            margins = [(0, 0)] * field.ndim
            margins[axis] = before, total - size - before
            response = _gaussian(min(width, 4.0 * size), total)  # any wider is as flat
            filtered = _filtered(ws.pad(blurred, margins, mode="symmetric"), response, total, axis)
            blurred = part(filtered, axis, before, before + size)
    return ws.astype(blurred, field.dtype)


def _butterworth(corners: dict[str, float], order: int, count: int) -> np.ndarray:
    """The impulse response at the lags that `count` samples span. Corners are per sample."""
    slowest = min(math.sin(2 * math.pi * f) for f in corners.values())
    decay = slowest * math.sin(math.pi / (2 * order))
    ring = _DECAYS / max(decay, _DECAYS / _LONGEST_RING)
    size = scipy.fft.next_fast_len(2 * count + math.ceil(ring), real=True)
    warped = np.tan(np.pi * np.fft.rfftfreq(size))
    response = np.ones_like(warped)
    with np.errstate(divide="ignore", over="ignore"):  # an infinite power gives the right zero
        for name, corner in corners.items():
            power = 2 * order if name == "high" else -2 * order
            response /= 1 + (warped / math.tan(math.pi * corner)) ** power
    return np.fft.irfft(response, size)[np.arange(1 - count, count)]


def _gaussian(width: float, size: int) -> np.ndarray:
    """The spectrum of a sampled Gaussian: the continuous one's, summed over its aliases."""
    reach = math.ceil(1.5 / width) + 1
    frequencies = np.fft.rfftfreq(size) + np.arange(-reach, reach + 1)[:, None]
    response = np.exp(-2 * (np.pi * width * frequencies) ** 2).sum(axis=0)
    return response / response[0]


def _convolved(traces: ws.Tensor, kernel: np.ndarray, axis: int) -> ws.Tensor:
    """The convolution with a kernel that is given at every lag from `1 - n` to `n - 1`."""
    count = traces.shape[axis]
    size = scipy.fft.next_fast_len(len(kernel), real=True)
    centred = np.roll(np.pad(kernel, (0, size - len(kernel))), 1 - count)
    return part(_filtered(traces, np.fft.rfft(centred), size, axis), axis, 0, count)


def _filtered(values: ws.Tensor, response: np.ndarray, size: int, axis: int) -> ws.Tensor:
    """`values`, padded with zeros to `size`, with their spectrum multiplied by `response`."""
    spectrum = ws.fft.rfft(values, n=size, axis=axis)
    gain = along(response.astype(spectrum.dtype), axis, values.ndim)
    return ws.fft.irfft(spectrum * gain, n=size, axis=axis)
