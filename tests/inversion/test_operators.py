"""The linear operators, against matrices worked out by hand and differences through a wave."""

import numpy as np
import pytest
from scipy.sparse.linalg import cg, eigsh, lsqr
from support import assert_close

import wavesim as ws
from wavesim import inversion
from wavesim import solvers as pde
from wavesim.errors import DTypeError, ShapeError

T = np.linspace(0, 2, 7)
POINT = {"rate": 0.7, "gain": 2.0}
DATA = np.cos(T)
DECAY = np.exp(-0.7 * T)
JACOBIAN = np.stack([DECAY, -2 * T * DECAY], axis=1)  # by gain, then by rate


def residuals(values):
    return values["gain"] * ws.exp(-values["rate"] * T) - DATA


def test_the_three_matrices():
    jacobian = inversion.jacobian_operator(residuals, POINT)
    assert_close((jacobian @ np.eye(2), jacobian.T @ np.eye(7)), (JACOBIAN, JACOBIAN.T))
    normal = inversion.gauss_newton_operator(residuals, POINT, damping=0.5)
    assert_close(normal.T @ np.eye(2), JACOBIAN.T @ JACOBIAN + 0.5 * np.eye(2))
    mixed, second = (2 * DECAY - DATA) @ np.stack([-T * DECAY, 2 * T**2 * DECAY], axis=1)
    hessian = inversion.hessian_operator(lambda p: ws.sum(residuals(p) ** 2) / 2, POINT)
    assert_close(hessian @ np.eye(2), JACOBIAN.T @ JACOBIAN + [[0, mixed], [mixed, second]])
    assert_close(jacobian @ np.array([1, 2j]), JACOBIAN @ [1, 2j])
    assert_close(jacobian @ np.array([1, 2]), JACOBIAN @ [1, 2])


def test_scipys_solvers_take_them(rng):
    matrix, data = rng.normal(size=(9, 6)), rng.normal(size=9)
    start = np.zeros((2, 3))

    def linear(model):
        return matrix @ ws.ravel(model) - data

    expected = np.linalg.lstsq(matrix, data)[0]
    normal = inversion.gauss_newton_operator(linear, start)
    step, _ = cg(normal, matrix.T @ data, rtol=1e-12)
    assert_close(inversion.unflatten(step, start), expected.reshape(2, 3), 1e-9)
    assert_close(lsqr(inversion.jacobian_operator(linear, start), data)[0], expected, 1e-6)
    top = eigsh(normal, k=1, v0=np.ones(6), return_eigenvectors=False)
    assert top[0] == pytest.approx(np.linalg.norm(matrix, 2) ** 2)


def test_complex_residuals_count_as_pairs(rng):
    matrix = np.fft.fft(np.eye(4))[:, :3] * rng.normal(size=3)
    normal = inversion.gauss_newton_operator(lambda x: matrix @ x, np.ones(3))
    assert_close(normal @ np.eye(3), (matrix.conj().T @ matrix).real)
    shifted = np.exp(1j * np.arange(3.0))
    jacobian = inversion.jacobian_operator(lambda x: shifted * x, np.ones(3))
    assert_close(jacobian.T @ np.eye(6), (jacobian @ np.eye(3)).T)


def test_trees_go_to_vectors_and_back_whatever_the_order_of_their_keys():
    values = {"b": [np.float32([[1, 2]]), None, {}], "a": 3.0}
    assert inversion.flatten(values).tolist() == [3, 1, 2]
    back = inversion.unflatten([3, 1, 2], values)
    assert list(back) == ["b", "a"]
    assert_close(back, values, 0)
    assert (back["a"] * back["b"][0]).dtype == ws.float32
    with pytest.raises(ShapeError, match="must hold 3 values"):
        inversion.unflatten([1, 2], values)
    with pytest.raises(DTypeError, match=r"point\['rate'\] holds int64"):
        inversion.hessian_operator(residuals, {"rate": 1, "gain": 2.0})


def test_an_operator_keeps_its_point_and_takes_vectors_beyond_float32():
    point = np.float32([1, 2])
    hessian = inversion.hessian_operator(lambda x: ws.sum(x**3), point)
    point[:] = 0
    for size in (1e-60, 1e60, 0.0):
        assert_close(hessian @ np.full(2, size), np.array([6, 12]) * size, 1e-6)


def test_products_through_a_wave_match_differences(rng):
    line = pde.Grid(40, spacing=10.0, boundary="periodic")

    def record(speed):
        wave = pde.Wave(line, speed=speed, sources=pde.PointSource(100.0, pde.Ricker(5.0)))
        probes = {"u": pde.Probes("u", at=[50.0, 300.0])}
        return pde.Simulation(wave, dt=3e-3, record=probes).run(steps=150).records["u"]

    speed, (v, w) = 2000 + 50 * rng.normal(size=40), rng.normal(size=(2, 40))
    observed = record(np.full(40, 2100.0))

    def loss(speed):
        return inversion.l2_misfit(record(speed), observed)

    def change(function, direction):
        return (function(speed + 0.01 * direction) - function(speed - 0.01 * direction)) / 0.02

    normal = inversion.gauss_newton_operator(record, speed)
    assert_close(w @ (normal @ v), ws.sum(change(record, v) * change(record, w)), 1e-6)
    assert_close(inversion.hessian_operator(loss, speed) @ v, change(ws.grad(loss), v), 1e-6)
