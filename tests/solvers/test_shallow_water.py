"""Shallow water against closed forms."""

import numpy as np
import pytest
from validation import water

import wavesim as ws
from wavesim import solvers as pde

G = 9.81


def test_dam_break():
    assert water.dam_break() == pytest.approx(water.DAM_BREAK, rel=0.005)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_lake_with_an_island_stays_at_rest(dtype):
    with ws.options(eager=dtype == np.float32):  # one compilation is enough
        assert water.lake_at_rest(dtype) < 100 * np.finfo(dtype).eps


def test_mass_is_kept_through_wetting_and_drying():
    assert water.mass_drift() < 1e-13


def test_the_gradient_is_finite_on_dry_cells():
    assert water.bad_slopes_on_a_beach() == 0


def test_a_dam_breaks_onto_a_dry_bed():
    grid = pde.Grid(400, bounds=[(-10, 10)])
    (x,) = grid.axes
    h = pde.Simulation(pde.ShallowWater(grid)).run(1.0 * (x < 0), until=1.0).state["h"].numpy()
    ritter = np.clip((2 - x / G**0.5) / 3, 0, 1) ** 2
    assert h.min() >= 0
    assert np.abs(h - ritter).sum() / ritter.sum() < 0.003


def test_a_shoreline_follows_water_that_sloshes_in_a_bowl():
    grid = pde.Grid(400, bounds=[(-2, 2)])
    (x,) = grid.axes

    def thacker(t):
        return np.maximum(0.5 * (1 - (x - 0.4 * np.cos(G**0.5 * t)) ** 2), 0)

    result = pde.Simulation(pde.ShallowWater(grid, bed=x**2 / 2)).run(thacker(0), until=5.0)
    assert np.abs(result.state["h"].numpy() - thacker(5)).max() < 0.005
    assert grid.integral(result.state["h"]).item() == pytest.approx(
        thacker(0).sum() * 0.01, rel=1e-13
    )


def standing_wave_error(shape, lengths):
    grid = pde.Grid(shape, bounds=[(0, length) for length in lengths], boundary="periodic")
    wave = np.cos(2 * np.pi * sum(map(np.divide, grid.coordinates, lengths, strict=True)))
    result = pde.Simulation(pde.ShallowWater(grid, gravity=1.0)).run(1 + 1e-7 * wave, until=0.4)
    exact = wave * np.cos(2 * np.pi * np.linalg.norm(np.divide(1, lengths)) * 0.4)
    return np.abs((result.state["h"].numpy() - 1) / 1e-7 - exact).mean()


def test_a_smooth_wave_converges_at_second_order_and_may_be_oblique():
    with ws.options(eager=True):
        coarse, fine = (standing_wave_error(n, [1]) for n in (128, 256))
        assert standing_wave_error((32, 48), [1, 2]) < 1e-3
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.25)


def test_friction_slows_a_current_by_mannings_law():
    grid = pde.Grid((4, 3), boundary="periodic")
    simulation = pde.Simulation(pde.ShallowWater(grid, friction=0.3), record={"e": pde.Energy()})
    with ws.options(eager=True):
        result = simulation.run({"h": 2.0, "hu": 6.0, "hv": 8.0}, steps=10)
    slowed = 1 / (1 + G * 0.3**2 * 5 * result.time / 2 ** (4 / 3))
    np.testing.assert_allclose(result.state["hv"].numpy(), 8 * slowed, rtol=1e-12)
    assert result.records["e"][-1].item() == pytest.approx(12 * (25 * slowed**2 + 2 * G))


