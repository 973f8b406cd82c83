import numpy as np
import pytest
from scipy import optimize

import wavesim as ws
from wavesim import Parameter
from wavesim.errors import GradientError, ShapeError
from wavesim.fitting import FitError


def valley(x):
    return ws.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(("size", "height"), [(1, 1), (1e6, 1e-30), (1e-9, 1e30)])
def test_rosenbrock_in_any_units(size, height):
    result = ws.minimize(lambda x: height * valley(x / size), {"x": size * np.array([-1.2, 1])})
    assert result.converged and result.evaluations < 100
    np.testing.assert_allclose(result.values["x"], size, rtol=1e-9)
    assert result.history[0] == pytest.approx(24.2 * height)
    assert (np.diff(result.history) <= 0).all() and result.history[-1] == result.loss


def test_bounds_match_an_active_set_solver(rng):
    matrix, data = rng.normal(size=(80, 50)) * np.logspace(0, 1, 50), rng.normal(size=80)
    lower, upper = -rng.uniform(0, 0.05, 50), 0.02
    best = optimize.lsq_linear(matrix, data, (lower, upper), method="bvls")
    start = {"x": Parameter(np.zeros(50), bounds=(lower, upper))}
    result = ws.minimize(lambda x: ws.sum((matrix @ x - data) ** 2), start)
    assert result.converged and np.count_nonzero(best.active_mask) > 10
    np.testing.assert_allclose(result.values["x"], best.x, atol=1e-7)
    assert np.array_equal(result.values["x"] == upper, best.active_mask > 0)


def test_a_float32_field_with_a_tiny_loss_and_a_frozen_layer(rng):
    shape = (600, 220)
    truth = rng.uniform(2500, 3500, shape).astype(np.float32)
    lit = np.logspace(0, -1, shape[1], dtype=np.float32)
    water, steps = np.arange(shape[1]) < 10, []

    def misfit(speed):
        assert speed.dtype == ws.float32
        return ws.mean((lit * (1 / speed - 1 / truth)) ** 2) * 1e-2

    start = Parameter(np.full(shape, 3000, np.float32), bounds=(1400, 3400.1), fixed=water)
    result = ws.minimize(misfit, {"speed": start}, callback=steps.append)
    found = result.values["speed"]
    assert result.converged and found.dtype == np.float32 and (found[:, :10] == 3000).all()
    assert float(found.max()) <= 3400.1
    assert np.abs(found - np.minimum(truth, 3400.1))[:, 10:].max() < 5
    assert 10 < np.abs(steps[0].values["speed"] - 3000).max() < 1500
    assert [step.loss for step in steps] == result.history[1:].tolist()
    assert result.evaluations < 1.3 * result.iterations + 10


@pytest.mark.parametrize("start", [0.0, 1e-12, 1e9, Parameter(1e-6, log=True)], ids=repr)
def test_a_start_that_tells_nothing_of_the_scale(start):
    result = ws.minimize(lambda a, b: 5 + (a - 3) ** 2 + (b / 1e6 - a) ** 2, {"a": start, "b": 1e6})
    assert result.converged
    assert result.values == pytest.approx({"a": 3, "b": 3e6}, rel=1e-6)


def test_a_start_at_the_minimum():
    for floor in (0.0, 1.0):
        result = ws.minimize(lambda a, floor=floor: floor + (a - 2) ** 2, {"a": 2})
        assert result.converged and result.values == {"a": 2.0} and result.iterations == 0


@pytest.mark.parametrize("method", [None, ws.optimizers.Adam(0.3)], ids=["lbfgs", "adam"])
def test_failed_steps_are_taken_back(method):
    refused = []

    def loss(a):
        if a.item() > 3.01:
            refused.append(a)
            raise FloatingPointError("It blew up.")
        return ws.sqrt(1e-2 + (a - 3) ** 2)

    result = ws.minimize(loss, {"a": 1.0}, method=method)
    assert refused and result.values["a"] == pytest.approx(3, rel=1e-6)


def test_what_has_not_converged_says_so():
    for words, loss, options in [
        ("stalled", lambda a, b: (a - 3) ** 2 + b**2 + ws.where(a < 2, 0, np.nan), {}),
        ("stalled", lambda a, b: (2 * ws.stop_gradient(a) - a - 3) ** 2 + b**2, {}),
        ("no slope in 'b'", lambda a, b: (a - 3) ** 2 + (b.item() - 2) ** 2, {}),
        ("Not", lambda a, b: b**2 - a, {"iterations": 50}),
        ("limit of 2", lambda a, b: valley(ws.stack([-a, b])), {"iterations": 2}),
        ("callback", lambda a, b: valley(ws.stack([-a, b])), {"callback": lambda step: True}),
    ]:
        result = ws.minimize(loss, {"a": 1.0, "b": 1.5}, **options)
        assert not result.converged and words in result.message


@pytest.mark.parametrize("optimizer", [ws.optimizers.Adam, ws.optimizers.SGD])
@pytest.mark.parametrize("start", [0.0, 100.0, 2999.0])
def test_optimisers_need_no_scaling(optimizer, start):
    def loss(speed):
        return 1e-12 * (1 + (speed / 3000 - 1) ** 2)

    result = ws.minimize(loss, {"speed": start}, method=optimizer(0.1), iterations=400)
    assert result.values["speed"] == pytest.approx(3000, rel=1e-5)


def test_the_loss_is_not_compiled_as_a_whole():
    def loss(a):
        assert not ws.is_tracing()  # Or ws.map would not give each thread an item.
        return (a - 1) ** 2

    assert ws.minimize(loss, {"a": 0.0}).converged


def test_progress_bar_is_quiet_unless_asked(capsys):
    ws.minimize(valley, {"x": [-1.2, 1]}, iterations=3)
    assert capsys.readouterr().err == ""
    ws.minimize(valley, {"x": [-1.2, 1]}, iterations=3, progress=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("loss", "error", "words"),
    [
        (lambda a: ws.log(-a), FitError, "nan at the start"),
        (lambda a: ws.sqrt(a - 1), FitError, "gradient by 'a'"),
        (lambda a: a * np.ones(3), ShapeError, "ws.fit"),
        (lambda a: float(a) ** 2, GradientError, "drop the gradient"),
        (lambda b: b, FitError, "by keyword"),
    ],
)
def test_bad_losses(loss, error, words):
    with pytest.raises(error, match=words):
        ws.minimize(loss, {"a": 1.0})
