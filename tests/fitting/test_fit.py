import math
import pickle

import numpy as np
import pytest
from PIL import Image
from scipy import integrate, optimize, special, stats

import wavesim as ws
from wavesim import Parameter
from wavesim import solvers as pde
from wavesim.errors import ShapeError, TracingError
from wavesim.fitting import FitError, curve_fit


def test_matches_scipy_and_traces_once(decay):
    calls = []

    def residuals(a, b, c):
        calls.append(None)
        return decay.residuals(a, b, c)

    result = ws.fit(residuals, decay.start)
    decay.check(result, decay.t, decay.y)
    assert len(calls) == 1 and result.derivatives == "exact"
    assert type(result.values["a"]) is type(result.stderr["a"]) is float
    assert result.loss == pytest.approx(np.sum(decay.residuals(**result.values) ** 2))
    assert result.history[0] == pytest.approx(np.sum(decay.residuals(**decay.start) ** 2))
    reach = stats.t.ppf(0.95, 57) * result.stderr["b"]
    assert result.intervals(0.9)["b"] == pytest.approx(result.values["b"] + reach * np.r_[-1, 1])
    assert not result.warnings


@pytest.mark.parametrize(("height", "time"), [(1e-12, 1e9), (1e15, 1e-9), (1e-170, 1), (1e170, 1)])
def test_units_change_nothing(eager, decay, height, time):
    plain = ws.fit(decay.residuals, decay.start)
    units = {"a": height, "b": 1 / time, "c": height}
    start = {name: decay.start[name] * units[name] for name in units}
    scaled = curve_fit(decay.curve, decay.t * time, decay.y * height, start)
    assert scaled.converged and scaled.iterations == plain.iterations
    for name, unit in units.items():
        assert scaled.values[name] / unit == pytest.approx(plain.values[name], rel=1e-9)
        assert scaled.stderr[name] / unit == pytest.approx(plain.stderr[name], rel=1e-9)


@pytest.mark.parametrize("derivatives", ["exact", "differences"])
def test_a_position_on_a_clock_that_started_long_ago(eager, rng, derivatives):
    t, noise = np.linspace(-5, 5, 41), rng.normal(0, 0.01, 41)

    def peak(t, at, width):
        return np.exp(-(((t - at) / width) ** 2))

    y = peak(t, 0.3, 1.5) + noise
    near = curve_fit(peak, t, y, {"at": 1.0, "width": 1.0})
    far = curve_fit(peak, t + 2e9, y, {"at": 2e9 + 1, "width": 1.0}, derivatives=derivatives)
    assert far.converged
    assert far.values["at"] - 2e9 == pytest.approx(near.values["at"], abs=1e-5)
    assert far.stderr == pytest.approx(near.stderr, rel=1e-3)


@pytest.mark.parametrize("truth", [(2.0, 1.3, 0.5), (2.0, 1.3, 0.0)])
def test_data_with_no_noise(eager, decay, truth):
    result = ws.fit(decay.model, decay.start, observed=decay.model(*truth), time_axis=0)
    assert result.converged and not result.warnings
    assert [*result.values.values()] == pytest.approx(truth, abs=1e-13)


def test_logarithms_give_the_same_errors(eager, decay):
    start = {"a": Parameter(1e-3, log=True, bounds=(0, 10)), "b": Parameter(0.2, log=True), "c": 0}
    decay.check(ws.fit(decay.residuals, start), decay.t, decay.y)


def test_arrays_with_fixed_items_in_several_passes(rng):
    gains = rng.normal(size=(2, 20))
    y = gains + rng.normal(0, 0.1, (30, 2, 20))
    held = np.eye(2, 20, dtype=bool)
    start = {"gains": Parameter(np.ones((2, 20)), fixed=held), "shift": Parameter(1, fixed=True)}
    result = ws.fit(lambda gains, shift: gains + shift - y, start)
    np.testing.assert_allclose(result.values["gains"], np.where(held, 1, y.mean(axis=0) - 1))
    np.testing.assert_allclose(result.stderr["gains"], np.where(held, 0, result.sigma / 30**0.5))
    assert (result.values["shift"], result.stderr["shift"]) == (1, 0)
    assert result.names[:2] == ["gains[0, 1]", "gains[0, 2]"] and len(result.covariance) == 38


@pytest.mark.parametrize("start", [-1.0, -0.5, 0.0])
@pytest.mark.parametrize(("slope", "found"), [(-0.3, -0.3), (2.0, 0.0), (-4.0, -1.0)])
def test_bounds(eager, start, slope, found):
    x = np.linspace(-1, 1, 9)

    def residuals(a, b):
        assert -1 <= ws.peek(a) <= 0
        return a * x + b - (slope * x + x**2)

    result = ws.fit(residuals, {"a": Parameter(start, bounds=(-1, 0)), "b": 1.0})
    assert result.converged
    assert result.values == pytest.approx({"a": found, "b": np.mean(x**2)}, rel=1e-7, abs=0)
    assert result.at_bound == ["a"] * (found != slope)
    assert ("bound: a" in result.report()) == (found != slope)
    assert -1 <= result.intervals()["a"][0] <= result.intervals()["a"][1] <= 0


