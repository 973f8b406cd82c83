"""Choosing the step, refusing it, and reporting a blow-up."""

import re

import numpy as np
import pytest

import wavesim as ws
from wavesim import solvers as pde
from wavesim.solvers.equations.base import BaseEquation
from wavesim.solvers.spectrum import DECAYING, Spectrum
from wavesim.solvers.system import System


def noise(shape):
    return np.random.default_rng(0).normal(size=shape)


def reported_limit(simulation, initial):
    with ws.options(eager=True), pytest.raises(pde.StabilityError) as caught:
        simulation.run(initial, steps=1)
    return float(re.search(r"limit of (\S+)", str(caught.value))[1])


@pytest.mark.parametrize(("order", "courant"), [(2, 0.7071), (4, 0.6124), (8, 0.5546)])
def test_leapfrog_at_its_limit(order, courant):
    grid = pde.Grid((24, 20), spacing=15.0, order=order, boundary="periodic")
    wave, limit = pde.Wave(grid, speed=3000.0), courant * 15 / 3000
    state = pde.Simulation(wave, dt=0.99 * limit).run(noise(grid.shape), steps=1000).state
    assert np.abs(state["u"].numpy()).max() < 6
    with pytest.raises(pde.StabilityError, match=f"order {order}.*spacing 15.*3000") as caught:
        pde.Simulation(wave, dt=1.01 * limit)
    assert float(re.search(r"limit of (\S+)", str(caught.value))[1]) == pytest.approx(limit, 1e-4)
    forced = pde.Simulation(wave, dt=1.01 * limit, check_stability=False)
    assert np.abs(forced.run(noise(grid.shape), steps=200).state["u"].numpy()).max() > 1e9


@pytest.mark.parametrize("order", [2, 8])
def test_the_chosen_step_is_stable_across_air_and_water(order):
    grid = pde.Grid(60, order=order)
    air = np.random.default_rng(0).random(60) < 0.5
    sound = pde.Acoustic(grid, speed=np.where(air, 340, 1500), density=np.where(air, 1.2, 1000))
    record = {"energy": pde.Energy(every=500)}
    energy = pde.Simulation(sound, record=record).run(noise(60), steps=2000).records["energy"]
    assert energy.numpy().max() < 1.01 * energy[0].item()


def test_the_step_does_not_depend_on_the_end_or_on_a_transformed_value():
    grid = pde.Grid(16)
    simulation = pde.Simulation(pde.Wave(grid, speed=2.0))
    assert simulation.run(until=1.0).dt == simulation.run(until=7.3).dt == pytest.approx(0.45)

    def loss(speed, **options):
        wave = pde.Wave(grid, speed=speed, **options)
        return ws.sum(pde.Simulation(wave).run(noise(16), until=2.0).state["u"] ** 2)

    with pytest.raises(pde.SetupError, match="Pass dt, or max_speed="):
        ws.grad(loss)(1.0)
    slope = ws.grad(lambda speed: loss(speed, max_speed=2.0))(1.0).item()
    ahead, behind = (loss(1 + step, max_speed=2.0).item() for step in (1e-6, -1e-6))
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)
    with pytest.raises(pde.SetupError, match="above max_speed=2"):
        loss(2.5, max_speed=2.0)


