"""Elastic waves against closed forms."""

import numpy as np
import pytest
from validation import solids, waves

import wavesim as ws
from wavesim import solvers as pde


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_oblique_p_and_s_waves_have_their_speeds(ndim, dtype):
    shape, k = (12, 14, 10)[:ndim], np.array([1.0, 0.5, 0.8][:ndim])
    bounds = [(0, 2 * np.pi / number) for number in k]
    grid = pde.Grid(shape, bounds=bounds, order=8, boundary="periodic", dtype=dtype)
    across = [[0.0], [-0.5, 1.0], [1.0, -3.6, 1.0]][ndim - 1]

    def exact(t):
        p, s = (np.cos(speed * np.linalg.norm(k) * t) for speed in (2.0, 1.1))
        return {
            f"u{name}": (p * k[i] + s * across[i])
            * np.sin(sum(np.ix_(*map(np.multiply, k, grid.axes_of((i,)), strict=True))))
            for i, name in enumerate("xyz"[:ndim])
        }

    simulation = pde.Simulation(pde.Elastic(grid, p_speed=2.0, s_speed=1.1, density=3.0), dt=0.02)
    with ws.options(eager=True):
        state = simulation.run(exact(0), until=0.9).state
    for name, field in exact(0.9).items():
        assert state[name].dtype == dtype
        np.testing.assert_allclose(state[name].numpy(), field, atol=5e-4)


@pytest.mark.parametrize("p_speed", [3**0.5, 3.0])
def test_rayleigh_speed(p_speed):
    assert solids.rayleigh_error(p_speed) < 0.005


@pytest.mark.parametrize("pushed", ["by a force", "by a stress"])
def test_a_rod_pushed_at_its_free_end(pushed):
    push, force = pde.Ricker(0.03), pushed == "by a force"
    end = pde.Neumann(0.0 if force else lambda t: -push(t))
    grid = pde.Grid(100, bounds=[(0, 100)], boundary={"x-": end, "x+": pde.Absorbing()})
    sources = {"ux": pde.PointSource(0.0, push)} if force else {}
    rod = pde.Elastic(grid, p_speed=2.0, s_speed=1.0, density=3.0, sources=sources)
    result = pde.Simulation(rod, record={"v": pde.Probes("uxt", at=[40.3])}).run(until=200.0)
    exact = waves.ricker(result.times["v"] - 40.3 / 2, 0.03) / (3 * 2)
    assert waves.misfit(result.records["v"].numpy()[:, 0], exact) < 0.01


@pytest.mark.parametrize("at", [(-0.5, -0.65), (8.5, 3.0), (0.2, 0.1), (8.1, 8.45)])
def test_a_force_on_any_boundary_gives_its_impulse(at):
    grid = pde.Grid((9, 7), spacing=(1.0, 1.3), order=4, boundary={"x": "periodic"})
    sources = {"ux": pde.PointSource(at, 2.0), "uy": pde.PointSource(at, -3.0)}
    plate = pde.Elastic(grid, p_speed=2.0, s_speed=1.0, density=1.5, sources=sources)
    with ws.options(eager=True):
        state = pde.Simulation(plate).run(until=1.0).state
    assert [1.5 * grid.integral(state[v]).item() for v in ("uxt", "uyt")] == pytest.approx([2, -3])
    np.testing.assert_allclose(state["ux"][0].numpy(), state["ux"][-1].numpy(), atol=1e-14)


@pytest.mark.parametrize("order", [2, 8])
def test_a_rough_block_with_fluid_in_it_keeps_its_energy_at_the_chosen_step(order):
    random = np.random.default_rng(0)
    faces = {"x-": pde.Dirichlet(), "y+": pde.Dirichlet()}
    grid = pde.Grid((12, 9), spacing=(1.0, 0.7), order=order, boundary=faces)
    p_speed, density = random.uniform(1, 3, (2, *grid.shape))
    s_speed = p_speed * random.choice([0, 0.5, 0.8], grid.shape)
    block = pde.Elastic(grid, p_speed=p_speed, s_speed=s_speed, density=density**3)
    start = {"uxt": random.normal(size=(13, 9)), "uy": random.normal(size=(12, 10))}
    chosen = pde.Simulation(block).dt
    with ws.options(eager=True):
        for dt, tolerance in [(chosen / 0.9, 0.5), (chosen / 30, 1e-3)]:
            simulation = pde.Simulation(block, dt=dt, record={"e": pde.Energy(every=10)})
            result = simulation.run(start, steps=60)
            energy = result.records["e"].numpy()
            np.testing.assert_allclose(energy, energy[0], rtol=tolerance)
            assert not result.state["ux"][0].numpy().any()


@pytest.mark.parametrize("max_speed", [None, 2.0])
def test_the_step_is_that_of_the_p_wave(max_speed):
    grid = pde.Grid((8, 6), spacing=(3.0, 4.0))
    solid = pde.Elastic(grid, p_speed=2.0, s_speed=1.0, max_speed=max_speed)
    assert pde.Simulation(solid).dt == pytest.approx(0.9 * 2.4 / 2)


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({}, {"p_speed": -1.0}, "p_speed must be"),
        ({}, {"s_speed": np.nan}, "s_speed must be"),
        ({}, {"s_speed": 1.9}, "0.95 of p_speed"),
        ({}, {"sources": {"uz": []}}, "choices are 'ux', 'uy'"),
        ({}, {"sources": [pde.PointSource((1, 1), 1.0)]}, "by component"),
        ({"boundary": pde.Dirichlet(1.0)}, {}, "at x-. The choices"),
        ({"obstacles": np.eye(4)}, {}, "no obstacles"),
    ],
)
def test_bad_input(grid, options, message):
    with pytest.raises(pde.SetupError, match=message):
        pde.Elastic(pde.Grid((4, 4), **grid), **{"p_speed": 2.0, "s_speed": 1.0} | options)