def test_weights_and_gaps(eager, decay, rng):
    sigma, y = rng.uniform(0.5, 2, 60), decay.y.copy()
    y[[3, 40]] = sigma[3] = np.nan
    kept = np.isfinite(y)
    for data in (y, np.ma.masked_array(decay.y, ~kept)):
        result = ws.fit(decay.model, decay.start, observed=data, weights=7 / sigma)
        decay.check(result, decay.t[kept], y[kept], sigma=sigma[kept])
    assert np.array_equal(np.isnan(result.residuals), ~kept) and "2 more" in result.report()


@pytest.mark.parametrize("method", [None, "lbfgs"])
def test_a_gap_does_not_reach_the_derivatives(decay, method):
    y = np.where(np.arange(60) % 7, decay.y, np.nan)
    kept = np.isfinite(y)
    result = ws.fit(lambda **p: decay.model(**p) / y - 1, decay.start, weights=kept, method=method)
    decay.check(result, decay.t[kept], y[kept], sigma=y[kept])


def test_several_experiments(eager, decay):
    def model(**values):
        curve = decay.model(**values)
        return {"early": curve[:20], "late": (curve[20:59].reshape(13, 3), curve[59])}

    observed = {"late": (decay.y[20:59].reshape(13, 3), decay.y[59]), "early": decay.y[:20]}
    result = ws.fit(model, decay.start, observed=observed, weights={"early": 2, "late": 1})
    decay.check(result, decay.t, decay.y, sigma=np.where(np.arange(60) < 20, 0.5, 1))
    assert result.residuals["late"][0].shape == (13, 3)


def test_time_axis_gives_each_experiment_its_own_noise(eager, rng):
    observed = [rng.normal(0, 1, 3000), rng.normal(0, 5, 3000), 0.0]
    result = ws.fit(lambda a, b: [a, b, a], {"a": 1, "b": 1}, observed=observed, time_axis=0)
    assert result.stderr == pytest.approx({"a": 1 / 3000**0.5, "b": 5 / 3000**0.5}, rel=0.15)


def test_complex_residuals(eager, rng):
    w = np.linspace(0.1, 3, 30)
    z = 2 / (1 + 0.7j * w) + rng.normal(0, 0.01, 30) + 1j * rng.normal(0, 0.01, 30)
    z[4] = np.nan
    result = ws.fit(lambda r, tau: r / (1 + 1j * w * tau), {"r": 1, "tau": 1}, observed=z)
    kept = np.isfinite(z)
    best = optimize.least_squares(
        lambda p: (p[0] / (1 + 1j * w * p[1]) - z)[kept].view(float), [1, 1]
    )
    np.testing.assert_allclose([*result.values.values()], best.x, rtol=1e-6)
    assert result.degrees_of_freedom == 56 and result.derivatives == "exact"


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_robust_losses(eager, decay, loss):
    y = decay.y + 20 * (np.arange(60) % 15 == 7)
    given = ws.fit(decay.model, decay.start, observed=y, loss=loss, threshold=0.1)
    best = optimize.least_squares(
        lambda p: decay.model(*p) - y, [2, 1, 0], loss=loss, f_scale=0.1, ftol=1e-15, xtol=1e-15
    )
    np.testing.assert_allclose([*given.values.values()], best.x, rtol=1e-5)

    clean = ws.fit(decay.residuals, decay.start)
    judged = ws.fit(decay.model, decay.start, observed=y, loss=loss)
    assert judged.converged
    assert judged.values == pytest.approx(clean.values, rel=0.03)
    assert judged.stderr == pytest.approx(clean.stderr, rel=0.4)


def test_robust_loss_on_exact_data_with_outliers(eager, decay):
    y = decay.model(2.0, 1.3, 0.5) + 20 * (np.arange(60) % 15 == 7)
    result = ws.fit(decay.model, decay.start, observed=y, loss="huber", tolerance=1e-11)
    assert result.converged
    assert result.values == pytest.approx({"a": 2, "b": 1.3, "c": 0.5}, rel=1e-9)


