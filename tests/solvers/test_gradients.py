"""Gradients through whole simulations."""

import numpy as np
import pytest
from support import assert_close
from validation import adjoints
from validation.adjoints import dot, shot

import wavesim as ws
from wavesim import solvers as pde


@pytest.mark.parametrize(("kind", "ndim"), adjoints.PROBLEMS)
def test_dot_product_and_finite_differences(kind, ndim):
    run, point = adjoints.problem(kind, ndim)
    with ws.options(eager=True):
        direction, weights, forward, slope = adjoints.both_modes(run, point)
        ahead, behind = (
            dot(run(ws.tree.map(lambda x, d, h=h: x + h * d, point, direction)), weights)
            for h in (1e-7, -1e-7)
        )
    assert dot(direction, slope) == pytest.approx(forward, rel=1e-11)
    assert (ahead - behind) / 2e-7 == pytest.approx(forward, rel=1e-6)
    used = point.keys() - ({"b", "source"} if kind == "water" else {"b"})
    assert all(np.any(leaf.numpy()) for key in used for leaf in ws.tree.leaves(slope[key]))


@pytest.mark.parametrize("kind", adjoints.COMPILED)
def test_dot_product_on_compiled_loops(kind):
    assert adjoints.compiled_mismatch(kind) < 1e-11


def test_the_gradient_is_the_same_in_parts_and_under_any_budget():
    run, speed, state = shot("wave")

    def gradient(counts):
        return ws.grad(lambda c: ws.sum(run(c, state, counts)["u"] ** 2))(speed).numpy()

    whole = gradient([60])
    for memory, counts in [("1GiB", [20, 20, 20]), ("1GiB", [1, 59]), ("64KiB", [60])]:
        with ws.options(memory=memory):
            np.testing.assert_allclose(gradient(counts), whole, atol=1e-11 * np.abs(whole).max())


def test_a_position_on_a_sample_has_the_right_slope():
    grid = pde.Grid(40, order=4)

    def reading(place):
        record = {"u": pde.Probes("u", at=[place])}
        simulation = pde.Simulation(pde.Diffusion(grid), record=record)
        return simulation.run(np.sin(grid.axes[0] / 2), steps=0).records["u"][0, 0]

    slope = ws.grad(reading)(20.0).item()
    assert slope == pytest.approx(np.cos(10) / 2, rel=5e-3)
    assert slope == pytest.approx((reading(20 + 1e-6) - reading(20 - 1e-6)).item() / 2e-6, rel=1e-5)


def test_a_simulation_built_before_the_tape_follows_its_variable():
    damping = ws.Variable(0.0, name="damping")
    simulation = pde.Simulation(pde.Wave(pde.Grid(4), damping=damping))
    for value in (0.0, 0.1):
        damping.assign(value)
        with ws.GradientTape() as tape:
            speed = simulation.run({"ut": 1.0}, until=1.8).state["ut"][0]
        slope = tape.gradient(speed, damping).item()
        assert slope == pytest.approx(-1.8 * np.exp(-1.8 * value), rel=5e-3)


def test_thinned_probes_need_no_inner_loop_for_their_gradient(rng):
    grid = pde.Grid((40, 30))
    u, speed = rng.uniform(0.5, 1, (2, *grid.shape))

    def rows(speed, *intervals):
        record = {str(n): pde.Probes("u", at=[(3.0, 4.0), (9.5, 7.2)], every=n) for n in intervals}
        wave = pde.Wave(grid, speed=speed, max_speed=1.0)
        return pde.Simulation(wave, dt=0.3, record=record).run({"u": u}, steps=23).records

    def thinned(speed):
        return sum(ws.sum(x**2) for x in rows(speed, 4, 6).values())

    def sliced(speed):
        return sum(ws.sum(rows(speed, 1)["1"][::n] ** 2) for n in (4, 6))

    both = ws.function(ws.value_and_grad(thinned))
    assert "the step holds a loop" not in both.explain(speed)
    with ws.options(eager=True):
        expected = thinned(speed), ws.grad(sliced)(speed)
    assert_close(both(speed), expected, 1e-10)
    assert_close(ws.value_and_grad(thinned)(speed), expected, 1e-10)
