"""Gradients through whole simulations."""

import numpy as np
import pytest

import wavesim as ws
from wavesim import solvers as pde

SHAPES = {1: (11,), 2: (9, 7), 3: (6, 5, 4)}
SPACING = (1.0, 1.3, 0.8)


def like(tree, seed):
    random = np.random.default_rng(seed)
    return ws.tree.map(lambda x: ws.asarray(random.normal(size=ws.shape(x))), tree)


def dot(a, b):
    pairs = zip(ws.tree.leaves(a), ws.tree.leaves(b), strict=True)
    return sum(ws.sum(x * y).item() for x, y in pairs)


def problem(kind, ndim):
    """A function of every number that an equation takes, and a point at which to try it."""
    shape, random = SHAPES[ndim], np.random.default_rng(0)
    layer = pde.Absorbing(3) if kind in ("wave", "acoustic") else pde.Sponge(3, strength=0.7)
    if kind == "obstacles":
        layer = pde.Absorbing(3)
    solid = np.zeros(shape, bool)
    solid[(4,) + (3,) * (ndim - 1)] = True

    def simulation(p):
        faces = {"default": layer, "x-": pde.Robin(p["leak"], 1.0, lambda t: p["edge"] * ws.sin(t))}
        obstacles = solid if kind == "obstacles" else None
        grid = pde.Grid(shape, spacing=SPACING[:ndim], order=4, boundary=faces, obstacles=obstacles)
        source = pde.PointSource(p["source"], pde.Ricker(p["frequency"], 1.0))
        a, b, damping = p["a"], p["b"], p["damping"]
        if kind == "acoustic":
            equation = pde.Acoustic(grid, speed=a, density=b, damping=damping, sources=source)
        elif kind == "diffusion":
            equation = pde.Diffusion(grid, diffusivity=a / 5, damping=damping, source=source)
        elif kind == "own":

            def rates(t, s):
                carried = grid.advection(s["u"], [b] * ndim, limiter="van-leer")
                return {"u": grid.diffusion(s["u"], a / 10) - carried / 4 - ws.sin(s["u"])}

            equation = pde.Equation(grid, rates, damping={"u": damping}, sources={"u": source})
        else:
            equation = pde.Wave(grid, speed=a, damping=damping, sources=source)
        name = "p" if kind == "acoustic" else "u"
        record = {"trace": pde.Probes(name, at=p["probe"], times=p["times"])}
        method = pde.Heun() if kind == "own" else None
        return pde.Simulation(equation, dt=0.2, integrator=method, record=record)

    def run(p):
        result = simulation(p).run(p["state"], until=2.1)
        return result.state, result.records

    point = {name: random.uniform(1, 1.5, shape) for name in ("a", "b", "damping")}
    point |= {"leak": 0.6, "edge": 0.8, "frequency": 0.05, "times": np.array([0.7, 1.3, 2.03])}
    point |= {
        "source": np.array([2.3, 1.4, 0.7][:ndim]),
        "probe": np.array([[0.2, 0.9, 1.1][:ndim]]),
    }
    point = ws.tree.map(ws.asarray, point)
    with ws.options(eager=True):
        quiet = simulation(point).run({"u": 0.0} if kind == "own" else None, until=2.1).state
    return run, point | {"state": like(quiet, 1)}  # noise in every cell, layers and memory too


KINDS = ["wave", "acoustic", "diffusion", "own", "sponge", "obstacles"]


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_dot_product_and_finite_differences(kind, ndim, record_property):
    run, point = problem(kind, ndim)
    with ws.options(eager=True):
        direction = like(point, 2)
        result, change = ws.jvp(run, (point,), (direction,))
        weights = like(result, 3)
        (slope,) = ws.vjp(run, point)[1](weights)
        ahead, behind = (
            dot(run(ws.tree.map(lambda x, d, h=h: x + h * d, point, direction)), weights)
            for h in (1e-7, -1e-7)
        )
    forward = dot(change, weights)
    record_property("mismatch", abs(dot(direction, slope) / forward - 1))
    assert dot(direction, slope) == pytest.approx(forward, rel=1e-11)
    assert (ahead - behind) / 2e-7 == pytest.approx(forward, rel=1e-6)
    assert all(
        np.any(leaf.numpy()) for key in point if key != "b" for leaf in ws.tree.leaves(slope[key])
    )


def shot(kind):
    random = np.random.default_rng(0)
    faces = {
        "y": pde.Dirichlet(),
        "x": pde.Sponge(4) if kind is pde.Diffusion else pde.Absorbing(4),
    }
    grid = pde.Grid((13, 10), order=4, boundary=faces)

    def run(speed, state, counts):
        coefficient = {"diffusivity": speed / 4} if kind is pde.Diffusion else {"speed": speed}
        simulation = pde.Simulation(kind(grid, **coefficient), dt=0.3)
        for steps in counts:
            state = simulation.run(state, steps=steps).state
        return state

    speed = ws.asarray(random.uniform(1, 1.5, grid.shape))
    return run, speed, like(run(speed, None, [0]), 1)


@pytest.mark.parametrize("kind", [pde.Wave, pde.Acoustic, pde.Diffusion])
def test_dot_product_on_compiled_loops(kind, record_property):
    run, *point = shot(kind)
    direction = like(point, 2)
    result, change = ws.jvp(lambda *p: run(*p, [60]), tuple(point), tuple(direction))
    weights = like(result, 3)
    slope = ws.vjp(lambda *p: run(*p, [60]), *point)[1](weights)
    record_property("mismatch", abs(dot(direction, slope) / dot(change, weights) - 1))
    assert dot(direction, slope) == pytest.approx(dot(change, weights), rel=1e-11)


def test_the_gradient_is_the_same_in_parts_and_under_any_budget():
    run, speed, state = shot(pde.Wave)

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
