"""Defaults must be right in real units, and for what drives an equation."""

import numpy as np
import pytest

import wavesim as ws
from wavesim import solvers as pde
from wavesim.plot.series import Series


@pytest.mark.parametrize("integrator", [None, pde.DormandPrince()])
def test_the_step_passes_over_no_pulse(integrator):
    heater = pde.Tabulated([0, 3000, 3060], [0.0, 40.0, 0.0], interpolation="previous")
    block = pde.Equation(None, lambda t, s: {"T": (heater(t) - 0.5 * s["T"]) / 450})
    end = pde.Simulation(block, integrator=integrator).run({"T": 0.0}, until=3500.0).state["T"]
    assert end.item() == pytest.approx(80 * -np.expm1(-60 / 900) * np.exp(-440 / 900), rel=1e-3)


@pytest.mark.parametrize("interpolation", ["previous", "linear"])
def test_the_step_follows_a_weak_pulse_beside_a_strong_one(interpolation):
    times, power = [0, 900, 2990, 3000, 3010, 7000], [40.0, 0, 0, 2, 0, 0]
    heater = pde.Tabulated(times, power, interpolation=interpolation)
    block = pde.Equation(None, lambda t, s: {"T": (heater(t) - 0.5 * s["T"]) / 450})
    with ws.options(eager=True):
        assert pde.Simulation(block).step_for({"T": 0.0}) <= 2.5


def test_the_step_keeps_the_energy_of_a_wave():
    grid = pde.Grid(120, bounds=[(0, 60)], boundary="periodic")
    wave = pde.Equation(grid, lambda t, s: {"u": s["v"], "v": grid.laplacian(s["u"]) - s["u"]})
    u = np.cos(2 * np.pi * grid.axes[0] / 3)
    with ws.options(eager=True):
        end = pde.Simulation(wave).run({"u": u, "v": 0 * u}, until=30.0).state
    energy = [ws.sum(v**2 + u**2 - u * grid.laplacian(u)).item() for u, v in ((u, 0), end.values())]
    assert energy[1] / energy[0] > 0.99


@pytest.mark.parametrize("compiled", [False, True])
def test_tiny_records_keep_their_gradient(compiled):
    grid = pde.Grid(40, spacing=2e-4, dtype=ws.float32)

    def loss(speed, amplitude):
        source = pde.PointSource(1e-3, pde.Ricker(4e5, amplitude=amplitude))
        wave = pde.Wave(grid, speed=speed, sources=source, max_speed=1600)
        simulation = pde.Simulation(wave, dt=1e-7, record={"u": pde.Probes("u", at=[5e-3])})
        return ws.sum(simulation.run(steps=80).records["u"] ** 2)

    slope = ws.function(ws.grad(loss)) if compiled else ws.grad(loss)
    usual, tiny = (slope(np.full(40, 1500, np.float32), a).numpy() for a in (1.0, 1e-11))
    np.testing.assert_allclose(tiny.astype(float) * 1e22, usual, atol=1e-4 * np.abs(usual).max())


def test_a_complex_field_is_told_how_to_split():
    with pytest.raises(ws.errors.DTypeError, match="a field each"):
        pde.Simulation(pde.Equation(None, lambda t, s: {"p": 1j * s["p"]})).run({"p": 1.0}, steps=1)


def test_pictures_show_obstacles(tmp_path):
    grid = pde.Grid((8, 6), obstacles=lambda x, y: (x > 4) & (y < 2))
    with ws.options(eager=True):
        pde.Simulation(pde.Diffusion(grid)).run(
            1.0, steps=1, output=pde.Snapshots(tmp_path / "u.h5")
        )
    with pde.open(tmp_path / "u.h5") as saved:
        for series in (Series(saved["u"]), Series.single(np.ones((8, 6)), axes=grid)):
            np.testing.assert_array_equal(np.isnan(series[0]), grid.obstacles)
        assert np.isfinite(saved["u"][0]).all()
