"""The dot-product test, which compares reverse mode with forward mode."""

import numpy as np

import wavesim as ws
from wavesim import solvers as pde

from .waves import elastic

SHAPES = {1: (11,), 2: (9, 7), 3: (6, 5, 4)}
SPACING = (1.0, 1.3, 0.8)


def like(tree, seed):
    random = np.random.default_rng(seed)
    return ws.tree.map(lambda x: ws.asarray(random.normal(size=ws.shape(x))), tree)


def noisy(state):
    """Noise in every cell, layers and memory too. Water's is small, to keep its depth positive."""
    noise = like(state, 1)
    return ws.tree.map(lambda x, n: x + n / 20, state, noise) if "h" in state else noise


def dot(a, b):
    pairs = zip(ws.tree.leaves(a), ws.tree.leaves(b), strict=True)
    return sum(ws.sum(x * y).item() for x, y in pairs)


def problem(kind, ndim):
    """A function of every number that an equation takes, and a point at which to try it."""
    shape, random = SHAPES[ndim], np.random.default_rng(0)
    layer = (
        pde.Absorbing(3) if kind in ("wave", "acoustic", "elastic") else pde.Sponge(3, strength=0.7)
    )
    if kind == "obstacles":
        layer = pde.Absorbing(3)
    solid = np.zeros(shape, bool)
    solid[(4,) + (3,) * (ndim - 1)] = True

    def simulation(p):
        def signal(t):
            return p["edge"] * ws.sin(t)

        driven = {
            "elastic": pde.Neumann(signal),
            "water": pde.IncidentWave(signal, level=3 * p["leak"]),
        }
        faces = {"default": layer, "x-": driven.get(kind, pde.Robin(p["leak"], 1.0, signal))}
        obstacles = solid if kind == "obstacles" else None
        grid = pde.Grid(shape, spacing=SPACING[:ndim], order=4, boundary=faces, obstacles=obstacles)
        source = pde.PointSource(p["source"], pde.Ricker(p["frequency"], 1.0))
        a, b, damping = p["a"], p["b"], p["damping"]
        if kind == "acoustic":
            equation = pde.Acoustic(grid, speed=a, density=b, damping=damping, sources=source)
        elif kind == "elastic":
            solid_medium = {"p_speed": a, "s_speed": 0.3 * (1 + b), "density": b + p["leak"]}
            equation = pde.Elastic(grid, **solid_medium, damping=damping, sources={"ux": source})
        elif kind == "water":
            equation = pde.ShallowWater(
                grid, bed=a - 1, gravity=p["frequency"] * 4, friction=damping
            )
        elif kind == "diffusion":
            equation = pde.Diffusion(grid, diffusivity=a / 5, damping=damping, source=source)
        elif kind == "own":

            def rates(t, s):
                carried = grid.advection(s["u"], [b] * ndim, limiter="van-leer")
                return {"u": grid.diffusion(s["u"], a / 10) - carried / 4 - ws.sin(s["u"])}

            equation = pde.Equation(grid, rates, damping={"u": damping}, sources={"u": source})
        else:
            equation = pde.Wave(grid, speed=a, damping=damping, sources=source)
        name = (*equation.fields, "u")[0]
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
        start = {"own": {"u": 0.0}, "water": 1.0}.get(kind)
        state = noisy(simulation(point).run(start, until=2.1).state)
    return run, point | {"state": state}


def shot(kind):
    """Runs of given lengths as a function of a coefficient and a state, and a value of each."""
    if kind == "water":
        grid = pde.Grid(13, boundary={"x+": pde.Sponge(4)})
    else:
        layer = pde.Sponge(4) if kind == "diffusion" else pde.Absorbing(4)
        faces = {"y": pde.Dirichlet(), "x": layer}
        if kind == "elastic":
            faces = {"default": layer, "y-": pde.Neumann(), "x": "periodic"}
        grid = pde.Grid((13, 10), order=2 if kind == "elastic" else 4, boundary=faces)
    equation = {
        "wave": lambda c: pde.Wave(grid, speed=c),
        "acoustic": lambda c: pde.Acoustic(grid, speed=c),
        "elastic": lambda c: elastic(grid, speed=c),
        "diffusion": lambda c: pde.Diffusion(grid, diffusivity=c / 4),
        "water": lambda c: pde.ShallowWater(grid, bed=c / 4, gravity=1.0),
    }[kind]

    def run(speed, state, counts):
        simulation = pde.Simulation(equation(speed), dt=0.3)
        for steps in counts:
            state = simulation.run(state, steps=steps).state
        return state

    speed = ws.asarray(np.random.default_rng(0).uniform(1, 1.5, grid.shape))
    return run, speed, noisy(run(speed, 1.0, [0]))


def both_modes(run, point):
    """A random direction and weights, the weighted change along it, and the reverse slope."""
    direction = like(point, 2)
    result, change = ws.jvp(run, (point,), (direction,))
    weights = like(result, 3)
    (slope,) = ws.vjp(run, point)[1](weights)
    return direction, weights, dot(change, weights), slope


def mismatch(run, point):
    direction, _, forward, slope = both_modes(run, point)
    return abs(dot(direction, slope) / forward - 1)


def compiled_mismatch(kind):
    run, *point = shot(kind)
    return mismatch(lambda p: run(*p, [60]), point)


KINDS = ["wave", "acoustic", "elastic", "diffusion", "water", "own", "sponge", "obstacles"]
PROBLEMS = [(kind, ndim) for kind in KINDS for ndim in (1, 2, 3) if (kind, ndim) != ("water", 3)]
COMPILED = ["wave", "acoustic", "elastic", "diffusion", "water"]