@pytest.mark.parametrize("derivatives", ["exact", "differences"])
def test_a_product_is_unidentifiable(eager, decay, derivatives):
    x, y = decay.t, decay.y
    start = {"a": 1.0, "b": 2.0, "c": 0.0}
    result = ws.fit(lambda a, b, c: a * b * x + c - y, start, derivatives=derivatives)
    line, covariance = np.polyfit(x, y, 1, cov=True)
    assert result.converged and result.unidentifiable == ["a", "b"]
    assert "a and b are unidentifiable" in result.report()
    assert result.stderr == pytest.approx({"a": np.inf, "b": np.inf, "c": covariance[1, 1] ** 0.5})
    if derivatives == "exact":
        assert result.predict(lambda a, b, c: a * b) == pytest.approx(
            (line[0], covariance[0, 0] ** 0.5)
        )
        assert result.predict(lambda a, b, c: a + b)[1] == np.inf


def test_what_has_not_converged_says_so(eager, decay):
    def walled(a, b, c):
        return decay.residuals(a, b, c) * ws.where(b < 0.8, 1.0, np.nan)

    def misled(a, b, c):
        return decay.residuals(a, 2 * ws.stop_gradient(b) - b, c)

    for words, function, options in [
        ("stalled", walled, {}),
        ("stalled", misled, {}),
        ("do not change with 'b'", lambda a, b, c: decay.residuals(a, 1.0, c), {}),
        ("limit of 2", decay.residuals, {"iterations": 2}),
        ("limit of 30", decay.residuals, {"iterations": 30, "method": ws.optimizers.SGD(1e-9)}),
        ("callback", decay.residuals, {"callback": lambda step: step.iteration == 1}),
    ]:
        result = ws.fit(function, decay.start, **options)
        assert not result.converged and words in result.message
        assert result.report().startswith("Not converged")
    # No decay is as straight as a line, so this has no minimum.
    assert not ws.fit(decay.model, decay.start, observed=3 - decay.t).converged


def test_a_model_that_refuses_negative_values_needs_no_bounds(eager):
    tried = []

    def residuals(a, b):  # Its valley leads below b = 0 on the way to the minimum.
        tried.append(ws.peek(b))
        if tried[-1] < 0:
            raise ValueError("b must not be negative.")
        return [2 * (b - a * a + 0.1), a - 2]

    result = ws.fit(residuals, {"a": -2.0, "b": 3.9})
    assert min(tried) < 0 and result.converged
    assert result.values == pytest.approx({"a": 2, "b": 3.9})


def test_gradient_descent(decay):
    result = ws.fit(decay.residuals, decay.start, method=ws.optimizers.Adam(0.05))
    decay.check(result, decay.t, decay.y, 1e-5)


def test_functions_that_cannot_be_traced(decay):
    t, y = decay.t, decay.y

    def solved(a, b, c):
        return integrate.odeint(lambda u, _: -b * (u - c), a + c, t, rtol=1e-12, atol=1e-12)[:, 0]

    for model in (
        solved,
        lambda a, b, c: [a * math.exp(-b * time) + c for time in t],
        lambda a, b, c: a * (special.expm1(-b * t) + 1) + c,
        lambda a, b, c: a * np.exp(-b.item() * t) + c,
    ):
        result = ws.fit(lambda model=model, **p: np.array(model(**p)) - y, decay.start)
        decay.check(result, t, y, 1e-5)
        assert result.derivatives == "differences" and "finite differences" in result.report()
    with pytest.raises(TracingError):
        ws.fit(solved, decay.start, observed=y, derivatives="exact")
    with pytest.raises(FitError, match="different results"):
        ws.fit(lambda **p: decay.residuals(**p) + np.random.normal(size=60), decay.start)


def test_a_float32_wave_whose_trials_blow_up(rng):
    grid = pde.Grid(60, bounds=[(0, 1)], dtype=ws.float32)
    pulse = {"u": np.exp(-(((grid.axes[0] - 0.4) / 0.15) ** 2))}

    def buoys(speed, damping, dt=0.01):
        record = {"buoys": pde.Probes("u", at=[0.1, 0.8])}
        wave = pde.Wave(grid, speed=speed, damping=damping)
        return pde.Simulation(wave, dt=dt, record=record).run(pulse, until=0.6).records["buoys"]

    clean = buoys(1.64, 0.5).numpy()  # The limit is 1.667.
    for noise in (0.0, 0.01):
        observed = clean + rng.normal(0, noise, clean.shape)
        result = ws.fit(buoys, {"speed": 1.1, "damping": 2.0}, observed=observed, time_axis=0)
        assert result.converged and result.derivatives == "exact"
        assert result.evaluations > result.iterations + 1
        for name, truth in {"speed": 1.64, "damping": 0.5}.items():
            assert result.values[name] == pytest.approx(truth, abs=4 * result.stderr[name] + 1e-4)
    with pytest.raises(pde.StabilityError):
        ws.fit(buoys, {"speed": 2.0, "damping": 2.0}, observed=clean)
    with pytest.raises(ws.errors.WavesimError, match="dt"):
        ws.fit(lambda speed: buoys(speed, 0.5, None), {"speed": 1.0}, observed=clean)


