from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize

import wavesim as ws


@pytest.fixture
def eager():
    """For tests of the search rather than of compiling, which would cost a kernel each."""
    with ws.options(eager=True):
        yield


@pytest.fixture
def decay(rng):
    """Noisy samples of a decay, and SciPy's fit to them."""
    t = np.linspace(0, 4, 60)

    def curve(t, a, b, c):
        return a * np.exp(-b * t) + c

    def slopes(t, a, b, c):
        return np.column_stack([np.exp(-b * t), -a * t * np.exp(-b * t), np.ones_like(t)])

    def reference(t, y, **options):
        tight = {"method": "trf", "xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
        return optimize.curve_fit(curve, t, y, [2, 1.3, 0.5], jac=slopes, **tight, **options)

    def check(result, t, y, tolerance=1e-6, **options):
        values, covariance = reference(t, y, **options)
        assert result.converged, result.message
        np.testing.assert_allclose([*result.values.values()], values, rtol=tolerance)
        np.testing.assert_allclose(result.covariance, covariance, rtol=20 * tolerance)

    y = curve(t, 2.0, 1.3, 0.5) + rng.normal(0, 0.05, t.size)
    return SimpleNamespace(
        t=t,
        y=y,
        curve=curve,
        slopes=slopes,
        check=check,
        start={"a": 1, "b": 0.2, "c": 0},
        model=lambda a, b, c: curve(t, a, b, c),
        residuals=lambda a, b, c: curve(t, a, b, c) - y,
    )
