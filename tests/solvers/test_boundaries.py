"""Boundary conditions and obstacles."""

import numpy as np
import pytest
from scipy.special import erfc

import wavesim as ws
from wavesim import solvers as pde
from wavesim.errors import ShapeError


def matrix(operator, shape):
    columns = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.array([operator(column).numpy().ravel() for column in columns]).T


@pytest.mark.parametrize("order", [2, 8])
@pytest.mark.parametrize("cells", [1, 3, 10])
@pytest.mark.parametrize(
    "boundary",
    [
        {"x-": pde.Dirichlet(1.0), "x+": pde.Dirichlet(7.0)},
        {"x-": pde.Neumann(-3.0), "x+": pde.Neumann(3.0)},
        {"x-": pde.Robin(2.0, 0.5, 0.5), "x+": pde.Robin(1.0, 4.0, 19.0)},
    ],
)
def test_ghosts_continue_a_line_that_obeys_the_boundary(boundary, cells, order):
    grid = pde.Grid(cells, bounds=[(0, 2)], order=order, boundary=boundary)
    line = 1 + 3 * grid.axes[0]
    x = (np.arange(-4, cells + 4) + 0.5) * 2 / cells
    np.testing.assert_allclose(grid.pad(line, 4).numpy(), 1 + 3 * x, atol=1e-12)
    np.testing.assert_allclose(grid.derivative(line).numpy(), 3)
    np.testing.assert_allclose(grid.diffusion(line, 2.0).numpy(), 0, atol=1e-11)


@pytest.mark.parametrize("order", [2, 4, 6, 8])
def test_walls_keep_the_order(order):
    def error(n):
        boundary = {"x": pde.Dirichlet(), "y+": pde.Dirichlet()}
        grid = pde.Grid((n, 2 * n), bounds=[(0, np.pi)] * 2, order=order, boundary=boundary)
        x, y = grid.coordinates
        field = np.sin(2 * x) * np.cos(2.5 * y)
        results = grid.laplacian(field), grid.diffusion(field, 1.0)
        return np.array([np.abs(result.numpy() + 10.25 * field).max() for result in results])

    np.testing.assert_allclose(np.log2(error(16) / error(32)), order, atol=0.2)


def test_values_along_a_face_and_a_field_with_its_own_boundary():
    grid = pde.Grid((6, 4), bounds=[(0, 3), (0, 1)])
    (x, y), (xs, ys) = grid.coordinates, grid.axes
    own = {"x-": pde.Dirichlet(0.0), "x+": pde.Dirichlet(3 * ys), "y-": pde.Neumann(-xs)}
    own["y+"] = pde.Dirichlet(lambda t: t * xs)
    np.testing.assert_allclose(grid.laplacian(x * y, boundary=own, t=1.0).numpy(), 0, atol=1e-13)
    assert np.abs(grid.laplacian(x * y).numpy()).max() > 1
    with pytest.raises(pde.SetupError, match="Pass it as t="):
        grid.laplacian(x * y, boundary=own)


@pytest.mark.parametrize("value", [lambda t: 2 * t, pde.Tabulated([0, 1, 5], [0, 2, 10])])
def test_a_boundary_that_varies_in_time_reaches_a_users_operators(value):
    rod = pde.Grid(100, bounds=[(0, 5)], boundary={"x-": pde.Dirichlet(value)})
    heat = pde.Equation(rod, lambda t, state: {"u": rod.laplacian(state["u"])})
    result = pde.Simulation(heat, dt=1e-3, integrator=pde.Heun()).run({"u": 0.0}, until=0.5)
    z = rod.axes[0] / (2 * np.sqrt(0.5))  # Carslaw and Jaeger's surface that warms steadily
    exact = (1 + 2 * z**2) * erfc(z) - 2 * z * np.exp(-(z**2)) / np.sqrt(np.pi)
    np.testing.assert_allclose(result.state["u"].numpy(), exact, atol=1e-3)


def test_compiled_rates_do_not_keep_a_stale_time():
    rod = pde.Grid(4, boundary={"x-": pde.Dirichlet(lambda t: t)})

    def rates(t, state):
        return {"u": rod.laplacian(state["u"])}

    plain, compiled = (
        pde.Simulation(pde.Equation(rod, function), dt=0.2).run({"u": 0.0}, until=0.55).state["u"]
        for function in (rates, ws.function(rates))
    )
    np.testing.assert_allclose(compiled.numpy(), plain.numpy())