def test_a_compiled_function_refuses_at_run_time():
    @ws.function
    def ripple(speed):
        wave = pde.Wave(pde.Grid(16), speed=speed)
        return pde.Simulation(wave, dt=0.5).run(np.arange(16.0), steps=4).state["u"]

    assert np.isfinite(ripple(ws.asarray(1.0)).numpy()).all()
    with pytest.raises(pde.StabilityError, match=r"limit of 0\.25"):
        ripple(ws.asarray(4.0))
    with pytest.raises(pde.SetupError, match="speed must be finite and positive"):
        ripple(ws.asarray(-1.0))


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize(
    ("rates", "fields", "method", "limit"),
    [
        (lambda g, s: {"u": g.laplacian(s["u"])}, "u", pde.Euler(), lambda h: h * h / 4),
        (lambda g, s: {"u": g.laplacian(s["u"])}, "u", pde.RK4(), lambda h: 2.785 * h * h / 8),
        (lambda g, s: {"u": s["v"], "v": g.laplacian(s["u"])}, "uv", pde.RK4(), lambda h: h),
        (lambda g, s: {"u": -g.derivative(s["u"])}, "u", pde.SSPRK3(), lambda h: 3**0.5 * h),
        (lambda g, s: {"u": -g.advection(s["u"], [1, 1])}, "u", pde.Euler(), lambda h: h / 2),
    ],
)
def test_the_limit_of_a_users_equation_is_estimated(rates, fields, method, limit, scale):
    grid = pde.Grid((32, 24), spacing=scale, boundary="periodic")
    equation = pde.Equation(grid, lambda t, state: rates(grid, state))
    initial, exact = dict.fromkeys(fields, 1.0), limit(scale)
    found = reported_limit(pde.Simulation(equation, dt=1.1 * exact, integrator=method), initial)
    assert found == pytest.approx(exact, rel=0.03)
    with ws.options(eager=True):
        chosen = pde.Simulation(equation, integrator=method).step_for(initial)
    share = 0.25 if fields == "uv" or isinstance(method, pde.SSPRK3) else 0.5  # less for waves
    assert chosen == pytest.approx(share * exact, rel=0.2)


@pytest.mark.parametrize("frequency", [1e-6, 1.0, 1e7])
def test_the_estimate_sees_a_damped_oscillation_in_any_units(frequency):
    def spring(t, s):
        return {"x": s["v"], "v": -(frequency**2) * s["x"] - 0.8 * frequency * s["v"]}

    z = np.roots([1, 0.8, 1])[0] * frequency
    z *= reported_limit(
        pde.Simulation(pde.Equation(None, spring), dt=9 / frequency), {"x": 1, "v": 0}
    )
    assert abs(1 + z + z**2 / 2 + z**3 / 6 + z**4 / 24) == pytest.approx(1, rel=1e-3)


def test_the_estimate_follows_the_initial_state():
    equation = pde.Equation(None, lambda t, s: {"y": -(s["y"] ** 3)})
    simulation = pde.Simulation(equation, dt=1.0, integrator=pde.Euler())
    assert reported_limit(simulation, {"y": 10.0}) == pytest.approx(2 / 300, rel=1e-4)
    with pytest.raises(pde.SetupError, match="Pass dt"):
        pde.Simulation(equation).run({"y": 0.0}, until=1.0)


@pytest.mark.parametrize("how", ["eager", "loop", "function"])
def test_the_estimate_leaves_no_side_effects(how):
    inflow, random = ws.Variable(0.0, dtype=ws.float64), ws.random.default_rng(1)

    def rates(t, state):
        rain = random.uniform(dtype=ws.float64)
        inflow.assign_add(0.1 * rain)
        return {"level": rain - state["level"]}

    def run(level):
        simulation = pde.Simulation(pde.Equation(None, rates), dt=0.1, integrator=pde.Euler())
        return simulation.run({"level": level}, steps=5).state["level"]

    with ws.options(eager=how == "eager"):
        level = (ws.function(run) if how == "function" else run)(np.zeros(()))
    rain = ws.random.default_rng(1).uniform(size=5, dtype=ws.float64).numpy()
    assert inflow.numpy() == pytest.approx(0.1 * rain.sum())
    assert level.item() == pytest.approx(0.1 * rain @ 0.9 ** np.arange(5)[::-1])


def test_checks_and_frames_leave_a_random_boundary_alone(tmp_path):
    def run(equation, initial, check, output=None):
        random = ws.random.default_rng(1)
        grid = pde.Grid((12,), boundary=pde.Dirichlet(lambda t: random.uniform(0.9, 1.1)))
        simulation = pde.Simulation(equation(grid), dt=0.02, check_stability=check)
        with ws.options(eager=True):
            return simulation.run(initial, steps=10, output=output).state[next(iter(initial))]

    for equation, initial in [(pde.Wave, {"u": 0.0}), (pde.ShallowWater, {"h": 1.0})]:
        watched = run(equation, initial, True, pde.Snapshots(tmp_path / "run.h5", every=3))
        np.testing.assert_array_equal(watched, run(equation, initial, False))


