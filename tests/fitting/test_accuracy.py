"""Certified answers, hard starts, and how often the intervals hold the truth."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, signal

import wavesim as ws
from wavesim.fitting import curve_fit, linear_fit, polynomial_fit

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "fitting.py"))
NIST = sorted(Path(os.environ.get("WAVESIM_DATA", "no data"), "nist").glob("*.dat"))
COMPILED = {"Bennett5", "Lanczos1", "MGH09"}


@pytest.mark.parametrize("path", NIST, ids=lambda path: path.stem)
def test_nist_certified_values(path):
    with ws.options(eager=path.stem not in COMPILED):
        fits = BENCHMARK["nist_fits"](path)
    assert len(fits) == 2
    for way, digits, error_digits, result in fits:
        assert result.converged and result.derivatives == "exact"
        assert digits >= (7 if way == "regression" else 6)
        assert error_digits >= 4 or path.stem == "Lanczos1"  # Its residuals are rounding.


@pytest.mark.parametrize(
    ("name", "x", "truth", "noise", "start"),
    [
        ("MGH10", np.linspace(50, 125, 16), [0.006, 6000, 340], 3, [2, 4e5, 25000]),
        (
            "MGH17",
            np.linspace(0, 320, 33),
            [0.4, 2, -1.5, 0.013, 0.022],
            1e-3,
            [50, 150, -100, 1, 2],
        ),
        ("Eckerle4", np.linspace(400, 500, 41), [1.5, 4, 451], 1e-4, [1, 10, 500]),
        ("Rat43", np.arange(1.0, 16), [700, 5, 0.75, 1.3], 20, [100, 10, 1, 1]),
    ],
)
def test_distant_starts(eager, rng, name, x, truth, noise, start):
    model = BENCHMARK["model_of"](name)
    y = model(x, *truth) + rng.normal(0, noise, x.size)
    tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "x_scale": "jac"}
    best = optimize.least_squares(lambda b: model(x, *b) - y, truth, "cs", **tight)
    result = curve_fit(model, x, y, {f"b{i + 1}": value for i, value in enumerate(start)})
    assert result.converged
    np.testing.assert_allclose([*result.values.values()], best.x, rtol=1e-6)


def test_intervals_hold_the_truth_under_white_noise():
    assert all(0.9 <= share <= 0.99 for share in BENCHMARK["covered"](0.0, None).values())


def test_intervals_hold_the_truth_under_autocorrelated_noise():
    assert all(0.85 <= share <= 0.99 for share in BENCHMARK["covered"](0.8, 0).values())


@pytest.mark.parametrize("gaps", [0.0, 0.2])
def test_errors_match_the_true_covariance_of_correlated_sensors(eager, rng, gaps):
    steps, memory, mixing = 4000, 0.8, np.array([[1.0, 0.8, 0.0], [0.0, 0.6, 0.0], [0, 0, 3]])
    noise = signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=(3, steps)))
    used = rng.random((3, steps)) >= gaps
    data = np.where(used, 5 + mixing.T @ noise, np.nan)
    kernel = memory ** np.abs(np.arange(-100, 101))
    smoothed = signal.convolve(1.0 * used, kernel[None], mode="same")
    true = np.sqrt(np.sum(mixing.T @ mixing * (smoothed @ used.T))) / used.sum()

    honest = ws.fit(lambda mean: mean, {"mean": 0.0}, observed=data, time_axis=-1)
    assert honest.stderr["mean"] == pytest.approx(true, rel=0.2)
    assert not honest.warnings
    naive = ws.fit(lambda mean: mean, {"mean": 0.0}, observed=data)
    assert naive.stderr["mean"] < true / 2
    assert "time_axis=1" in naive.report()


def test_polynomial_far_from_zero(rng):
    x = 1e6 + np.linspace(-1, 1, 50)
    y = 3 - 2 * (x - 1e6) + 0.5 * (x - 1e6) ** 2 + rng.normal(0, 0.01, 50)
    (c2, c1, c0), covariance = np.polyfit(x - 1e6, y, 2, cov=True)
    result = polynomial_fit(x, y, 2)
    expected = [c0 - c1 * 1e6 + c2 * 1e12, c1 - 2e6 * c2, c2]
    np.testing.assert_allclose(result.values["coefficients"], expected, rtol=1e-12)
    assert result.stderr["coefficients"][2] == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-10)
    np.testing.assert_allclose(result.fitted, np.polyval([c2, c1, c0], x - 1e6), rtol=1e-12)


def test_weighted_line_with_gaps(rng):
    x, weights = np.arange(20.0), rng.uniform(1, 3, 20)
    y = 2 + 3 * x + rng.normal(size=20) / weights
    values, covariance = np.polyfit(x[2:], y[2:], 1, w=weights[2:], cov=True)
    x[0] = y[1] = np.nan
    result = linear_fit(x, y, weights=weights)
    assert result.values == pytest.approx({"slope": values[0], "intercept": values[1]})
    np.testing.assert_allclose(result.covariance, covariance[::-1, ::-1])


def test_repeated_column_is_flagged(rng):
    x = rng.normal(size=(30, 2))
    result = linear_fit(x[:, [0, 1, 1]], x @ [1.0, 2.0] + rng.normal(0, 0.1, 30))
    assert result.unidentifiable == ["coefficients[1]", "coefficients[2]"]
    assert result.values["coefficients"][0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("degree", [1, 7], ids=["products", "reflections"])
def test_tall_problems(rng, degree):
    x = np.linspace(0, 1, 250_000 if degree == 1 else 20_000)
    y = np.sin(3 * x) + rng.normal(0, 0.1, x.size)
    powers = np.vander(x, degree + 1)
    values, covariance = np.polyfit(x, y, degree, cov=True)
    with ws.options(eager=degree > 1):
        result = ws.fit(lambda c: powers @ c - y, {"c": np.zeros(degree + 1)})
    np.testing.assert_allclose(result.values["c"], values, rtol=1e-7)
    np.testing.assert_allclose(result.stderr["c"], np.diag(covariance) ** 0.5, rtol=1e-5)
