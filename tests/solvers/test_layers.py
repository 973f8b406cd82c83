"""Absorbing layers and sponges, against the same run on a grid too large to echo."""

import numpy as np
import pytest

import wavesim as ws
from wavesim import solvers as pde
from wavesim.errors import ShapeError


def echo_in_one_dimension(boundary, *, equation=pde.Wave, order=4, h=1.0, c=1.0, **options):
    """The largest echo of a Ricker pulse of 20 cells, as a share of the pulse."""

    def trace(cells, origin, boundary):
        grid = pde.Grid(cells, spacing=h, origin=origin * h, order=order, boundary=boundary)
        wave = equation(grid, speed=c, sources=pde.PointSource(50 * h, pde.Ricker(c / h / 20)))
        record = {"trace": pde.Probes(wave.fields[0], at=[80 * h])}
        simulation = pde.Simulation(wave, dt=0.5 * h / c, record=record, **options)
        return simulation.run(steps=600).records["trace"].numpy()

    exact = trace(400, -150, None)
    return np.abs(trace(100, 0, boundary) - exact).max() / np.abs(exact).max()


@pytest.mark.parametrize(
    "case",
    [
        {"order": 2},
        {"order": 8},
        {"h": 1500.0, "c": 3000.0},
        {"h": 1e-5, "c": 1500.0},
        {"equation": pde.Acoustic},
        {"integrator": pde.RK4()},
    ],
    ids=str,
)
def test_twenty_cells_reflect_under_a_thousandth(case, record_property):
    echo = echo_in_one_dimension(pde.Absorbing(cells=20), **case)
    record_property("echo", echo)
    assert echo < 1e-3


def test_a_pulse_with_a_mean_leaves_too():
    grid = pde.Grid(200, boundary=pde.Absorbing(cells=20))
    pulse = np.exp(-(((grid.axes[0] - 100) / 12) ** 2))
    record = {"u": pde.Probes("u", every=100)}
    frames = (
        pde.Simulation(pde.Wave(grid), dt=0.5, record=record).run(pulse, steps=3000).records["u"]
    )
    assert np.abs(frames.numpy()[4:]).max() < 0.5e-3


def test_a_layer_mixes_with_a_free_surface(record_property):
    def gather(margin, boundary):
        shape = (60 + 2 * margin, 40 + margin)
        faces = {"default": boundary, "y-": pde.Dirichlet()}
        grid = pde.Grid(shape, origin=(-margin, 0), order=4, boundary=faces)
        speed = np.broadcast_to(np.where(grid.axes[1] < 20, 1.0, 1.4), shape)
        wave = pde.Wave(grid, speed=speed, sources=pde.PointSource((20, 6), pde.Ricker(0.06)))
        record = {"line": pde.Probes("u", at=[(1, 3), (58, 3), (30, 38), (58, 38)])}
        return pde.Simulation(wave, dt=0.4, record=record).run(until=180.0).records["line"].numpy()

    exact = gather(130, pde.Neumann())
    echo = (np.abs(gather(0, pde.Absorbing(20)) - exact).max(0) / np.abs(exact).max(0)).max()
    record_property("echo", echo)
    assert echo < 1e-3


@pytest.mark.parametrize(
    ("equation", "order", "dtype"),
    [(pde.Wave, 8, np.float32), (pde.Wave, 2, np.float64), (pde.Acoustic, 4, np.float32)],
)
def test_a_layer_is_stable_for_a_hundred_thousand_steps(equation, order, dtype, record_property):
    random = np.random.default_rng(0)
    faces = {"default": pde.Absorbing(20), "y-": pde.Dirichlet()}
    grid = pde.Grid((16, 12), spacing=(1.0, 1.3), order=order, dtype=dtype, boundary=faces)
    speed = np.broadcast_to(np.linspace(1, 2, 12), grid.shape)
    wave = equation(grid, speed=speed)
    initial = {name: random.normal(size=grid.shape) for name in wave.fields}
    simulation, result, peaks = pde.Simulation(wave), initial, []
    for _ in range(4):
        result = simulation.run(result, steps=25_000)
        peaks.append(np.abs(result.state[wave.fields[0]].numpy()).max())
    record_property("peaks", peaks)
    assert max(peaks) < 1e-3  # from noise that peaks near 3


def test_nothing_drifts_after_a_rough_start_or_a_shorter_step():
    grid = pde.Grid(30, order=8, boundary=pde.Absorbing(6))
    simulation = pde.Simulation(pde.Wave(grid), dt=0.5)
    rough = simulation.run(np.cos(grid.axes[0]), until=6.2)
    assert np.abs(simulation.run(rough, steps=5000).state["u"].numpy()).max() < 0.01


def test_a_sponge_absorbs_waves():
    assert echo_in_one_dimension(pde.Sponge(cells=60)) < 0.03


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
