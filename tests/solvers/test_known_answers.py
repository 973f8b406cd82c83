"""Whole simulations against solutions known in closed form or from the literature."""

import numpy as np
import pytest
from validation import waves
from validation.waves import green_2d, misfit

import wavesim as ws
from wavesim import solvers as pde


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_greens_function_in_two_dimensions(dtype):
    times, trace, error = waves.pulse_in_two_dimensions(dtype)
    assert trace.dtype == dtype
    assert trace.max() == pytest.approx(0.034176, rel=0.01)
    assert trace.min() == pytest.approx(-0.021289, rel=0.01)
    assert times[trace.argmax()] == pytest.approx(0.0744, abs=1e-4)
    assert error < 0.01


def test_greens_function_in_three_dimensions():
    assert waves.misfit_in_three_dimensions() < 0.01


@pytest.mark.parametrize(("surface", "sign"), [(pde.Dirichlet(), -1), (pde.Neumann(), 1)])
def test_a_source_and_a_probe_right_next_to_a_boundary(surface, sign):
    faces = {"default": pde.Absorbing(), "y-": surface}
    grid = pde.Grid((50, 30), bounds=[(0, 50), (0, 30)], order=8, boundary=faces)
    wave = pde.Wave(grid, sources=pde.PointSource((10.2, 0.3), pde.Ricker(0.06)))
    probes = np.array([(35.1, 0.8), (22.4, 20.7)])
    result = pde.Simulation(wave, dt=0.1, record={"u": pde.Probes("u", at=probes)}).run(until=80.0)
    for probe, trace in zip(probes, result.records["u"].numpy().T, strict=True):
        direct, image = (
            green_2d(result.times["u"], np.linalg.norm(probe - (10.2, y)), 1, 0.06)
            for y in (0.3, -0.3)
        )
        assert misfit(trace, direct + sign * image) < 0.01


def test_a_jump_in_density_reflects_by_the_impedances():
    grid = pde.Grid(600, bounds=[(-300, 300)], order=4)
    (x,) = grid.axes
    sound = pde.Acoustic(grid, speed=np.where(x < 0, 1, 1.5), density=np.where(x < 0, 1, 2.0))
    pulse = np.exp(-(((x + 80) / 15) ** 2))
    rightward = {"p": pulse, "pt": 2 * (x + 80) / 15**2 * pulse}
    pressure = pde.Simulation(sound, dt=0.25).run(rightward, until=180.0).state["p"].numpy()
    assert pressure[x < 0].max() == pytest.approx((3 - 1) / (3 + 1), rel=0.005)
    assert pressure[x > 0].max() == pytest.approx(2 * 3 / (3 + 1), rel=0.005)


def test_burgers_slope():
    assert waves.burgers_slope() == pytest.approx(waves.BURGERS_SLOPE, rel=0.005)


def test_a_layered_wall_reaches_the_steady_flux():
    faces = {"x-": pde.Dirichlet(20.0), "x+": pde.Robin(5.0, 0.25, 5.0 * -4)}
    wall = pde.Grid(20, bounds=[(0, 1)], boundary=faces)
    (x,) = wall.axes
    heat = pde.Diffusion(wall, diffusivity=np.where(x < 0.4, 2.0, 0.25))
    record = {"ends": pde.Probes("u", at=[0.0, 0.013, 1.0], times=[20.0])}
    result = pde.Simulation(heat, record=record).run(until=20.0)
    flux = 24 / (0.4 / 2 + 0.6 / 0.25 + 1 / 5)
    exact = 20 - flux * np.where(x < 0.4, x / 2, 0.2 + (x - 0.4) / 0.25)
    np.testing.assert_allclose(result.state["u"].numpy(), exact, atol=1e-8)
    ends = [20, 20 - flux * 0.013 / 2, -4 + flux / 5]
    np.testing.assert_allclose(result.records["ends"].numpy()[0], ends, atol=1e-8)


@pytest.mark.parametrize("order", [2, 6])
def test_mass_changes_only_by_what_comes_in(order):
    random = np.random.default_rng(0)
    grid = pde.Grid((12, 9), spacing=(0.5, 0.8), order=order)
    source = pde.PointSource([(0.1, 3.3), (2.2, -0.4)], np.array([2.0, 0.5]))
    heat = pde.Diffusion(grid, diffusivity=random.uniform(0.1, 3, grid.shape), source=source)
    start = random.random(grid.shape)
    result = pde.Simulation(heat, record={"mass": pde.Mass(every=20)}).run(start, steps=200)
    exact = start.sum() * 0.4 + 2.5 * result.times["mass"]
    np.testing.assert_allclose(result.records["mass"].numpy(), exact, rtol=1e-13)


@pytest.mark.parametrize("equation", [pde.Wave, pde.Acoustic])
def test_energy_is_the_standing_waves_and_is_kept(equation):
    grid = pde.Grid((24, 30), bounds=[(0, np.pi)] * 2, order=4, boundary={"x": pde.Dirichlet()})
    x, y = grid.coordinates
    simulation = pde.Simulation(
        equation(grid, speed=2.0), dt=0.005, record={"e": pde.Energy(every=97)}
    )
    energy = simulation.run(np.sin(x) * np.cos(2 * y), steps=1000).records["e"].numpy()
    np.testing.assert_allclose(energy, 5 * np.pi**2 / 8, rtol=3e-4)


def test_units_do_not_matter():
    def trace(length, time):
        boundary = {"default": pde.Absorbing(8), "y+": pde.Sponge(8)}
        grid = pde.Grid((30, 24), spacing=length, order=4, dtype=ws.float32, boundary=boundary)
        source = pde.PointSource((9.4 * length, 7.0 * length), pde.Ricker(0.07 / time))
        wave = pde.Wave(grid, speed=length / time, damping=0.01 / time, sources=source)
        times = np.linspace(0, 70, 40) * time
        record = {"u": pde.Probes("u", at=[(21.3 * length, 12.6 * length)], times=times)}
        return pde.Simulation(wave, record=record).run(until=70 * time).records["u"].numpy()

    assert misfit(trace(1e3, 1.0), trace(1e-3, 1e-6)) < 1e-4


def test_the_classic_pond_grows_under_euler_and_not_when_the_velocity_moves_first():
    kernel = np.array([[0.5, 1, 0.5], [1, -6, 1], [0.5, 1, 0.5]])
    grid = pde.Grid((40, 40))
    drop = np.zeros(grid.shape)
    drop[17, 22] = 1

    def pond(t, s):
        return {"u": s["ut"], "ut": ws.convolve(s["u"], kernel, mode="same") - 0.04 * s["ut"]}

    def peak(method):
        equation = pde.Equation(grid, pond)
        simulation = pde.Simulation(equation, dt=0.03, integrator=method, check_stability=False)
        return np.abs(simulation.run({"u": drop, "ut": 0.0}, steps=5000).state["u"].numpy()).max()

    assert peak(pde.Euler()) > 1e4
    assert peak(pde.SymplecticEuler()) < 0.02
