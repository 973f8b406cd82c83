"""Misfits and penalties, against NumPy, closed forms and finite differences."""

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim import inversion
from wavesim.errors import DTypeError, ShapeError
from wavesim.inversion import InversionError, correlation_misfit, envelope_misfit, l2_misfit

each_misfit = pytest.mark.parametrize("misfit", [l2_misfit, envelope_misfit, correlation_misfit])


def assert_gradient(function, x, rng):
    direction, step = rng.normal(size=x.shape), 1e-6
    ahead, behind = (function(x + s * direction).item() for s in (step, -step))
    slope = np.sum(ws.grad(function)(x).numpy() * direction)
    assert slope == pytest.approx((ahead - behind) / (2 * step), rel=1e-6)
    assert ws.jvp(function, (x,), (direction,))[1].item() == pytest.approx(slope)


def test_l2_is_half_the_weighted_squares(rng):
    ours, theirs, weights = rng.normal(size=(3, 9, 4))
    expected = np.sum((weights[:, :1] * (ours - theirs)) ** 2) / 2
    assert_close(l2_misfit(ours, theirs, weights=weights[:, :1]), expected)
    assert_close(l2_misfit(ours + 1j * theirs, 0 * ours), np.sum(ours**2 + theirs**2) / 2)
    assert l2_misfit(np.int16([30000]), np.int16([-30000])).item() == 60000**2 / 2


def test_correlation_is_one_minus_the_cosine_whatever_the_gains(rng):
    ours, theirs = rng.normal(size=(2, 30, 4))
    cosines = np.sum(ours * theirs, 0) / np.sqrt(np.sum(ours**2, 0) * np.sum(theirs**2, 0))
    gains = np.array([[1e-3, 1, 5, 1e4]])
    assert_close(correlation_misfit(ours * gains * 1e200, theirs / gains), np.sum(1 - cosines))
    assert_close(correlation_misfit(ours, theirs, weights=gains), np.sum(gains**2 * (1 - cosines)))
    assert_close(correlation_misfit(ours.T, -ours.T, time_axis=1), np.float64(8))


def test_the_envelope_misfit_has_one_minimum_where_l2_has_many():
    t = np.linspace(0, 2, 400)

    def burst(delay):
        return np.exp(-(((t - delay) / 0.15) ** 2)) * np.sin(60 * (t - delay))

    def rises(misfit):
        values = [misfit(burst(d), burst(0.8)).item() for d in np.linspace(0.8, 1.2, 30)]
        return np.all(np.diff(values) > 0)

    assert rises(envelope_misfit)
    assert not rises(l2_misfit)


@each_misfit
def test_gradients_match_differences_beside_a_dead_receiver(rng, misfit):
    ours, theirs, weights = rng.normal(size=(3, 25, 4))
    theirs[:, 1] = 0
    assert_gradient(lambda x: misfit(x, theirs, weights=weights), ours, rng)


@each_misfit
def test_zero_traces_have_finite_gradients_and_leave_the_others_alone(rng, misfit):
    ours, theirs = rng.normal(size=(2, 25, 4)).astype("f4")
    ours[:, 0] = theirs[:, 1] = ours[:, 2] = theirs[:, 2] = 0
    slope = ws.grad(misfit)(ours, theirs).numpy()
    assert np.isfinite(slope).all()
    assert not slope[:, 2].any()
    assert_close(slope[:, 3], ws.grad(misfit)(ours[:, 3], theirs[:, 3]), 1e-6)
    value, slope = ws.value_and_grad(misfit)(0 * ours, 0 * theirs)
    assert value.item() == 0
    assert not slope.numpy().any()
    curvature = inversion.hessian_operator(lambda x: misfit(x, theirs), ours)
    assert np.isfinite(curvature @ np.ones(ours.size)).all()


def test_dead_traces_in_the_correlation(rng):
    live = rng.normal(size=25).astype("f4")
    unreached = 1e-40 * live  # its true gradient would overflow float32
    ours = np.stack([live, live, 0 * live, unreached], axis=1)
    theirs = np.stack([live, 0 * live, live, -live], axis=1)
    value, slope = ws.value_and_grad(correlation_misfit)(ours, theirs)
    assert value.item() == pytest.approx(2)
    assert not slope.numpy().any()


@pytest.mark.parametrize(
    ("misfit", "power"), [(l2_misfit, 2), (envelope_misfit, 2), (correlation_misfit, 0)]
)
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_float32_misfits_do_not_depend_on_units(rng, misfit, power, unit):
    ours, theirs = rng.normal(size=(2, 25, 4)).astype("f4")
    value, slope = ws.value_and_grad(misfit)(ours, theirs)
    scaled, scaled_slope = ws.value_and_grad(misfit)(ours * unit, theirs * unit)
    assert_close(scaled, value * unit**power, 1e-5)
    assert_close(scaled_slope, slope * unit ** (power - 1), 1e-5)


