"""Jacobians, Hessians, the gradient checker and complex gradients, against closed forms."""

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim.errors import DTypeError, GradientError, ShapeError, TracingError

modes = pytest.mark.parametrize("run", [lambda f: f, ws.function], ids=["eager", "compiled"])


@modes
@pytest.mark.parametrize("shape", [(5, 3), (2, 4), (70, 40), (37, 75)])
def test_a_jacobian_in_either_mode_and_in_batches(run, shape, rng):
    matrix, x = rng.standard_normal(shape), rng.standard_normal(shape[1])
    found = run(ws.jacobian(lambda x: ws.sin(matrix @ x)))(x)
    assert_close(found, np.cos(matrix @ x)[:, None] * matrix)


def test_a_jacobian_has_the_results_structure_and_then_the_arguments():
    def function(p, x):
        return {"y": p["a"] * x**2, "sum": ws.sum(x) + p["b"]}, "extra"

    x = np.arange(6.0).reshape(2, 3)
    blocks, extra = ws.jacobian(function, (0, 1), has_aux=True)({"a": 2.0, "b": 1.0}, x)
    assert extra == "extra"
    assert_close(blocks["y"][0], {"a": x**2, "b": 0 * x})
    assert_close(blocks["y"][1], np.diag(4 * x.ravel()).reshape(2, 3, 2, 3))
    assert_close(blocks["sum"][1], np.ones((2, 3)))


@modes
def test_a_hessian_through_a_loop(run):
    def product(p):
        return ws.fori_loop(0, 3, lambda _, u: u * p[0] ** 2 * p[1], 1.0)

    a, b = 1.5, 0.5
    exact = [[30 * a**4 * b**3, 18 * a**5 * b**2], [18 * a**5 * b**2, 6 * a**6 * b]]
    assert_close(run(ws.hessian(product))(np.array([a, b])), np.array(exact))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_checker_passes_right_gradients_and_names_wrong_ones(unit, dtype, rng):
    x = (unit * rng.uniform(1, 2, 5)).astype(dtype)
    assert ws.check_gradients(lambda x, k: ws.sin(x / unit) * k, x, 2.0, order=2) < 1e-2
    with pytest.raises(GradientError, match=r"argument\[1\]"):
        ws.check_gradients(lambda k, x: k * x * ws.stop_gradient(x / unit) ** 0.2, 2.0, x)


@modes
def test_a_complex_gradient_points_uphill(run):
    z = np.array([1 + 2j, 0, -3j], np.complex64)
    assert_close(run(ws.grad(lambda z: ws.sum(abs(z) ** 2)))(z), 2 * z, 1e-6)
    assert ws.check_gradients(run(lambda z: ws.fft.fft(z * z.conj() + z**3)), z + 0.5) < 1e-2


@modes
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_complex_number_over_zero_is_infinite(run):
    z, w = np.array([1 - 2j, 3j, 0, 1 + 1j]), np.array([0, 0, 0, 2j])
    found = run(ws.divide)(z, w).numpy()
    np.testing.assert_array_equal(found.view(float), (z / w).view(float))


def test_a_complex_variable_descends():
    z = ws.Variable(0j)
    with ws.GradientTape() as tape:
        loss = abs(z - (1 + 2j)) ** 2
    assert z.assign_sub(0.5 * tape.gradient(loss, z)).item() == pytest.approx(1 + 2j)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda z: z.astype(float),
        lambda z: ws.asarray(1j, float),
        lambda z: z > 0,
        ws.max,
        ws.floor,
        ws.fft.rfft,
        lambda z: ws.zeros(2).at[:].set(z),
        lambda z: ws.Variable([0.0, 0.0]).assign(z),
    ],
)
def test_an_imaginary_part_is_never_dropped_silently(misuse):
    with pytest.raises(DTypeError):
        misuse(ws.asarray([1j, 2]))


@ws.custom_gradient
def softplus(x):
    return ws.log1p(ws.exp(x)), lambda g: g / (1 + ws.exp(-x))


@modes
def test_a_custom_gradient_holds_in_loops_batches_and_both_modes(run):
    def looped(x):
        return ws.fori_loop(0, 1, lambda _, y: ws.minimum(softplus(y), 1e30), x)

    x = np.array([0.0, 700.0], np.float64)
    assert_close(run(ws.vmap(ws.grad(softplus)))(np.array([0.0, 1e3])), np.array([0.5, 1]))
    assert_close(run(ws.jacobian(looped))(x), np.diag([0.5, 1]))
    assert run(ws.hessian(looped))(0.0).item() == pytest.approx(0.25)


def test_an_eager_custom_gradient_may_leave_wavesim():
    @ws.custom_gradient
    def outside(x, n):
        return x.numpy() ** n, lambda g: (g.numpy() * n * x.numpy() ** (n - 1), None)

    assert ws.grad(outside)(2.0, 3).item() == 12
    for unsupported in (ws.grad(ws.grad(outside)), lambda x, n: ws.jvp(outside, (x, 3.0), (x, x))):
        with pytest.raises(TracingError):
            unsupported(2.0, 3)


@modes
def test_a_custom_gradient_loses_nothing_silently(run):
    def closing_over(k):
        return ws.custom_gradient(lambda x: (k * x, lambda g: k * g))(k)

    with pytest.raises(GradientError, match="closes over"):
        run(ws.grad(closing_over))(2.0)
    with pytest.raises(ShapeError, match="shape"):
        run(ws.grad(ws.custom_gradient(lambda x: (x.sum(), lambda g: g))))(np.ones(3))