@pytest.mark.parametrize("order", [2, 4, 8])
@pytest.mark.parametrize("wall", [pde.Neumann(), pde.Dirichlet(), pde.Dirichlet(2.0)])
def test_a_straight_obstacle_is_the_same_as_a_boundary(order, wall):
    solid = np.zeros((16, 5), bool)
    solid[10] = True
    options = {"spacing": (0.5, 2.0), "order": order}
    split = pde.Grid((16, 5), obstacles=solid, obstacle_boundary=wall, **options)
    short = pde.Grid((10, 5), boundary={"x+": wall}, **options)
    field = np.random.default_rng(0).normal(size=(16, 5))
    for operator in (
        lambda grid, u: grid.laplacian(u),
        lambda grid, u: grid.derivative(u),
        lambda grid, u: grid.diffusion(u, 1.5),
    ):
        result = operator(split, field).numpy()
        np.testing.assert_allclose(result[:10], operator(short, field[:10]).numpy(), atol=1e-12)
        assert not result[10].any()


@pytest.mark.parametrize("order", [2, 6])
def test_among_ragged_obstacles_operators_conserve_and_only_damp(order):
    random = np.random.default_rng(1)
    shape = (7, 6)
    solid, field = random.random(shape) < 0.3, random.normal(size=shape)
    grid = pde.Grid(shape, order=order, boundary="periodic", obstacles=solid)
    diffusivity = random.uniform(1, 2, shape)
    for operator in (grid.laplacian, lambda u: grid.diffusion(u, diffusivity)):
        entries = matrix(operator, shape)
        np.testing.assert_allclose(entries, entries.T, atol=1e-13)
        np.testing.assert_allclose(entries.sum(0), 0, atol=1e-13)
        assert np.linalg.eigvalsh(entries).max() < 1e-13
    for limiter in (None, "mc"):
        moved = grid.advection(field, [diffusivity, -1.0], limiter=limiter)
        assert abs(grid.integral(moved).item()) < 1e-13


def test_nothing_crosses_a_wall_one_cell_thick():
    solid = np.zeros((30, 12), bool)
    solid[15] = True
    grid = pde.Grid(solid.shape, order=4, obstacles=solid)
    source = pde.PointSource((13.7, 5.2), pde.Ricker(0.08))
    probes = {"sides": pde.Probes("u", at=[(14.3, 3.1), (15.6, 3.1)])}
    result = pde.Simulation(pde.Wave(grid, sources=source), record=probes).run(until=40.0)
    assert not result.state["u"].numpy()[15:].any()
    near, far = np.abs(result.records["sides"].numpy()).max(0)
    assert near > 0.05
    assert far == 0
    with pytest.raises(pde.SetupError, match="inside an obstacle"):
        pde.Wave(grid, sources=pde.PointSource((15.2, 3.0), 1.0))


@pytest.mark.parametrize(
    ("boundary", "message"),
    [
        ({"left": pde.Dirichlet()}, "Unknown face 'left'.*'x-', 'x\\+', 'y-', 'y\\+'"),
        ({"z-": pde.Dirichlet()}, "Unknown face 'z-'"),
        ({"x-": "periodic"}, "one end only"),
        ("open", "Unknown boundary 'open'.*Absorbing"),
    ],
)
def test_bad_boundaries_are_named(boundary, message):
    with pytest.raises(pde.SetupError, match=message):
        pde.Grid((4, 5), boundary=boundary)


def test_bad_boundary_values_are_named():
    with pytest.raises(ShapeError, match=r"x-.*\(4,\).*\(5,\)"):
        pde.Grid((4, 5), boundary={"x-": pde.Dirichlet(np.ones(4))})
    with pytest.raises(pde.SetupError, match="Dirichlet must be finite"):
        pde.Dirichlet(ws.nan)
    with pytest.raises(pde.SetupError, match="not negative"):
        pde.Robin(1.0, -1.0)
    with pytest.raises(pde.SetupError, match="use Sponge"):
        pde.Diffusion(pde.Grid(9, boundary=pde.Absorbing()))