@each_misfit
def test_a_gap_needs_a_zero_weight_and_a_blow_up_stays_visible(rng, misfit):
    ours, theirs = rng.normal(size=(2, 25, 4))
    theirs[3:, 2] = np.nan
    with pytest.raises(InversionError, match=r"observed is nan at index \(3, 2\)"):
        misfit(ours, theirs)
    live = np.array([True, True, False, True])
    value, slope = ws.value_and_grad(misfit)(ours, theirs, weights=live[None])
    assert_close(value, misfit(ours[:, live], theirs[:, live]))
    assert np.isfinite(slope.numpy()).all()
    assert np.isnan(misfit(theirs, ours).item())


@each_misfit
def test_shapes_never_broadcast_by_accident(misfit):
    column, square = np.ones((5, 1)), np.ones((5, 5))
    with pytest.raises(ShapeError, match=r"\(5, 1\) and observed has shape \(5,\)"):
        misfit(column, column[:, 0])
    with pytest.raises(ShapeError, match=r"weights has shape \(5,\)"):
        misfit(square, square, weights=square[0])
    with pytest.raises(ShapeError, match=r"weights has shape \(5, 5\)"):
        misfit(column, column, weights=square)


def test_mapped_shots_give_the_eager_result_and_check_their_data(rng):
    shots, observed = rng.normal(size=(2, 3, 25, 4))

    def both(ours, theirs, **axis):
        ours = inversion.bandpass(ours, 0.1, high=2.0, **axis)
        return envelope_misfit(ours, theirs, **axis) + correlation_misfit(ours, theirs, **axis)

    def mapped(offset):
        return ws.sum(ws.map(lambda pair: both(pair[0] + offset, pair[1]), (shots, observed)))

    expected = ws.value_and_grad(lambda offset: both(shots + offset, observed, time_axis=1))(0.1)
    assert_close(ws.value_and_grad(mapped)(0.1), expected, 1e-10)
    observed[1, 2, 3] = np.inf
    with pytest.raises(InversionError, match="observed holds NaN or infinity"):
        mapped(0.1)


def test_tikhonov_approaches_its_integrals():
    spacing = (1 / 200, 2 / 300)
    x, y = (np.arange(200)[:, None] + 0.5) * spacing[0], (np.arange(300) + 0.5) * spacing[1]
    # For x**2 y on (0, 1) x (0, 2): the integrals of u**2, |grad u|**2 and |hessian u|**2.
    for order, integral in enumerate([8 / 15, 32 / 9 + 2 / 5, 32 / 3 + 16 / 3]):
        found = inversion.tikhonov(x**2 * y + 7, order=order, reference=7.0, spacing=spacing)
        assert found.item() == pytest.approx(integral / 2, rel=0.02)
    assert inversion.tikhonov(3 * x + y, order=2, spacing=spacing).item() < 1e-18


def test_total_variation_is_the_jump_times_its_length():
    step = np.zeros((10, 6), np.float32)
    step[4:] = 3
    ramp = inversion.smooth(step, 1.0)
    for field in (step, ramp):
        found = inversion.total_variation(field, spacing=(5.0, 2.0))
        assert found.item() == pytest.approx(3 * 12, rel=0.005)
    assert inversion.total_variation([0.0, 3.0], rounding=4.0).item() == pytest.approx(1)
    assert inversion.total_variation([[0.0, 3.0], [4.0, 0.0]]).item() == pytest.approx(5 + 3 + 4)
    expected = np.zeros_like(step)
    expected[3], expected[4] = -1, 1
    assert_close(ws.grad(inversion.total_variation)(step), expected, 0)


@pytest.mark.parametrize(
    "penalty",
    [
        lambda x: inversion.tikhonov(x, order=2, spacing=(1, 2, 3)),
        lambda x: inversion.total_variation(x, spacing=0.5),
        lambda x: inversion.total_variation(x, rounding=0.3, reference=np.ones((5, 1, 1))),
    ],
)
def test_penalties_gradients_match_differences(rng, penalty):
    assert_gradient(penalty, rng.normal(size=(5, 1, 4)), rng)


def test_a_frozen_region_keeps_its_values_and_has_no_gradient(rng):
    model, water = rng.normal(size=(4, 4)), np.arange(4)[None] < 2
    value, slope = ws.value_and_grad(lambda m: ws.sum(inversion.freeze(m, water) ** 2))(model)
    assert_close((value, slope), (np.sum(model**2), 2 * model * ~water))
    with pytest.raises(ShapeError, match=r"mask has shape \(4,\)"):
        inversion.freeze(model, water[0])
    with pytest.raises(DTypeError, match="not bool"):
        inversion.freeze(model, water * 0.5)
