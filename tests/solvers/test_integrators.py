"""Integrators: their orders, their damping and their stability."""

import numpy as np
import pytest
from validation import orders
from validation.orders import METHODS, START, final, pendulum, reference

import wavesim as ws
from wavesim import solvers as pde


@pytest.mark.filterwarnings("ignore::wavesim.solvers.AccuracyWarning")
@pytest.mark.parametrize("damping", [0.0, 1.5])
@pytest.mark.parametrize(("method", "order"), METHODS, ids=repr)
def test_order_of_convergence(method, order, damping):
    assert orders.of_integrator(method, damping) == pytest.approx(order, abs=0.15)


def test_dormand_prince_is_fifth_order():
    assert orders.of_dormand_prince() == pytest.approx(5, abs=0.15)


def test_dormand_prince_meets_its_tolerance_at_any_time():
    times = np.array([0.0, 0.013, 1.0, 2.71, 3.0])
    equation = pde.Equation(None, pendulum, damping={"v": 1.5})
    record = {"x": pde.Probes("x", times=times[::-1])}
    for rtol in (1e-5, 1e-9):
        method = pde.DormandPrince(rtol=rtol)
        result = pde.Simulation(equation, integrator=method, record=record).run(START, until=3.0)
        exact = reference(times, 1.5)
        np.testing.assert_allclose(result.records["x"].numpy()[::-1], exact[0], rtol=5 * rtol)
        np.testing.assert_allclose(final(result), exact[:, -1], rtol=10 * rtol)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_dormand_prince_passes_a_switch_in_any_units(scale):
    heater = pde.Tabulated([0, 1, 2], [0, scale, 0], interpolation="previous")
    equation = pde.Equation(None, lambda t, s: {"y": heater(t) - s["y"]})
    result = pde.Simulation(equation, integrator=pde.DormandPrince()).run({"y": 0.0}, until=3.0)
    assert result.state["y"].item() / scale == pytest.approx((1 - np.exp(-1)) / np.e, rel=1e-4)


def test_dormand_prince_has_gradients_in_both_modes():
    def decayed(rate):
        equation = pde.Equation(None, lambda t, s: {"y": -rate * s["y"] ** 2})
        simulation = pde.Simulation(equation, integrator=pde.DormandPrince(rtol=1e-9))
        return simulation.run({"y": 1.0}, until=2.0).state["y"]

    exact = -2 / (1 + 2 * 1.5) ** 2
    assert ws.grad(decayed)(1.5).item() == pytest.approx(exact, rel=1e-7)
    assert ws.jvp(decayed, (1.5,), (1.0,))[1].item() == pytest.approx(exact, rel=1e-7)


def test_dormand_prince_stops_at_a_singularity():
    equation = pde.Equation(None, lambda t, s: {"y": s["y"] ** 2})
    simulation = pde.Simulation(equation, dt=0.3, integrator=pde.DormandPrince())
    with pytest.raises(pde.BlowUpError, match="step 4"):
        simulation.run({"y": 1.0}, until=3.0)


@pytest.mark.parametrize(
    ("method", "order"), [(pde.SymplecticEuler(), 1), (pde.Leapfrog(), 2), (pde.RK4(), 4)], ids=repr
)
def test_order_on_a_damped_wave(method, order):
    ring = pde.Grid(8, bounds=[(0, 2 * np.pi)], boundary="periodic")
    mode, h = np.sin(ring.axes[0]), ring.spacing[0]
    roots = np.roots([1, 0.8, (2 * np.sin(h / 2) / h) ** 2])
    parts = np.linalg.solve([[1, 1], roots], [1, 0.5]) * np.exp(roots * 2.03)

    def error(dt):  # the end is not a whole number of steps
        simulation = pde.Simulation(pde.Wave(ring, damping=0.8), dt=dt, integrator=method)
        with ws.options(eager=True):
            state = simulation.run({"u": mode, "ut": mode / 2}, until=2.03).state
        exact = np.outer([parts.sum().real, (roots @ parts).real], mode)
        return np.linalg.norm([state["u"].numpy(), state["ut"].numpy()] - exact)

    assert np.log2(error(0.05) / error(0.025)) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("method", [pde.Leapfrog(), pde.SymplecticEuler(), pde.SSPRK3(), pde.RK4()])
def test_damping_never_limits_the_step(method):
    grid = pde.Grid(40)
    dt = pde.Simulation(pde.Wave(grid), integrator=method).dt
    damping = np.concatenate([np.zeros(10), np.logspace(-2, 9, 30)])
    simulation = pde.Simulation(pde.Wave(grid, damping=damping), integrator=method)
    assert simulation.dt == dt
    noise = np.random.default_rng(0).normal(size=(2, 40))
    with ws.options(eager=True):
        state = simulation.run({"u": noise[0], "ut": noise[1]}, steps=200).state
    assert np.abs(state["u"].numpy()).max() < 2 * np.abs(noise).max()


@pytest.mark.parametrize("method", [pde.SymplecticEuler(), pde.Leapfrog()])
def test_symplectic_methods_keep_an_orbit(method):
    def gravity(t, s):
        return {"xt": -s["x"] / ws.sum(s["x"] ** 2) ** 1.5, "x": s["xt"]}

    def energy(t, s):
        return ws.sum(s["xt"] ** 2) / 2 - 1 / ws.sqrt(ws.sum(s["x"] ** 2))

    record = {"energy": pde.Record(energy, every=50)}
    simulation = pde.Simulation(
        pde.Equation(None, gravity), dt=0.02, integrator=method, record=record
    )
    energies = simulation.run({"xt": [0, 1.1], "x": [1, 0]}, steps=5000).records["energy"].numpy()
    np.testing.assert_allclose(energies, 1.1**2 / 2 - 1, rtol=0.01)


def test_chebyshev_takes_steps_far_beyond_the_explicit_limit():
    rod = pde.Grid(200, bounds=[(0, np.pi)], boundary=pde.Dirichlet())
    (x,) = rod.axes
    heat, start = pde.Diffusion(rod), np.sin(x) + 0.01 * np.sin(150 * x)
    assert pde.Simulation(heat, integrator=pde.Euler()).dt < 0.02 / 150
    result = pde.Simulation(heat, dt=0.02, integrator=pde.RKC()).run(start, until=1.0)
    np.testing.assert_allclose(result.state["u"].numpy(), np.sin(x) / np.e, atol=3e-5)
    with pytest.raises(pde.StabilityError, match="RKC"):
        pde.Simulation(heat, dt=0.02, integrator=pde.RKC(stages=10))


def test_a_tableau_of_ones_own():
    midpoint = pde.RungeKutta([[0.5]], [0, 1])
    equation = pde.Equation(None, lambda t, s: {"y": -s["y"]})
    with ws.options(eager=True):
        result = pde.Simulation(equation, dt=0.5, integrator=midpoint).run({"y": 1.0}, steps=2)
    assert result.state["y"].item() == pytest.approx((1 - 0.5 + 0.125) ** 2)
    with pytest.raises(pde.SetupError, match="sum to 1"):
        pde.RungeKutta([[0.5]], [1, 1])