def test_an_incident_wave_comes_in_doubles_at_a_wall_and_leaves():
    times = np.linspace(0, 20, 201)
    pulse = pde.Tabulated(times, 1e-3 * np.exp(-(((times - 10) / 3) ** 2)))
    grid = pde.Grid(200, bounds=[(0, 40)], boundary={"x+": pde.IncidentWave(pulse, level=0.5)})
    flume = pde.ShallowWater(grid, bed=-0.5, gravity=1.0)
    result = pde.Simulation(flume, record={"wall": pde.Probes("h", at=[0.0])}).run(1.0, until=110.0)
    wall = result.records["wall"].numpy()[:, 0] - 1
    assert wall.max() == pytest.approx(2e-3, rel=0.02)
    assert result.times["wall"][wall.argmax()] == pytest.approx(50, abs=0.3)
    assert np.abs(result.state["h"].numpy() - 1).max() < 1e-6


def test_a_level_floods_a_dry_channel_at_the_critical_rate():
    grid = pde.Grid(60, spacing=1.0, boundary={"x-": pde.Dirichlet(2.0)})
    with ws.options(eager=True):
        h = pde.Simulation(pde.ShallowWater(grid)).run(0.0, until=2.0).state["h"]
    assert grid.integral(h).item() == pytest.approx(2 * 2 * (2 * G) ** 0.5, rel=0.02)


def test_an_obstacle_holds_water_back():
    solid = np.arange(20) == 12
    grid, random = pde.Grid(20, obstacles=solid), np.random.default_rng(0)
    start = np.where(np.arange(20) < 12, random.uniform(1, 2, 20), 0.0)
    with ws.options(eager=True):
        h = pde.Simulation(pde.ShallowWater(grid)).run(start, steps=40).state["h"].numpy()
    assert not h[12:].any()
    assert h.sum() == pytest.approx(start.sum(), rel=1e-14)


def test_a_sponge_takes_a_wave_away_and_a_run_goes_on_exactly():
    grid = pde.Grid(60, boundary=pde.Sponge(30))
    simulation = pde.Simulation(pde.ShallowWater(grid, gravity=1.0), dt=0.4)
    start = 1 + 0.01 * np.exp(-(((grid.axes[0] - 30) / 5) ** 2))
    whole, parts = (simulation.run(start, steps=steps) for steps in (400, 100))
    assert np.abs(whole.state["h"].numpy() - 1).max() < 1e-4
    parts = simulation.run(parts, steps=300)
    np.testing.assert_array_equal(parts.state["h"].numpy(), whole.state["h"].numpy())


@pytest.mark.parametrize(
    ("grid", "options", "start", "message"),
    [
        (pde.Grid((4, 4, 4)), {}, 1.0, "1 or 2 axes"),
        (pde.Grid(4, boundary=pde.Absorbing()), {}, 1.0, "use Sponge"),
        (pde.Grid(4, boundary=pde.Neumann(1.0)), {}, 1.0, "at x-. The choices"),
        (pde.Grid(4), {"bed": np.nan}, 1.0, "bed must be finite"),
        (pde.Grid(4), {"friction": -1.0}, 1.0, "friction must"),
        (pde.Grid(4), {"gravity": 0.0}, 1.0, "gravity must"),
        (pde.Grid(4), {}, [1, 1, -1, 1], r"'h' must .* index \(2,\)"),
        (pde.Grid(4), {}, {"u": 1.0}, "choices are 'h', 'hu'"),
        (pde.Grid(4), {}, None, "initial depth"),
    ],
)
def test_bad_input(grid, options, start, message):
    with pytest.raises(pde.SetupError, match=message):
        pde.Simulation(pde.ShallowWater(grid, **options)).run(start, steps=1)


def test_an_unstable_step_and_a_misplaced_incident_wave_are_refused():
    with pytest.raises(pde.StabilityError, match=r"limit of 0\.5 "):
        pde.Simulation(pde.ShallowWater(pde.Grid(4), gravity=1.0), dt=0.51).run(4.0, steps=1)
    with pytest.raises(pde.SetupError, match="Only ShallowWater"):
        pde.Simulation(pde.Wave(pde.Grid(4, boundary=pde.IncidentWave(level=0)))).run(steps=1)
