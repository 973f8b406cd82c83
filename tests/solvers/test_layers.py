"""Absorbing layers and sponges, against the same run on a grid too large to echo."""

import numpy as np
import pytest
from validation import waves
from validation.waves import echo_in_one_dimension

import wavesim as ws
from wavesim import solvers as pde
from wavesim.errors import ShapeError


@pytest.mark.parametrize("case", waves.ECHOES)
def test_twenty_cells_reflect_under_a_thousandth(case):
    assert echo_in_one_dimension(pde.Absorbing(cells=20), **waves.ECHOES[case]) < 1e-3


def test_a_pulse_with_a_mean_leaves_too():
    grid = pde.Grid(200, boundary=pde.Absorbing(cells=20))
    pulse = np.exp(-(((grid.axes[0] - 100) / 12) ** 2))
    record = {"u": pde.Probes("u", every=100)}
    frames = (
        pde.Simulation(pde.Wave(grid), dt=0.5, record=record).run(pulse, steps=3000).records["u"]
    )
    assert np.abs(frames.numpy()[4:]).max() < 0.5e-3


@pytest.mark.parametrize("case", waves.HALF_SPACES)
def test_a_layer_mixes_with_a_free_surface(case):
    assert waves.echo_under_a_free_surface(*waves.HALF_SPACES[case]) < 1e-3


@pytest.mark.parametrize("case", waves.LONG_RUNS)
def test_a_layer_is_stable_for_a_hundred_thousand_steps(case):
    peaks = waves.noise_left_in_a_layer(*waves.LONG_RUNS[case])
    if case.startswith("Elastic"):  # the noise leaves a static strain, which relaxes slowly
        assert peaks == sorted(peaks, reverse=True)
        peaks = peaks[-1:]
    assert max(peaks) < 1e-3  # from noise that peaks near 3


@pytest.mark.parametrize("guide", waves.GUIDES)
def test_guided_elastic_waves_do_not_grow_in_a_layer(guide):
    assert waves.guided_noise(guide) < 0.01


def test_nothing_drifts_after_a_rough_start_or_a_shorter_step():
    grid = pde.Grid(30, order=8, boundary=pde.Absorbing(6))
    simulation = pde.Simulation(pde.Wave(grid), dt=0.5)
    rough = simulation.run(np.cos(grid.axes[0]), until=6.2)
    assert np.abs(simulation.run(rough, steps=5000).state["u"].numpy()).max() < 0.01


def test_a_sponge_absorbs_waves():
    assert echo_in_one_dimension(pde.Sponge(cells=60)) < 0.02


def test_a_sponge_serves_a_users_equation_and_relaxes_toward_its_rest():
    grid = pde.Grid(100, boundary=pde.Sponge(30, toward={"h": 2.0}))

    def channel(t, s):
        return {"h": -grid.derivative_to_centres(s["v"]), "v": -grid.derivative_to_faces(s["h"])}

    equation = pde.Equation(grid, channel, staggered={"v": "x"})
    start = {"h": 2 + np.exp(-(((grid.axes[0] - 50) / 6) ** 2)), "v": 0.0}
    state = pde.Simulation(equation, dt=0.5).run(start, until=200.0).state
    assert state["v"].shape == (101,)
    assert np.abs(state["h"].numpy() - 2).max() < 2e-3

    unextended = pde.Equation(grid, lambda t, s: {"h": np.ones(100) * s["h"]})
    with pytest.raises(ShapeError, match=r"grid\.extend"):
        pde.Simulation(unextended, dt=0.5).run({"h": 1.0}, steps=1)


def test_a_run_goes_on_from_a_result_with_its_layers_and_clock():
    grid = pde.Grid((14, 11), order=4, boundary={"default": pde.Absorbing(5), "y+": pde.Sponge(3)})
    wave = pde.Wave(grid, damping=0.02, sources=pde.PointSource((3.2, 4.0), pde.Ricker(0.07)))
    simulation = pde.Simulation(wave, dt=0.5)
    with ws.options(eager=True):
        whole = simulation.run(steps=60)
        parts = simulation.run(simulation.run(steps=35), until=30.0)
    assert whole.state["u"].shape == grid.shape
    assert parts.time == 30
    for name, field in whole.state.items():
        np.testing.assert_allclose(parts.state[name].numpy(), field.numpy(), atol=1e-14)
