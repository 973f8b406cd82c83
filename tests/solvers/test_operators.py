"""Operators against closed forms, at every order and in every dimension."""

import numpy as np
import pytest
from validation import orders
from validation.orders import (
    LENGTHS,
    OPERATORS,
    ORDERS,
    torus,
    worst,
)

import wavesim as ws
from wavesim import solvers as pde
from wavesim.errors import ShapeError


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", OPERATORS)
def test_order_of_convergence(name, order):
    assert orders.of_operator(name, order) == pytest.approx(order, abs=0.35)


@pytest.mark.parametrize("order", ORDERS)
def test_upwind_advection_is_one_order_below_the_grid(order):
    assert orders.of_upwind(order) == pytest.approx(order - 1, abs=0.2)


@pytest.mark.parametrize("limiter", ["minmod", "van-leer", "mc", "superbee"])
def test_limited_advection_is_second_order_and_makes_no_new_extrema(limiter):
    assert orders.of_limiter(limiter) == pytest.approx(2, abs=0.2)
    ring = pde.Grid(50, boundary="periodic")
    box = field = ws.asarray(1.0 * (abs(ring.axes[0] - 25) < 8))
    for _ in range(50):
        field = field - 0.4 * ring.advection(field, -1.0, limiter=limiter)
    assert -1e-15 <= field.numpy().min() <= field.numpy().max() <= 1 + 1e-15
    assert ring.integral(field).item() == pytest.approx(ring.integral(box).item(), rel=1e-13)
    assert np.abs(field.numpy() - np.roll(box.numpy(), -20)).sum() < 3


@pytest.mark.parametrize("ndim", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_other_dimensions_and_types(ndim, dtype):
    grid = torus(16, 6, ndim, dtype=dtype)
    waves = [2 * np.pi / length for length in LENGTHS[:ndim]]
    field = np.prod([np.sin(k * x) for k, x in zip(waves, grid.coordinates, strict=True)], axis=0)
    for result in (grid.laplacian(field), grid.diffusion(field, np.ones(grid.shape))):
        assert result.dtype == dtype
        assert worst(result, -np.dot(waves, waves) * field) < 2e-4


def test_curl_in_three_dimensions():
    grid = pde.Grid((6, 7, 8), spacing=(1.0, 0.5, 2.0))
    x, y, z = grid.coordinates
    curl = ws.stack(grid.curl([2 * z + y, 3 * x, 5 * y])).numpy()[:, 1:-1, 1:-1, 1:-1]
    np.testing.assert_allclose(np.moveaxis(curl, 0, -1) / [5, 2, 2], 1)


@pytest.mark.parametrize("shape", [(7, 5), (1, 2), (3, 1)])
@pytest.mark.parametrize("size", [3, 9])
def test_own_stencil_equals_padding_axis_by_axis(shape, size):
    random = np.random.default_rng(0)
    field, kernel = random.normal(size=shape), random.normal(size=(size, size))
    reach = size // 2
    padded = np.pad(
        np.pad(field, [(reach,) * 2, (0, 0)], "wrap"), [(0, 0), (reach,) * 2], "symmetric"
    )
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape)
    grid = pde.Grid(shape, boundary={"x": "periodic", "y": pde.Neumann(0.0)})
    assert worst(grid.stencil(field, kernel), (windows * kernel).sum((2, 3))) < 1e-13


@pytest.mark.parametrize("order", ORDERS)
def test_a_level_surface_has_no_curvature_in_float32(order):
    grid = pde.Grid((9, 9, 9), spacing=(0.5, 0.5, 0.5), order=order, dtype=ws.float32)
    impulse = np.zeros(grid.shape)
    impulse[4, 4, 4] = 1
    assert grid.laplacian(impulse).numpy().sum(dtype=float) == 0
    assert not grid.laplacian(np.ones(grid.shape)).numpy().any()


def test_weights_match_the_tables():
    np.testing.assert_allclose(pde.stencil_weights(range(-2, 3), 2) * 12, [-1, 16, -30, 16, -1])
    np.testing.assert_allclose(
        pde.stencil_weights([-1.5, -0.5, 0.5, 1.5], 1) * 24, [1, -27, 27, -1]
    )
    np.testing.assert_allclose(pde.stencil_weights([0, 1, 2], 1), [-1.5, 2, -0.5])


def test_coordinates():
    assert pde.Grid(4, bounds=[(0, 2)]).axes[0].tolist() == [0.25, 0.75, 1.25, 1.75]
    grid = pde.Grid((3, 2), spacing=(15.0, 2.0), origin=(0, 1))
    assert [axis.tolist() for axis in grid.axes] == [[0, 15, 30], [1, 3]]
    assert grid.bounds == ((-7.5, 37.5), (0, 4))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pde.Grid((2, 2, 2, 2)), "1, 2 or 3 axes"),
        (lambda: pde.Grid((0, 2)), "at least 1"),
        (lambda: pde.Grid(4, order=3), "2, 4, 6, 8"),
        (lambda: pde.Grid(4, spacing=-1.0), "spacing must be finite and positive"),
        (lambda: pde.Grid((4, 4), spacing=(1, 2, 3)), "3 entries"),
        (lambda: pde.Grid((4, 4), bounds=[(0, 1)]), "each of 2 axes"),
        (lambda: pde.Grid(4, bounds=[(1, 0)]), "low < high"),
        (lambda: pde.Grid(4, bounds=[(0, 1)], spacing=1.0), "not both"),
        (lambda: pde.Grid(4).derivative(np.ones(4), "y"), "choices are 'x'"),
        (lambda: pde.Grid(4).advection(np.ones(4), 1.0, limiter="best"), "'minmod'"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(pde.SetupError, match=message):
        build()


def test_a_field_of_the_wrong_shape_is_refused():
    grid = pde.Grid((4, 9))
    with pytest.raises(ShapeError, match=r"\(9, 4\).*\(4, 9\)"):
        grid.laplacian(np.ones((9, 4)))
    with pytest.raises(ShapeError, match="diffusivity has shape"):
        grid.diffusion(np.ones((4, 9)), np.ones(9))
    with pytest.raises(ShapeError, match="on cell faces along x"):
        grid.derivative_to_centres(np.ones((4, 9)))
