"""The filters, against SciPy and closed forms."""

import numpy as np
import pytest
from scipy import ndimage, signal
from support import assert_close

import wavesim as ws
from wavesim import inversion
from wavesim.errors import DTypeError, ShapeError
from wavesim.inversion import InversionError

FILTERS = {
    "bandpass": lambda x: inversion.bandpass(x, 0.01, low=3.0, high=12.0),
    "taper": lambda x: inversion.taper(x, (0.1, 0.3)),
    "smooth": lambda x: inversion.smooth(x, (3.0, 0.6)),
}


@pytest.mark.parametrize(
    ("low", "high", "order"), [(None, 8.0, 4), (0.5, None, 2), (2.0, 48.0, 6), (9.0, 10.0, 1)]
)
def test_bandpass_is_a_butterworth_run_both_ways_with_no_wrapping(rng, low, high, order):
    traces = rng.normal(size=(61, 3))  # shorter than the filters ring
    sides = [(low, "highpass"), (high, "lowpass")]
    sections = np.vstack([signal.butter(order, f, k, fs=100, output="sos") for f, k in sides if f])
    expected = signal.sosfiltfilt(sections, np.pad(traces, [(4000, 4000), (0, 0)]), axis=0)
    found = inversion.bandpass(traces, 0.01, low=low, high=high, order=order)
    assert_close(found, expected[4000:-4000], 1e-10)


def test_bandpass_does_not_depend_on_units_or_on_the_axis(rng):
    traces = rng.normal(size=(2, 50, 3))
    seconds = inversion.bandpass(traces, 4e-3, low=5, high=30, time_axis=1)
    ultrasound = inversion.bandpass(traces.swapaxes(1, 2), 4e-9, low=5e6, high=3e7, time_axis=-1)
    assert_close(ultrasound, seconds.numpy().swapaxes(1, 2))
    assert_close(inversion.bandpass(traces[0], 4e-3), traces[0], 0)


def test_a_corner_far_below_the_traces_length_is_quick_and_removes_nothing(rng):
    trace = rng.normal(size=20)
    assert_close(inversion.bandpass(trace, 1.0, low=1e-300), trace, 1e-5)


def test_taper_is_tukeys_window():
    assert_close(inversion.taper(np.ones(41), 0.2), signal.windows.tukey(41, 0.4))
    fading = inversion.taper(np.ones((2, 41)), (0, 1), time_axis=1)
    assert_close(fading[1], signal.windows.hann(81)[40:])


def test_the_envelope_of_a_tone_burst_is_its_window():
    t = np.linspace(-1, 1, 400)
    window = np.exp(-((t / 0.2) ** 2))
    assert_close(inversion.envelope(window * np.cos(90 * t + 1)), window, 1e-8)


def test_the_envelope_does_not_wrap_round(rng):
    trace = rng.normal(size=31)
    expected = np.abs(signal.hilbert(trace, 2**16))[:31]
    assert_close(inversion.envelope(trace), expected, 1e-6)


@pytest.mark.parametrize("sigma", [0.0, 0.05, 0.3, 2.0, (1.5, 0.0), 40.0])
def test_smooth_is_scipys_gaussian(rng, sigma):
    field = rng.normal(size=(17, 6))
    expected = ndimage.gaussian_filter(field, sigma, mode="reflect", truncate=10)
    lengths = np.multiply(sigma, (15.0, 2.0))
    assert_close(inversion.smooth(field, lengths, spacing=(15.0, 2.0)), expected)


def test_smooth_keeps_a_float32_model_inside_its_bounds():
    model = np.full((50, 40), 5800, np.float32)
    model[:5] = 1400
    blurred = inversion.smooth(model, 1.0).numpy()
    assert 1400 <= blurred.min() < blurred.max() <= 5800
    assert_close(inversion.smooth(model, 1e300), np.full_like(model, model.mean()), 1e-6)


@pytest.mark.parametrize("name", FILTERS)
def test_linear_filters_are_their_own_adjoints_and_keep_float32(rng, name):
    x, y = rng.normal(size=(2, 37, 4))
    _, pullback = ws.vjp(FILTERS[name], x)
    assert_close(pullback(y)[0], FILTERS[name](y))
    assert_close(FILTERS[name](x.astype("f4")), FILTERS[name](x).numpy().astype("f4"), 1e-6)
    counts = (100 * x).astype(np.int16)
    assert_close(FILTERS[name](counts), FILTERS[name](counts.astype(float)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: inversion.bandpass(x, 4, high=10), InversionError, "high=10 .* 0.125, the Nyq"),
        (lambda x: inversion.bandpass(x, 0.01, low=9, high=3), InversionError, "low=9 must be"),
        (lambda x: inversion.bandpass(x, 0, high=3), InversionError, "dt must be .* not 0"),
        (lambda x: inversion.bandpass(x, 1, high=np.nan), InversionError, "high must be"),
        (lambda x: inversion.bandpass(x, 1, high=0.1, order=2.5), InversionError, "order must"),
        (lambda x: inversion.bandpass(x[None], 1, high=0.1), ShapeError, "Pass time_axis="),
        (lambda x: inversion.bandpass(x[:1], 1, high=0.1), ShapeError, "only one sample"),
        (lambda x: inversion.envelope(x, time_axis=2), ShapeError, "no time_axis=2"),
        (lambda x: inversion.envelope(x * 1j), DTypeError, "must be real"),
        (lambda x: inversion.taper(x, 5), InversionError, "pass 0.05"),
        (lambda x: inversion.smooth(x, (1, 2, 3)), InversionError, "one number or 2, but has 3"),
        (lambda x: inversion.smooth(x, -1), InversionError, "sigma must be"),
        (lambda x: inversion.smooth(x[:0], 1), ShapeError, "empty"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((8, 3)))


def test_a_gradient_by_a_corner_is_refused_rather_than_lost():
    with pytest.raises(ws.errors.GradientError):
        ws.grad(lambda high: ws.sum(inversion.bandpass(np.ones(8), 0.01, high=high)))(5.0)