def test_euler_on_waves_is_refused_or_flagged():
    grid = pde.Grid(16)
    with pytest.raises(pde.StabilityError, match="Euler is unstable for undamped waves"):
        pde.Simulation(pde.Wave(grid), integrator=pde.Euler())
    with pytest.raises(pde.StabilityError, match="Euler is unstable for undamped waves"):
        pde.Simulation(pde.Wave(grid), dt=0.05, integrator=pde.Euler()).run(steps=1000)
    damped = pde.Simulation(pde.Wave(grid, damping=0.5), dt=0.05, integrator=pde.Euler())
    assert np.abs(damped.run(noise(16), steps=1000).state["ut"].numpy()).max() < 1e-2
    spring = pde.Equation(None, lambda t, s: {"x": s["v"], "v": -s["x"]})
    with pytest.warns(pde.AccuracyWarning, match="Euler"):
        result = pde.Simulation(spring, dt=0.1, integrator=pde.Euler()).run(
            {"x": 1, "v": 0}, steps=300
        )
    assert np.hypot(*(v.item() for v in result.state.values())) == pytest.approx(1.01**150)


def runaway():
    grid = pde.Grid((5, 4), spacing=(2.0, 0.5))
    start = np.zeros(grid.shape)
    start[3, 1] = 1.0
    equation = pde.Equation(grid, lambda t, s: {"calm": 0.0, "hot": s["hot"] ** 2})
    return pde.Simulation(equation, dt=0.05, integrator=pde.Euler()), {"calm": 0.0, "hot": start}


def test_a_blow_up_names_the_step_field_and_place_and_keeps_its_frames(tmp_path):
    value, step = 1.0, 0
    while value < np.inf:
        value, step = value + 0.05 * (value * value), step + 1
    simulation, initial = runaway()
    message = rf"step {step} .*'hot' is inf at x=6, y=0.5 \(index \(3, 1\)\)"
    with pytest.raises(pde.BlowUpError, match=message):
        simulation.run(initial, steps=500)
    with pytest.raises(pde.BlowUpError, match=message):
        simulation.run(initial, steps=500, output=pde.Snapshots(tmp_path / "run.h5", every=10))
    with pde.open(tmp_path / "run.h5") as saved:
        assert len(saved["hot"]) == (step - 1) // 10 + 1
        assert np.isfinite(saved["hot"][:]).all()


def test_a_blow_up_is_an_error_under_transforms_too():
    simulation, initial = runaway()

    def total(hot):
        return ws.sum(simulation.run(initial | {"hot": hot}, steps=500).state["hot"])

    for transformed in (ws.grad(total), ws.function(total)):
        with pytest.raises(pde.BlowUpError, match=r"at step \d+ .*'hot' is inf at x=6"):
            transformed(ws.asarray(initial["hot"]))


class Avalanche(BaseEquation):
    """Transport at a speed that grows, so that the limit moves with the state."""

    fields = ("u",)
    needs_state = watch_limit = True
    integrator = pde.Euler()
    margin = 0.5

    def spectrum(self, t, state):
        return Spectrum(2 * ws.max(state["u"]), DECAYING, "for this avalanche")

    def system(self, dt, spectrum, state):
        return System(lambda t, s: {"u": 0.06 - self.grid.advection(s["u"], s["u"])})


def test_a_limit_that_moves_is_checked_as_the_run_goes():
    simulation = pde.Simulation(Avalanche(pde.Grid(8, boundary="periodic")))
    assert simulation.run(1.0, steps=39).dt == pytest.approx(0.5)
    # The speed passes 2 after 34 steps, and every eighth step is looked at.
    with pytest.raises(pde.StabilityError, match=r"By step 40 .* limit of 0\.4545"):
        simulation.run(1.0, steps=100)
