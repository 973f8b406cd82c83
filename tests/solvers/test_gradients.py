"""Gradients through whole simulations."""

import numpy as np
import pytest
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
