"""Small simulations that between them carry every kind of state that a checkpoint must hold.

Each case takes an integrator or None, and gives a simulation and its initial state.
"""

import numpy as np

import wavesim as ws
from wavesim import solvers as pde

SHAPE = (22, 14)
BUMP = np.exp(-np.add.outer((np.arange(22) - 9) ** 2, (np.arange(14) - 6) ** 2) / 8)
AT = [(3.2, 4.0), (15.0, 8.7)]


def _open_grid(**options):
    return pde.Grid(SHAPE, spacing=1.0, boundary=pde.Absorbing(cells=5), **options)


def _records(field):
    return {
        "every": pde.Probes(field, at=AT, every=3),
        "timed": pde.Probes(field, at=AT, times=[0.93, 0.07, 1.9]),
    }


def wave(integrator=None):
    source = pde.PointSource((6.3, 5.0), pde.Ricker(0.04, delay=3.0))
    grid = _open_grid(order=4, dtype=ws.float32)
    equation = pde.Wave(grid, speed=1 + BUMP / 4, damping=0.01, sources=source)
    record = {"every": pde.Probes("u", at=AT, every=3)}
    return pde.Simulation(equation, dt=0.1, integrator=integrator, record=record), {"u": BUMP}


def acoustic(integrator=None):
    source = pde.PointSource((6.0, 5.0), lambda t: ws.sin(0.3 * t))
    equation = pde.Acoustic(_open_grid(), speed=1.0, density=1 + BUMP, sources=source)
    record = _records(equation.fields[0])
    return pde.Simulation(equation, dt=0.1, integrator=integrator, record=record), {}


def elastic(integrator=None):
    equation = pde.Elastic(_open_grid(), p_speed=1.0, s_speed=0.5, density=1.0)
    initial = {"ux": np.pad(BUMP, ((1, 0), (0, 0)))}
    record = {"energy": pde.Energy(every=4)}
    return pde.Simulation(equation, dt=0.1, integrator=integrator, record=record), initial


def water(integrator=None):
    """Its step comes from the initial state, and its sponge remembers that state."""
    grid = pde.Grid(SHAPE, spacing=1.0, boundary={"x+": pde.Sponge(cells=4)})
    equation = pde.ShallowWater(grid, bed=BUMP[::-1] / 3, friction=0.02)
    simulation = pde.Simulation(equation, integrator=integrator, record={"mass": pde.Mass(every=5)})
    return simulation, {"h": 1 + BUMP}


def heat(integrator=None):
    grid = pde.Grid(SHAPE, spacing=1.0, boundary={"x-": pde.Dirichlet(lambda t: ws.cos(t))})
    equation = pde.Diffusion(grid, diffusivity=0.2 + BUMP)
    integrator = integrator or pde.RKC()
    return pde.Simulation(equation, dt=0.1, integrator=integrator, record=_records("u")), BUMP


def noisy(integrator=None, seed=3):
    grid, random = pde.Grid(SHAPE, spacing=1.0, boundary="periodic"), ws.random.default_rng(seed)

    def rates(t, state):
        u = state["u"]
        return {"u": grid.laplacian(u) + u - u**3 + random.normal(size=SHAPE)}

    equation = pde.Equation(grid, rates)
    return pde.Simulation(equation, dt=0.1, integrator=integrator or pde.Euler()), {"u": BUMP}


def oscillator(integrator=None, stiffness=2.0):
    def rates(t, state):
        y, yt = state["y"], state["yt"]
        return {"y": yt, "yt": 0.3 * (1 - y**2) * yt - stiffness * y}

    record = {"every": pde.Probes("y", every=2), "timed": pde.Probes("y", times=[0.93, 0.07, 1.9])}
    integrator = integrator or pde.DormandPrince(rtol=1e-9)
    simulation = pde.Simulation(
        pde.Equation(None, rates), dt=0.1, integrator=integrator, record=record
    )
    return simulation, {"y": 2.0, "yt": 0.0}


CASES = {case.__name__: case for case in (wave, acoustic, elastic, water, heat, noisy, oscillator)}


def bits(result):
    """A hash of every bit of a result."""
    return ws.storage.digest([result.state, result.records, result.times, result.time])


def frames(path):
    """The frames of a file, as the bytes of every field by time."""
    with pde.open(path) as saved:
        fields = [np.asarray(saved[name]) for name in saved]
        found = {t: [field[k].tobytes() for field in fields] for k, t in enumerate(saved.times)}
        assert list(found) == sorted(saved.times)  # none twice, and in order
        return found