def test_float32_stays_float32(eager, decay):
    t, y = decay.t.astype(np.float32), decay.y.astype(np.float32)

    def model(ac, b):
        curve = decay.curve(t, ac[0], b, ac[1])
        assert curve.dtype == np.float32
        return curve

    result = ws.fit(model, {"ac": np.float32([1, 0]), "b": 0.2}, observed=y)
    exact = ws.fit(decay.residuals, decay.start)
    assert result.converged and result.values["ac"].dtype == np.float32
    assert result.values["b"] == pytest.approx(exact.values["b"], rel=1e-5)
    assert result.stderr["b"] == pytest.approx(exact.stderr["b"], rel=1e-4)


def test_band_and_plot(eager, decay, tmp_path):
    y = np.where(np.arange(60) == 5, np.nan, decay.y)
    result = ws.fit(lambda **p: {"$x^$": decay.model(**p)}, decay.start, observed={"$x^$": y})
    slopes = decay.slopes(decay.t, **result.values)
    reach = stats.t.ppf(0.975, 56) * np.sqrt(np.diag(slopes @ result.covariance @ slopes.T))
    lower, upper = result.band()
    np.testing.assert_allclose(lower["$x^$"], decay.model(**result.values) - reach)
    np.testing.assert_allclose(upper["$x^$"], decay.model(**result.values) + reach)

    figure = result.plot(tmp_path / "fit.png", x=decay.t, xlabel="$x^$")
    assert Image.open(tmp_path / "fit.png").format == "PNG"
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), y)
    subtracted = ws.fit(decay.residuals, decay.start)
    drawn = subtracted.plot(observed=decay.y).axes[0].lines[1].get_ydata()
    np.testing.assert_allclose(drawn, decay.model(**subtracted.values))
    assert pickle.loads(pickle.dumps(result)).report() == result.report()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"a": Parameter(3, bounds=(0, 2))}, r"'a' starts at 3.0, outside its bounds \(0, 2\)"),
        ({"a": Parameter([1, 5], bounds=(0, 2))}, r"'a\[1\]' starts at 5"),
        ({"a": Parameter(1, bounds=(2, 0))}, r"\(lower, upper\)"),
        ({"a": np.nan}, "'a' starts at nan"),
        ({"a": Parameter(0, log=True)}, "above zero"),
        ({"a": "1"}, "parameter 'a'.*number"),
        ({"d": 1}, "by keyword"),
        ({"a": np.ones(6000)}, "ws.minimize"),
        ({"b": -1e4}, r"NaN or infinite at the start, the first being residuals\[2\]"),
        ({name: Parameter(1, fixed=True) for name in "abc"}, "nothing to fit"),
    ],
)
def test_bad_parameters(eager, decay, change, words):
    with pytest.raises(FitError, match=words):
        ws.fit(decay.residuals, decay.start | change)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": -1}, "not negative"),
        ({"weights": np.ones((60, 1))}, r"shape \(60, 1\)"),
        ({"weights": 0}, "only 0 residuals"),
        ({"observed": np.full(60, np.inf)}, r"observed\[0\] is inf"),
        ({"loss": "l7"}, "huber"),
        ({"threshold": 1.0}, "robust"),
        ({"method": "newton"}, "trust-region"),
        ({"time_axis": 1}, "no axis"),
        ({"iterations": 1.5}, "whole number"),
    ],
)
def test_bad_options(eager, decay, options, words):
    with pytest.raises(FitError, match=words):
        ws.fit(decay.residuals, decay.start, **options)


def test_bad_functions(eager, decay):
    for function, words in [
        (lambda a: a * decay.t - np.where(decay.t > 1, np.nan, 1), "observed="),
        (lambda a: ws.sqrt(a - 1) - decay.y, "derivative of the residuals by 'a'"),
        (lambda a: None, "None"),
    ]:
        with pytest.raises(FitError, match=words):
            ws.fit(function, {"a": 1.0})
    with pytest.raises(NameError):
        ws.fit(lambda a: a * missing, {"a": 1.0})  # noqa: F821


def test_a_column_against_a_row_is_refused(decay):
    column = decay.t[:, None]
    for attempt in (
        lambda: ws.fit(lambda a: (a * column - decay.y) / 2, {"a": 1.0}),
        lambda: ws.fit(lambda a: a * column, {"a": 1.0}, observed=decay.y),
        lambda: curve_fit(decay.curve, decay.t, decay.y[:, None], decay.start),
        lambda: ws.fitting.difference(column, decay.y),
    ):
        with pytest.raises(ShapeError, match=r"\(60, 1\)"):
            attempt()
    assert ws.fitting.difference([1.0, 2.0], [np.nan, 5.0]).tolist() == [0, -3]
