"""Fits with a network among their parameters, and what outliers do to a report."""

import numpy as np
import pytest

import wavesim as ws
from wavesim import nn

X = np.linspace(0, 1.5, 300)
NOISE = np.random.default_rng(0).normal(0, 0.05, X.size)
Y = 28 * X + X * X * (0.9 + 0.4 * np.sin(3 * X)) + 3 + NOISE


def network(seed=0):
    ws.random.seed(seed)
    return nn.Sequential([nn.Input((1,)), nn.Dense(4, "tanh"), nn.Dense(1)])


def model(a, b, net):
    return a * X + b + X * X * net(X[:, None])[:, 0]


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_network_is_fitted_beside_physical_parameters(loss, tmp_path):
    net, observed = network(), np.where((np.arange(300) == 99) & (loss == "huber"), 850, Y)
    result = ws.fit(model, {"a": 50.0, "b": 1.0, "net": net}, observed=observed, loss=loss)
    assert (result.converged, result.warnings) == (True, [])
    assert abs(result.values["a"] - 28) < 3 * result.stderr["a"] < 1
    assert np.std(result.fitted - (Y - NOISE)) < 0.015
    a, b = result.values["a"], result.values["b"]
    np.testing.assert_allclose(model(a, b, net), result.fitted, atol=1e-5)
    np.testing.assert_allclose(result.predict(model)[0], result.fitted, atol=1e-5)
    assert "13 weights" in result.report()
    assert "net[" not in result.report()
    top = result.plot(tmp_path / "fit.png", x=X).axes[0]
    assert top.get_ylim()[1] < 60
    assert ("1 far outlier" in top.get_title()) == (loss == "huber")
    ws.save(tmp_path / "fit.h5", result)
    assert ws.load(tmp_path / "fit.h5")["stderr"]["a"] == result.stderr["a"]


def test_minimize_trains_a_network():
    net = network()
    result = ws.minimize(
        lambda net: ws.mean((model(28.0, 3.0, net) - Y) ** 2), {"net": net}, iterations=40
    )
    assert ws.mean((model(28.0, 3.0, net) - Y) ** 2).item() == pytest.approx(result.loss)
    assert result.loss < 0.01


def test_an_outlier_is_named_and_hides_no_pattern():
    observed = np.where(np.arange(300) == 200, 850, Y)
    line, start = lambda a, b: a * X + b, {"a": 1.0, "b": 0.0}
    assert "at [200]" in ws.fit(line, start, observed=observed).warnings[0]
    assert "autocorrelated" in ws.fit(line, start, observed=observed, loss="huber").warnings[0]
